"""What the server refuses to answer or to load, and settings of TF Serving that change its answers."""

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

from support import graphs
from support.servers import serving, wait_until


def constant(folder, number, *, faulty=False):
    graphs.elementwise(folder, lambda x: x * 0 + number)
    if faulty:
        (folder / "assets.extra").mkdir()
        (folder / "assets.extra/export_faults.txt").write_text("NaN")


def configure(folder, **models):
    entries = [f"config {{ name: '{name}' base_path: '{folder / base}' }}" for name, base in models.items()]
    (folder / "draft").write_text(f"model_config_list {{ {' '.join(entries)} }}")
    return (folder / "draft").replace(folder / "models.config")


MODELS = {name: name for name in ("marked", "sums")}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    constant(folder / "marked/1", 1)
    constant(folder / "marked/2", 2, faulty=True)
    constant(folder / "later/1", 3)
    graphs.elementwise(folder / "sums/1", lambda x: tf.reduce_sum(x * [1.0, 2.0, 3.0], 1), "float32", 3)
    return folder


@pytest.fixture(scope="module")
def server(folder):
    flags = ["--model_config_file_poll_wait_seconds=0.1", "--enable_serialization_as_tensor_content"]
    with serving("--model_config_file", configure(folder, **MODELS), *flags, grpc=True) as running:
        yield running


@pytest.mark.parametrize("instance", [[1], 1, [1, 2], [[1, 2, 3], [1, 2, 3]]])
def test_a_shape_that_the_signature_rules_out_is_not_broadcast(server, instance):
    status, reply = server.call("/v1/models/sums:predict", {"instances": [instance]})
    assert status == 400
    assert "'x'" in reply["error"]
    assert server.call("/v1/models/sums:predict", {"instances": [[1, 1, 1]] * 2}) == (200, {"predictions": [6, 6]})


def test_a_version_that_is_marked_as_faulty_is_skipped(server):
    assert server.call("/v1/models/marked:predict", {"instances": [0]}) == (200, {"predictions": [1]})


def test_a_changed_config_file_is_applied(server, folder):
    configure(folder, **MODELS, added="later")
    wait_until(lambda: server.call("/v1/models/added:predict", {"instances": [0]}) == (200, {"predictions": [3]}))


def test_replies_can_hold_their_numbers_in_tensor_content(server):
    request = predict_pb2.PredictRequest(model_spec={"name": "marked"}, inputs={"x": tf.make_tensor_proto([0.0, 0.0])})
    with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel:
        reply = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request)
    assert reply.outputs["y"].tensor_content == np.float32([1, 1]).tobytes()

"""TF Serving's own test models, over REST and through its official gRPC stubs."""

import json

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    inference_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)

import estimator_export as ee
from support.commands import invoke
from support.paths import third_party
from support.servers import serving

TWO = "saved_model_half_plus_two_2_versions"


@pytest.fixture(scope="module")
def folder():
    return third_party("tf-serving")


@pytest.fixture(scope="module")
def server(folder, tmp_path_factory):
    def model(name, base, more=""):
        return (
            f"config {{ name: '{name}' base_path: '{folder / 'models' / base}' model_platform: 'tensorflow' {more} }}"
        )

    config = tmp_path_factory.mktemp("config") / "models.config"
    models = [
        model("default", "saved_model_half_plus_two_cpu"),
        model(TWO, TWO, "model_version_policy { all {} } version_labels { key: 'stable' value: 123 }"),
        model("tf2", "saved_model_half_plus_two_tf2_cpu"),
        model("counter", "saved_model_counter"),
    ]
    config.write_text(f"model_config_list {{ {' '.join(models)} }}")
    with serving(f"--model_config_file={config}", "--enable_batching", grpc=True) as running:
        yield running


@pytest.fixture(scope="module")
def channel(server):
    with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as opened:
        yield opened


@pytest.fixture(scope="module")
def stub(channel):
    return prediction_service_pb2_grpc.PredictionServiceStub(channel)


OUR_WORDS = {"string_for_float": "float32"}


def example(**features):
    record = tf.train.Example()
    for name, value in features.items():
        record.features.feature[name].float_list.value.append(value)
    return record


def test_every_rest_case(server, folder):
    cases = json.loads((folder / "cases.json").read_text())
    assert len(cases) == 26
    for case in cases:
        status, reply = server.call(case["path"], case.get("body"), method=case["method"])
        assert status == case["status"], (case["name"], reply)
        if "error_contains" in case:
            assert list(reply) == ["error"], case["name"]
            # The wording is ours, except where clients are known to look for TF Serving's.
            assert OUR_WORDS.get(case["name"], case["error_contains"]) in reply["error"], reply
        else:
            expected = json.loads(case.get("response") or (folder / case["response_file"]).read_text())
            assert json.dumps(reply, sort_keys=True) == json.dumps(expected, sort_keys=True), case["name"]


def test_grpc_rest_and_local_predict_agree(server, stub, folder):
    x = np.random.default_rng(0).normal(size=(5, 1)).astype(np.float32)
    reply = stub.Predict(
        predict_pb2.PredictRequest(model_spec={"name": "default"}, inputs={"x": tf.make_tensor_proto(x)})
    )
    local = ee.local_predict(folder / "models" / "saved_model_half_plus_two_cpu", x)["predictions"]
    rest = server.call("/v1/models/default:predict", {"instances": x.tolist()})[1]["predictions"]
    assert list(reply.outputs["y"].float_val) == [row["y"][0] for row in local] == np.float32(rest).ravel().tolist()
    assert (reply.model_spec.version.value, reply.model_spec.signature_name) == (123, "serving_default")


def test_grpc_classify_and_regress(stub):
    classified = stub.Classify(
        classification_pb2.ClassificationRequest(
            model_spec={"name": "default", "signature_name": "classify_x_to_y"},
            input={"example_list": {"examples": [example(x=20.0)]}},
        )
    )
    assert [(c.label, c.score) for c in classified.result.classifications[0].classes] == [("", 12.0)]
    regressed = stub.Regress(
        regression_pb2.RegressionRequest(
            model_spec={"name": TWO, "version_label": "stable", "signature_name": "regress_x_to_y"},
            input={"example_list_with_context": {"context": example(x=2.0), "examples": [example(), example(x=80.0)]}},
        )
    )
    assert [row.value for row in regressed.result.regressions] == [3.0, 42.0]
    assert regressed.model_spec.version.value == 123


def test_grpc_metadata_and_status(stub, channel):
    reply = stub.GetModelMetadata(
        get_model_metadata_pb2.GetModelMetadataRequest(model_spec={"name": TWO}, metadata_field=["signature_def"])
    )
    signatures = get_model_metadata_pb2.SignatureDefMap()
    assert reply.metadata["signature_def"].Unpack(signatures)
    assert signatures.signature_def["serving_default"].inputs["x"].name == "x:0"
    assert reply.model_spec.version.value == 124
    request = get_model_status_pb2.GetModelStatusRequest(model_spec={"name": TWO})
    statuses = model_service_pb2_grpc.ModelServiceStub(channel).GetModelStatus(request).model_version_status
    assert [(s.version, s.State.Name(s.state)) for s in statuses] == [(124, "AVAILABLE"), (123, "AVAILABLE")]


X = {"x": tf.make_tensor_proto([[1.0]])}


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"model_spec": {"name": "absent"}}, "NOT_FOUND", "'default'"),
        ({"model_spec": {"name": "default", "version": {"value": 9}}}, "NOT_FOUND", "Loaded: [123]"),
        ({"model_spec": {"name": "default", "signature_name": "absent"}}, "FAILED_PRECONDITION", "'serving_default'"),
        ({"model_spec": {}}, "INVALID_ARGUMENT", "model_spec.name"),
        ({"output_filter": ["z"]}, "INVALID_ARGUMENT", "output_filter"),
        ({"output_filter": ["y", "y"]}, "INVALID_ARGUMENT", "each once"),
        ({"inputs": {}}, "INVALID_ARGUMENT", "Input 'x' (float32 [-1, 1]) is missing"),
        ({"inputs": {"x": tf.make_tensor_proto([[1]])}}, "INVALID_ARGUMENT", "but got int32"),
        (
            {"inputs": {"x": tf.make_tensor_proto(1.0, shape=[2**20, 2**20])}},
            "INVALID_ARGUMENT",
            "1 values do not make",
        ),
    ],
)
def test_grpc_errors(stub, fields, code, words):
    with pytest.raises(grpc.RpcError) as raised:
        stub.Predict(predict_pb2.PredictRequest(**{"model_spec": {"name": "default"}, "inputs": X, **fields}))
    assert raised.value.code().name == code
    assert words in raised.value.details()


def test_grpc_says_what_it_lacks(stub):
    with pytest.raises(grpc.RpcError) as raised:
        stub.MultiInference(inference_pb2.MultiInferenceRequest())
    assert raised.value.code().name == "UNIMPLEMENTED"


def test_inspect_reads_a_live_address(server, folder):
    places = [
        folder / "expected" / f"{TWO}_metadata.json",
        f"{server.url}/v1/models/{TWO}/labels/stable:predict",
        f"grpc://127.0.0.1:{server.grpc_port}/{TWO}/versions/123",
    ]
    reports = [json.loads(invoke("inspect", place, "--format=json").stdout) for place in places]
    assert [report["version"] for report in reports] == [123] * 3
    inputs = [{key: found["inputs"] for key, found in report["signatures"].items()} for report in reports]
    assert inputs[0] == inputs[1] == inputs[2]
    missing = invoke("inspect", f"{server.url}/v1/models/absent")
    assert missing.exit_code == 1
    assert "answered 404" in missing.stderr

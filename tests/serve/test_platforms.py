"""How the server recognises a platform, and the routes and bodies that each one brings."""

import base64
import csv
import io
import json
import shutil
import signal
import socket

import grpc
import numpy as np
import psutil
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from estimator_export import ConfigError, ModelError
from estimator_export._tools.serve import platforms
from estimator_export._tools.serve.platforms import Platform, recognise
from support import graphs
from support.commands import invoke
from support.servers import call, free_ports, serving, wait_until

IMAGE = {platforms.IMAGE_VARIABLE: "1", "MODEL_BASE_PATH": "/models", "MODEL_NAME": "m"}
LOOPBACK = "--host=127.0.0.1"
ATTRIBUTES = "X-Amzn-SageMaker-Custom-Attributes"


def facts(platform):
    return platform.host, *platform.ports(None, None), platform.model, platform.loads_first


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, ("127.0.0.1", 8501, 0, None, False)),
        ({"PORT": "3000", "MODEL_NAME": "gpt"}, ("127.0.0.1", 8501, 0, None, False)),
        ({"K_SERVICE": "s"}, ("0.0.0.0", 8080, 0, None, True)),
        ({"MODEL_BASE_PATH": "/m/"}, ("0.0.0.0", 8501, 8500, "/m/model", True)),
        (IMAGE, ("0.0.0.0", 8501, 8500, "/models/m", True)),
        (IMAGE | {"K_SERVICE": "s", "PORT": "9"}, ("0.0.0.0", 9, 8500, "/models/m", True)),
        (IMAGE | {"K_SERVICE": "s", "PORT": "8500"}, ("0.0.0.0", 8501, 8500, "/models/m", True)),
        (IMAGE | {"SAGEMAKER_BIND_TO_PORT": "9"}, ("0.0.0.0", 9, 0, "/models/m", False)),
        (IMAGE | {"AIP_HTTP_PORT": "9", "AIP_STORAGE_URI": ""}, ("0.0.0.0", 9, 0, "/models/m", False)),
        (IMAGE | {"AIP_MODE": "PREDICTION", "AIP_STORAGE_URI": "/a"}, ("0.0.0.0", 8080, 0, "/a", False)),
    ],
)
def test_each_platform_is_recognised(variables, expected):
    assert facts(recognise(variables)) == expected


def test_another_programs_variables_do_not_open_the_server_to_the_network():
    assert recognise({"MODEL_BASE_PATH": "/m", "MODEL_NAME": "n", "PORT": "1"}, has_model=True) == Platform()


def test_flags_win():
    assert recognise(IMAGE | {"K_SERVICE": "s", "PORT": "9"}, has_model=True).ports(8080, 9000) == (8080, 9000)
    assert recognise(IMAGE).ports(8500, None) == (8500, 0)


def test_vertex_ais_default_routes():
    platform = recognise({"AIP_MODE": "PREDICTION", "AIP_ENDPOINT_ID": "1", "AIP_DEPLOYED_MODEL_ID": "2"})
    route = "/v1/endpoints/1/deployedModels/2"
    assert (platform.health_route, platform.predict_route) == (route, f"{route}:predict")


@pytest.mark.parametrize("name", ["AIP_HTTP_PORT", "PORT", "SAGEMAKER_BIND_TO_PORT"])
@pytest.mark.parametrize("port", ["http", "0", "65536", "٨٠"])
def test_a_port_that_is_none_is_named(name, port):
    with pytest.raises(ConfigError, match=f"^{name} must be a port"):
        recognise({"K_SERVICE": "s", name: port})


def test_sagemakers_argument_alone_starts_nothing_where_there_is_no_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(platforms, "SAGEMAKER_MODELS", str(tmp_path))
    assert invoke("serve", "serve").exit_code == 2
    (tmp_path / "serve").mkdir()
    assert not platforms.is_sagemaker_argument("serve")


def test_the_models_in_sagemakers_folder(tmp_path, monkeypatch):
    def add(path):
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).touch()

    def found(**variables):
        models, has_default = platforms.sagemaker_models(variables, None)
        return [model.name for model in models], has_default

    monkeypatch.setattr(platforms, "SAGEMAKER_MODELS", str(tmp_path))
    add("export/Servo/1/saved_model.pb")
    add("export/Servo/2/saved_model.pb")
    assert recognise(IMAGE, sagemaker=True).model == str(tmp_path)
    assert found() == (["Servo"], True)
    add("export/best/1/saved_model.pb")
    assert found() == (["Servo", "best"], False)
    assert found(SAGEMAKER_TFS_DEFAULT_MODEL_NAME="best") == (["best", "Servo"], True)
    with pytest.raises(ConfigError, match="'other'.*'Servo', 'best'"):
        found(SAGEMAKER_TFS_DEFAULT_MODEL_NAME="other")
    add("code/inference.py")
    with pytest.raises(ModelError, match="inference.py"):
        found()


def lines():
    line = graphs.placeholder("string")
    name, number = tf.io.decode_csv(line, [[""], [0.0]])
    return {"line": line}, {"y": tf.strings.join([name, tf.as_string(number, precision=1)], ":")}


def lengths():
    record = graphs.placeholder("string")
    x = tf.io.parse_example(record, {"x": tf.io.FixedLenFeature([], tf.float32)})["x"]
    return {"inputs": record}, {"outputs": x + 1}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("platforms")
    for version in (1, 2):
        graphs.elementwise(folder / f"sum/{version}", lambda x, n=version: n * tf.reduce_sum(x, 1), "float32", 2)
    graphs.elementwise(folder / "ids/1", tf.identity, "int64")
    graphs.elementwise(folder / "words/1", tf.identity, "string", 2)
    graphs.save(folder / "lines/1", lines)
    graphs.save(folder / "records/1", lengths)
    return folder


@pytest.fixture(scope="module")
def server(models):
    """Its models and its config file are at URIs, and it is started as TF Serving's image starts a server."""
    configs = [
        f"config {{ name: '{name}' base_path: 'file://{models / name}' model_version_policy {{ all {{}} }} }}"
        for name in ("sum", "ids", "words", "lines", "records")
    ]
    (models / "config").write_text(f"model_config_list {{ {' '.join(configs)} }}")
    flags = ["--model_name=model", "--model_base_path=/absent", f"--model_config_file=file://{models}/config"]
    variables = {"AIP_PREDICT_ROUTE": "/v1/models/ids:predict", "PYTHONPROFILEIMPORTTIME": "1"}
    with serving(*flags, grpc=True, env=variables) as running:
        yield running


def invocation(server, body, content_type, model=None, attributes=""):
    attributes += f",tfs-model-name={model}" if model else ""
    return server.call("/invocations", body, {"Content-Type": content_type, ATTRIBUTES: attributes})


def test_neither_grpc_nor_a_uri_imports_tensorflow(server):
    assert "'ids'" in invoke("inspect", f"grpc://127.0.0.1:{server.grpc_port}/absent").stderr
    imported = {line.rpartition("|")[2].strip() for line in server.log.splitlines() if line.startswith("import time")}
    assert "grpc" in imported
    assert not imported & {"tensorflow", "tensorflow_serving", "keras"}


@pytest.mark.parametrize(
    ("content_type", "body", "expected"),
    [
        ("application/json", '{"instances": [[1, 2]]}', [6]),
        ("application/json; charset=utf-8", "[[1, 2], [3, 4]]", [6, 14]),
        ("application/json", "[1, 2]", [6]),
        ("application/json", '{"x": [1, 2]}', [6]),
        ("application/json", '{"x": [1, 2]}\n{"x": [3, 4]}', [6, 14]),
        ("application/jsonlines", "\ufeff[1, 2]\r\n\r\n[3, 4]\r\n", [6, 14]),
        ("application/jsonlines", '{"instances": [[1, 2], [3, 4]]}', [6, 14]),
        ("application/jsonlines", "[[1, 2], [3, 4]]", [6, 14]),
        ("application/jsons", "[1, 2]", [6]),
        ("text/csv", '\ufeff1, 2.5\r\n\r\n"+3",.4e1\r\n', [7, 14]),
        ("TEXT/CSV", "1,2\r3,4", [6, 14]),
    ],
)
def test_sagemakers_content_types(server, content_type, body, expected):
    assert invocation(server, body.encode(), content_type) == (200, {"predictions": expected})


def test_the_signature_gives_a_cell_its_type(server):
    assert invocation(server, "9007199254740993\n-1", "text/csv", "ids")[1] == {"predictions": [2**53 + 1, -1]}
    assert invocation(server, '007,"a,b"', "text/csv", "words")[1] == {"predictions": [["007", "a,b"]]}
    assert invocation(server, '"a,b",1\n"c,2"', "text/csv", "lines")[1] == {"predictions": ["a,b:1.0", "c:2.0"]}


CELL = st.text(st.characters(exclude_categories=["Cc", "Cs", "Cf"]), max_size=8)


@given(st.lists(st.lists(CELL, min_size=2, max_size=2), min_size=1, max_size=4))
def test_any_text_survives_csv_and_json_lines(server, rows):
    table = io.StringIO()
    csv.writer(table).writerows(rows)
    as_lines = "\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    for content_type, body in [("text/csv", table.getvalue()), ("application/jsonlines", as_lines)]:
        assert invocation(server, body.encode(), content_type, "words") == (200, {"predictions": rows})


@given(st.lists(st.floats(width=32, allow_nan=False), min_size=1, max_size=4))
def test_any_number_survives_csv(server, numbers):
    reply = invocation(server, "\n".join(f"{number!r},0" for number in numbers), "text/csv", "", "tfs-model-version=1")
    np.testing.assert_allclose(reply[1]["predictions"], numbers, rtol=1e-7, atol=1e-37)


@pytest.mark.parametrize(
    ("content_type", "body", "attributes", "status", "words"),
    [
        ("application/x-image", "1", "", 415, "text/csv"),
        ("text/csv", "a,b\n1,2", "", 400, "Line 1, cell 1 is not a plain number"),
        ("text/csv", "1;2", "", 400, "semicolon"),
        ("text/csv", "1,2\n1,2,3", "", 400, "instances[1]"),
        ("text/csv", "1,2\n3,", "", 400, "Line 2, cell 2 is empty"),
        ("text/csv", "1_0,2", "", 400, "not a plain number"),
        ("text/csv", '1,"2', "", 400, "Line 1 is not a line of CSV"),
        ("text/csv", "\n", "", 400, "no instances"),
        ("text/csv", "1," * 1_000_000, "", 400, "limit of 1,000,000 cells"),
        ("text/csv", "a;1\nb;2", "tfs-model-name=lines", 400, "semicolons"),
        ("application/jsonlines", "[1, 2]\n[1, 2],[3, 4]", "", 400, "Line 2 is not one JSON value"),
        ("application/json", "[1, 2]", "tfs-model-version=3", 404, "Loaded: [1, 2]"),
        ("application/json", "[1, 2]", "tfs-model-version=new", 400, "must be a number"),
        ("application/json", "[1, 2]", "tfs-model-name=other", 404, "'sum'"),
        ("application/json", "[1, 2]", "tfs-method=explain", 400, "'regress'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_invocation_is_explained(server, content_type, body, attributes, status, words):
    got, reply = invocation(server, body, content_type, attributes=attributes)
    assert got == status
    assert words in reply["error"]


def test_sagemakers_attributes_and_accepted_types(server):
    assert server.call("/ping")[0] == 200
    assert invocation(server, "1,2", "text/csv", attributes="trace=1, tfs-model-version=1")[1] == {"predictions": [3]}
    reply = invocation(server, {"examples": [{"x": 1.5}]}, "application/json", "records", "tfs-method=regress")
    assert reply == (200, {"results": [2.5]})
    as_text = server.call("/invocations", "[[1, 2], [3, 4]]", {"Accept": "application/jsonlines"})
    assert as_text == (200, '{"predictions":[6.0,14.0]}')


def test_a_version_name_is_answered_only_where_one_version_can_be_meant(server, models):
    route = "/v1/projects/p/models/{}/versions/{}:predict".format
    assert server.call(route("ids", "v7"), {"instances": [3]}) == (200, {"predictions": [{"y": 3}]})
    status, reply = server.call(route("sum", "v1"), {"instances": [[1, 2]]})
    assert (status, reply["error"]["status"]) == (404, "NOT_FOUND")
    assert "--version_name" in reply["error"]["message"]
    with serving(models / "sum", "--version_name=v1", "--version_name=prod") as named:
        replies = [named.call(route("default", name), {"instances": [[1, 2]]}) for name in ("v1", "prod", "v2")]
    assert replies[:2] == [(200, {"predictions": [{"y": 6}]})] * 2
    assert replies[2][0] == 404


def test_vertex_ais_endpoints(server):
    route = "/v1/projects/p/locations/l/endpoints/{}".format
    reply = {"predictions": [3], "deployedModelId": "1", "modelDisplayName": "ids"}
    assert server.call(route("ids:predict"), {"instances": [3.0], "parameters": {}}) == (200, reply)
    assert server.call(route("ids:rawPredict"), {"inputs": [3]}) == (200, {"outputs": [3]})
    envelope = {"httpBody": {"data": base64.b64encode(b'{"inputs": [3]}').decode()}}
    assert base64.b64decode(server.call(route("ids:rawPredict"), envelope)[1]["data"]) == b'{"outputs":[3]}'
    for path, body, status in [
        ("123:predict", {"instances": [3]}, "NOT_FOUND"),  # Of several models, none is the obvious one.
        ("ids:predict", {"inputs": [3]}, "INVALID_ARGUMENT"),
        ("ids:rawPredict", {"httpBody": 3}, "INVALID_ARGUMENT"),
        ("ids:explain", {}, "INVALID_ARGUMENT"),
    ]:
        code, reply = server.call(route(path), body)
        assert (reply["error"]["code"], reply["error"]["status"]) == (code, status)


def test_the_containers_predict_route_keeps_the_model_that_it_names(server):
    assert server.call("/v1/models/ids:predict", {"instances": [3.0]}) == (200, {"predictions": [3]})
    assert "not whole" in server.call("/v1/models/ids:predict", {"instances": [3.5]})[1]["error"]["message"]


def test_a_record_that_is_no_example_is_refused_over_grpc(server):
    request = b"\n\x09\n\x07records" + b"\x12\x05\n\x03\n\x01\xff"
    with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}") as channel, pytest.raises(grpc.RpcError) as raised:
        channel.unary_unary("/tensorflow.serving.PredictionService/Regress")(request)
    assert raised.value.details() == "The message is not a RegressionRequest."


def test_on_cloud_run_an_open_port_means_ready_and_sigterm_loses_no_request(models, tmp_path):
    shutil.copytree(models / "ids", tmp_path / "ids")
    (port,) = free_ports(1)
    variables = {"K_SERVICE": "s", "PORT": str(port), "MODEL_BASE_PATH": str(tmp_path), "MODEL_NAME": "ids"}
    with serving(LOOPBACK, "--port=0", env=variables, port=port) as server, server.connect() as resting:
        assert server.log.index("is ready") < server.log.index("REST is listening")
        assert call(resting, "/health")[0] == 200
        with socket.create_connection(("127.0.0.1", port), timeout=60) as begun:
            begun.sendall(b"POST /v1/models/ids:predict HTTP/1.1\r\n")
            assert call(resting, "/health")[0] == 200
            process = psutil.Process(server.process.pid)
            process.send_signal(signal.SIGTERM)
            wait_until(lambda: all(one.status != "LISTEN" for one in process.net_connections()))
            assert call(resting, "/v1/models/ids:predict", {"instances": [1]}) == (200, {"predictions": [1]})
            begun.sendall(b'Content-Length: 17\r\n\r\n{"instances":[2]}')
            reply = begun.makefile("rb").read()
        assert b"connection: close" in reply
        assert reply.endswith(b'{"predictions":[2]}')
        assert server.process.wait(60) == 0

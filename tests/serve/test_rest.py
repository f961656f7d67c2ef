"""The routes, the limits, and clients that misbehave."""

import base64
import contextlib
import gzip
import json
import select
import signal
import socket
import subprocess
import zlib
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
import tensorflow as tf

import estimator_export as ee
from support import graphs
from support.commands import CLI, invoke, run
from support.paths import DATA
from support.servers import free_ports, serving, wait_until

MODELS = DATA / "gcloud" / "models"
IMAGES = [json.loads(line) for line in (DATA / "gcloud" / "inputs" / "images.jsonl").read_text().splitlines()]
PREDICT = "/v1/models/image_key:predict"
SPARE_MIB = 192


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """On Linux it runs under a hard cap: an allocation fails once it has grown by `SPARE_MIB`."""
    names = ["image_key", "multi_numeric", "signatures", "strings", "scalar_output", "rank0_image"]
    configs = [
        f"config {{ name: '{name}' base_path: '{MODELS / name}' version_labels {{ key: 'v1' value: 1 }} }}"
        for name in names
    ]
    config = tmp_path_factory.mktemp("config") / "models.config"
    config.write_bytes(("\ufeffmodel_config_list {\r\n" + "\r\n\r\n".join(configs) + "\r\n}").encode())
    with serving("--model_config_file", config, "--max_body_mb=4", "--enable_batching") as running:
        if psutil.LINUX:
            process = psutil.Process(running.process.pid)
            process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + SPARE_MIB * 2**20,) * 2)
        yield running


def raw(server, data):
    client = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    client.sendall(data)
    return client


def assert_serves(server):
    assert server.call(PREDICT, {"instances": IMAGES})[1]["predictions"][1]["key"] == "b.png"


def test_listens_on_loopback_alone(server):
    connections = psutil.Process(server.process.pid).net_connections()
    assert {c.laddr.ip for c in connections if c.status == "LISTEN"} == {"127.0.0.1"}


def test_the_printed_curl_line_works(server):
    line = wait_until(lambda: [line for line in server.log.splitlines() if line.startswith("curl ")])[0]
    assert json.loads(run("sh", "-c", line).stdout)["predictions"][0]["key"] == "text"


def test_ai_platform_answers_as_local_predict_does(server):
    for name, instances in [("signatures", [0.2, {"x": 3}]), ("image_key", IMAGES), ("scalar_output", [3])]:
        for version in ("", "/versions/v1", "/versions/1"):
            reply = server.call(f"/v1/projects/p/models/{name}{version}:predict", {"instances": instances})
            assert reply == (200, ee.local_predict(MODELS / name, instances))


def test_floats_are_short_and_exact(server):
    reply = server.call("/v1/models/signatures:predict", {"instances": [0.2, 1111115, 2 / 3]})
    assert reply == (200, {"predictions": [0.1, 555557.5, 0.333333343]})


def test_scalars_need_columns(server):
    status, reply = server.call("/v1/models/scalar_output:predict", {"instances": [1, 2]})
    assert status == 400
    assert "Output 'total'" in reply["error"]
    assert "columnar" in reply["error"]
    assert server.call("/v1/models/scalar_output:predict", {"inputs": [1, 2]}) == (200, {"outputs": 1.5})
    body = {"inputs": IMAGES[0]["image_bytes"]}
    assert server.call("/v1/models/rank0_image:predict", body) == (200, {"outputs": [[100.0, 5.0, 10.0]]})


@pytest.mark.parametrize(
    ("model", "body", "words"),
    [
        ("multi_numeric", {"instances": [{"id": 1.0, "flag": True, "x": [1, 2]}]}, "decimal point"),
        ("multi_numeric", {"inputs": {"id": [1]}}, "Input 'flag' (bool [-1]) is missing"),
        ("signatures", {"instances": [1, {"x": 2}]}, "Use one form"),
        ("signatures", {"instances": []}, "not empty"),
        ("signatures", {"Instances": [1]}, "Its keys are: 'Instances'"),
        ("signatures", [1], "Expected a JSON object"),
        ("signatures", {"signature_name": 3, "instances": [1]}, "must be a string"),
        ("signatures", b"\x89PNG", "a file or a form, not JSON"),
        ("signatures", '{"x": 1}\n{"x": 2}\n', "--format json"),
        ("signatures", "", "JSON Parse error"),
        ("signatures", "[" * 100_000, "nested too deeply"),
        ("signatures", '{"instances": ' + "[" * 100 + "1" + "]" * 100 + "}", "nested more than 32 deep"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_requests_are_explained(server, model, body, words):
    status, reply = server.call(f"/v1/models/{model}:predict", body)
    assert status == 400
    assert words in reply["error"]


def test_errors_name_the_instance_and_never_echo_it(server):
    secret = "a secret of the caller's"
    for value in (secret, {"b64": secret}, {"b64": base64.b64encode(secret.encode()).decode()}):
        status, reply = server.call(PREDICT, {"instances": [IMAGES[0], {"image_bytes": value, "key": "k"}]})
        assert status == 400
        assert reply["error"].startswith("instances[1]")
        assert "secret" not in reply["error"] + server.log


def test_other_routes(server):
    assert server.call("/v1/models")[0] == 400
    assert server.call("/elsewhere")[0] == 404
    assert server.call("/v1/models/image%5Fkey")[0] == 200
    assert server.call("/v1/models/image_key/versions/7")[0] == 404
    assert server.call("/v1/models/image_key:classify", {"examples": [{"x": 1}]})[0] == 400
    assert server.call("/v1/models/forged%0Aline")[0] == 404
    assert "\nline" not in server.log
    assert 'model="forged' not in server.call("/metrics")[1]
    assert server.metric("estimator_export_requests_total") > 0


def test_gzip(server):
    headers, body = {"Content-Encoding": "gzip"}, json.dumps({"instances": IMAGES}).encode()
    assert server.call(PREDICT, gzip.compress(body), headers) == server.call(PREDICT, body)
    assert server.call(PREDICT, gzip.compress(body)[:-9], headers)[0] == 400
    assert server.call(PREDICT, body, headers)[0] == 400
    assert server.call(PREDICT, body, {"Content-Encoding": "br"})[0] == 415


def test_large_bodies_are_refused_in_bounded_memory(server):
    packer = zlib.compressobj(wbits=31)
    bomb = (packer.compress(bytes(2**26)) + packer.flush()) * 32  # Two gibibytes.
    before = server.resident_mib()
    with ThreadPoolExecutor(4) as pool:
        bombs = [pool.submit(server.call, PREDICT, bomb, {"Content-Encoding": "gzip"}) for _ in range(4)]
        assert_serves(server)
    assert [future.result()[0] for future in bombs] == [413] * 4
    for stated_or_chunked in ({"Content-Length": 2 * SPARE_MIB * 2**20}, {}):
        with server.connect() as connection:
            connection.request("POST", PREDICT, [bytes(2**20)] * 2 * SPARE_MIB, stated_or_chunked)
            assert connection.getresponse().status == 413
    with raw(server, b"POST /v1/models/image_key:predict HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n") as client:
        assert client.recv(99).startswith(b"HTTP/1.1 413")
    with raw(server, b"GET /health HTTP/1.1\r\nCookie: " + b"x" * 70_000) as client:
        assert client.recv(99).startswith(b"HTTP/1.1 431")
    assert server.resident_mib() - before < 100


def test_many_bodies_that_each_fit_cannot_fill_the_memory_together(server):
    unfinished = b"POST %s HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % (PREDICT.encode(), 2**22) + bytes(2**22 - 1)
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(raw(server, unfinished)) for _ in range(SPARE_MIB // 3)]
        wait_until(lambda: len(select.select(clients, [], [], 0)[0]) >= len(clients) - 8)  # Eight may be held.
        replies = [client.recv(12) for client in select.select(clients, [], [], 0)[0]]
        assert {b"HTTP/1.1 503"} <= set(replies) <= {b"HTTP/1.1 503", b"HTTP/1.1 408"}
        assert server.health() == 200
    wait_until(lambda: server.call(PREDICT, {"instances": IMAGES})[0] == 200)


def test_clients_that_stall_or_hang_up_hold_nobody_up(server):
    head = b"POST /v1/models/image_key:predict HTTP/1.1\r\nContent-Length: 1000\r\n"
    raw(server, head + b"\r\n{").close()
    with raw(server, head) as in_headers, raw(server, head + b"\r\n{") as in_body:
        assert_serves(server)
        assert in_headers.recv(99).startswith(b"HTTP/1.1 408")
        assert in_body.recv(99).startswith(b"HTTP/1.1 408")
    assert "Traceback" not in server.log


def spin(x):
    """Takes about as many turns of a loop as the largest input says."""
    turns = tf.while_loop(lambda i: i < tf.reduce_max(x), lambda i: [i + 1], [0.0])
    return x + 0 * tf.reshape(turns, [])


def test_a_full_queue_and_a_slow_model_give_503(tmp_path):
    model = graphs.elementwise(tmp_path / "1", spin)
    with (
        serving(model, "--max_queue_length=2", "--rest_api_timeout_in_ms=500") as server,
        ThreadPoolExecutor(200) as pool,
    ):
        count = psutil.cpu_count() + 8
        replies = list(
            pool.map(lambda _: server.call("/v1/models/default:predict", {"instances": [1e7]}), range(count))
        )
        assert {status for status, _ in replies} == {503}
        assert {reply["error"][:17] for _, reply in replies} == {"The queue is full", "The model gave no"}
        assert server.health() == 200


def test_sigterm_drains():
    with serving(MODELS / "signatures") as server:
        body = b'{"instances": [3]}'
        head = b"POST /v1/models/default:predict HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: %d\r\n\r\n" % len(
            body
        )
        with raw(server, head) as client:
            assert client.recv(99).startswith(b"HTTP/1.1 100")
            server.process.send_signal(signal.SIGTERM)
            wait_until(lambda: server.health() is None)
            client.sendall(body)
            assert client.makefile("rb").read().endswith(b'{"predictions":[1.5]}')
        assert server.process.wait(60) == 0


def test_vertex_ai_contract():
    (port,) = free_ports(1)
    variables = {
        "AIP_HTTP_PORT": str(port),
        "AIP_HEALTH_ROUTE": "/ping",
        "AIP_PREDICT_ROUTE": "/infer",
        "AIP_STORAGE_URI": str(MODELS / "signatures"),
    }
    with serving("--host=127.0.0.1", env=variables, port=port) as server:
        assert server.call("/ping")[0] == 200
        assert server.call("/infer", {"instances": [3], "parameters": {}}) == (200, {"predictions": [1.5]})


def test_start_up_faults_are_short(tmp_path, server):
    (tmp_path / "v0.1").mkdir()
    (tmp_path / "v0.1" / "saved_model.pb").touch()
    for args, words in [
        ([tmp_path, f"--rest_api_port={free_ports(1)[0]}"], "There are models in 'v0.1'"),
        ([tmp_path / "v0.1", f"--rest-api-port={free_ports(1)[0]}"], "The file is empty"),
        ([MODELS / "csv", f"--rest_api_port={server.port}"], "Cannot listen on 127.0.0.1"),
    ]:
        done = run(*CLI, "serve", *args, check=False, timeout=120, stdin=subprocess.DEVNULL)
        assert done.returncode == 1
        assert words in done.stderr
        assert "Traceback" not in done.stderr
    assert invoke("serve").exit_code == 2

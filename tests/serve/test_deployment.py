"""A server that is started as TF Serving would be, on an empty volume, and asked by ordinary clients and probes."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import tensorflow as tf

from support import graphs
from support.commands import CLI, invoke, run
from support.paths import DATA
from support.servers import Server, free_ports, serving, wait_until

MODEL = "/v1/models/m"
PREDICT = f"{MODEL}:predict"
SERVING, NOT_SERVING = b"\x08\x01", b"\x08\x02"
FILES = {
    "models": """model_config_list { config { name: "m" base_path: "%s" model_type: TENSORFLOW logging_config {
        log_collector_config { filename_prefix: "log" } sampling_config { sampling_rate: 0.1 } } } }""",
    "batching": "max_batch_size { value: 8 } batch_timeout_micros { value: 0 } allowed_batch_sizes: [4, 8]",
    "monitoring": 'prometheus_config { enable: true path: "/prometheus" }',
}


def signatures():
    name, x, text = graphs.placeholder("string"), graphs.placeholder("float32", 3), graphs.placeholder("string")
    hits = tf.boolean_mask(x, x > 0.5)
    repeats = graphs.placeholder("int32")
    return {
        "serving_default": ({"name": name}, {"text": tf.map_fn(tf.io.read_file, name)}),
        "hits": ({"x": x}, {"hit": hits, "twice": 2 * hits}),
        "uneven": ({"x": x}, {"hit": hits, "sum": tf.reduce_sum(x, 1)}),
        "words": ({"text": text}, {"word": tf.strings.split(text).values}),
        "rarely": (
            {"n": repeats},
            {"y": tf.tile(repeats, [1 + tf.reduce_max(tf.cast(tf.equal(repeats, 77), "int32"))])},
        ),
        "sum": ({"x": x}, {"y": tf.reduce_sum(x, 1)}),
    }


@pytest.fixture(scope="module")
def started(tmp_path_factory):
    """The server, once it has a version, and what its probes said before."""
    folder = tmp_path_factory.mktemp("deployment")
    base = folder / "volume"
    (base / "lost+found").mkdir(parents=True)
    (base / "README").touch()
    for name, text in FILES.items():
        (folder / name).write_text(text.replace("%s", str(base)))
    flags = [
        *(f"--model_config_file={folder / 'models'}", f"--batching_parameters_file={folder / 'batching'}"),
        *(f"--monitoring_config_file={folder / 'monitoring'}", "--enable_batching", "--rest_api_timeout_in_ms=0"),
        *("--rest_api_num_threads=16", "--flush_filesystem_caches", "--tensorflow_session_parallelism=2"),
        *("--enable_grpc_healthcheck_service", "--saved_model_tags=serve", "--file_system_poll_wait_seconds=0.1"),
    ]
    with serving(*flags, grpc=True, health=503) as server, open_channel(server) as channel:
        wait_until(lambda: "Waiting for a version" in server.log)
        watch = channel.unary_stream("/grpc.health.v1.Health/Watch")(b"")
        before = {"empty": server.call(MODEL), "grpc": check(channel), "watch": next(watch)}
        (base / "1").mkdir()
        wait_until(lambda: "is not loaded" in server.log)
        before["broken"] = server.call(MODEL)
        graphs.save(folder / "staged", signatures).rename(base / "2")
        assert next(watch) == SERVING
        wait_until(lambda: "Ready" in server.log)
        yield server, before


@pytest.fixture
def server(started):
    return started[0]


def open_channel(server):
    wait_until(lambda: "gRPC is listening" in server.log)
    return grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}")


def check(channel, service=b""):
    return channel.unary_unary("/grpc.health.v1.Health/Check")(b"\n%c%b" % (len(service), service))


def ask(server, signature, instances, path=PREDICT):
    return server.call(path, {"signature_name": signature, "instances": instances})


def test_probes_fail_until_a_version_is_ready(started):
    server, before = started
    assert (before["empty"][0], before["broken"][0], server.call(MODEL)[0]) == (404, 503, 200)
    assert "holds no saved_model.pb" in before["broken"][1]["error"]
    assert before["grpc"] == before["watch"] == NOT_SERVING
    with open_channel(server) as channel:
        assert check(channel) == check(channel, b"PredictionService") == SERVING
        with pytest.raises(grpc.RpcError) as raised:
            check(channel, b"Other")
    assert raised.value.code().name == "NOT_FOUND"


def test_tf_servings_settings_are_honoured_or_named_once(server):
    (line,) = [line for line in server.log.splitlines() if "no effect" in line]
    names = "--flush_filesystem_caches --rest_api_num_threads logging_config batch_timeout_micros allowed_batch_sizes"
    assert line.endswith(f": {', '.join(names.split())}.")
    assert "estimator_export_queue_length" in server.call("/prometheus")[1]
    with ThreadPoolExecutor(32) as pool:
        replies = list(pool.map(lambda n: ask(server, "sum", [[n, 0, 0]] * 2), range(300)))
    assert replies == [(200, {"predictions": [n, n]}) for n in range(300)]
    at_most_four = server.metric('estimator_export_batch_size_bucket{le="4.0",model="m"}')
    assert at_most_four == server.metric("estimator_export_batch_size_count")


@pytest.mark.parametrize(
    ("flag", "words"),
    [("--ssl_config_file=x", "no TLS"), ("--use_alts_credentials", "no TLS"), ("--saved_model_tags=serve,gpu", "gpu")],
)
def test_settings_that_it_would_be_unsafe_to_ignore_are_refused(flag, words):
    done = invoke("serve", "absent", flag)
    assert (done.exit_code, words in done.stderr) == (1, True)


def test_a_model_that_takes_file_names_is_served_and_its_device_named(server, tmp_path):
    (tmp_path / "a").write_text("abc")
    assert ask(server, "", [str(tmp_path / "a")]) == (200, {"predictions": ["abc"]})
    assert "It runs on the CPU." in server.log or tf.config.list_physical_devices("GPU")


def test_outputs_need_only_agree_with_each_other_on_tf_servings_route(server):
    rows = [{"hit": 1.0, "twice": 2.0}, {"hit": 2.0, "twice": 4.0}]
    assert ask(server, "hits", [[1, 0, 2]]) == (200, {"predictions": rows})
    assert ask(server, "hits", [[0, 0, 0]]) == (200, {"predictions": []})
    assert ask(server, "uneven", [[1, 0, 2]])[0] == 400
    assert ask(server, "hits", [[1, 0, 2]], "/v1/projects/p/models/m:predict")[0] == 400


def test_such_replies_are_never_merged(server):
    assert "signature 'words' apart. The number of rows in output 'word' depends on the values" in server.log
    texts = ["a b", ""] * 100  # Two of these together give as many rows as instances.
    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(lambda text: ask(server, "words", [text])[1]["predictions"], texts))
    assert replies == [text.split() for text in texts]
    assert "merging requests for 'rarely', 'sum'" in server.log.replace("'serving_default', ", "")
    assert ask(server, "rarely", [77]) == (200, {"predictions": [77, 77]})
    assert "now keeps the requests for signature 'rarely' apart" in server.log


BODY = json.dumps({"signature_name": "sum", "instances": [[1, 2, 3]]}).encode()
ANSWER = b'{"predictions":[6.0]}'


@pytest.mark.parametrize("bytes_at_once", [1, 10_000])
def test_an_offer_to_upgrade_is_declined_and_the_body_kept(server, bytes_at_once):
    head = b"POST %b HTTP/1.1\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\nConnection: Upgrade" % PREDICT.encode()
    stated = head + b"\r\nContent-Length: %d\r\n\r\n%b" % (len(BODY), BODY)
    chunked = head + b", close\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(BODY), BODY)
    data = stated * 2 + chunked
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        for start in range(0, len(data), bytes_at_once):
            client.sendall(data[start : start + bytes_at_once])
        assert client.makefile("rb").read().count(ANSWER) == 3


def test_curl_with_http2(server):
    if "HTTP2" not in run("curl", "--version").stdout:
        pytest.skip("this curl has no HTTP/2")
    assert run("curl", "--http2", "-d", BODY.decode(), server.url + PREDICT).stdout == ANSWER.decode()


def test_headers_that_arrive_whole_are_held_to_the_limit(server):
    assert server.call("/health", headers={"Cookie": "x" * 70_000})[0] == 431


@pytest.mark.skipif(sys.platform != "linux", reason="needs signals and a processor affinity")
def test_versions_and_tensorflows_errors_still_come_after_stdout_has_broken(tmp_path):
    error = "E0000 00:00:1.000000 1 op_kernel.cc:1] The disk is failing.\n"
    (tmp_path / "late.py").write_text(
        "import os, signal\n"
        "print('settings:', os.environ['TF_CPP_MIN_LOG_LEVEL'], os.environ['TF_NUM_INTRAOP_THREADS'])\n"
        f"signal.signal(signal.SIGUSR1, lambda *_: os.write(2, {error.encode()!r}))"
    )
    model = DATA / "gcloud" / "models" / "signatures"
    shutil.copytree(model, tmp_path / "base" / "1")
    (port,), output = free_ports(1), tmp_path / "output"
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    argv = [*one_core, *CLI, "serve", "base", "--import=late", f"--rest_api_port={port}"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    with (
        output.open("wb") as log,
        subprocess.Popen(argv, cwd=tmp_path, env=env, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            process.stdout.close()
            server = Server(process, port, 0, output)
            wait_until(lambda: "could not print" in server.log)
            assert server.log.startswith("settings: 2 1\nREST is listening")
            process.send_signal(signal.SIGUSR1)
            shutil.copytree(model, tmp_path / "base" / "2")
            wait_until(lambda: error in server.log and "version 2 is ready" in server.log)
        finally:
            process.kill()

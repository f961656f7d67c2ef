"""Calls that do not end, clients that leave or do not read, and more data than the server may hold."""

import collections
import contextlib
import json
import os
import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import psutil
import pytest
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2

from support import graphs
from support.servers import call, serving, wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs named pipes, and a limit on a process's memory")

PREDICT = "/v1/models/default:predict"
AI_PLATFORM = "/v1/projects/p/models/default:predict"
GRPC_PREDICT = "/tensorflow.serving.PredictionService/Predict"
THREADS = 2
BUDGET_MIB = 32
SPARE_MIB = 8 * BUDGET_MIB


def signatures():
    x, count, turns = graphs.placeholder("float32", None), graphs.placeholder("int32"), graphs.placeholder("int64")
    name = graphs.placeholder("string")
    counted = tf.while_loop(lambda i: i < turns[0], lambda i: [i + 1], [tf.constant(0, "int64")])
    return {
        "serving_default": ({"x": x}, {"y": tf.reduce_sum(x, 1)}),
        "fill": ({"count": count}, {"y": tf.fill([1, count[0]], 1_000_000_000)}),
        "count": ({"turns": turns}, {"y": tf.reshape(counted, [1])}),
        "read": ({"name": name}, {"y": tf.io.read_file(name[0])[None]}),
    }


@pytest.fixture(scope="module")
def flags(tmp_path_factory):
    folder = tmp_path_factory.mktemp("overload")
    (folder / "batching").write_text(f"num_batch_threads {{ value: {THREADS} }} max_batch_size {{ value: 1 }}")
    model = graphs.save(folder / "1", signatures)
    batching = ["--enable_batching", f"--batching_parameters_file={folder / 'batching'}"]
    return [model, *batching, "--tensorflow_inter_op_parallelism=4", f"--max_body_mb={BUDGET_MIB // 8}"]


@pytest.fixture(scope="module")
def server(flags):
    """It has no timeout, and runs under a hard cap: an allocation fails once it has grown by `SPARE_MIB`."""
    with serving(*flags, "--rest_api_timeout_in_ms=0", grpc=True, env={"MALLOC_ARENA_MAX": "2"}) as running:
        process = psutil.Process(running.process.pid)
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + SPARE_MIB * 2**20,) * 2)
        yield running
        wait_until(lambda: held_mib(running) == 0)
        assert "Traceback" not in running.log


def held_mib(server):
    return server.metric("estimator_export_held_bytes") / 2**20


def request(signature, instance):
    return {"signature_name": signature, "instances": [instance]}


def send(server, body, copies=1):
    """A client that has sent a request, and reads nothing."""
    text = json.dumps(body).encode()
    client = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    client.sendall(b"POST %b HTTP/1.1\r\nContent-Length: %d\r\n\r\n%b" % (PREDICT.encode(), len(text), text) * copies)
    return client


def open_channel(server):
    options = {"grpc.use_local_subchannel_pool": 1, "grpc.enable_http_proxy": 0, "grpc.max_receive_message_length": -1}
    return grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}", list(options.items()))


def message(signature, **inputs):
    tensors = {name: tf.make_tensor_proto(array) for name, array in inputs.items()}
    spec = {"name": "default", "signature_name": signature}
    return predict_pb2.PredictRequest(model_spec=spec, inputs=tensors).SerializeToString()


@contextlib.contextmanager
def every_thread_held(server, folder):
    """Each thread reads a named pipe, which TensorFlow cannot cancel, until the block ends."""
    with contextlib.ExitStack() as stack:
        for number in range(THREADS):
            os.mkfifo(pipe := folder / f"pipe{number}")
            stack.callback(lambda pipe=pipe: os.close(os.open(pipe, os.O_WRONLY)))
            stack.enter_context(send(server, request("read", str(pipe))))
        yield


def test_a_call_that_times_out_frees_its_thread_and_one_that_cannot_fails_the_health_check(flags, tmp_path):
    with serving(*flags, "--rest_api_timeout_in_ms=300") as server:
        for path in (PREDICT, AI_PLATFORM) * THREADS:
            assert server.call(path, request("count", 10**15))[0] == 503
        wait_until(lambda: server.call(PREDICT, request("count", 3)) == (200, {"predictions": [3]}))
        with every_thread_held(server, tmp_path):
            wait_until(lambda: server.health() == 503)
            assert "cannot be stopped" in server.call("/health")[1]["error"]
        wait_until(lambda: server.health() == 200)


def test_requests_whose_clients_have_left_never_run(server, tmp_path):
    def waiting():
        return server.metric("estimator_export_queue_length")

    runs = server.metric("estimator_export_batch_size_count")
    with every_thread_held(server, tmp_path), open_channel(server) as channel:
        wait_until(lambda: held_mib(server) * 2**20 > THREADS * len(str(tmp_path)) and not waiting())
        clients = [send(server, request("count", 10**15)) for _ in range(5)]
        remote = channel.unary_unary(GRPC_PREDICT).future(message("count", turns=np.int64([10**15])))
        wait_until(lambda: waiting() == 6)
        remote.cancel()
        for client in clients:
            client.close()
        wait_until(lambda: waiting() == 0)
    assert server.call(PREDICT, request("count", 3)) == (200, {"predictions": [3]})
    wait_until(lambda: server.metric("estimator_export_batch_size_count") == runs + THREADS + 1)


def test_a_grpc_clients_deadline_stops_its_call(server):
    with open_channel(server) as channel:
        for _ in range(2 * THREADS):
            with pytest.raises(grpc.RpcError) as raised:
                channel.unary_unary(GRPC_PREDICT)(message("count", turns=np.int64([10**15])), 0.2)
            assert raised.value.code().name == "DEADLINE_EXCEEDED"
    assert server.call(PREDICT, request("count", 3))[0] == 200


def test_replies_that_nobody_reads_count_against_the_budget(server):
    with contextlib.ExitStack() as stack:
        statuses = collections.Counter()
        for _ in range(SPARE_MIB // 8):  # Each reply is 11 MB.
            client = stack.enter_context(send(server, request("fill", 1_000_000)))
            statuses[client.recv(12, socket.MSG_PEEK)] += 1
        assert statuses.keys() == {b"HTTP/1.1 200", b"HTTP/1.1 503"}
        assert 10 < held_mib(server) <= BUDGET_MIB
        assert server.call(PREDICT, {"instances": [[1, 2]]}) == (200, {"predictions": [3.0]})
    wait_until(lambda: held_mib(server) == 0)


def test_grpc_replies_that_nobody_reads_count_too(server):
    with open_channel(server) as channel:
        method, data = channel.unary_stream(GRPC_PREDICT), message("fill", count=np.int32([2_000_000]))
        unread = method(data)  # The reply is 10 MB, and gRPC holds a copy.
        wait_until(lambda: held_mib(server) > 19)
        with pytest.raises(grpc.RpcError, match="too many large requests"):
            next(method(data))
        assert len(next(unread)) > 10**7
    wait_until(lambda: held_mib(server) == 0)


def test_a_client_that_sends_ahead_and_never_reads_holds_one_reply(server):
    with send(server, request("fill", 1_000_000), copies=100) as client:
        assert client.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 200"
        assert held_mib(server) < 16
    wait_until(lambda: held_mib(server) == 0)


def test_one_reply_may_be_larger_than_the_budget(server):
    assert server.call(PREDICT, request("fill", 3_500_000)) == (200, {"predictions": [[10**9] * 3_500_000]})


@pytest.mark.parametrize(
    ("path", "key", "row", "answer"),
    [
        (PREDICT, "instances", '{"x":[1]}', {"predictions": [1.0]}),
        (PREDICT, "inputs", "[1]", {"outputs": [1.0]}),
        pytest.param(AI_PLATFORM, "instances", "[1]", {"predictions": [{"y": 1.0}]}, marks=pytest.mark.long),
    ],
)
def test_the_largest_body_of_tiny_rows_fits_under_the_cap(server, path, key, row, answer):
    count = 4_000_000 // (len(row) + 1)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(server.call, path, f'{{"{key}":[{",".join([row] * count)}]}}')
        while not reply.done():
            assert server.health() == 200
    assert reply.result() == (200, {name: rows * count for name, rows in answer.items()})


def test_grpc_messages_stay_with_their_clients_until_there_is_room(server):
    data = message("serving_default", x=np.ones([1, 1_000_000], "float32"))
    with contextlib.ExitStack() as stack:
        methods = [stack.enter_context(open_channel(server)).unary_unary(GRPC_PREDICT) for _ in range(4)]
        futures = [methods[number % 4].future(data) for number in range(SPARE_MIB // 2)]
        codes = collections.Counter(future.code().name for future in futures)
    assert {"OK"} <= codes.keys() <= {"OK", "UNAVAILABLE"}


def test_grpc_calls_that_send_nothing_hold_nobody_up(server):
    with open_channel(server) as channel, contextlib.ExitStack() as stack:
        for _ in range(4):
            silent, other_end = socket.socketpair()
            stack.callback(other_end.close)
            stack.callback(channel.stream_unary(GRPC_PREDICT).future(silent.makefile("rb")).cancel)
        reply = channel.unary_unary(GRPC_PREDICT)(message("count", turns=np.int64([3])))
        assert list(predict_pb2.PredictResponse.FromString(reply).outputs["y"].int64_val) == [3]
        with pytest.raises(grpc.RpcError, match="not a PredictRequest"):
            channel.unary_unary(GRPC_PREDICT)(b"\xff")


@pytest.mark.long
def test_a_connection_outlives_a_body_that_was_refused_unread(flags):
    with serving(*flags, "--rest_api_timeout_in_ms=300") as server, server.connect() as connection:
        assert call(connection, PREDICT, bytes(5 * 2**20))[0] == 413
        with socket.create_connection(("127.0.0.1", server.port)) as silent, contextlib.suppress(ConnectionResetError):
            assert silent.recv(1) == b""  # By now, the time to send that body has run out too.
        assert call(connection, "/health")[0] == 200


def test_a_client_that_will_close_still_hears_why_its_body_was_refused(server):
    assert server.call(PREDICT, bytes(30 * 2**20), {"Connection": "close"})[0] == 413

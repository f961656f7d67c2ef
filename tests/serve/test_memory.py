"""The memory of a version that is no longer served, and of calls that failed."""

import platform
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

from support import graphs, once
from support.servers import call, serving, wait_until

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="is about glibc's allocator")

PREDICT = "/v1/models/default:predict"
LAYERS, LAYER_MIB = 64, 4
WEIGHTS_MIB = LAYERS * LAYER_MIB


def layered(folder):
    """Has weights of a size that glibc keeps when they are freed, needs little else, and refuses a negative index."""

    def lookup(index):
        layers = [tf.Variable(tf.ones([LAYER_MIB * 2**18])) for _ in range(LAYERS)]
        return tf.add_n([tf.gather(layer, index) for layer in layers])

    return graphs.elementwise(folder, lookup, "int32")


@pytest.mark.parametrize(
    ("env", "spare_versions"),
    [
        pytest.param({"TF_ENABLE_ONEDNN_OPTS": "0"}, 0, id="glibc gives it back"),
        pytest.param({"TF_ENABLE_ONEDNN_OPTS": "1"}, 1, id="oneDNN's pool uses it again"),
        pytest.param(
            {"TF_ENABLE_ONEDNN_OPTS": "1", "TF_ONEDNN_USE_SYSTEM_ALLOCATOR": "true"}, 0, id="oneDNN without its pool"
        ),
    ],
)
def test_dropped_versions_are_freed_while_requests_succeed_and_fail(tmp_path, tmp_path_factory, env, spare_versions):
    model = once.folder(tmp_path_factory, "layered", layered)
    base, done = tmp_path / "base", threading.Event()
    base.mkdir()
    (base / "1").symlink_to(model)

    def client(index, status):
        with server.connect() as connection:
            while not done.is_set():
                assert call(connection, PREDICT, {"instances": [index]})[0] == status

    with serving(base, "--file_system_poll_wait_seconds=0.1", env=env) as server, ThreadPoolExecutor(4) as pool:
        bound = server.resident_mib() + (spare_versions + 0.5) * WEIGHTS_MIB
        clients = [pool.submit(client, *case) for case in [(0, 200), (-1, 400)] * 2]
        try:
            for version in range(2, 7):
                (base / str(version)).symlink_to(model)
                wait_until(lambda v=version: f"version {v - 1} is unloaded" in server.log)
                wait_until(lambda: server.resident_mib() < bound, 30)
        finally:
            done.set()
        for future in clients:
            future.result()


def test_a_refused_request_does_not_cost_the_memory_of_its_tensors(tmp_path):
    refusals, tensor_kib = 400, 128

    def parse_beside_a_product(text):
        weights = tf.Variable(tf.ones([256, 2048]))
        return tf.strings.to_number(text) + tf.reduce_max(tf.ones([16, 256]) @ weights)

    def refuse(count):
        for _ in range(count):
            assert call(connection, PREDICT, {"instances": ["1", "not a number"]})[0] == 400

    model = graphs.elementwise(tmp_path / "model", parse_beside_a_product, "string")
    with serving(model) as server, server.connect() as connection:
        refuse(20)
        before = server.resident_mib()
        refuse(refusals)
        assert (server.resident_mib() - before) * 1024 < refusals * tensor_kib / 2

"""Merged batches and changing versions, with many callers at once."""

import itertools
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

from estimator_export._tools.serve import scheduler
from support import graphs
from support.servers import call, serving, wait_until

PREDICT = "/v1/models/default:predict"
CALLERS = 12 * scheduler.THREADS  # Enough for a queue to form, on any number of cores.
# Freed tensors go straight back to the system, so an idle server's memory is only what it still holds.
NO_MEMORY_POOLS = {"MALLOC_MMAP_THRESHOLD_": str(2**20), "TF_ONEDNN_USE_SYSTEM_ALLOCATOR": "true"}


def keyed(folder, version, mix=lambda y: y):
    """Gives y = x + 1000 * version, refuses text that is no number, and is slow enough for a queue to form."""

    def build():
        key, text = graphs.placeholder("string"), graphs.placeholder("string")
        weights = graphs.v1.get_variable("weights", initializer=tf.fill([2048, 2048], 1000.0 * version))
        column_means = tf.fill([16, 2048], 1 / 2048) @ weights  # Takes time, but next to no memory.
        y = tf.strings.to_number(text) + tf.reduce_max(column_means)
        return {"key": key, "x": text}, {"key": key, "y": mix(y)}

    graphs.save(folder, build)
    return folder


def ask(connection, number):
    """Sends one to three keyed instances, of which one in twenty requests has a bad one. Gives the version."""
    instances = [{"key": f"{number}/{row}", "x": str((number + row) % 1000)} for row in range(1 + number % 3)]
    if bad := number % 20 == 7:
        instances[-1]["x"] = "not a number"
    status, reply = call(connection, PREDICT, {"instances": instances})
    if bad:
        assert status == 400, reply
        assert reply["error"].startswith(f"instances[{len(instances) - 1}]: ")
        return None
    assert status == 200, reply
    rows = reply["predictions"]
    assert [(row["key"], row["y"] % 1000) for row in rows] == [(i["key"], int(i["x"])) for i in instances]
    (version,) = {row["y"] // 1000 for row in rows}
    return version


def states(server):
    return {int(s["version"]): s for s in server.call("/v1/models/default")[1]["model_version_status"]}


def mean_batch(server):
    return server.metric("estimator_export_batch_size_sum") / server.metric("estimator_export_batch_size_count")


@pytest.mark.parametrize("total", [1500, pytest.param(20_000, marks=pytest.mark.long)])
def test_no_answer_is_lost_or_misrouted_across_version_swaps(tmp_path, total):
    base, staged = tmp_path / "base", [keyed(tmp_path / "staged" / str(n), n) for n in range(1, 7)]
    data = staged[3] / "variables" / "variables.data-00000-of-00001"
    data.write_bytes(data.read_bytes()[:-1000])
    base.mkdir()
    staged[0].rename(base / "1")
    numbers, answered, swapped = itertools.count(), [], threading.Event()

    def client():
        with server.connect() as connection:
            while (number := next(numbers)) < total or not swapped.is_set():
                answered.append(ask(connection, number))

    def progress(count):
        for future in clients:
            assert not future.done() or future.result() is None
        return len(answered) >= count

    with (
        serving(base, "--file_system_poll_wait_seconds=0.1", "--enable_batching", env=NO_MEMORY_POOLS) as server,
        ThreadPoolExecutor(CALLERS) as pool,
    ):
        with server.connect() as connection:
            ask(connection, 0)  # The first run sets TensorFlow up.
        idle_mib = server.resident_mib()
        clients = [pool.submit(client) for _ in range(CALLERS)]
        try:
            for version, folder in enumerate(staged[1:], 2):
                wait_until(lambda v=version: progress(total * (v - 1) // 6), 300)
                folder.rename(base / str(version))  # A slow copy could be tried, and refused, half done.
                if version == 4:
                    wait_until(lambda: states(server).get(4, {}).get("state") == "END")
                    assert "does not load" in states(server)[4]["status"]["error_message"]
                    assert states(server)[3]["state"] == "AVAILABLE"
                else:
                    wait_until(lambda v=version: progress(0) and v in answered[-50:])
            wait_until(lambda: progress(0) and mean_batch(server) > 1.2)
        finally:
            swapped.set()
        for future in clients:
            future.result()
        assert len(answered) >= total
        assert set(answered) == {None, 1, 2, 3, 5, 6}
        assert "version 4 is not loaded" in server.log
        wait_until(lambda: server.resident_mib() < 1.15 * idle_mib, 30)


def merges_a_burst(server, name):
    """Whether the model ran fewer times than it was asked to, with many callers at once."""

    def runs():
        lines = server.call("/metrics")[1].splitlines()
        counter = f'estimator_export_batch_size_count{{model="{name}"}} '
        return sum(float(line.split()[-1]) for line in lines if line.startswith(counter))

    def status(_):
        return server.call(f"/v1/models/{name}:predict", {"instances": [{"key": "k", "x": "1"}]})[0]

    before, requests = runs(), 3 * CALLERS
    with ThreadPoolExecutor(CALLERS) as pool:
        assert set(pool.map(status, range(requests))) == {200}
    assert runs() > before
    return runs() - before < requests


def test_merging_takes_a_proof_or_the_flag_and_a_signature_that_the_probe_does_not_refute(tmp_path):
    def with_a_counter(y):
        return y + 0 * graphs.v1.get_variable("calls", initializer=0.0).assign_add(1.0)

    keyed(tmp_path / "valid", 1)
    keyed(tmp_path / "rare", 1, lambda y: y + tf.reduce_max(tf.cast(tf.equal(y, 1042), "float32")))
    keyed(tmp_path / "dependent", 1, lambda y: y - tf.reduce_mean(y))
    keyed(tmp_path / "stateful", 1, with_a_counter)
    names = sorted(folder.name for folder in tmp_path.iterdir())
    config = tmp_path / "config"
    config.write_text(
        "model_config_list {" + "".join(f"config {{name: '{n}' base_path: '{tmp_path / n}'}}" for n in names) + "}"
    )
    for flags, merged in [
        ([], {"valid"}),
        (["--enable_batching"], {"valid", "rare"}),
        (["--enable_batching=false"], set()),
    ]:
        with serving("--model_config_file", config, *flags) as server:
            for name in names:
                if name in merged:
                    # Requests merge only if they happen to meet in the queue.
                    wait_until(lambda n=name: merges_a_burst(server, n))
                else:
                    assert not merges_a_burst(server, name), name
            if not flags:
                assert "'valid' merges the requests for signature 'serving_default'. The graph proves" in server.log
                assert "it stops at node 'Max_1' (Max), which works across the batch axis" in server.log


def test_versions_are_awaited_completed_and_rolled_back(tmp_path):
    base, first, second = tmp_path / "base", keyed(tmp_path / "a", 1), keyed(tmp_path / "b", 2)
    base.mkdir()
    with serving("--model_base_path", base, "--file_system_poll_wait_seconds=0.1", health=503) as server:

        def version():
            with server.connect() as connection:
                return ask(connection, 0)

        assert server.call(PREDICT, {"instances": [1]})[0] == 503
        wait_until(lambda: "Waiting for a version" in server.log)
        first.rename(base / "1")
        wait_until(lambda: server.health() == 200)
        (base / "2").mkdir()
        shutil.copy(second / "saved_model.pb", base / "2")
        wait_until(lambda: "lacks variables" in server.log)
        assert version() == 1
        shutil.copytree(second / "variables", base / "2" / "variables")
        wait_until(lambda: version() == 2)
        shutil.rmtree(base / "2")
        wait_until(lambda: version() == 1)
        shutil.rmtree(base)
        wait_until(lambda: "Still serving [1]" in server.log)
        assert version() == 1

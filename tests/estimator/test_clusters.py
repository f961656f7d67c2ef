"""Real clusters of processes, started by `local train` and by gcloud."""

import concurrent.futures
import contextlib
import json
import os
import signal
import socket
import sys
import time
import types
from unittest import mock

import psutil
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from estimator_export.estimator._distribute import task_server
from support import warm
from support.commands import CLI, gcloud, run
from support.paths import DATA
from support.regression import forever, make, once, saved_steps, serving_input_fn

STEPS = 600


def flags(folder, workers, *user_args):
    return [
        *("--module-name", "trainer.task", "--package-path", DATA / "trainer", "--job-dir", folder, "--distributed"),
        *("--worker-count", workers, "--parameter-server-count", 1, "--evaluator-count", 1, "--", *user_args),
    ]


def wait_for(job, folder, pattern, count=1):
    while len(found := sorted(folder.glob(pattern))) < count:
        assert not job.done(), job.result().stderr[-4000:]
        time.sleep(0.1)
    return found


def pid_of(mark):
    return int(mark.suffix[1:])


def left_behind(folder):
    return [each.pid for each in psutil.process_iter(["cmdline"]) if str(folder) in (each.info["cmdline"] or [])]


def prediction(folder):
    return ee.Predictor(folder / "model/export/exporter").predict([{"x": 1}])[0]["y"]


@pytest.mark.long
@pytest.mark.parametrize("workers", [1, 2])
def test_a_cluster_trains_and_exports_though_a_worker_is_killed(tmp_path, workers):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        job = pool.submit(run, *CLI, "local", "train", *flags(tmp_path, workers, "--max-steps", STEPS), timeout=400)
        try:
            wait_for(job, tmp_path, "worker*", workers)
            os.kill(pid_of(wait_for(job, tmp_path, "worker0.*")[0]), signal.SIGKILL)
            before = saved_steps(tmp_path / "model")
            wait_for(job, tmp_path, "worker0.*", 2)
            wait_for(job, tmp_path, "chief0.*")
        finally:
            (tmp_path / "hurry").touch()
    assert "worker 0 was killed by signal 9. Restarting it." in job.result().stderr
    steps = saved_steps(tmp_path / "model")
    assert steps[: len(before)] == before
    assert steps[-1] >= STEPS
    assert len(list(tmp_path.glob("chief0.*"))) == 1
    assert prediction(tmp_path) == pytest.approx(3, abs=1e-3)
    assert not left_behind(tmp_path)


@pytest.mark.long
def test_the_evaluator_gets_the_last_checkpoint_when_the_input_ends_first(tmp_path):
    (tmp_path / "hurry").touch()
    run(*CLI, "local", "train", *flags(tmp_path, 0, "--batches", 25), timeout=400)
    assert prediction(tmp_path) == pytest.approx(3 * (1 - 0.9**25))


@pytest.mark.long
@pytest.mark.timeout(1200)  # gcloud imports TensorFlow once for each task, and more, before the chief starts.
def test_the_real_gcloud_runs_the_cluster(tmp_path):
    with concurrent.futures.ThreadPoolExecutor() as pool:
        arguments = flags(tmp_path, 2, "--max-steps", STEPS)
        job = pool.submit(gcloud, "ai-platform", "local", "train", *arguments, timeout=1100)
        try:
            wait_for(job, tmp_path, "worker*", 2)
            # gcloud stops the evaluator as soon as the chief ends, so only exports made during training are certain.
            wait_for(job, tmp_path, "model/export/exporter/[0-9]*", 3)
        finally:
            (tmp_path / "hurry").touch()
    job.result()
    assert saved_steps(tmp_path / "model")[-1] >= STEPS
    assert prediction(tmp_path) == pytest.approx(3, abs=0.5)


@pytest.mark.parametrize(("leader", "exports"), [("master", True), ("chief", False)])
def test_a_master_exports_and_a_lone_chief_says_that_it_does_not(tmp_path, monkeypatch, caplog, leader, exports):
    monkeypatch.setenv(
        "TF_CONFIG", json.dumps({"cluster": {leader: ["unused:1"]}, "task": {"type": leader, "index": 0}})
    )
    eval_spec = estimator.EvalSpec(once, exporters=estimator.FinalExporter("final", serving_input_fn))
    assert estimator.train_and_evaluate(make(tmp_path), estimator.TrainSpec(forever, 2), eval_spec) is None
    assert (tmp_path / "export/final").exists() == exports
    assert ("Nothing has been evaluated or exported" in caplog.text) != exports


@pytest.mark.skipif(sys.platform != "linux", reason="other systems cannot confine the socket")
def test_a_loopback_clusters_server_listens_on_loopback_alone():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    script = """
import psutil, socket
from estimator_export.estimator import RunConfig
from estimator_export.estimator._distribute import task_server
from estimator_export.estimator._specs import run_config
server = task_server.start_server(RunConfig(session_config=run_config.default_session_config()))
for each in psutil.Process().net_connections():
    if each.status == psutil.CONN_LISTEN:
        print(socket.fromfd(each.fd, each.family, each.type).getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16))
"""
    tf_config = json.dumps({"cluster": {"chief": [address]}, "task": {"type": "chief", "index": 0}})
    assert warm.python("-c", script, env={"TF_CONFIG": tf_config}).stdout.split() == [r"b'lo\x00'"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems cannot confine the socket")
def test_the_server_that_a_strategy_starts_in_the_evaluator_is_confined_too(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        chief, evaluator = (f"127.0.0.1:{free.getsockname()[1]}" for free in (first, second))
    script = """
import os, psutil, socket, tensorflow as tf
from estimator_export import estimator
config = estimator.RunConfig(os.environ["RUN"], train_distribute=tf.distribute.MultiWorkerMirroredStrategy())
estimator.Estimator(lambda features: None, config=config)
for each in psutil.Process().net_connections():
    if each.status == psutil.CONN_LISTEN:
        print(socket.fromfd(each.fd, each.family, each.type).getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16))
"""
    tf_config = {"cluster": {"chief": [chief], "evaluator": [evaluator]}, "task": {"type": "evaluator", "index": 0}}
    done = warm.python("-c", script, env={"TF_CONFIG": json.dumps(tf_config), "RUN": str(tmp_path)})
    assert done.stdout.split() == [r"b'lo\x00'"], done.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="other systems cannot confine the socket")
@pytest.mark.parametrize("is_local", [True, False])
def test_a_connection_from_elsewhere_ends_when_its_server_is_confined(monkeypatch, is_local):
    monkeypatch.setattr(task_server, "_CONFINED_PORTS", set())
    if not is_local:
        monkeypatch.setattr(task_server, "_LOOPBACK_PEERS", ())
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as client:
        accepted, _ = server.accept()
        task_server._confine_to_loopback(f"127.0.0.1:{server.getsockname()[1]}")
        with accepted, contextlib.suppress(BrokenPipeError):
            accepted.sendall(b"answer")
        assert client.recv(6) == (b"answer" if is_local else b"")


def test_a_loopback_cluster_is_refused_where_its_ports_would_be_open(monkeypatch):
    tf_config = {"cluster": {"chief": ["127.0.0.1:1"]}, "task": {"type": "chief", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(tf_config))
    config = estimator.RunConfig(session_config=tf.compat.v1.ConfigProto())
    monkeypatch.setattr(task_server, "sys", types.SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(tf.distribute, "Server", server := mock.Mock())
    with pytest.raises(ee.ConfigError, match="listen on every interface.*ESTIMATOR_EXPORT_ALLOW_OPEN_PORTS=1"):
        task_server.start_server(config)
    server.assert_not_called()
    monkeypatch.setenv("ESTIMATOR_EXPORT_ALLOW_OPEN_PORTS", "1")
    task_server.start_server(config).start.assert_called_once()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can confine a server")
def test_accepting_open_ports_leaves_none_open_that_could_be_closed(monkeypatch):
    tf_config = {"cluster": {"chief": ["127.0.0.1:1"]}, "task": {"type": "chief", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(tf_config))
    monkeypatch.setenv("ESTIMATOR_EXPORT_ALLOW_OPEN_PORTS", "1")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = mock.Mock(target=f"grpc://localhost:{listener.getsockname()[1]}")
        monkeypatch.setattr(tf.distribute, "Server", mock.Mock(return_value=server))
        task_server.start_server(estimator.RunConfig(session_config=tf.compat.v1.ConfigProto()))
        assert listener.getsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, 16).rstrip(b"\0") == b"lo"

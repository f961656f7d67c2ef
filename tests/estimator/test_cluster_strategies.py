"""The strategies for several machines, with real processes on loopback."""

import contextlib
import json
import socket
import time

import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from estimator_export.legacy.contrib import devices
from support import once, regression, warm
from support.commands import CLI, run
from support.paths import DATA

v1 = tf.compat.v1
PATIENCE = 70
PROGRAM = DATA / "trainer" / "strategies.py"


def run_cluster(folder, sizes, *args):
    """Runs the program in each task until all but the parameter servers have ended."""
    with contextlib.ExitStack() as stack:

        def free_address():
            return f"127.0.0.1:{stack.enter_context(socket.create_server(('127.0.0.1', 0))).getsockname()[1]}"

        cluster = {job: [free_address() for _ in range(size)] for job, size in sizes.items()}
    folder.mkdir(exist_ok=True)
    tasks = {}
    try:
        for job, size in sizes.items():
            for index in range(size):
                tf_config = json.dumps({"cluster": cluster, "task": {"type": job, "index": index}})
                env = {"TF_CONFIG": tf_config, "no_grpc_proxy": "127.0.0.1"}
                log = folder / f"{job}{index}.log"
                log.touch()
                tasks[log] = warm.start(PROGRAM, *args, "--job-dir", folder, output=log, env=env)
        trainers = [log for log in tasks if not log.name.startswith("ps")]
        deadline = time.monotonic() + PATIENCE
        while trainers:
            assert time.monotonic() < deadline, [log.read_text()[-2000:] for log in tasks]
            time.sleep(0.05)
            for log in [log for log in trainers if tasks[log].poll() is not None]:
                assert "all scenarios ended" in log.read_text(), log.read_text()[-4000:]
                trainers.remove(log)
    finally:
        for task in tasks.values():
            task.kill()
            task.wait()


def variables(folder):
    return {name: tf.train.load_variable(str(folder), name) for name, _ in tf.train.list_variables(str(folder))}


def by_hand(steps, firsts):
    """The variables after `steps` steps on the mean of the workers' gradients. Each reads the rows x and 2x."""
    slope = momentum = 0.0
    for _ in range(steps):
        momentum = momentum / 2 + sum(5 * x * x * (slope - 3) for x in firsts) / len(firsts)
        slope -= 0.01 * momentum
    average = sum(firsts) / len(firsts) * (1 - 0.5**steps)
    return {"slope": slope, "slope/Momentum": momentum, "average": average, "global_step": steps}


@pytest.fixture(scope="module")
def lockstep(tmp_path_factory):
    """The folder in which two workers, with no chief, have run one scenario after another."""

    def build(folder):
        run_cluster(folder, {"worker": 2}, "late", "resumed_and_stopped_early", "uneven_input", "keras")

    return once.folder(tmp_path_factory, "lockstep", build)


@pytest.mark.long
def test_workers_in_lockstep_resume_and_stop_early_together(lockstep):
    folder = lockstep / "resumed_and_stopped_early"
    found = variables(folder)
    assert found.pop("signal_early_stopping/STOP") == 0
    assert found == pytest.approx(by_hand(found["global_step"], [1, 2]), rel=1e-5)
    assert found["global_step"] in (5, 6)  # The hook may read the step before it advances, and skip a turn.
    assert regression.saved_steps(folder)[:4] == [0, 2, 3, 5]


@pytest.mark.long
def test_the_input_ends_for_all_workers_when_it_ends_for_one(lockstep):
    assert variables(lockstep / "uneven_input") == pytest.approx(by_hand(4, [1, 2]), rel=1e-5)


@pytest.mark.long
def test_every_worker_starts_from_the_chiefs_keras_weights(lockstep):
    kernel = variables(lockstep / "keras")["slope/kernel"]
    assert kernel.item() == pytest.approx(by_hand(5, [1, 2])["slope"], rel=1e-5)


@pytest.mark.long
def test_a_parameter_server_holds_what_its_workers_train(tmp_path):
    run_cluster(tmp_path, {"chief": 1, "worker": 1, "ps": 1}, "parameter-server", "plain")
    slope = momentum = 0.0
    for x in (1, 2, 1, 2, 1):
        momentum = momentum / 2 + 5 * x * x * (slope - 3)
        slope -= 0.01 * momentum
    assert variables(tmp_path / "plain")["slope"] == pytest.approx(slope, rel=1e-5)
    assert "/job:ps" in (tmp_path / "plain/graph.pbtxt").read_text()


@pytest.mark.long
@pytest.mark.oracle
@pytest.mark.parametrize("scenario", ["plain", "canned"])
@pytest.mark.parametrize(("strategy", "servers"), [("graph", {}), ("parameter-server", {"ps": 1})])
def test_the_results_are_the_real_ones(tmp_path, scenario, strategy, servers):
    sizes = {"chief": 1, "worker": 1, **servers}
    run_cluster(tmp_path / "ours", sizes, strategy, scenario)
    run_cluster(tmp_path / "real", sizes, strategy, scenario, "--real")
    ours, real = (tmp_path / name / scenario for name in ("ours", "real"))
    found, expected = variables(ours), variables(real)
    assert sorted(found) == sorted(expected)
    for name, value in expected.items():
        assert found[name] == pytest.approx(value, rel=1e-6), name
    first_losses = [min(regression.scalars(folder, "loss").items())[1] for folder in (ours, real)]
    assert first_losses[0] == pytest.approx(first_losses[1])


@pytest.mark.long
def test_local_train_starts_workers_in_lockstep_and_an_evaluator(tmp_path):
    program = ["--module-name", "trainer.strategies", "--package-path", PROGRAM.parent, "--job-dir", tmp_path]
    counts = ["--worker-count", 1, "--parameter-server-count", 0, "--evaluator-count", 1]
    run(*CLI, "local", "train", *program, "--distributed", *counts, "--", "eager", "plain", timeout=400)
    expected = by_hand(5, [1, 2])
    assert variables(tmp_path / "plain") == pytest.approx(expected, rel=1e-5)
    assert len(list(tmp_path.glob("plain/events.*"))) == 1
    [row] = ee.Predictor(tmp_path / "plain/export/exporter").predict([{"x": 1}])
    assert row["y"] == pytest.approx(expected["slope"], rel=1e-5)


def parameter_server():
    with tf.Graph().as_default():
        return devices.ParameterServerStrategy(num_gpus_per_worker=0)


def multi_worker():
    with tf.Graph().as_default():
        return devices.CollectiveAllReduceStrategy(num_gpus_per_worker=0)


def test_contribs_strategies_refuse_another_number_of_gpus():
    with pytest.raises(ee.ConfigError, match="num_gpus_per_worker is 3"):
        devices.CollectiveAllReduceStrategy(3)


@pytest.mark.parametrize("make", [parameter_server, multi_worker])
def test_without_a_cluster_one_process_trains_and_evaluates(tmp_path, make):
    strategy = make()
    model = regression.make(tmp_path, train_distribute=strategy, eval_distribute=strategy)
    assert model.config.train_distribute is strategy
    assert model.train(regression.once, steps=2).evaluate(regression.once)["global_step"] == 2


def describe(monkeypatch, cluster, kind, index):
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": kind, "index": index}}))


@pytest.mark.parametrize("index", [0, 1])
def test_the_first_worker_leads_where_there_is_no_chief(monkeypatch, index):
    strategy = multi_worker()
    describe(monkeypatch, {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}, "worker", index)
    config = estimator.RunConfig(train_distribute=strategy)
    assert (config.is_chief, config.global_id_in_cluster, config.num_worker_replicas) == (index == 0, index, 2)


def test_a_cluster_that_the_strategy_cannot_use_is_refused(monkeypatch, tmp_path):
    alone = multi_worker()
    describe(monkeypatch, {"master": ["127.0.0.1:1"], "worker": ["127.0.0.1:2"]}, "worker", 0)
    with pytest.raises(ee.ConfigError, match="Call that job 'chief'"):
        estimator.RunConfig(train_distribute=alone)

    describe(monkeypatch, {"chief": ["127.0.0.1:1"], "ps": ["127.0.0.1:2"]}, "chief", 0)
    clustered = parameter_server()
    monkeypatch.delenv("TF_CONFIG")
    with pytest.raises(ee.ConfigError, match="has a cluster, but the RunConfig has none"):
        regression.make(tmp_path, train_distribute=clustered).train(regression.once)

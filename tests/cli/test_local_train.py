"""The launcher, with programs that do not import TensorFlow. tests/estimator/test_clusters.py trains for real."""

import json
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from support.commands import CLI, invoke, run

PROGRAM = """
import json, os, pathlib, subprocess, sys, time

config = json.loads(os.environ["TF_CONFIG"])
name = "{type}{index}".format(**config["task"]) if config["task"] else "alone"
pids = [os.getpid()]
if "--with-child" in sys.argv:
    pids.append(subprocess.Popen(["sleep", "600"]).pid)
pathlib.Path(name).write_text(json.dumps({"config": config, "argv": sys.argv[1:], "pids": pids}))
os.rename(name, name + ".json")
ender, code, count = sys.argv[1:4]
while name != ender or len(list(pathlib.Path().glob("*.json"))) < int(count):
    time.sleep(0.05)
sys.exit(int(code))
"""


@pytest.fixture
def train(tmp_path):
    (tmp_path / "my_trainer").mkdir()
    (tmp_path / "my_trainer/task.py").write_text(PROGRAM)
    return [*CLI, "local", "train", "--module-name", "my_trainer.task", "--package-path", f"{tmp_path}/my_trainer/"]


def tasks(folder):
    return {path.stem: json.loads(path.read_text()) for path in folder.glob("*.json")}


def assert_all_gone(folder):
    def running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + 20
    while left := [pid for task in tasks(folder).values() for pid in task["pids"] if running(pid)]:
        assert time.monotonic() < deadline, left
        time.sleep(0.05)


def test_alone_the_program_gets_its_arguments_and_gives_its_exit_code(train, tmp_path):
    done = run(*train, "--job-dir", "out put", "--worker-count", 3, "--", "alone", 7, 1, "--help", check=False)
    assert done.returncode == 7
    assert "--worker-count has no effect without --distributed" in done.stderr
    task = tasks(tmp_path)["alone"]
    assert task["argv"] == ["alone", "7", "1", "--help", "--job-dir", "out put"]
    assert (task["config"]["cluster"], task["config"]["environment"]) == ({}, "cloud")


def test_a_cluster_ends_with_its_chief_and_leaves_nothing(train, tmp_path):
    run(*train, "--distributed", "--", "chief0", 0, 5, "--with-child")
    started = tasks(tmp_path)
    assert sorted(started) == ["chief0", "ps0", "ps1", "worker0", "worker1"]
    addresses = [address for job in started["ps1"]["config"]["cluster"].values() for address in job]
    assert len(set(addresses)) == 5
    assert all(address.startswith("127.0.0.1:") for address in addresses)
    assert_all_gone(tmp_path)


def test_workers_without_a_parameter_server_get_a_cluster_that_a_strategy_reads(train, tmp_path):
    counts = ["--worker-count=1", "--parameter-server-count=0", "--evaluator-count=1"]
    run(*train, "--distributed", *counts, "--", "chief0", 1, 3, check=False)
    assert sorted(tasks(tmp_path)["evaluator0"]["config"]["cluster"]) == ["chief", "evaluator", "worker"]


@pytest.mark.parametrize("failing", ["chief", "ps", "worker", "evaluator"])
def test_any_tasks_failure_stops_the_job(train, tmp_path, failing):
    counts = ["--worker-count=1", "--parameter-server-count=1", "--evaluator-count=1"]
    done = run(*train, "--distributed", *counts, "--", f"{failing}0", 3, 4, check=False)
    assert done.returncode == 3
    assert f"{failing} 0 ended with exit code 3" in done.stderr
    assert_all_gone(tmp_path)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux ends the tasks of a launcher that was killed")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_ending_the_launcher_ends_its_tasks(train, tmp_path, number):
    command = [*train, "--distributed", "--worker-count=0", "--parameter-server-count=1", "--", "none", "0", "0"]
    with subprocess.Popen(command, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as launcher:
        while len(tasks(tmp_path)) < 2 and launcher.poll() is None:
            time.sleep(0.05)
        launcher.send_signal(number)
    assert launcher.returncode
    assert len(tasks(tmp_path)) == 2
    assert_all_gone(tmp_path)


def test_a_taken_port_is_refused_before_anything_starts():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = invoke("local", "train", "--module-name", "a.b", "--distributed", "--start-port", port)
    assert result.exit_code == 1
    assert f"port {port} is not free" in result.stderr


def test_an_evaluator_that_never_gets_to_work_fails_the_job(train):
    counts = ["--worker-count=0", "--parameter-server-count=1", "--evaluator-count=1", "--evaluator-timeout=0.2"]
    done = run(*train, "--distributed", *counts, "--", "chief0", "0", "3", check=False)
    assert done.returncode == 1
    assert "Raise --evaluator-timeout" in done.stderr

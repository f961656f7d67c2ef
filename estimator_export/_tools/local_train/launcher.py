"""Starting a training job's processes on this machine, and leaving none behind."""

import contextlib
import ctypes
import dataclasses
import json
import logging
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from estimator_export._base.files import handshake
from estimator_export._tools.ports import free
from estimator_export.errors import ConfigError

_log = logging.getLogger(__name__)
_HOST = "127.0.0.1"
_POLL_SECS = 0.1
_RESTARTS = 3
_STOP_SECS = 5
_PR_SET_PDEATHSIG = 1


@dataclasses.dataclass(frozen=True)
class TrainingProgram:
    """The program that every task runs.

    Attributes:
        module: its module's name.
        folder: the working folder, from which the module can be imported.
        args: its arguments.
        tf1: whether it is written for TensorFlow 1.x.
    """

    module: str
    folder: Path
    args: Sequence[str] = ()
    tf1: bool = False


def run_alone(job: TrainingProgram) -> int:
    """Runs the program once, with an empty cluster in `TF_CONFIG`, and returns its exit code."""
    with _ending_cleanly() as stack:
        return _exit_code(stack.enter_context(_Task(job, {}, {}, {})).process.wait())


def run_cluster(
    job: TrainingProgram,
    *,
    workers: int,
    parameter_servers: int,
    evaluator: bool,
    start_port: int | None,
    evaluator_secs: float,
) -> int:
    """Runs a cluster until its chief and its evaluator have ended. Returns a failure's exit code, or 0.

    Once the chief has ended, the evaluator has `evaluator_secs` to end or to reach `train_and_evaluate`.
    """
    # As with gcloud, a 1.x program is led by a master, which evaluates for itself.
    leader = "master" if job.tf1 and not evaluator else "chief"
    # Workers with no parameter server train in lockstep, under a strategy that looks up the evaluator's address too.
    lockstep = workers > 0 and parameter_servers == 0
    sizes = {leader: 1, "ps": parameter_servers, "worker": workers, "evaluator": int(evaluator and lockstep)}
    ports = iter(_free_ports(sum(sizes.values()), start_port))
    cluster = {kind: [f"{_HOST}:{next(ports)}" for _ in range(size)] for kind, size in sizes.items() if size}

    with _ending_cleanly() as stack:
        files = handshake.Handshake(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        env = {handshake.VARIABLE: str(files.folder) if evaluator else ""}
        # gRPC would otherwise send even loopback traffic through a configured proxy.
        exempt = [os.environ.get(name) for name in ("no_grpc_proxy", "no_proxy")]
        env["no_grpc_proxy"] = ",".join(filter(None, [*exempt, _HOST]))
        tasks = [
            stack.enter_context(_Task(job, cluster, {"type": kind, "index": index}, env))
            for kind, size in {**sizes, "evaluator": int(evaluator)}.items()
            for index in range(size)
        ]
        code = _supervise(tasks[0], tasks[1:], restarts=0 if lockstep else _RESTARTS)
        if not evaluator or tasks[0].process.returncode != 0:
            return code
        for task in tasks[1:-1]:
            task.stop()
        return _await_evaluator(tasks[-1], files, evaluator_secs) or code


class _Task(contextlib.AbstractContextManager):
    """One process, in a process group of its own so that its children end with it."""

    def __init__(
        self, job: TrainingProgram, cluster: Mapping[str, list[str]], task: Mapping[str, object], env: Mapping[str, str]
    ) -> None:
        self.kind = task.get("type")
        self.name = f"{self.kind} {task.get('index')}"
        self.restarts = 0
        self._job = job
        described = {"job_name": job.module, "args": list(job.args)}
        tf_config = {"cluster": cluster, "task": task, "job": described, "environment": "cloud"}
        self._env = {**os.environ, **env, "TF_CONFIG": json.dumps(tf_config)}
        self.start()

    def start(self) -> None:
        job = self._job
        flags = ["--tf1"] if job.tf1 else []
        self.process = subprocess.Popen(
            [sys.executable, "-m", "estimator_export", "run", *flags, "-m", job.module, *job.args],
            cwd=job.folder,
            env=self._env,
            stdin=None if self.kind in (None, "chief", "master") else subprocess.DEVNULL,
            start_new_session=True,
            preexec_fn=_die_with_parent if sys.platform == "linux" else None,
        )
        self._stopped = False

    def stop(self) -> None:
        if not self._stopped:
            try:
                self._signal(signal.SIGTERM)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self.process.wait(_STOP_SECS)
            finally:
                self._signal(getattr(signal, "SIGKILL", signal.SIGTERM))
                self.process.wait()
                self._stopped = True

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    def _signal(self, number: int) -> None:
        if sys.platform == "win32":
            self.process.terminate()
        else:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, number)


def _supervise(chief: _Task, others: Sequence[_Task], *, restarts: int) -> int:
    """Waits for the chief, restarting each killed worker so many times.

    If a restarted worker fails for good, the others finish, and the job then fails. Any other failure ends it at once.
    """
    watched = list(others)
    lost = 0
    while chief.process.poll() is None:
        for task in [task for task in watched if task.process.poll()]:
            code = task.process.returncode
            if task.kind == "worker" and code < 0 and task.restarts < restarts:
                _log.warning("%s was killed by signal %d. Restarting it.", task.name, -code)
                task.stop()
                task.restarts += 1
                task.start()
            elif task.restarts:
                lost = _exit_code(code)
                _log.error("%s failed again. Training goes on without it, and the job will exit %d.", task.name, lost)
                watched.remove(task)
            else:
                return _outcome(task)
        time.sleep(_POLL_SECS)
    failed = [task for task in watched if task.process.poll()]  # Since the last look.
    return _outcome(chief) or (_outcome(failed[0]) if failed else lost)


def _await_evaluator(evaluator: _Task, files: handshake.Handshake, seconds: float) -> int:
    files.training_ended.touch()
    deadline = time.monotonic() + seconds
    while evaluator.process.poll() is None:
        if time.monotonic() > deadline and not files.evaluator_started.exists():
            _log.error(
                "%g s after the chief's end, the evaluator has neither ended nor reached train_and_evaluate, so it is "
                "being stopped. The last checkpoint may not be evaluated or exported. Raise --evaluator-timeout.",
                seconds,
            )
            return 1
        time.sleep(_POLL_SECS)
    return _outcome(evaluator)


def _outcome(task: _Task) -> int:
    if code := _exit_code(task.process.returncode):
        _log.error("%s ended with exit code %d, so the job is being stopped.", task.name, code)
    return code


def _exit_code(returncode: int) -> int:
    """As a shell reports it: 128 plus the number of a fatal signal."""
    return returncode if returncode >= 0 else 128 - returncode


def _free_ports(count: int, first: int | None) -> list[int]:
    try:
        return free(_HOST, range(first, first + count) if first else [0] * count)
    except OSError as error:
        raise ConfigError(
            f"The cluster needs {count} ports, and {error}. Leave out --start-port to have free ones chosen."
        ) from error


@contextlib.contextmanager
def _ending_cleanly() -> Iterator[contextlib.ExitStack]:
    """A stack that also unwinds when this process is told to end."""
    with contextlib.ExitStack() as stack:
        for name in ("SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) is signal.SIG_DFL:  # Under nohup, SIGHUP stays ignored.
                signal.signal(number, lambda received, _: sys.exit(128 + received))
                stack.callback(signal.signal, number, signal.SIG_DFL)
        yield stack


def _die_with_parent() -> None:
    """Has Linux kill this process if the launcher is itself killed outright."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

"""Runs Python in a process that is forked from one that has imported TensorFlow, which saves seconds each time.

It is for a test that wants a process only for isolation. A test of start-up, of imports or of a variable that
TensorFlow reads as it loads needs `commands.run`.
"""

import atexit
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

from support import commands


def python(*args, check=True, env=None, cwd=".", before_import=""):
    """Like `commands.run(sys.executable, *args)`. The arguments begin with a script, `-m` or `-c`."""
    if sys.platform != "linux":  # Elsewhere, the system's libraries do not survive a fork.
        return commands.run(sys.executable, *args, check=check, env=env, cwd=cwd)
    with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
        exit_code = _ask(_parent(before_import), args, env, cwd, stdout.name, stderr.name, wait=True)
        done = subprocess.CompletedProcess(args, exit_code, stdout.read().decode(), stderr.read().decode())
    if check:
        commands.assert_succeeded(done)
    return done


def run_command(*args, **options):
    """Runs `estimator-export run --force ARGS`. Its parent installed the old names before it imported TensorFlow."""
    install = "import estimator_export; estimator_export.install(force=True)"
    return python("-m", "estimator_export", "run", "--force", *args, before_import=install, **options)


def start(*args, output, env=None):
    """Starts Python and returns at once. Both of its streams are added to the file `output`."""
    if sys.platform != "linux":
        with Path(output).open("ab") as sink:
            return subprocess.Popen(
                [sys.executable, *args], stdout=sink, stderr=sink, env={**os.environ, **(env or {})}
            )
    return _Forked(_ask(_parent(""), args, env, ".", output, output, wait=False))


class _Forked:
    """The part of `Popen` that ends a process. Its exit code is unknown, since it is not our child."""

    def __init__(self, pid):
        self.pid = pid

    def poll(self):
        return "ended" if psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE else None

    def kill(self):
        os.kill(self.pid, signal.SIGKILL)

    def wait(self):
        while not self.poll():
            time.sleep(0.01)


def _ask(parent, args, env, cwd, stdout, stderr, wait):
    request = {
        "argv": [str(arg) for arg in args],
        "cwd": str(Path(cwd).resolve()),
        "env": env or {},
        "stdout": str(stdout),
        "stderr": str(stderr),
        "wait": wait,
    }
    print(json.dumps(request), file=parent.stdin, flush=True)
    return int(parent.stdout.readline())


@functools.cache
def _parent(before_import):
    argv = [sys.executable, Path(__file__).with_name("warm_parent.py"), before_import]
    parent = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
    atexit.register(parent.communicate)
    return parent

"""Runs Python in a process that is forked from one that has imported TensorFlow, which saves seconds each time.

It is for a test that wants a process only for isolation. A test of start-up, of imports or of a variable that
TensorFlow reads as it loads needs `commands.run`.
"""

import atexit
import functools
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from support import commands


def python(*args, check=True, env=None, cwd=".", before_import=""):
    """Like `commands.run(sys.executable, *args)`. The arguments begin with a script, `-m` or `-c`."""
    if sys.platform != "linux":  # Elsewhere, the system's libraries do not survive a fork.
        return commands.run(sys.executable, *args, check=check, env=env, cwd=cwd)
    parent = _parent(before_import)
    with tempfile.NamedTemporaryFile() as stdout, tempfile.NamedTemporaryFile() as stderr:
        request = {
            "argv": [str(arg) for arg in args],
            "cwd": str(Path(cwd).resolve()),
            "env": env or {},
            "stdout": stdout.name,
            "stderr": stderr.name,
        }
        print(json.dumps(request), file=parent.stdin, flush=True)
        exit_code = int(parent.stdout.readline())
        done = subprocess.CompletedProcess(args, exit_code, stdout.read().decode(), stderr.read().decode())
    if check:
        commands.assert_succeeded(done)
    return done


def run_command(*args, **options):
    """Runs `estimator-export run --force ARGS`. Its parent installed the old names before it imported TensorFlow."""
    install = "import estimator_export; estimator_export.install(force=True)"
    return python("-m", "estimator_export", "run", "--force", *args, before_import=install, **options)


@functools.cache
def _parent(before_import):
    argv = [sys.executable, Path(__file__).with_name("warm_parent.py"), before_import]
    parent = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8")
    atexit.register(parent.communicate)
    return parent

"""Keeps off stderr the lines of TensorFlow's C++ log that `TF_CPP_MIN_LOG_LEVEL` misses.

Some are written while a library opens, before the variable is read: the notice about oneDNN, for one. They go straight
to the file descriptor, so it is piped through this file, run as a process. A thread would die in an abort, and with it
the message that says why.
"""

import contextlib
import os
import re
import subprocess
import sys
from collections.abc import Iterator

_STDERR = 2
_NOISE = re.compile(rb"[IWE]\d{4} [\d:.]+ +\d+ \w+\.(cc|h):\d+\] |WARNING: All log messages before absl::InitializeLog")


@contextlib.contextmanager
def filtered() -> Iterator[None]:
    """Filters what native code and child processes write to stderr. `sys.stderr` stays on the real one."""
    own = sys.__stderr__
    if own is None or sys.stderr is not own:
        yield  # It is closed, or belongs to a program that calls us.
        return
    # Never closed, since a log handler that is made meanwhile keeps it.
    real = os.fdopen(os.dup(_STDERR), "w", 1, own.encoding, own.errors, closefd=False)
    # A session of its own keeps Ctrl-C from it. It ends when its input does.
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__], stdin=subprocess.PIPE, stdout=real, start_new_session=True
    )
    assert process.stdin
    with process.stdin as pipe:
        os.dup2(pipe.fileno(), _STDERR)
    try:
        with contextlib.redirect_stderr(real):
            yield
    finally:
        real.flush()
        os.dup2(real.fileno(), _STDERR)
        with contextlib.suppress(subprocess.TimeoutExpired):  # A child that outlives us still has the pipe.
            process.wait(1)


if __name__ == "__main__":
    with contextlib.suppress(BrokenPipeError):
        for line in sys.stdin.buffer:
            if not _NOISE.match(line):
                os.write(sys.stdout.fileno(), line)

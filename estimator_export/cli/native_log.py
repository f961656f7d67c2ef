"""Keeps off stderr the notices that TensorFlow's libraries write as they open, such as the one about oneDNN.

`TF_CPP_MIN_LOG_LEVEL` has not been read by then. They go straight to the file descriptor, so for that moment it is
piped through this file, run as a process. A thread would die in an abort, and with it the message that says why.
"""

import contextlib
import importlib.machinery
import os
import re
import select
import subprocess
import sys
from collections.abc import Iterator
from typing import Any

_STDERR = 2
_NOISE = re.compile(
    rb"([IW]\d{4} [\d:.]+ +\d+|\d{4}-\d\d-\d\d [\d:.]+: [IW]) [\w/.]+\.(cc|h):\d+\] "
    rb"|.*\.cc:\d+\] (Unable to register cu\w+ factory|failed call to cuInit)"  # Errors that only mean "no GPU".
    rb"|WARNING: All log messages before absl::InitializeLog"
)
_TRACE = re.compile(rb"(=== Source Location Trace: ===|[\w/.]+\.(cc|h):\d+|)\s*$")
"""The lines that may follow a notice, and belong to it."""


@contextlib.contextmanager
def filtered() -> Iterator[None]:
    """Takes notices and warnings out of stderr, for the time that a library takes to open. Errors pass."""
    if sys.__stderr__ is None or sys.stderr is not sys.__stderr__:
        yield  # It is closed, or belongs to a program that calls us.
        return
    real = os.dup(_STDERR)
    # A session of its own keeps Ctrl-C from it. It ends when its input does.
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__], stdin=subprocess.PIPE, stdout=real, start_new_session=True
    )
    assert process.stdin
    with process.stdin as pipe:
        os.dup2(pipe.fileno(), _STDERR)
    try:
        yield
    finally:
        os.dup2(real, _STDERR)
        os.close(real)
        with contextlib.suppress(subprocess.TimeoutExpired):  # Stderr is full, or a child still has the pipe.
            process.wait(1)


@contextlib.contextmanager
def filtered_on_import() -> Iterator[None]:
    """Filters stderr during an `import tensorflow` that comes within the block."""
    finder = _TensorFlowFinder()
    sys.meta_path.insert(sys.meta_path.index(importlib.machinery.PathFinder), finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


class _TensorFlowFinder:
    def find_spec(
        self, fullname: str, path: object = None, target: object = None
    ) -> importlib.machinery.ModuleSpec | None:
        spec: Any = importlib.machinery.PathFinder.find_spec(fullname) if fullname == "tensorflow" else None
        if spec and spec.loader:
            spec.loader.exec_module = filtered()(spec.loader.exec_module)
        return spec


def _write(line: bytes) -> None:
    while line:
        try:
            line = line[os.write(sys.stdout.fileno(), line) :]
        except BlockingIOError:  # Whoever shares the stream has made it non-blocking, and it is full for now.
            select.select([], [sys.stdout], [])


def _copy_all_but_noise() -> None:
    is_noise = False
    for line in sys.stdin.buffer:
        is_noise = bool(_NOISE.match(line) or (is_noise and _TRACE.match(line)))
        if not is_noise:
            with contextlib.suppress(OSError):  # With no reader left, TensorFlow must still be able to write.
                _write(line)


if __name__ == "__main__":
    _copy_all_but_noise()

"""Whole processes: their time and their peak memory."""

import dataclasses
import os
import subprocess
import sys
from collections.abc import Mapping

CLI = [sys.executable, "-m", "estimator_export"]

# A process inherits its parent's peak, so each command is started from this small one and not from the benchmark.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
code = subprocess.call(sys.argv[1:])
print(f"\\n{time.perf_counter() - start} {resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss}", file=sys.stderr)
sys.exit(code)
"""


@dataclasses.dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int
    stdout: bytes


def measure(*argv: object, env: Mapping[str, str] | None = None) -> Run:
    """Runs a command to its end. The peak is that of its largest process, children included."""
    command = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, argv)]
    done = subprocess.run(command, capture_output=True, env={**os.environ, **(env or {})}, check=False)
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    seconds, peak = done.stderr.splitlines()[-1].split()
    return Run(float(seconds), int(peak) * (1 if sys.platform == "darwin" else 1024), done.stdout)

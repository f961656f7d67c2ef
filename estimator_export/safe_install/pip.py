"""Calling this environment's pip."""

import json
import shlex
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from estimator_export._base import distributions

_INSTALL = [sys.executable, "-m", "pip", "install"]


def keeping(tensorflow: distributions.Installed) -> list[str]:
    """The requirements that make pip keep this TensorFlow, with a NumPy and a protobuf that suit it."""
    numpy = ["numpy>=2"] if distributions.needs_numpy_2(tensorflow) else []
    return [f"{tensorflow.name}=={tensorflow.version}", *numpy]


def install(arguments: Sequence[str]) -> None:
    """Shows a `pip install` and runs it. Exits with its code if it fails."""
    print(f"$ pip install {shlex.join(arguments)}", flush=True)
    if code := subprocess.call([*_INSTALL, *arguments]):
        sys.exit(code)


def look_up(arguments: Sequence[str]) -> list[dict[str, Any]]:
    """The entries of pip's installation report for these requirements alone. Nothing is installed."""
    flags = ["--dry-run", "--no-deps", "--ignore-installed", "--quiet", "--report", "-"]
    done = subprocess.run([*_INSTALL, *flags, *arguments], stdout=subprocess.PIPE, check=False)
    if done.returncode:
        sys.exit(done.returncode)
    return json.loads(done.stdout)["install"]

"""`python -m benchmarks [MODULE...]`: runs each module in a process of its own, and exits 1 if a target is missed."""

import compileall
import importlib
import os
import subprocess
import sys
from pathlib import Path

MODULES = [
    "local_predict",
    "decode",
    "image_job",
    "training",
    "parsing",
    "start_up",
    "serving",
    "overload",
    "refusals",
    "batch",
    "scaling",
    "export_memory",
    "convert_memory",
]


def main(names: list[str]) -> int:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # As pip does for the peers. With PYTHONDONTWRITEBYTECODE set, each process would otherwise compile us again.
    compileall.compile_dir(Path(__file__).parents[1] / "estimator_export", quiet=1)
    if len(names) != 1:
        return max(subprocess.call([sys.executable, "-m", __package__, name]) for name in names or MODULES)
    held = True
    for row in importlib.import_module(f"{__package__}.{names[0]}").rows():
        print(row, flush=True)
        held &= row.held
    return 0 if held else 1


sys.exit(main(sys.argv[1:]))

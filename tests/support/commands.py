"""Ways to run our command line, Python and the real gcloud."""

import json
import os
import shutil
import subprocess
import sys
import tempfile

import pytest
from click.testing import CliRunner

from estimator_export.cli.main import root
from support.gcloud import offline_variables

CLI = [sys.executable, "-m", "estimator_export"]


def invoke(*args, stdin=None):
    """Runs a command in this process, which saves importing TensorFlow again. Gives exit_code, stdout and stderr."""
    return CliRunner().invoke(root, [str(arg) for arg in args], input=stdin, catch_exceptions=False)


def run(*argv, check=True, env=None, **options):
    """Runs a real process to its end, with `env` added to the environment."""
    done = subprocess.run(
        [str(arg) for arg in argv],
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **(env or {})},
        check=False,
        **options,
    )
    if check:
        assert_succeeded(done)
    return done


def assert_succeeded(done):
    assert done.returncode == 0, f"exit {done.returncode}\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"


def first_on_python_path(folder):
    """An `env` for `run`. It keeps the rest of the path, which may be what selects this checkout."""
    folders = [str(folder), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, folders))}


def gcloud(*args, env=None, **options):
    """Runs the real gcloud with no account and its network look-ups switched off. Skips where it is not installed."""
    if not shutil.which("gcloud"):
        pytest.skip("gcloud is not installed")
    with tempfile.TemporaryDirectory() as config:
        return run("gcloud", *args, env={**offline_variables(config), **(env or {})}, **options)


def inspected(folder):
    """The warnings of `inspect`, one a line."""
    found = json.loads(invoke("inspect", folder, "--format", "json").stdout)
    return "\n".join([*found["warnings"], *(w for one in found["signatures"].values() for w in one["warnings"])])

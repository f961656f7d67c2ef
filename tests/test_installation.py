"""The main job, from a copy of the package that is outside the checkout."""

import re
import shutil
import site
import sys
import venv

import pytest

from support.commands import run
from support.paths import ROOT, SAMPLES


@pytest.fixture(autouse=True)
def _without_this_checkout(monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)


@pytest.mark.long
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_main_job_runs_when_installed(tmp_path, source):
    venv.create(tmp_path / "venv", with_pip=True)
    python = tmp_path / "venv" / "bin" / "python"
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
        run(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", tmp_path / "clone")
        (requirement,) = (tmp_path / "dist").glob("*.whl")
    run(python, "-m", "pip", "install", "--no-deps", requirement)
    # The dependencies are borrowed from this environment, which saves installing TensorFlow again.
    (packages,) = (tmp_path / "venv" / "lib").glob("python*/site-packages")
    (packages / "borrowed.pth").write_text(site.getsitepackages()[0])
    home = run(python, "-c", "import estimator_export; print(estimator_export.__file__)", cwd=tmp_path).stdout
    assert home.startswith(str(packages))
    output = run(python, shutil.copy(SAMPLES / "digits.py", tmp_path), cwd=tmp_path).stdout
    assert f"$ {python.with_name('estimator-export')} local predict" in output
    assert float(re.search(r"through the export: ([\d.]+)%", output)[1]) >= 95


@pytest.mark.long
@pytest.mark.timeout(1200)  # It downloads and installs TensorFlow.
def test_the_readmes_first_command_runs_in_a_bare_clone(tmp_path):
    run("git", "clone", "--quiet", ROOT, tmp_path)
    command = re.search(r"^\$ (.*?) *#", (tmp_path / "README.md").read_text(encoding="utf-8"), re.MULTILINE)[1]
    output = run(*command.split(), cwd=tmp_path, env={"MAKEFLAGS": "", "VENV": ".venv", "ARGS": ""}).stdout
    assert float(re.search(r"through the export: ([\d.]+)%", output)[1]) >= 95

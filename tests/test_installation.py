"""Installing keeps the TensorFlow that is there, and the main job runs from a copy outside the checkout."""

import configparser
import json
import os
import re
import shutil
import site
import sys
import venv
from pathlib import Path

import packaging
import pip
import pytest

import estimator_export
from estimator_export import safe_install
from estimator_export._base.distributions import Installed
from support.commands import CLI, first_on_python_path, run
from support.paths import ROOT, SAMPLES
from support.wheels import write_wheel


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


@pytest.mark.long
@pytest.mark.timeout(1200)  # It downloads and installs TensorFlow.
@pytest.mark.skipif(sys.version_info >= (3, 12), reason="TensorFlow 2.15 has no wheel for this Python")
def test_the_readmes_install_command_keeps_tensorflow_cpu_2_15(tmp_path):
    run("git", "clone", "--quiet", ROOT, tmp_path)
    venv.create(tmp_path / ".venv", with_pip=True)
    python = tmp_path / ".venv" / "bin" / "python"

    def installed():
        return {
            one["name"]: one["version"] for one in json.loads(run(python, "-m", "pip", "list", "--format=json").stdout)
        }

    run(python, "-m", "pip", "install", "--no-compile", "tensorflow-cpu==2.15.1")
    before = installed()
    [command] = re.findall(
        r"^\$ python (-m \S+safe_install)", (ROOT / "README.md").read_text(encoding="utf-8"), re.MULTILINE
    )
    run(python, *command.split(), "serve", "grpc", cwd=tmp_path)
    after = installed()
    assert "tensorflow" not in after
    assert {name: after[name] for name in before} == before
    code = "import tensorflow as tf, tf_keras, estimator_export as ee; ee.Image((2, 2)), tf.estimator.Estimator"
    run(python, "-c", code, cwd=tmp_path / "docs")


def test_nothing_that_asks_for_tensorflow_is_installed_with_its_dependencies():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    first, second = safe_install.pip_arguments(config, ["dev"], Installed("tensorflow-cpu", "2.16.2"))
    assert [one for one in first if one.startswith(("tensorflow", "tf-keras"))] == ["tensorflow-cpu==2.16.2"]
    assert {"rich>=13", "httptools>=0.6.3"} <= set(first)
    assert second == ["--no-deps", str(ROOT), "tf-keras==2.16.*", "tensorflow-serving-api<2.17"]


@pytest.mark.long
def test_a_plain_pip_install_keeps_tensorflow_2_15(tmp_path):
    """It is a dry run beside a stand-in, which is all that pip reads of an installed package."""
    run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    venv.create(tmp_path / "venv", with_pip=True)
    install = [tmp_path / "venv" / "bin" / "python", "-m", "pip", "install"]
    run(*install, write_wheel(tmp_path, "tensorflow", "2.15.1"))
    report = json.loads(run(*install, "--dry-run", "--quiet", "--report", "-", tmp_path / "clone").stdout)
    names = {entry["metadata"]["name"].replace("_", "-") for entry in report["install"]}
    assert "estimator-export" in names
    assert not names & {"tensorflow", "tf-keras"}


def test_a_library_is_installed_without_its_pins_on_tensorflow(tmp_path):
    """Real pip, in a new environment, with wheels that hold only their metadata."""
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    old_pins = [
        "tensorflow==2.5.0",
        "tensorflow-estimator~=2.4",
        "absl-py<1",
        "pandas<2",
        "tensorflow-probability==0.7",
    ]
    releases = {
        ("tensorflow", "2.22.1"): ["absl-py>=1", "numpy>=1.26"],
        ("estimator-export", "9"): ["tensorflow", "click>=7.1", "rich>=13"],
        ("old", "2"): [*old_pins, "rich<12", "middle[more]", "plain<2", "absent; extra == 'tests'"],
        ("middle", "1"): ["deep; extra == 'more'"],
        ("deep", "1"): ["numpy~=1.21"],
        ("plain", "1"): ["click<7.2"],
    }
    others = "absl-py=2 click=7.1.2 click=8 numpy=1.26 numpy=2.4 old=1 pandas=1.5 pandas=3 plain=2 rich=13"
    releases |= {tuple(one.split("=")): [] for one in [*others.split(), "tensorflow-probability=0.25"]}
    for (name, version), requirements in releases.items():
        write_wheel(wheels, name, version, requirements, python="<3.9" if (name, version) == ("old", "2") else ">=3")
    venv.create(tmp_path / "venv")
    python = tmp_path / "venv" / "bin" / "python"
    borrowed = tmp_path / "borrowed"
    borrowed.mkdir()
    for package in (pip, packaging, estimator_export):
        (borrowed / package.__name__).symlink_to(Path(package.__file__).parent)
    variables = {
        "PYTHONPATH": str(borrowed),
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(wheels),
        "PIP_CONFIG_FILE": os.devnull,
    }
    options = {"env": variables, "cwd": tmp_path}
    run(python, "-m", "pip", "install", "estimator-export", "numpy<2", **options)

    said = run(python, "-m", "estimator_export.safe_install", "--with", "old", **options).stdout
    installed = sorted(path.stem for path in (tmp_path / "venv").glob("lib/*/site-packages/*.dist-info"))
    assert " ".join(installed) == (
        "absl_py-2 click-7.1.2 deep-1 estimator_export-9 middle-1 numpy-2.4 old-2 pandas-3 plain-1 rich-13 "
        "tensorflow-2.22.1 tensorflow_probability-0.25"
    )
    assert said.splitlines()[-2:] == ["  deep 1: numpy~=1.21", f"  old 2: {'  '.join(old_pins)}  rich<12  python<3.9"]


@pytest.mark.parametrize(("version", "is_refused"), [("2.22.0", True), ("2.17.0", False)])
def test_numpy_1_under_a_tensorflow_that_needs_2_gets_one_message(tmp_path, version, is_refused):
    for name, number in (("tensorflow", version), ("tf_keras", version), ("numpy", "1.26.4")):
        (tmp_path / f"{name}-{number}.dist-info").mkdir()
        (tmp_path / f"{name}-{number}.dist-info" / "METADATA").write_text(f"Name: {name}\nVersion: {number}\n")
    (tmp_path / "main.py").touch()
    done = run(*CLI, "run", tmp_path / "main.py", env=first_on_python_path(tmp_path), cwd=ROOT, check=False)
    assert done.returncode == len(done.stderr.splitlines()) == is_refused
    assert ("needs NumPy 2. Run: pip install 'numpy>=2'" in done.stderr) == is_refused


@pytest.mark.parametrize(("version", "warns"), [("2.17.0", True), ("2.18.0", False)])
def test_a_tf_keras_of_another_release_is_named(tmp_path, version, warns):
    for name, number in (("tensorflow", "2.18.1"), ("tf_keras", version), ("keras", "3.8.0")):
        (tmp_path / f"{name}-{number}.dist-info").mkdir()
        (tmp_path / f"{name}-{number}.dist-info" / "METADATA").write_text(f"Name: {name}\nVersion: {number}\n")
    code = "import estimator_export; estimator_export.install()"
    said = run(sys.executable, "-c", code, env=first_on_python_path(tmp_path), cwd=ROOT).stderr
    assert ("tf-keras 2.17.0 is installed. Run: pip install --no-deps 'tf-keras==2.18.*'" in said) == warns
    assert bool(said) == warns

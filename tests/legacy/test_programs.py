"""Ten programs and checkpoints from TensorFlow 1.15 and 2.15 give their recorded results, with no edit."""

import pytest

from support import warm
from support.commands import CLI, run
from support.paths import DATA
from support.recorded import assert_as_recorded

PROGRAMS = [
    f"{model}-{version}" for model in ("cnn", "dnn", "keras", "linear", "widedeep") for version in ("tf115", "tf215")
]
# The default suite forks every model from one version, in turn. The long run starts the rest as a user does.
FORKED = ["cnn-tf115", "dnn-tf215", "keras-tf115", "linear-tf215", "widedeep-tf115"]
CASES = [name if name in FORKED else pytest.param(name, marks=pytest.mark.long) for name in PROGRAMS]


@pytest.mark.parametrize("name", CASES)
def test_a_program_reproduces_its_recorded_results(name):
    folder = DATA / "legacy" / name
    flags = ["--tf1"] if name.endswith("tf115") else []
    if name in FORKED:
        done = warm.run_command(*flags, folder / "program.py")
    else:
        done = run(*CLI, "run", "--force", *flags, folder / "program.py")
    assert_as_recorded(done, folder / "expected.json")

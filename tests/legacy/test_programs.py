"""Ten programs and checkpoints from TensorFlow 1.15 and 2.15 give their recorded results, with no edit."""

import json

import pytest

from support.commands import CLI, run
from support.paths import DATA

# Each takes a process of its own, so the default suite runs every model from one version, in turn.
PROGRAMS = [
    pytest.param(f"{model}-{version}", marks=[pytest.mark.long] * ((row + column) % 2))
    for row, model in enumerate(("cnn", "dnn", "keras", "linear", "widedeep"))
    for column, version in enumerate(("tf115", "tf215"))
]


def leaves(value, place=""):
    if isinstance(value, dict | list) and value:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {path: leaf for key, item in items for path, leaf in leaves(item, f"{place}/{key}").items()}
    return {place: value}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_reproduces_its_recorded_results(name):
    folder = DATA / "legacy" / name
    done = run(*CLI, "run", "--force", *["--tf1"] * name.endswith("tf115"), folder / "program.py")
    got = leaves(json.loads(done.stdout.splitlines()[-1]))
    expected = leaves(json.loads((folder / "expected.json").read_text(encoding="utf-8")))
    assert got == {
        place: pytest.approx(value, rel=1e-5, abs=1e-5) if isinstance(value, float) else value
        for place, value in expected.items()
    }

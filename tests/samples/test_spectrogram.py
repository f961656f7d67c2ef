import sys

import pytest

from support.commands import run
from support.paths import SAMPLES
from support.servers import is_merged


@pytest.mark.long  # The README's example trains and exports this model in the default suite.
def test_the_export_tells_the_three_sweeps_apart(tmp_path):
    lines = run(sys.executable, SAMPLES / "spectrogram.py", cwd=tmp_path).stdout.splitlines()
    assert lines[-3:] == [f"A {sweep} tone: {{'sweep': '{sweep}'}}" for sweep in ("falling", "steady", "rising")]
    assert {is_merged(graph.parent) for graph in tmp_path.rglob("saved_model.pb")} == {True}

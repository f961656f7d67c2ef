import itertools
import json
import sys

import pytest

import estimator_export as ee
from support import warm
from support.paths import DATA


def slope_after(steps):
    return pytest.approx(3 * (1 - 0.9**steps), rel=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="forks after importing TensorFlow")
def test_training_resumes_after_each_of_ten_kills_and_no_version_is_half_written(tmp_path):
    done = warm.python("-m", "trainer.killed", tmp_path, cwd=DATA)
    kills = [json.loads(line) for line in done.stdout.splitlines()]
    steps = [kill["saved"][0] for kill in kills]
    assert len(steps) == 10
    assert all(before < after for before, after in itertools.pairwise(steps))
    assert [kill["saved"][1] for kill in kills] == [slope_after(step) for step in steps]
    assert kills[-1]["staged"], "no kill fell inside an export"
    assert {tuple(files) for kill in kills for files in kill["versions"].values()} == {
        ("saved_model.pb", "variables.data-00000-of-00001", "variables.index")
    }
    assert ee.Predictor(tmp_path / "export/exporter").predict([{"x": 1}]) == [{"y": slope_after(steps[-1] + 1)}]

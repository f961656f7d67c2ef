"""tf.contrib's cells, CRF, decoders, metrics, losses and experiments give what TensorFlow 1.15 gave."""

import json

import pytest

from support import warm
from support.commands import CLI, invoke, run
from support.paths import DATA
from support.recorded import assert_as_recorded, assert_close

PROGRAMS = DATA / "contrib"


@pytest.mark.parametrize("name", ["tagger", "translator"])
def test_a_checkpoint_of_1_15_predicts_trains_and_exports(name, tmp_path):
    done = warm.run_command("--tf1", PROGRAMS / f"{name}.py", cwd=tmp_path)
    recorded = assert_as_recorded(done, PROGRAMS / f"{name}.json")

    request = tmp_path / "request.json"
    request.write_text(json.dumps({"instances": recorded["instances"]}))
    served = invoke("local", "predict", "--model-dir", tmp_path / "export", "--json-request", request, "--format=json")
    assert_close(json.loads(served.stdout)["predictions"], recorded["predictions"])


@pytest.mark.long
@pytest.mark.parametrize("name", ["functions", "decoders", "experiments"])
def test_a_program_gives_its_recorded_results(name, tmp_path):
    done = warm.run_command("--tf1", PROGRAMS / f"{name}.py", cwd=tmp_path)
    assert_as_recorded(done, PROGRAMS / f"{name}.json")


@pytest.mark.oracle
def test_experiments_run_on_the_real_estimator(tmp_path):
    done = run(*CLI, "run", "--tf1", PROGRAMS / "experiments.py", cwd=tmp_path)
    assert_as_recorded(done, PROGRAMS / "experiments.json")

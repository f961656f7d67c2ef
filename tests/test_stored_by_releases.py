"""What each release stored still opens. `support/stored.py` wrote the folders, on TensorFlow 2.15; never edit them."""

import json
import shutil
from pathlib import Path

import pytest

import estimator_export as ee
from estimator_export.batch import in_process, output
from estimator_export.runtime import locate
from estimator_export.server.servable import Servable
from support import batches, stored
from support.paths import DATA

EXPORTS = Path("model/export/best")


@pytest.fixture(autouse=True, params=sorted((DATA / "stored").iterdir()), ids=lambda folder: folder.name)
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))


def assert_recorded(rows):
    assert rows == [pytest.approx(row, abs=1e-6) for row in json.loads(Path("answers.json").read_text())]


def test_its_export_answers_and_its_record_no_longer_merges_requests():
    assert_recorded(ee.Predictor(EXPORTS).predict(map(json.loads, Path("instances.jsonl").read_text().splitlines())))
    merged = [Servable("m", 1, locate.find(EXPORTS), None, batching).merged for batching in (False, True)]
    assert merged == [set(), {"serving_default"}]


def test_training_resumes_and_the_best_export_is_remembered():
    resumed = stored.train("model", 6, evaluated_on=100.0)
    assert len(locate.versions(EXPORTS)) == 1
    unbroken = stored.train("unbroken", 6)
    assert resumed.get_variable_value("weights") == pytest.approx(unbroken.get_variable_value("weights"))
    stored.train("model", 7)
    assert len(locate.versions(EXPORTS)) == 2


def test_its_unfinished_batch_job_resumes():
    plan, path = stored.batch_plan(), Path("batch", output.STATE_FILE)
    state = json.loads(path.read_text())
    assert state["tally"]["results"] == 2
    state["identity"]["input_files"] = plan.identity["input_files"]  # A copy has another path and time.
    path.write_text(json.dumps(state))
    in_process.run(plan, output.OutputFolder("batch"), resume=True)
    assert_recorded(batches.read(Path("batch")))

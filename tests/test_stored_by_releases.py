"""What each release stored still opens. `support/stored.py` wrote the folders, on TensorFlow 2.15; never edit them."""

import base64
import json
import shutil
from pathlib import Path

import pytest

import estimator_export as ee
from estimator_export._base.runtime import locate
from estimator_export.batch import in_process, output
from estimator_export.export import writer
from support import batches, converted, stored
from support.paths import DATA
from support.servers import serving, wait_until

EXPORTS = Path("model/export/best")


@pytest.fixture(autouse=True, params=sorted((DATA / "stored").iterdir()), ids=lambda folder: folder.name)
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "copy"))
    return request.param.name


def assert_recorded(rows):
    assert rows == [pytest.approx(row, abs=1e-6) for row in json.loads(Path("answers.json").read_text())]


def test_its_export_answers_and_only_a_proof_merges_its_requests(release):
    assert_recorded(ee.Predictor(EXPORTS).predict(map(json.loads, Path("instances.jsonl").read_text().splitlines())))
    with serving(EXPORTS) as server:
        wait_until(lambda: "merging requests" in server.log)
        has_an_older_decoder = release in ("0.1.0", "0.2.0")  # An export of 0.1.0 also lists itself as safe to merge.
        assert ("not merging requests" in server.log) == has_an_older_decoder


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


def require(path):
    if not Path(path).exists():
        pytest.skip(f"this release did not store {path}")


def test_its_interrupted_last_evaluation_is_finished():
    require("interrupted")
    before = locate.versions(Path("interrupted/export/first"))
    stored.finish("interrupted", lambda input_fn: ee.estimator.FinalExporter("second", input_fn))
    assert locate.versions(Path("interrupted/export/first")) == before
    assert len(locate.versions(Path("interrupted/export/second"))) == 1


def test_its_faulty_version_does_not_push_out_a_valid_one():
    require("faulty_version")
    [valid] = locate.versions(EXPORTS)
    shutil.move("faulty_version", EXPORTS / str(valid + 1))
    writer.keep_newest(EXPORTS, 1)
    assert valid in locate.versions(EXPORTS)


def test_its_export_knows_the_size_of_its_asset():
    require("with_an_asset")
    assert ee.Predictor("with_an_asset").predict(["c"]) == [{"id": 2}]
    next(Path("with_an_asset").glob("*/assets/words.txt")).write_text("a\n")
    with pytest.raises(ee.ModelError, match="cut short"):
        ee.Predictor("with_an_asset")


@pytest.mark.long
def test_convert_still_describes_a_file_in_the_words_that_callers_read():
    require("converted.onnx")
    instances = map(json.loads, Path("instances.jsonl").read_text().splitlines())
    images = {"image_bytes": [base64.b64decode(instance["image_bytes"]["b64"]) for instance in instances]}
    expected = [row["y"] for row in json.loads(Path("answers.json").read_text())]
    assert converted.predict("converted.onnx", images)["y"] == pytest.approx(expected, abs=1e-5)
    assert converted.description(ee.convert(EXPORTS, "new.onnx")) == converted.description("converted.onnx")

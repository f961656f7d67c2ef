"""`train_and_evaluate` on one machine, and the exporters."""

import logging
import math
import os
import shutil
from pathlib import Path

import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export.estimator import (
    BestExporter,
    EvalSpec,
    Exporter,
    FinalExporter,
    LatestExporter,
    TrainSpec,
    train_and_evaluate,
)
from estimator_export.estimator._saving.events import write_metrics
from support.regression import forever, make, once, serving_input_fn


class Spy(Exporter):
    name = "spy"

    def __init__(self):
        self.calls = []

    def export(self, estimator, export_path, checkpoint_path, eval_result, is_the_final_export):
        self.calls.append((eval_result["global_step"], is_the_final_export))
        return export_path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return make(tmp_path_factory.mktemp("trained")).train(forever, steps=1)


@pytest.fixture
def offer(trained, tmp_path):
    """Offers a result to a new BestExporter, as after a restart, and says whether it exported."""
    model = make(shutil.copytree(trained.model_dir, tmp_path / "model"))

    def offer(result, **options):
        exporter = BestExporter("best", serving_input_fn, **options)
        return exporter.export(model, str(tmp_path / "best"), model.latest_checkpoint(), result, False) is not None

    return offer


@pytest.mark.parametrize(
    ("throttle", "calls"), [(0, [(2, False), (4, False), (5, True)]), (600, [(2, False), (5, True)])]
)
def test_the_next_and_the_last_checkpoint_are_always_evaluated(tmp_path, throttle, calls):
    spy, model = Spy(), make(tmp_path, save_checkpoints_steps=2)
    specs = TrainSpec(forever, 5), EvalSpec(once, exporters=spy, throttle_secs=throttle)
    metrics, results = train_and_evaluate(model, *specs)
    assert (spy.calls, metrics["global_step"], results) == (calls, 5, [str(tmp_path / "export/spy")])
    assert train_and_evaluate(model, *specs) == (None, None)


def test_latest_keeps_a_few_and_final_fires_once(tmp_path, caplog):
    (tmp_path / "export/latest/7").mkdir(parents=True)
    exporters = [
        LatestExporter("latest", serving_input_fn, exports_to_keep=2),
        FinalExporter("final", serving_input_fn),
    ]
    specs = TrainSpec(forever, 3), EvalSpec(once, exporters=exporters, throttle_secs=0)
    _, (latest, final) = train_and_evaluate(make(tmp_path, save_checkpoints_steps=1), *specs)
    _, newest, by_hand = sorted((tmp_path / "export/latest").iterdir())
    assert (os.fsencode(newest), by_hand.name) == (latest, "7")
    assert [os.fsencode(path) for path in (tmp_path / "export/final").iterdir()] == [final]
    train_and_evaluate(make(tmp_path), *specs)
    assert "has not exported" not in caplog.text


def test_a_final_exporter_fires_when_the_input_ends(tmp_path, caplog):
    eval_spec = EvalSpec(once, exporters=FinalExporter("final", serving_input_fn))
    [folder] = train_and_evaluate(make(tmp_path), TrainSpec(once, 100), eval_spec)[1]
    assert tf.train.load_variable(f"{os.fsdecode(folder)}/variables/variables", "global_step") == 5
    shutil.rmtree(folder)
    train_and_evaluate(make(tmp_path), TrainSpec(once, 5), eval_spec)
    assert "'final' has not exported the latest checkpoint, of step 5: it has no version" in caplog.text


def test_an_empty_evaluation_is_never_the_best_and_training_goes_on(tmp_path):
    model = make(tmp_path, save_checkpoints_steps=2)
    exporters = [BestExporter("best", serving_input_fn), FinalExporter("final", serving_input_fn)]

    def run(input_fn):
        return train_and_evaluate(model, TrainSpec(forever, 5), EvalSpec(input_fn, exporters=exporters))

    with pytest.raises(ee.ConfigError, match="gave no batch"):
        run(lambda: once().take(0))
    assert model.get_variable_value("global_step") == 5
    assert [path.parent.name for path in tmp_path.glob("export/*/*")] == ["final"]
    metrics, (best, final) = run(once)
    assert (metrics["loss"] > 0, best is None, final is None) == (True, False, True)


def test_the_best_is_remembered_across_restarts_and_each_decision_is_logged(offer, caplog):
    caplog.set_level(logging.INFO, "estimator_export")
    results = [{"loss": loss, "global_step": step} for step, loss in enumerate([2.0, 3.0, 2.0, 1.5, 1.75])]
    assert [offer(result, exports_to_keep=1) for result in results] == [True, False, False, True, False]
    assert "loss = 1.5 at step 3 is better than the best so far, loss = 2 at step 0: exporting" in caplog.text
    assert "loss = 1.75 at step 4 is not better than the best so far, loss = 1.5 at step 3: not exp" in caplog.text


def test_nan_is_never_the_best_for_long(offer):
    def compare_fn(best_eval_result, current_eval_result):
        return not current_eval_result["auc"] <= best_eval_result["auc"]

    assert [offer({"auc": auc}, compare_fn=compare_fn) for auc in (math.nan, 0.5, math.nan)] == [True, True, False]


def test_a_missing_metric_is_refused_at_the_first_evaluation(offer):
    def compare_fn(best_eval_result, current_eval_result):
        return current_eval_result["acc"] > best_eval_result["acc"]

    with pytest.raises(ee.ConfigError, match=r"no metric 'acc' to compare. It has \['accuracy', 'loss'\]"):
        offer({"loss": 1.0, "accuracy": 0.5}, compare_fn=compare_fn)


@pytest.mark.parametrize("folder", ["eval", "eval_named"])
def test_the_best_of_tf_estimators_exports_comes_from_the_event_files(offer, tmp_path, folder):
    (tmp_path / "best/1600000000").mkdir(parents=True)
    events = tmp_path / "model" / folder
    events.mkdir()
    (events / "events.out.tfevents.1.killed").write_bytes(b"\x20\0\0")

    def evaluated(step, loss):
        with tf.Graph().as_default():
            write_metrics(str(events), {"loss": loss, "global_step": step})
        return {"loss": loss, "global_step": step}

    evaluated(1, 1.0)
    evaluated(2, 4.0)
    assert [offer(evaluated(3, 2.0)), offer(evaluated(4, 0.5))] == [False, True]
    assert len(list(Path(tmp_path, "best").iterdir())) == 2


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: TrainSpec(None), "must be a function"),
        (lambda: TrainSpec(once, 0), "above 0"),
        (lambda: EvalSpec(once, throttle_secs=-1), "0 or more"),
        (lambda: EvalSpec(once, exporters=serving_input_fn), "Wrap a serving_input_fn"),
        (lambda: EvalSpec(once, exporters=[Spy(), Spy()]), "a name of its own"),
        (lambda: LatestExporter("a", serving_input_fn, exports_to_keep=0), "above 0"),
        (lambda: BestExporter(compare_fn=lambda a, b: True), "best_eval_result"),
        (lambda: train_and_evaluate(make("unused"), TrainSpec(once), None), "eval_spec must be"),
    ],
)
def test_bad_specs_are_refused(build, message):
    with pytest.raises(ee.ConfigError, match=message):
        build()

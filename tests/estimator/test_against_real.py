"""The same program under our Estimator and under TensorFlow 2.15's."""

import inspect
import re
import shutil
import types
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from support.regression import (
    Listener,
    Recorder,
    events,
    forever,
    make,
    meta_graphs,
    model_fn_for,
    once,
    scalars,
    serving_input_fn,
    signatures,
)

pytestmark = pytest.mark.oracle


def parsing_fn():
    text = tf.compat.v1.placeholder(tf.string, [None])
    x = tf.io.parse_example(text, {"x": tf.io.FixedLenFeature([3], tf.float32)})["x"]
    return estimator.export.ServingInputReceiver({"x": x}, text, {"raw": {"x": x}})


def run(api, folder, hooks):
    def outputs(fields):
        y = fields["predictions"]["y"]
        return {
            "serving_default": api.export.PredictOutput(y),
            "classes": api.export.ClassificationOutput(y),
            "value": api.export.RegressionOutput(y),
        }

    config = {
        "save_checkpoints_steps": 10,
        "save_summary_steps": 7,
        "log_step_count_steps": 6,
        "keep_checkpoint_max": 3,
    }
    model = make(folder, api, model_fn_for(api, export_outputs=outputs), **config)
    listener = Listener()
    model.train(forever, hooks, steps=4, saving_listeners=[listener])
    exporters = [api.LatestExporter("latest", parsing_fn, exports_to_keep=1), api.FinalExporter("final", parsing_fn)]
    metrics, exports = api.train_and_evaluate(
        model, api.TrainSpec(forever, 30, hooks, [listener]), api.EvalSpec(once, name="a", exporters=exporters)
    )
    tf.compat.v1.summary.FileWriterCache.get(model.model_dir).flush()
    return types.SimpleNamespace(model=model, metrics=metrics, exports=exports, listener=listener, hooks=hooks)


@pytest.fixture(scope="module", params=["plain", "hooked"])
def runs(request, tmp_path_factory):
    return [
        run(api, tmp_path_factory.mktemp("run"), [Recorder()] if request.param == "hooked" else [])
        for api in (estimator, tf.estimator)
    ]


def same(runs, read):
    ours, real = map(read, runs)
    np.testing.assert_equal(ours, real)
    return ours


def test_results(runs):
    assert same(runs, lambda run: run.metrics)["global_step"] == 30
    same(runs, lambda run: {name: type(value) for name, value in run.metrics.items()})
    same(runs, lambda run: list(run.model.predict(once)))
    same(runs, lambda run: {name: run.model.get_variable_value(name) for name in run.model.get_variable_names()})


def test_what_hooks_and_listeners_see(runs):
    same(runs, lambda run: (run.listener.calls, [(hook.calls, hook.losses) for hook in run.hooks]))


def test_folder_layout(runs):
    def files(run):
        folder = Path(run.model.model_dir)
        return sorted(re.sub(r"\d{10}.*?(?=/|$)", "TIME", str(path.relative_to(folder))) for path in folder.rglob("*"))

    assert "export/final/TIME/saved_model.pb" in same(runs, files)
    same(runs, lambda run: re.findall(r'.*_paths?: ".*"', Path(run.model.model_dir, "checkpoint").read_text()))


def test_event_files(runs):
    def outline(folder):
        return sorted(
            (event.step, event.WhichOneof("what"), event.session_log.status, [v.tag for v in event.summary.value])
            for event in events(folder)
        )

    same(runs, lambda run: (outline(run.model.model_dir), outline(run.model.eval_dir("a"))))
    assert same(runs, lambda run: scalars(run.model.model_dir, "loss"))
    assert same(runs, lambda run: scalars(run.model.eval_dir("a"), "mae"))


def test_signatures(runs):
    assert len(same(runs, lambda run: signatures(run.exports[0]))) == 4
    same(runs, lambda run: sorted(meta_graphs(run.exports[0])["serve"].collection_def))


def test_each_resumes_from_the_others_folder(runs, tmp_path):
    ours, real = (shutil.copytree(run.model.model_dir, tmp_path / str(index)) for index, run in enumerate(runs))
    resumed = [make(ours, tf.estimator), make(real, estimator)]
    assert same(resumed, lambda model: model.train(forever, steps=3).evaluate(once))["global_step"] == 33


def test_an_export_of_all_modes(tmp_path):
    def export(api):
        fn = api.experimental.build_raw_supervised_input_receiver_fn({"x": tf.ones([1, 3])}, tf.ones([1, 1]))
        model = make(tmp_path / api.__name__, api).train(once)
        path = model.experimental_export_all_saved_models(str(tmp_path), {"train": fn, "eval": fn})
        return {
            (tag, name): (value.method_name, sorted(value.inputs), sorted(value.outputs))
            for tag, graph in meta_graphs(path).items()
            for name, value in graph.signature_def.items()
        }

    same([estimator, tf.estimator], export)


def test_the_real_estimator_takes_our_exporters_and_forward_features(tmp_path):
    keyed_fn = ee.build_serving_input_fn({"x": ee.Tensor((3,))}, passthrough=["key"])
    model = ee.forward_features(make(tmp_path, tf.estimator), "key")
    exporters = [estimator.BestExporter("best", keyed_fn), estimator.LatestExporter("latest", keyed_fn)]
    _, exports = tf.estimator.train_and_evaluate(
        model, tf.estimator.TrainSpec(once), tf.estimator.EvalSpec(once, exporters=exporters)
    )
    assert [ee.Predictor(path).predict([{"x": [1, 2, 3], "key": "k"}])[0]["key"] for path in exports] == ["k", "k"]
    assert next(model.predict(lambda: once().map(lambda x, y: {**x, "key": tf.range(8) + 5})))["key"] == 5


def test_ours_takes_the_real_specs_and_exporters(tmp_path):
    eval_spec = estimator.EvalSpec(once, exporters=tf.estimator.LatestExporter("latest", serving_input_fn))
    model = make(tmp_path, model_fn=model_fn_for(tf.estimator))
    _, (export,) = estimator.train_and_evaluate(model, tf.estimator.TrainSpec(once), eval_spec)
    assert list(signatures(export)) == ["serving_default"]


def test_the_estimators_methods_have_the_same_parameters():
    def parameters(kind):
        return {
            name: [(each.name, each.default) for each in inspect.signature(method).parameters.values()]
            for name, method in inspect.getmembers(kind, inspect.isfunction)
            if not name.startswith("_") or name == "__init__"
        }

    assert parameters(estimator.Estimator) == parameters(tf.compat.v1.estimator.Estimator)

"""Runs that are interrupted, misconfigured or exported early."""

import contextlib
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from estimator_export._base.graph.description import Description
from estimator_export._base.tf_private import old_names as tf_old_names
from estimator_export.estimator._saving.checkpoints import saved_global_step
from support.regression import X, forever, make, model_fn_for, once, serving_input_fn

v1 = tf.compat.v1


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return make(tmp_path_factory.mktemp("trained")).train(forever, steps=2)


@pytest.mark.parametrize("mode", [contextlib.nullcontext, lambda: tf.Graph().as_default()], ids=["eager", "graph"])
def test_an_export_with_our_builders_is_probed_and_left_as_tensorflow_wrote_it(trained, mode, tmp_path, caplog):
    with mode(), caplog.at_level("INFO", "estimator_export.estimator._modes"):
        export = trained.export_saved_model(tmp_path, ee.build_serving_input_fn({"x": ee.Tensor((3,))}))
    assert "checked" not in caplog.text.replace(str(tmp_path), "")
    assert "estimator_export" not in Description(Path(os.fsdecode(export))).meta_graph.collection_def


def test_an_export_before_training_has_the_remapped_weights(trained, tmp_path, caplog):
    (tmp_path / "old").write_text("a\nb\nc\n")
    (tmp_path / "new").write_text("c\nz\na\n")
    vocabularies = {"hidden": estimator.VocabInfo(str(tmp_path / "new"), 3, 0, str(tmp_path / "old"))}
    model = make(tmp_path / "all", warm_start_from=estimator.WarmStartSettings(trained.model_dir, ".*", vocabularies))
    export = model.export_saved_model(tmp_path / "export", serving_input_fn)
    served = [row["y"] for row in ee.Predictor(export).predict([{"x": row} for row in X.tolist()])]
    np.testing.assert_allclose(served, [row["y"] for row in model.predict(once)], atol=1e-6)
    assert "untrained" not in caplog.text
    part = make(tmp_path / "part", warm_start_from=estimator.WarmStartSettings(trained.model_dir, "hidden"))
    with pytest.raises(ee.ExportError, match="leaves out 'top'"):
        part.export_saved_model(tmp_path / "export", serving_input_fn)


def test_the_step_of_an_object_based_checkpoint_is_read(tmp_path):
    tf.train.Checkpoint(estimator_global_step=tf.Variable(12, dtype=tf.int64)).save(str(tmp_path / "model.ckpt"))
    assert saved_global_step(str(tmp_path)) == 12


@pytest.mark.parametrize("kind", [estimator.LatestExporter, estimator.FinalExporter])
def test_a_rerun_says_when_the_last_checkpoint_was_never_exported(trained, kind, tmp_path, caplog):
    model = make(shutil.copytree(trained.model_dir, tmp_path / "run"))
    folder = str(tmp_path / "run" / "export" / "e")
    model.export_saved_model(folder, serving_input_fn)
    eval_spec = estimator.EvalSpec(once, exporters=kind("e", serving_input_fn))
    estimator.train_and_evaluate(model, estimator.TrainSpec(forever, 2), eval_spec)
    assert "has not exported" not in caplog.text
    model.train(forever, max_steps=3)
    assert estimator.train_and_evaluate(model, estimator.TrainSpec(forever, 3), eval_spec) == (None, None)
    assert "of step 3: its newest version is of step 2" in caplog.text
    assert f"export_saved_model({folder!r}" in caplog.text


def test_early_stopping_refuses_to_watch_the_wrong_folder_and_keeps_what_was_trained(trained, tmp_path):
    model = make(shutil.copytree(trained.model_dir, tmp_path / "run"), save_checkpoints_steps=2)
    hook = estimator.experimental.stop_if_lower_hook(model, "loss", 1e9, run_every_secs=None, run_every_steps=1)
    specs = estimator.TrainSpec(forever, 50, [hook]), estimator.EvalSpec(once, name="held_out", throttle_secs=0)
    with pytest.raises(ee.ConfigError, match=r"eval_dir=estimator.eval_dir\('held_out'\)"):
        estimator.train_and_evaluate(model, *specs)
    assert 2 < model.get_variable_value("global_step") < 50


def test_an_op_that_fails_in_a_later_step_says_where_it_was_made(tmp_path):
    def fragile_loss(fields):
        step = tf.cast(v1.train.get_global_step(), tf.float32)
        return fields["loss"] + tf.debugging.check_numerics(tf.sqrt(4 - step), "late", name="fragile")

    with pytest.raises(tf.errors.InvalidArgumentError, match="(?s)Original stack trace for 'fragile'.*in fragile_loss"):
        make(tmp_path, model_fn=model_fn_for(loss=fragile_loss)).train(forever, steps=10)


def test_internal_modules_that_tensorflow_has_dropped_are_skipped(monkeypatch):
    kept = type(sys)("nest")
    for name in ("framework.ops", "ops.array_ops", "ops.control_flow_ops", "feature_column.feature_column"):
        monkeypatch.setitem(sys.modules, f"tensorflow.python.{name}", None)
    monkeypatch.setitem(sys.modules, "tensorflow.python.util.nest", kept)
    tf_old_names.restore_moved_names()
    assert kept.is_sequence([1])

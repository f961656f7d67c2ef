"""An Estimator that serves the moving averages of its weights."""

import pytest
import tensorflow as tf

import estimator_export as ee
from support import regression
from support.parity import INSTANCES, clean

v1 = tf.compat.v1


def averaging(features, labels, mode):
    spec = regression.model_fn_for()(features, labels, mode)
    averages = tf.train.ExponentialMovingAverage(0.9)
    if mode == "train":
        with tf.control_dependencies([spec.train_op]):
            return spec._replace(train_op=averages.apply(v1.trainable_variables()))
    return spec._replace(scaffold=v1.train.Scaffold(saver=v1.train.Saver(averages.variables_to_restore())))


def test_averages_match_but_do_not_excuse_other_answers(tmp_path):
    trained = regression.make(tmp_path / "run", model_fn=averaging).train(regression.forever, steps=3)
    export = trained.export_saved_model(tmp_path / "export", regression.serving_input_fn)
    clean(ee.verify(trained, export, instances=INSTANCES))
    clean(ee.verify(tmp_path / "run", export))
    report = ee.verify(regression.make(tmp_path / "run"), export, instances=INSTANCES)
    assert not report.ok
    assert "moving averages of 'hidden', 'top'" in str(report)


def test_a_choice_holds_where_only_weights_are_compared(tmp_path):
    trained = regression.make(tmp_path / "run", model_fn=averaging).train(regression.forever, steps=3)
    exports = {
        is_averaged: model.export_saved_model(tmp_path / "export", regression.serving_input_fn)
        for is_averaged, model in ((True, trained), (False, regression.make(tmp_path / "run")))
    }
    for choice in (True, False):
        clean(ee.verify(tmp_path / "run", exports[choice], moving_averages=choice))
        assert not ee.verify(tmp_path / "run", exports[not choice], moving_averages=choice).ok
    with pytest.raises(ee.ConfigError, match="taken from a checkpoint"):
        ee.verify(exports[False], exports[False], instances=INSTANCES, moving_averages=True)

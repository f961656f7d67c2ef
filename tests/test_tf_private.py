import re

import tensorflow as tf

from estimator_export import _tf_private
from support.places import ROOT


def test_no_other_module_imports_tensorflows_internals():
    private = re.compile(r"^\s*(from|import) (tensorflow\.(python|core)|tensorflow_estimator)\b", re.MULTILINE)
    sources = (ROOT / "estimator_export").rglob("*.py")
    assert [path.name for path in sources if private.search(path.read_text(encoding="utf-8"))] == ["_tf_private.py"]


def test_the_real_exporter_is_found_where_it_exists():
    assert (_tf_private.real_exporter_class() is not None) == tf.__version__.startswith("2.15.")


def test_an_object_based_checkpoint_can_be_given_to_a_saver():
    with tf.Graph().as_default():
        saveables = _tf_private.saveables_of(tf.train.Checkpoint(weight=tf.Variable(1.0)))
    assert "weight/.ATTRIBUTES/VARIABLE_VALUE" in [spec.name for saveable in saveables for spec in saveable.specs]


def test_loss_scaling_is_switched_on_only_inside_the_block():
    strategy = tf.distribute.OneDeviceStrategy("/cpu:0")
    with tf.Graph().as_default(), strategy.scope():
        with _tf_private.optimizers_scale_loss(strategy):
            assert tf.compat.v1.distribute.get_loss_reduction() == tf.distribute.ReduceOp.MEAN
        assert tf.compat.v1.distribute.get_loss_reduction() == tf.distribute.ReduceOp.SUM
        assert _tf_private.reported_loss_reduction() == tf.distribute.ReduceOp.SUM

import re

import tensorflow as tf

from estimator_export import _tf_private
from support import graphs
from support.paths import ROOT


def test_no_other_module_imports_tensorflows_internals():
    private = re.compile(r"^\s*(from|import) (tensorflow\.(python|core)|tensorflow_estimator)\b", re.MULTILINE)
    sources = (ROOT / "estimator_export").rglob("*.py")
    assert [path.name for path in sources if private.search(path.read_text(encoding="utf-8"))] == ["_tf_private.py"]


def test_the_real_exporter_is_found_where_it_exists():
    assert (_tf_private.real_exporter_class() is not None) == tf.__version__.startswith("2.15.")


def test_a_loaded_1x_signature_names_its_inputs_in_order(tmp_path):
    def build():
        inputs = {"b": graphs.placeholder("float32"), "a": graphs.placeholder("string")}
        return inputs, {name: tf.identity(tensor) for name, tensor in inputs.items()}

    signature = tf.saved_model.load(str(graphs.save(tmp_path / "1", build))).signatures["serving_default"]
    dtypes = [tensor.dtype for tensor in signature.inputs]
    assert dict(zip(_tf_private.argument_names(signature), dtypes, strict=True)) == {"a": tf.string, "b": tf.float32}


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


def test_the_behaviour_and_the_kinds_of_column_are_told_apart():
    ids = [tf.feature_column.categorical_column_with_identity("id", 2)]
    with tf.Graph().as_default():
        [old] = tf.compat.v1.feature_column.shared_embedding_columns(ids, 1)
        [new], [frozen] = (tf.feature_column.shared_embeddings(ids, 1, trainable=flag) for flag in (True, False))
    assert [_tf_private.is_2x_column(column) for column in (old, new)] == [False, True]
    assert [_tf_private.is_trainable_shared_embedding(column) for column in (old, new, frozen)] == [False, True, False]
    assert _tf_private.behaves_as_tf2()


def test_a_function_can_be_left_unprepared_until_its_first_call():
    function = _tf_private.prepared_on_first_call(tf.square).get_concrete_function(tf.TensorSpec([]))
    assert function.function_def.attr["_tf_data_function"].b
    assert function(tf.constant(3.0)) == 9

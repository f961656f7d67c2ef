"""Each wrapper of Keras's internals. `test_tf_private.py` checks that no other module uses them."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from estimator_export._base import keras_private
from estimator_export.estimator._common.keras_support import keras2

v1 = tf.compat.v1


def sequential(package):
    wrapped = package.layers.TimeDistributed(package.layers.Dense(1, name="inner"), name="outer")
    return package.Sequential([package.Input((2, 3), name="x"), wrapped])


@pytest.mark.parametrize("package", [lambda: keras, keras2], ids=["default", "keras2"])
def test_a_models_graph_is_read(package):
    model = sequential(package())
    assert "inner" in [layer.name for layer in keras_private.all_layers(model)]
    [node] = [node for node in keras_private.layer_calls(model) if not node.is_input]
    assert keras_private.layer_of(node).name == "outer"
    [argument] = keras_private.arguments_of(node)
    assert argument is tf.nest.flatten(keras_private.graph_of(model).input)[0]
    assert keras_private.layer_name(argument) == "x"
    assert keras_private.layer_calls(package().layers.Dense(1)) == []


def test_a_hidden_module_is_found():
    assert hasattr(keras_private.internal_module(keras2(), ["utils", "generic_utils"]), "to_snake_case")


def test_an_optimizer_is_converted_and_its_use_is_noticed():
    legacy = keras_private.as_legacy_optimizer(keras2(), keras2().optimizers.experimental.SGD(0.5))
    assert type(legacy).__module__.endswith("legacy.gradient_descent")
    assert not keras_private.has_made_variables(legacy)
    assert legacy.learning_rate == 0.5
    assert keras_private.has_made_variables(legacy)


@pytest.mark.filterwarnings("ignore:.*state_updates")
@pytest.mark.parametrize("training", [True, False])
def test_a_model_is_rebuilt_in_a_graph(training):
    package = keras2()
    model = package.Sequential([package.Input((1,)), package.layers.Dense(1, kernel_initializer="ones")])
    model.compile("sgd", "mse", metrics=["mae"])
    arguments = keras_private.compile_arguments(model)
    assert keras_private.knows_inputs(model)
    with tf.Graph().as_default(), v1.Session() as session:
        clone = keras_private.clone_on(package, model, [tf.constant([[2.0]])], {})
        clone.compile(**{**arguments, "optimizer": "sgd"}, target_tensors=[tf.zeros([1, 1])])
        keras_private.finish_compiling(clone, [tf.constant([3.0])], training=training)
        keras_private.track_variable(package, extra := tf.Variable(5))
        assert not keras_private.is_initialized(clone.weights[0])
        keras_private.initialize_variables(package, session)
        assert keras_private.is_initialized(clone.weights[0])
        np.testing.assert_equal(session.run([clone.total_loss, extra]), [12, 5])
    assert (clone.train_function is not None) == training
    assert len(keras_private.compiled_metrics(clone)) == 1

"""Models of each kind, and the three loaders that an export must work in."""

import importlib
import importlib.metadata

import numpy as np
import pytest
import tensorflow as tf

from estimator_export._base.models.opening import open_model
from estimator_export._base.models.options import ModelOptions
from estimator_export._base.runtime.model import Model

v1 = tf.compat.v1

HAS_KERAS_3 = importlib.metadata.version("keras").startswith("3.")
KERAS_PACKAGES = ["keras", "tf_keras"] if HAS_KERAS_3 else ["tf_keras"]
each_keras = pytest.mark.parametrize(
    "keras", [importlib.import_module(name) for name in KERAS_PACKAGES], ids=KERAS_PACKAGES
)


def arrays(feeds):
    """Lists as arrays, with strings as bytes objects and floats as float32."""

    def array(value):
        value = np.asarray(value, object if isinstance(np.ravel(value)[0], str | bytes) else None)
        if value.dtype == object:
            return np.vectorize(tf.compat.as_bytes, [object])(value)
        return value.astype(np.float32) if value.dtype == np.float64 else value

    return {name: array(value) for name, value in feeds.items()}


def ours(folder, feeds, key="serving_default"):
    model = Model(folder)
    return model.run(model.signatures[key], arrays(feeds))


def tf2_loader(folder, feeds, key="serving_default"):
    loaded = tf.saved_model.load(str(folder))
    results = loaded.signatures[key](**{name: tf.constant(value) for name, value in arrays(feeds).items()})
    return {name: tensor.numpy() for name, tensor in results.items()}


def tf1_loader(folder, feeds, key="serving_default"):
    with tf.Graph().as_default(), v1.Session() as session:
        signature = v1.saved_model.load(session, ["serve"], str(folder)).signature_def[key]
        fed = {signature.inputs[name].name: value for name, value in arrays(feeds).items()}
        return session.run({name: info.name for name, info in signature.outputs.items()}, fed)


LOADERS = [ours, tf2_loader, tf1_loader]


def assert_answers(folder, feeds, expected, key="serving_default", loaders=LOADERS):
    """Every loader gives exactly these outputs, within 1e-5."""
    for loader in loaders:
        answers = loader(folder, feeds, key)
        assert answers.keys() == expected.keys(), loader.__name__
        for name, value in arrays(expected).items():
            if value.dtype.kind == "f":
                np.testing.assert_allclose(answers[name], value, rtol=0, atol=1e-5, err_msg=loader.__name__)
            else:
                np.testing.assert_array_equal(answers[name], value, err_msg=loader.__name__)


def png(pixels):
    return tf.io.encode_png(np.asarray(pixels, np.uint8)).numpy()


def pixels(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def opened(model, **options):
    return open_model(model, ModelOptions.among(options))

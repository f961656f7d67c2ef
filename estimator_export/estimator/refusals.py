"""The parts of tf.estimator that this package leaves out, and what to use instead."""

from collections.abc import Callable
from typing import NoReturn

from estimator_export.errors import ConfigError

_TREES = "TensorFlow removed the boosted trees estimators in 2.9. Use YDF, TensorFlow Decision Forests or XGBoost."
_RNN = "Write a model_fn that gives the output of a tf_keras RNN layer to a head, such as MultiClassHead."

REFUSED = {
    "BoostedTreesClassifier": _TREES,
    "BoostedTreesEstimator": _TREES,
    "BoostedTreesRegressor": _TREES,
    "EmbeddingConfigSpec": "It needs a real TPU. With use_tpu=False, use tf.feature_column.embedding_column.",
    "KMeans": "Use scikit-learn's KMeans or MiniBatchKMeans.",
    "LinearSDCA": "Train the linear model with its default optimizer, 'Ftrl'.",
    "RNNClassifier": _RNN,
    "RNNEstimator": _RNN,
}


class RefusedName(ConfigError, AttributeError):
    """A name of tf.estimator that is left out. It is an `AttributeError`, so `hasattr` answers false."""


def module_getattr(module: str) -> Callable[[str], NoReturn]:
    """The `__getattr__` of one of the API's namespaces."""

    def missing(name: str) -> NoReturn:
        if name in REFUSED:
            raise RefusedName(f"estimator-export does not provide {name}. {REFUSED[name]}")
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return missing

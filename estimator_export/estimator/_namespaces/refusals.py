"""The parts of tf.estimator that this package leaves out, and what to use instead."""

from collections.abc import Callable
from typing import NoReturn

from estimator_export._base.alternatives import KMEANS, RNN, SDCA, TREES
from estimator_export.errors import ConfigError

REFUSED = {
    "BoostedTreesClassifier": TREES,
    "BoostedTreesEstimator": TREES,
    "BoostedTreesRegressor": TREES,
    "EmbeddingConfigSpec": "It needs a real TPU. With use_tpu=False, use tf.feature_column.embedding_column.",
    "KMeans": KMEANS,
    "LinearSDCA": SDCA,
    "RNNClassifier": RNN,
    "RNNEstimator": RNN,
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

"""The two Keras packages."""

import importlib
import sys
from types import ModuleType
from typing import Any

from estimator_export._base import distributions


def tf_keras() -> ModuleType:
    """The package of that name, imported on first use. TensorFlow 2.15 may have only its own Keras 2."""
    distributions.check_tf_keras()
    keras = distributions.find("keras")
    if keras and keras.release == (2, 15) and not distributions.find("tf-keras"):
        return importlib.import_module("keras")
    return importlib.import_module("tf_keras")


def package_of(kind: type) -> Any:
    """The Keras package that a class descends from, or `None`. Neither is imported to find out."""
    roots = (ancestor.__module__.partition(".")[0] for ancestor in kind.__mro__)
    return next((sys.modules[root] for root in roots if root in ("keras", "tf_keras")), None)


def is_stock(definition: object) -> bool:
    """Whether a class or a function comes with Keras or TensorFlow, or is this package's stand-in for one that did."""
    return str(definition.__module__).partition(".")[0] in ("keras", "tf_keras", "tensorflow", "estimator_export")

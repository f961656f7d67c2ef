"""What TensorFlow's own modules answer when asked for a name that they lack."""

import functools
import importlib
import sys
from collections.abc import Callable
from types import ModuleType

from estimator_export.legacy.old_names import advice


def complete(*, with_estimator: bool) -> None:
    """Adds `estimator` to `tf` and its `compat` twins, and makes a failure on a 1.x name say so."""
    from estimator_export._base.tf_private import old_names as tf_old_names

    for twin in ("tensorflow.compat.v1", "tensorflow.compat.v2"):
        importlib.import_module(twin)
    for name, module in list(sys.modules.items()):
        if tf_old_names.ROOT_MODULE.fullmatch(name):
            if with_estimator and "estimator" in vars(module):
                _ = module.estimator  # TensorFlow's wrapper can only delete what it has cached.
                del module.estimator
            _set_fallback(module, functools.partial(_root_name, name, with_estimator))
        elif with_estimator and tf_old_names.DATA_MODULE.fullmatch(name):
            _set_fallback(module, functools.partial(_data_name, name))
        elif section := tf_old_names.SECTION_MODULE.fullmatch(name):
            _set_fallback(module, functools.partial(_missing, f"tensorflow.{section[1]}"))


def _set_fallback(module: ModuleType, fallback: Callable[[str], object]) -> None:
    module.__getattr__ = fallback  # type: ignore[method-assign]
    if "__getattr__" in (exported := vars(module).get("__all__", [])):  # The wrapper exports all that is set on it.
        exported.remove("__getattr__")


def _root_name(module: str, with_estimator: bool, name: str) -> object:
    is_v1 = module.endswith(".v1")
    if name == "estimator" and with_estimator:
        return importlib.import_module("estimator_export.estimator.v1" if is_v1 else "estimator_export.estimator")
    if is_v1 and name == "contrib":
        raise advice.MissingNameError(advice.CONTRIB_IN_COMPAT)
    if is_v1:
        raise AttributeError(f"module 'tensorflow.compat.v1' has no attribute {name!r}")
    return _missing("tensorflow", name)


def _data_name(module: str, name: str) -> object:
    """`tf.data.experimental` lost its hook for Estimators along with them."""
    if name == "CheckpointInputPipelineHook":
        return getattr(importlib.import_module("estimator_export.estimator._hooks.input_pipeline"), name)
    if module.endswith(".v1.data.experimental"):
        raise AttributeError(f"module 'tensorflow.compat.v1.data.experimental' has no attribute {name!r}")
    return _missing("tensorflow.data.experimental", name)


def _missing(module: str, name: str) -> object:
    plain = f"module {module!r} has no attribute {name!r}"
    if hint := advice.for_tf1_name(f"{module}.{name}"):
        raise advice.MissingNameError(f"{plain}. {hint}")
    raise AttributeError(plain)

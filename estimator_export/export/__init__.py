"""Writing SavedModels: signatures, the checks on them, version folders that appear atomically, and the translator."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from estimator_export.export.tf2.export_model import export_model
    from estimator_export.export.translator.to_serving_input_fn import to_serving_input_fn
    from estimator_export.export.translator.to_tf_function import to_tf_function

__all__ = ["export_model", "to_serving_input_fn", "to_tf_function"]

_HOMES = {"export_model": "tf2", "to_tf_function": "translator", "to_serving_input_fn": "translator"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}.{name}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

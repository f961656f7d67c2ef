"""Writing SavedModels: signatures, the checks on them, version folders that appear atomically, and the translator."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from estimator_export.export.translator.exporting import export_model
    from estimator_export.export.translator.functions import to_tf_function
    from estimator_export.export.translator.reverse import to_serving_input_fn

__all__ = ["export_model", "to_serving_input_fn", "to_tf_function"]

_HOMES = {"export_model": "exporting", "to_tf_function": "functions", "to_serving_input_fn": "reverse"}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"{__name__}.translator.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

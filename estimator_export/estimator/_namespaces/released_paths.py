"""Keeps the module paths of release 0.1.0 importable, since users' pickles name each class by its module."""

import importlib
import sys

_PACKAGE = "estimator_export.estimator"
_MOVED = {
    "best_exporter": "_saving.best_exporter",
    "core": "_estimator",
    "exporters": "_saving.exporters",
    "run_config": "_specs.run_config",
    "run_specs": "_specs.run_specs",
    "v1.tpu.config": "_tpu.config",
    "warm_start": "_saving.warm_start",
}


def register() -> None:
    """Makes each old path an alias of its new module. None becomes an attribute of a namespace."""
    for old, new in _MOVED.items():
        sys.modules[f"{_PACKAGE}.{old}"] = importlib.import_module(f"{_PACKAGE}.{new}")

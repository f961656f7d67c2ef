"""Lets `import` reach the internal modules of TensorFlow that have moved, with or without `--tf1`."""

import importlib
import importlib.abc
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from estimator_export.legacy.imports import keras_paths


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """It belongs at the end of `sys.meta_path`, where it is only asked for what TensorFlow lacks."""

    def __init__(self) -> None:
        from estimator_export._base.tf_private.old_names import INTERNALS, MOVED_MODULES

        self._successors = {
            f"{INTERNALS}.{old}": [f"{INTERNALS}.{path}" for path in new] for old, new in MOVED_MODULES.items()
        }

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname in self._successors or _keras_module(fullname):
            return ModuleSpec(fullname, self, is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if keras_module := _keras_module(name):
            sys.modules[name] = keras_module
            return
        for successor in map(importlib.import_module, self._successors[name]):
            for key, value in vars(successor).items():
                vars(module).setdefault(key, value)


def _keras_module(name: str) -> ModuleType | None:
    parts = name.removeprefix(f"{keras_paths.ROOT}.").split(".")
    if not name.startswith(f"{keras_paths.ROOT}.") or not keras_paths.is_gone_from_tensorflow(parts):
        return None
    try:
        return keras_paths.root(sys.modules["tensorflow"]).submodule(parts)
    except ModuleNotFoundError:
        return None

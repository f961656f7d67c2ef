"""The internal modules of Keras, under the paths that they had while Keras was part of TensorFlow."""

import contextlib
import functools
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from estimator_export._base import keras_private
from estimator_export.legacy.dotted_names import attribute_at, is_under
from estimator_export.legacy.imports import keras_optimizers
from estimator_export.legacy.imports.views import View

_INTERNALS = "tensorflow.python"
ROOT = f"{_INTERNALS}.keras"
# Keras 2 has moved the names of these sections to other files, so they are also looked for in the whole section.
_REARRANGED = ("layers", "utils")
_GATHERED_IN_ENGINE = ("base_layer", "input_layer", "input_spec")


class KerasModule(ModuleType):
    """All that an old path stands for. Keras 2 comes first, so that what is imported works with `tf.keras`.

    The last resort is the copy of Keras 2.6 that TensorFlow still carries at that path.
    """

    def __init__(self, api: ModuleType, parts: tuple[str, ...]) -> None:
        name = ".".join([ROOT, *parts])
        super().__init__(name)
        vars(self).update(__spec__=ModuleSpec(name, None, is_package=True), __path__=[])
        vars(self).update(_KerasModule__api=api, _KerasModule__parts=parts)

    def submodule(self, parts: Sequence[str]) -> "KerasModule":
        """The module below this one, or a `ModuleNotFoundError`."""
        module = _module(self.__api, (*self.__parts, *parts))
        if not module.__homes():
            raise ModuleNotFoundError(f"No module named {module.__name__!r}", name=module.__name__)
        return module

    def __homes(self) -> list[ModuleType]:
        return _homes(self.__api, self.__parts)

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            names = set(dir(self)) - {"tf"}  # Keras 2's own `tf` would replace the program's.
            return sorted(name for name in names if not name.startswith("_") and hasattr(self, name))
        values = [getattr(home, name) for home in self.__homes() if hasattr(home, name)]
        if name.isidentifier() and (not values or isinstance(values[0], ModuleType)):
            with contextlib.suppress(ModuleNotFoundError):
                return self.submodule([name])
        if not values:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return values[0]

    def __setattr__(self, name: str, value: object) -> None:
        """A program that patches a module means Keras to see the change."""
        if isinstance(value, KerasModule) or name.startswith("__"):  # Python's import system is at work.
            vars(self)[name] = value
            return
        for home in [home for home in self.__homes() if hasattr(home, name)] or self.__homes()[:1]:
            setattr(home, name, value)

    def __dir__(self) -> list[str]:
        return dir(self.__homes()[0])


def root(api: ModuleType) -> KerasModule:
    """`tensorflow.python.keras` for a program whose TensorFlow is `api`. Keras is not imported before it is used."""
    return _module(api, ())


_module = functools.cache(KerasModule)


@functools.cache
def internals(api: ModuleType) -> ModuleType:
    """`tensorflow.python` for a program whose TensorFlow is `api`."""
    return View(_INTERNALS, sys.modules[_INTERNALS], keras=root(api))


def is_imported_by(name: str, fromlist: Sequence[str]) -> bool:
    """Whether an `import` statement asks for an old path, in a process whose `tf.keras` is Keras 2."""
    if not (is_under(name, ROOT) or (name == _INTERNALS and "keras" in fromlist)):
        return False
    return keras_private.is_keras_2(importlib.import_module("tensorflow").keras)


def imported(name: str, fromlist: Sequence[str]) -> ModuleType:
    """What such a statement gives a 2.x program. Up to TensorFlow 2.5, these paths led to `tf.keras`'s own classes."""
    tensorflow = sys.modules["tensorflow"]
    if name == _INTERNALS:
        __import__(name, fromlist=[item for item in fromlist if item != "keras"])
        return internals(tensorflow)
    module = root(tensorflow).submodule(name.split(".")[3:])
    return module if fromlist else View("tensorflow", tensorflow, python=internals(tensorflow))


def answer_import_in_progress(names: Sequence[str]) -> None:
    """Gives Keras 2 to the statement that is importing TensorFlow, which began before any hook on `import` was there.

    `names` are the modules that it waits for. Python takes each from `sys.modules` if it has appeared there.
    """
    tensorflow = sys.modules["tensorflow"]
    below = [name for name in names if name.startswith(f"{_INTERNALS}.")]
    may_ask_for_keras = ROOT in below or (_INTERNALS in names and not below)
    if not may_ask_for_keras or not keras_private.is_keras_2(tensorflow.keras):
        return
    found = {}
    for name in names:
        if is_under(name, ROOT):
            with contextlib.suppress(ModuleNotFoundError):
                found[name] = root(tensorflow).submodule(name.split(".")[3:])
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module(ROOT)  # Imported later, TensorFlow's copy would take the attribute back.
    sys.modules.update(found)
    vars(sys.modules[_INTERNALS])["keras"] = root(tensorflow)


@functools.cache
def _homes(api: ModuleType, parts: tuple[str, ...]) -> list[ModuleType]:
    """The modules that hold the names of an old path, best first."""
    keras, path = api.keras, ".".join(parts)
    public = attribute_at(keras, parts)
    homes = [public] if isinstance(public, ModuleType) else []
    if path == "optimizers":
        homes.insert(0, keras_optimizers.module(keras))
    for successor in [parts, *(moved.split(".") for moved in keras_private.MOVED_MODULES.get(path, []))]:
        with contextlib.suppress(ModuleNotFoundError):
            homes.append(keras_private.internal_module(keras, list(successor)))
    if path == "engine":  # Its `__init__` gathered these until Keras 2.4.
        homes += [keras_private.internal_module(keras, ["engine", name]) for name in _GATHERED_IN_ENGINE]
        homes.append(keras_private.internal_module(keras, ["utils", "layer_utils"]))
    copy = _tensorflows_copy(parts)
    exists = homes or copy or path in keras_private.MOVED_MODULES
    if exists and len(parts) > 1 and parts[0] in _REARRANGED:
        homes.append(getattr(keras, parts[0]))
    return [*homes, *copy]


def _tensorflows_copy(parts: tuple[str, ...]) -> list[ModuleType]:
    if is_gone_from_tensorflow(parts):
        return []
    try:
        copy = importlib.import_module(".".join([ROOT, *parts]))
    except ImportError:
        return []
    return [] if isinstance(copy, KerasModule) else [copy]


def is_gone_from_tensorflow(parts: Sequence[str]) -> bool:
    """Whether a path lies in a section that TensorFlow's copy lacks altogether."""
    return bool(parts) and parts[0] in ("applications", "datasets", "preprocessing")

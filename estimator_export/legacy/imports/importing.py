"""The hooks on Python's import system: one on the `import` statement, one on TensorFlow's first import."""

import builtins
import importlib.abc
import importlib.util
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from estimator_export.errors import Error, MissingExtraError
from estimator_export.legacy.dotted_names import is_under
from estimator_export.legacy.imports import keras_paths, refused_imports, tf1_api, who_gets_tf1
from estimator_export.legacy.imports.alias_modules import FINDER
from estimator_export.legacy.old_names import advice

_WATCHED = frozenset({"tensorflow", "tensorflow_estimator", "keras"})
_plain_import = builtins.__import__
_tf1 = False


def watch() -> None:
    """Puts our hook on the `import` statement, which alone knows who is importing."""
    global _plain_import
    _plain_import, builtins.__import__ = builtins.__import__, _import


def give_tf1() -> None:
    """From now on, the user's imports of TensorFlow give the 1.x API."""
    global _tf1
    _tf1 = True


def _import(
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    # C code, such as pickle, passes a list, and then looks in sys.modules for exactly what it named.
    if level or name.partition(".")[0] not in _WATCHED or isinstance(fromlist, list):
        return _plain_import(name, globals, locals, fromlist, level)
    scope = globals or sys._getframe(1).f_globals
    if who_gets_tf1.is_framework(scope) or _tensorflow_is_loading():
        return _plain_import(name, globals, locals, fromlist, level)
    try:
        return explained_import(name, fromlist or (), tf1=_gets_tf1(scope))
    except MissingExtraError as error:
        refused_imports.noted(error)
        raise


def _gets_tf1(scope: Mapping[str, object]) -> bool:
    if _tf1:
        return who_gets_tf1.wants_tf1(scope)
    if not who_gets_tf1.is_enabled_for(scope):
        return False
    FINDER.serve_tf1()
    tf1_api.behave_as_tf1()
    return True


def _tensorflow_is_loading() -> bool:
    """While it is, code that it generates imports it too, under no module's name."""
    return "tensorflow" in sys.modules and "__getattr__" not in vars(sys.modules["tensorflow"])


def explained_import(name: str, fromlist: Sequence[str], *, tf1: bool) -> ModuleType:
    """What an `import` statement gives, or an `ImportError` that says what to do."""
    try:
        if tf1:
            module = tf1_api.imported(name, fromlist)
        elif keras_paths.is_imported_by(name, fromlist):
            module = keras_paths.imported(name, fromlist)
        else:
            module = _plain_import(name, None, None, fromlist, 0)
    except ModuleNotFoundError as error:
        if error.name and is_under(name, error.name) and (text := advice.for_module(error.name, tf1=tf1)):
            raise refused_imports.noted(ModuleNotFoundError(text, name=error.name)) from None
        raise
    for item in [item for item in fromlist if item != "*"]:
        try:
            getattr(module, item)
        except AttributeError as error:
            if isinstance(error, Error):  # Python would replace our message with its own.
                raise refused_imports.noted(ImportError(str(error), name=name)) from None
    return module


def when_tensorflow_is_imported(action: Callable[[], None]) -> None:
    """Calls `action` now if TensorFlow has been imported, and otherwise at the end of its import."""
    if "tensorflow" in sys.modules:
        action()
    elif not any(isinstance(finder, _FirstImport) for finder in sys.meta_path):
        sys.meta_path.insert(0, _FirstImport(action))


def first_spec(name: str, finders: Sequence[object]) -> ModuleSpec | None:
    """A top-level module's spec, from the first of some finders that knows it."""
    specs = (finder.find_spec(name, None, None) for finder in finders if hasattr(finder, "find_spec"))
    return next(filter(None, specs), None)


class _FirstImport(importlib.abc.MetaPathFinder):
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname != "tensorflow":
            return None
        spec = first_spec(fullname, sys.meta_path[sys.meta_path.index(self) + 1 :])
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_act(module: ModuleType) -> None:
                execute(module)
                self._action()

            spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec

"""What an environment that is enabled does when a program first imports TensorFlow. `startup.py` calls it."""

import importlib
import importlib.abc
import logging
import sys
import traceback
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from estimator_export.errors import ConfigError
from estimator_export.legacy import activation
from estimator_export.legacy.imports import importing, keras_paths, who_gets_tf1
from estimator_export.legacy.programs import running

_log = logging.getLogger(__name__)
_tried = False


def find_spec(name: str, finders: Sequence[object], tf1_for: Sequence[str]) -> ModuleSpec | None:
    """The spec of TensorFlow, of tf.estimator's package, or of a package in `tf1_for`.

    Asking whether TensorFlow is installed switches nothing on. Running its module does.
    """
    who_gets_tf1.ENABLED_FOR.update(tf1_for)
    if _tried or activation.is_installed():
        return None
    if name == "tensorflow_estimator":
        return ModuleSpec(name, _EstimatorLoader(), is_package=True)
    spec = importing.first_spec(name, finders)
    if spec and name != "tensorflow":
        _install()  # The hook on `import` must be there before this package's own `import tensorflow`.
    elif spec and spec.loader:
        spec.loader.exec_module = _installing_around(spec.loader.exec_module)  # type: ignore[method-assign,assignment]
    return spec


class _EstimatorLoader(importlib.abc.Loader):
    def exec_module(self, module: ModuleType) -> None:
        del sys.modules[module.__name__]
        _install()
        importlib.import_module(module.__name__)


def _installing_around(execute: Callable[[ModuleType], None]) -> Callable[[ModuleType], None]:
    def execute_and_install(module: ModuleType) -> None:
        sys.modules.pop(module.__name__, None)  # Keras 2 is chosen only while TensorFlow is not there.
        try:
            _install()
        finally:
            sys.modules[module.__name__] = module
        execute(module)
        if activation.is_installed():
            activation.install()
            keras_paths.answer_import_in_progress(_modules_being_imported())

    return execute_and_install


def _install() -> None:
    global _tried
    if _tried or activation.is_installed():
        return
    _tried = True
    try:
        activation.install()
    except ConfigError as error:  # The program may not need tf.estimator, and never asked for us.
        _log.error("%s", error)
    else:
        running.add_hints_to_tracebacks()


def _modules_being_imported() -> list[str]:
    """The names that Python's import system is at work on, further up the stack."""
    frames = [frame for frame, _ in traceback.walk_stack(sys._getframe())]
    importing = [frame for frame in frames if frame.f_code.co_filename == "<frozen importlib._bootstrap>"]
    return [frame.f_locals["name"] for frame in importing if isinstance(frame.f_locals.get("name"), str)]

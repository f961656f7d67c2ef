"""TensorFlow as a 1.x program sees it."""

import functools
import importlib
import logging
import sys
from collections.abc import Sequence
from types import ModuleType

from estimator_export.legacy.dotted_names import attribute_at
from estimator_export.legacy.imports import keras_optimizers, keras_paths
from estimator_export.legacy.imports.alias_modules import CONTRIB
from estimator_export.legacy.imports.views import UNVERSIONED, View

# Programs choose between the two APIs by the version, so it must be that of the API they are given.
_VERSION = "1.15.5"
_NOT_COMPLETED = UNVERSIONED | {"estimator"}


class _Root(View):
    """The 1.x API, with the names that only 2.x has. A section gains them when it is first used."""

    def __getattr__(self, name: str) -> object:
        real = sys.modules["tensorflow"]
        newer = None if name.startswith("_") or name in _NOT_COMPLETED else vars(real).get(name)
        try:
            value = super().__getattr__(name)
        except AttributeError:
            if newer is None:
                raise
            return newer
        if isinstance(value, ModuleType) and isinstance(newer, ModuleType):
            _complete(value, newer)
        return value


@functools.cache
def _complete(section: ModuleType, newer: ModuleType) -> None:
    """Adds the names that a section of the 1.x API lacks, at every depth."""
    for name in [name for name in dir(newer) if not name.startswith("_")]:
        value = getattr(newer, name)
        if not hasattr(section, name):
            setattr(section, name, value)
        elif isinstance(value, ModuleType) and (older := getattr(section, name)) is not value:
            _complete(older, value)


@functools.cache
def view() -> ModuleType:
    """The module that `import tensorflow` gives."""
    import tensorflow as tf

    v1 = tf.compat.v1
    return _Root(
        "tensorflow",
        v1,
        __file__=tf.__file__,
        __path__=tf.__path__,
        __version__=_VERSION,
        VERSION=_VERSION,
        version=View("tensorflow.version", v1.version, VERSION=_VERSION),
        compat=tf.compat,
        contrib=sys.modules[CONTRIB],
        python=keras_paths.internals(v1),
    )


@functools.cache
def _plain_keras() -> ModuleType:
    """The module that `import keras` gives: `tf.keras`, but for the optimizers."""
    keras = view().keras
    return View(keras.__name__, keras, optimizers=view().python.keras.optimizers)


@functools.cache
def behave_as_tf1() -> None:
    """Switches the process to graphs, reference variables, and 1.x shapes."""
    import tensorflow as tf

    from estimator_export._base.tf_private import old_names as tf_old_names

    log = tf.get_logger()
    level = log.level
    log.setLevel(logging.ERROR)  # The call below warns that it is deprecated, which the user cannot act on.
    tf.compat.v1.disable_v2_behavior()
    log.setLevel(level)
    tf_old_names.restore_tf1_column_classes()


def imported(name: str, fromlist: Sequence[str]) -> ModuleType:
    """What `__import__` would have returned on TensorFlow 1.15."""
    root, module = module_named(name.partition(".")[0]), _module_as_asked(name)
    if _brings_keras_models(name, fromlist):
        keras_optimizers.give_names_old_defaults(view().keras)
    if not fromlist:
        return root
    if name == "keras" and not all(hasattr(module, item) for item in fromlist if item != "*"):
        return view().python.keras
    if module is not view() and not isinstance(module, keras_paths.KerasModule):
        __import__(module.__name__, fromlist=list(fromlist))  # Loads the submodules among the names.
    return module


def _module_as_asked(name: str) -> ModuleType:
    """`pydoc.locate` tries a class's path as a module, and goes on only if the error names that very path."""
    try:
        return module_named(name)
    except ModuleNotFoundError as error:
        if error.name == name or not str(error.name).startswith("tensorflow."):
            raise
        _module_as_asked(name.rpartition(".")[0])  # The fault may lie in an earlier part.
        raise ModuleNotFoundError(f"No module named {name!r}", name=name) from None


def _brings_keras_models(name: str, fromlist: Sequence[str]) -> bool:
    """Whether an import shows that the program's models are plain Keras's, unlike one of its data sets or helpers."""
    if name == "keras":
        return not fromlist or bool({"*", "Model", "Sequential", "models"}.intersection(fromlist))
    return name.startswith(("keras.engine", "keras.models"))


def module_named(name: str) -> ModuleType:
    """The module of TensorFlow, tf.estimator or Keras that a 1.x program means by `name`."""
    parts = name.split(".")
    tensorflow = view()  # Also makes sure that TensorFlow has been imported.
    if name == "keras":
        return _plain_keras()
    if name == "tensorflow.python":
        return tensorflow.python
    if parts[1:2] == ["keras"] and (public := _reach(tensorflow, parts[1:])):
        return public
    if parts[0] == "keras" or parts[1:3] == ["python", "keras"] or parts[1:2] == ["keras"]:
        return tensorflow.python.keras.submodule(parts[parts.index("keras") + 1 :])
    if parts[0] != "tensorflow" or UNVERSIONED.intersection(parts[1:2]):
        return importlib.import_module(name)
    # By attribute first: importing a section of compat.v1 by name makes a second copy, without its late additions.
    return _reach(tensorflow, parts[1:]) or importlib.import_module(name)


def _reach(root: ModuleType, parts: list[str]) -> ModuleType | None:
    module = attribute_at(root, parts)
    return module if isinstance(module, ModuleType) else None

"""`install`: what it switches on now, and what it leaves until TensorFlow has been imported."""

import dataclasses
import functools
import importlib.metadata
import logging
import multiprocessing.spawn
import os
import sys
from pathlib import Path

from estimator_export._base import distributions
from estimator_export.legacy.imports import attributes, importing, moved_modules, tf1_api, who_gets_tf1
from estimator_export.legacy.imports.alias_modules import FINDER
from estimator_export.legacy.old_names import numpy_keywords, removed_names

_log = logging.getLogger(__name__)


@dataclasses.dataclass
class _Request:
    """What has been asked for in this process. Nothing is ever switched off again."""

    installed: bool = False
    tf1: bool = False
    force: bool = False

    def __reduce__(self) -> tuple[object, ...]:
        return _install_in_child, (self.tf1, self.force, set(who_gets_tf1.PROGRAM_PACKAGES))


_request = _Request()


def install(*, tf1: bool = False, force: bool = False) -> None:
    """Makes `tf.estimator` and its other import paths resolve in this process, and switches Keras 2 on.

    Call it before importing TensorFlow. It does not import TensorFlow itself, so environment variables that are set
    afterwards still count. Calling it again can only add to its effect.

    Args:
        tf1: makes `import tensorflow as tf` in your own code give the 1.x API, with `tf.contrib`, and turns on 1.x
            behaviour: graphs, reference variables and 1.x shapes.
        force: replaces the real tf.estimator too, which TensorFlow 2.15 still has.

    Examples:
        >>> ee.install()
        >>> import tensorflow as tf
        >>> tf.estimator.ModeKeys.TRAIN
        'train'
    """
    if not _request.installed:
        distributions.check_numpy()
        _request.installed = True
        _use_keras_2()
        _follow_into_children()
        removed_names.restore_in_python()
        sys.meta_path.insert(0, FINDER)
        importing.watch()
    _request.tf1 |= tf1
    _request.force |= force
    if _request.force or not _has_real_estimator():
        FINDER.serve_estimator()
    if _request.tf1:
        FINDER.serve_tf1()
        importing.give_tf1()
    importing.when_tensorflow_is_imported(_adapt_tensorflow)


def is_installed() -> bool:
    """Whether `install` has been called in this process."""
    return _request.installed


def _adapt_tensorflow() -> None:
    attributes.complete(with_estimator=FINDER.serves_estimator)
    _restore_old_names()
    if _request.tf1:
        tf1_api.behave_as_tf1()


@functools.cache
def _restore_old_names() -> None:
    from estimator_export._base.tf_private import old_names as tf_old_names
    from estimator_export.legacy.contrib import devices

    removed_names.restore_in_numpy()
    numpy_keywords.restore()
    tf_old_names.restore_moved_names()
    sys.meta_path.append(moved_modules.Finder())
    devices.let_tensorflows_resolver_take_no_tpu()


def _has_real_estimator() -> bool:
    # An upgrade past 2.15 leaves the package behind, unusable.
    return bool(distributions.find("tensorflow-estimator")) and _keras_2_is_default()


def _keras_2_is_default() -> bool:
    """True on TensorFlow 2.15, whichever of its distributions is installed."""
    return importlib.metadata.version("keras").startswith("2.")


def _use_keras_2() -> None:
    chosen = os.environ.get("TF_USE_LEGACY_KERAS")
    if _keras_2_is_default():
        return
    distributions.check_tf_keras()
    if "tensorflow" in sys.modules:
        if not any("tf_keras" in Path(folder).parts for folder in sys.modules["tensorflow"].__path__):
            _log.warning(
                "It is too late to switch Keras 2 on: TensorFlow was imported first, so tf.keras stays Keras 3, and "
                "tf.layers and Keras models will not work in an Estimator. Call estimator_export.install() before "
                "importing TensorFlow (in a notebook, restart the kernel), or set TF_USE_LEGACY_KERAS=1."
            )
    elif not chosen:
        os.environ["TF_USE_LEGACY_KERAS"] = "1"
    elif chosen not in ("1", "true", "True"):
        _log.warning("TF_USE_LEGACY_KERAS=%s keeps Keras 3, whose layers do not work in an Estimator.", chosen)


def _follow_into_children() -> None:
    """A process that `multiprocessing` spawns imports the program again, after unpickling this data."""
    prepare = multiprocessing.spawn.get_preparation_data
    multiprocessing.spawn.get_preparation_data = lambda name: {**prepare(name), "estimator_export": _request}


def _install_in_child(tf1: bool, force: bool, program_packages: set[str]) -> None:
    who_gets_tf1.PROGRAM_PACKAGES.update(program_packages)
    install(tf1=tf1, force=force)

"""Which TensorFlow is installed, and whether tf-keras and NumPy go with it. None is imported to find out."""

import functools
import importlib.metadata
import logging
import sys
from typing import NamedTuple

_log = logging.getLogger(__name__)

# Each of these holds the package `tensorflow`. On some platforms the first only depends on one of the others.
TENSORFLOWS = (
    "tensorflow",
    "tensorflow-cpu",
    "tensorflow-intel",
    "tensorflow-macos",
    "tensorflow-rocm",
    "tensorflow-aarch64",
    "tensorflow-cpu-aws",
    "intel-tensorflow",
    "tf-nightly",
    "tf-nightly-cpu",
)


class Installed(NamedTuple):
    """A distribution, as pip lists it."""

    name: str
    version: str

    @property
    def release(self) -> tuple[int, int]:
        major, minor, *_ = self.version.split(".")
        return int(major), int(minor)


def find(*names: str, path: list[str] | None = None) -> Installed | None:
    """The first of some distributions that is installed, in the folders of `path` or else of `sys.path`."""
    for name in names:
        for found in importlib.metadata.distributions(name=name, path=path or sys.path):
            return Installed(name, found.version)
    return None


def tensorflow(path: list[str] | None = None) -> Installed | None:
    """The distribution that provides TensorFlow."""
    return find(*TENSORFLOWS, path=path)


def needs_numpy_2(core: Installed) -> bool:
    """Whether every `Session.run` of this TensorFlow fails with NumPy 1, although pip is told that it will do."""
    return core.release >= (2, 22)


def check_numpy() -> None:
    """Refuses a NumPy with which TensorFlow cannot run a graph."""
    numpy = find("numpy")
    if numpy and numpy.release < (2, 0) and (core := tensorflow()) and needs_numpy_2(core):
        from estimator_export.errors import ConfigError  # setup.py reads this file on its own.

        raise ConfigError(
            f"{core.name} {core.version} cannot run a graph with NumPy {numpy.version}: it needs NumPy 2. "
            "Run: pip install 'numpy>=2'. If a library pins NumPy 1, install it with: "
            "python -m estimator_export.safe_install --with LIBRARY"
        )


@functools.cache
def check_tf_keras() -> None:
    """Warns, once, if Keras 2 is missing or was made for another TensorFlow. It fails in obscure ways then."""
    core, keras = tensorflow(), find("tf-keras", "tf-keras-nightly")
    if core is None or (keras.release == core.release if keras else core.release == (2, 15)):
        return
    _log.warning(
        "%s %s needs the tf-keras of the same release, but %s. Run: pip install --no-deps 'tf-keras==%d.%d.*'",
        *core,
        f"tf-keras {keras.version} is installed" if keras else "none is installed",
        *core.release,
    )

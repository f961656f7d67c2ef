"""Which TensorFlow is installed, and whether tf-keras goes with it. Neither is imported to find out."""

import functools
import importlib.metadata
import logging
from typing import NamedTuple

_log = logging.getLogger(__name__)

# Each of these holds the package `tensorflow`. On some platforms the first only depends on one of the others.
_TENSORFLOWS = (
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


def find(*names: str) -> Installed | None:
    """The first of some distributions that is installed."""
    for name in names:
        for found in importlib.metadata.distributions(name=name):
            return Installed(name, found.version)
    return None


def tensorflow() -> Installed | None:
    """The distribution that provides TensorFlow."""
    return find(*_TENSORFLOWS)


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

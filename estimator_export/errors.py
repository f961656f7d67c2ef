"""The exception tree. Each class is also the built-in type that code written for tf.estimator catches.

Error
├── ConfigError    a description or an argument that cannot work (ValueError)
├── RequestError   instances that do not fit the model (ValueError)
├── ModelError     a model that cannot be found, loaded or run (ValueError, RuntimeError)
└── ExportError    an export that would not serve correctly (ValueError)
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple


class Error(Exception):
    """The base of every error that this package raises on purpose."""


class ConfigError(Error, ValueError):
    """A description or an argument cannot work."""


class Instance(NamedTuple):
    """An instance that a message points at, by its index in the batch that the code at fault was given."""

    position: int

    def __str__(self) -> str:
        return f"instances[{self.position}]"


class RequestError(Error, ValueError):
    """Instances do not fit the model. The message is made of text and of the `Instance`s that it points at."""

    def __init__(self, *parts: object) -> None:
        self.reword(*parts)

    def reword(self, *parts: object) -> None:
        """Replaces the message, and keeps the error's type, cause and other data."""
        self.parts = parts
        self.args = ("".join(map(str, parts)),)

    @property
    def index(self) -> int | None:
        """The index of the instance at fault, if it is known."""
        return next((part.position for part in self.parts if isinstance(part, Instance)), None)


@contextlib.contextmanager
def located(location: Callable[[int], Instance | str]) -> Iterator[None]:
    """Says where the instances in an error came from: a position in a longer list, or text such as a file and line."""
    try:
        yield
    except RequestError as error:
        error.reword(*(location(part.position) if isinstance(part, Instance) else part for part in error.parts))
        raise


class ModelError(Error, ValueError, RuntimeError):
    """A model cannot be found, loaded or run."""


class ExportError(Error, ValueError):
    """An export would not serve correctly, so it was not written."""


class ConfigTypeError(ConfigError, TypeError):
    """A `ConfigError` in a place where tf.estimator raised `TypeError`."""


class MissingExtraError(ConfigError, ImportError):
    """An optional dependency is not installed."""


def install_command(extra: str) -> str:
    """The sentence that says how to install `extra`."""
    from estimator_export import _distributions  # It is slow to import, and every command imports this module.

    tensorflow = _distributions.tensorflow()
    if tensorflow and tensorflow.name != "tensorflow":  # pip would lay a second TensorFlow over it.
        return f"In the estimator-export checkout, run: python -m estimator_export.safe_install {extra}"
    return f"In the estimator-export checkout, run: pip install '.[{extra}]'"


@contextlib.contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turns a failed import inside the block into the command that installs `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs the {extra!r} extra ({error.name} is not installed). {install_command(extra)}"
        ) from error

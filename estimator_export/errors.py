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
    """The base of every error that this package raises on purpose.

    Examples:
        >>> try:
        ...     ee.Predictor("no/such/folder")
        ... except ee.Error as error:
        ...     print(type(error).__name__)
        ModelError
    """


class ConfigError(Error, ValueError):
    """A description or an argument cannot work.

    Examples:
        >>> ee.Image((32, 32), channels=2)
        Traceback (most recent call last):
        estimator_export.errors.ConfigError: ...channels must be 1 or 3, got 2...
    """


class Instance(NamedTuple):
    """An instance that a message points at, by its index in the batch that the code at fault was given."""

    position: int

    def __str__(self) -> str:
        return f"instances[{self.position}]"


class RequestError(Error, ValueError):
    """Instances do not fit the model. `index` says which one, if that is known.

    Args:
        *parts: The message, as text and the `Instance`s that it points at.

    Examples:
        >>> serving_input_fn = ee.build_serving_input_fn({"km": ee.Tensor()})
        >>> folder = ee.export_model(lambda km: {"fare": 2 * km}, "export", serving_input_fn)
        >>> try:
        ...     ee.local_predict(folder, [{"km": 1.5}, {"km": "far"}])
        ... except ee.RequestError as error:
        ...     print(error.index)
        1
    """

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
    """A model cannot be found, loaded or run.

    Examples:
        >>> ee.Predictor("no/such/folder")
        Traceback (most recent call last):
        estimator_export.errors.ModelError: ...no/such/folder...
    """


class ExportError(Error, ValueError):
    """An export would not serve correctly, so it got no version number.

    Examples:
        >>> serving_input_fn = ee.build_serving_input_fn({"km": ee.Tensor()})
        >>> ee.export_model(lambda km: tf.nn.dropout(km, 0.5), "export", serving_input_fn)
        Traceback (most recent call last):
        estimator_export.errors.ExportError: ...random...
    """


class RejectedExportError(ExportError):
    """An Estimator's export failed its check, and was set aside in `export_dir_base`. Training may go on."""

    export_dir_base = ""


class ConfigTypeError(ConfigError, TypeError):
    """A `ConfigError` in a place where tf.estimator raised `TypeError`."""


class MissingExtraError(ConfigError, ImportError):
    """An optional dependency is not installed."""


def install_command(extra: str) -> str:
    """The sentence that says how to install `extra`. Plain pip might replace the TensorFlow that is there."""
    return f"In the estimator-export checkout, run: python -m estimator_export.safe_install {extra}"


@contextlib.contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turns a failed import inside the block into the command that installs `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs the {extra!r} extra ({error.name} is not installed). {install_command(extra)}"
        ) from error


def first_line(error: BaseException | str) -> str:
    """The start of what another library's error says."""
    return f"{(str(error).strip() or type(error).__name__).splitlines()[0]:.300}"

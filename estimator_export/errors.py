"""The exception tree. Each class is also the built-in type that code written for tf.estimator catches.

Error
├── ConfigError    a description or an argument that cannot work (ValueError)
├── RequestError   instances that do not fit the model (ValueError)
├── ModelError     a model that cannot be found, loaded or run (ValueError, RuntimeError)
└── ExportError    an export that would not serve correctly (ValueError)
"""

import contextlib
from collections.abc import Iterator


class Error(Exception):
    """The base of every error that this package raises on purpose."""


class ConfigError(Error, ValueError):
    """A description or an argument cannot work."""


class RequestError(Error, ValueError):
    """Instances do not fit the model."""


class ModelError(Error, ValueError, RuntimeError):
    """A model cannot be found, loaded or run."""


class ExportError(Error, ValueError):
    """An export would not serve correctly, so it was not written."""


class ConfigTypeError(ConfigError, TypeError):
    """A `ConfigError` in a place where tf.estimator raised `TypeError`."""


class MissingExtraError(ConfigError, ImportError):
    """An optional dependency is not installed."""


@contextlib.contextmanager
def needs_extra(extra: str, purpose: str) -> Iterator[None]:
    """Turns a failed import inside the block into the command that installs `extra`."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs the {extra!r} extra ({error.name} is not installed). "
            f"In the estimator-export checkout, run: pip install '.[{extra}]'"
        ) from error

"""What a tool says of a checkpoint that TensorFlow's reader cannot read."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from estimator_export.errors import ModelError, first_line


@contextlib.contextmanager
def explained(prefix: str) -> Iterator[None]:
    """Turns each way in which that reader fails into a `ModelError`."""
    try:
        yield
    except (tf.errors.OpError, ValueError, IndexError, RuntimeError) as error:
        reason = first_line(getattr(error, "message", error))
        raise ModelError(f"{prefix} is not a whole checkpoint: {reason}") from error

"""What a tool says of a checkpoint that TensorFlow's reader cannot read."""

import contextlib
from collections.abc import Iterator

import tensorflow as tf

from estimator_export.errors import ModelError, first_line

OF_THE_READER = (tf.errors.OpError, ValueError, IndexError, RuntimeError)


@contextlib.contextmanager
def explained(prefix: str) -> Iterator[None]:
    """Turns each way in which that reader fails into a `ModelError`."""
    try:
        yield
    except OF_THE_READER as error:
        reason = first_line(getattr(error, "message", error))
        raise ModelError(f"{prefix} is not a whole checkpoint: {reason}") from error

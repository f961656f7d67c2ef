"""A model folder that cannot be restored from: what is wrong with it, and how to recover."""

import contextlib
import os
import re
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from estimator_export._base.files import uris
from estimator_export._base.models import checkpoint_errors
from estimator_export.errors import ModelError
from estimator_export.estimator._saving import checkpoints, events
from estimator_export.estimator._saving.checkpoints import MissingCheckpointError

_INDEX = re.compile(r"(model\.ckpt-([0-9]+))\.index")
# A checkpoint's reader raises IndexError or a plain OpError, and a session the more exact kinds.
_READ_ERRORS = (
    IndexError,
    tf.errors.OpError,
    tf.errors.DataLossError,
    tf.errors.OutOfRangeError,
    tf.errors.NotFoundError,
)


class DamagedCheckpointError(ModelError, tf.errors.DataLossError):
    """A `ModelError` in a place where tf.estimator raised one of TensorFlow's own."""

    def __init__(self, message: str) -> None:
        tf.errors.DataLossError.__init__(self, None, None, message)
        self.args = (message,)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), self.args


def latest(folder: str) -> str | None:
    """The folder's latest checkpoint. Refuses a folder that has checkpoints, if TensorFlow would find none."""
    state_file = tf.io.gfile.join(folder, "checkpoint")
    checkpoint = None
    with contextlib.suppress(ValueError):  # The file is empty, or is not text.
        checkpoint = checkpoints.latest(folder)
    if checkpoint and checkpoints.is_within(folder, checkpoint):
        return checkpoint
    saved = _saved(folder)
    # A run that is killed within its first save leaves this, and has learned nothing yet.
    just_begun = list(saved) == [0] and events.files_in(folder)
    if not saved or just_begun:
        return checkpoint  # A state file may be all that there is, to start from another folder's checkpoint.
    fault = "names none of them" if tf.io.gfile.exists(state_file) else "is missing"
    raise ModelError(
        f"{folder} holds checkpoints, up to {saved[max(saved)]}, but {state_file} {fault}. The model would start "
        f"without them, and training would overwrite them. {_advice(folder)}"
    )


def trained_checkpoint(estimator: Any) -> str:
    """An Estimator's latest checkpoint, by its public names. A subclass may choose another than `latest`."""
    latest(estimator.model_dir)
    if not (checkpoint := estimator.latest_checkpoint()):
        raise ModelError(f"There is no checkpoint in {estimator.model_dir}. Train the model first.")
    return checkpoint


@contextlib.contextmanager
def explained(checkpoint: str | None) -> Iterator[None]:
    """Names `checkpoint` if the block fails because it is damaged. Only a failure costs a second reading of it."""
    try:
        yield
    except (IndexError, tf.errors.OpError) as error:
        if type(error) not in _READ_ERRORS:
            raise
        # One without an index never existed, or has been deleted to make room for newer ones.
        if not checkpoint or not (fault := _fault(checkpoint)) or not tf.io.gfile.exists(f"{checkpoint}.index"):
            raise
        kind = MissingCheckpointError if isinstance(error, tf.errors.NotFoundError) else DamagedCheckpointError
        advice = _advice(os.path.dirname(checkpoint) or ".")  # noqa: PTH120
        raise kind(f"The checkpoint {checkpoint} is damaged or cut short ({fault}). {advice}") from error


def _saved(folder: str) -> dict[int, str]:
    """The names of the folder's checkpoints by their step, whatever its `checkpoint` file says."""
    names = uris.names(folder)
    return {int(match[2]): match[1] for match in map(_INDEX.fullmatch, names) if match}


def _fault(checkpoint: str) -> str | None:
    """TensorFlow's words for the first part of a checkpoint that cannot be read."""
    try:
        reader = tf.train.load_checkpoint(checkpoint)
        for name, dtype in reader.get_variable_to_dtype_map().items():
            if dtype != tf.variant:  # Such as an iterator's state, which only a session can read.
                reader.get_tensor(name)
    except tf.errors.UnimplementedError:  # A type that the reader lacks is no damage.
        return None
    except checkpoint_errors.OF_THE_READER as error:
        return str(error).strip().rstrip(".")
    return None


def _advice(folder: str) -> str:
    newest_first = [name for _, name in sorted(_saved(folder).items(), reverse=True)]
    whole = next((name for name in newest_first if not _fault(tf.io.gfile.join(folder, name))), None)
    afresh = "To start afresh, choose another model_dir, or empty this one."
    if not whole:
        return f"{folder} has no whole checkpoint. Copy one in again. {afresh}"
    state_file = tf.io.gfile.join(folder, "checkpoint")
    return (
        f"The last whole one is {whole}. To go on from it, make this the only line of {state_file}:\n"
        f'  model_checkpoint_path: "{whole}"\n{afresh}'
    )

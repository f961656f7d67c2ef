"""From what the user calls a checkpoint to the prefix of its files."""

import contextlib
import os
import re
from collections.abc import Iterator

import tensorflow as tf

from estimator_export.errors import ModelError
from estimator_export.runtime import locate
from estimator_export.wire.files import paths
from estimator_export.wire.signature import show_names

gfile = tf.io.gfile

_FILE_ENDING = re.compile(r"\.(index|meta|data-\d+-of-\d+)$")


def variables_prefix(path: locate.PathLike) -> str:
    """The prefix for a model folder, a checkpoint or any of its files, an export, or the folder of its versions."""
    text = paths.expand_home(os.fsdecode(path)).rstrip("/")
    with reading(text):
        folder, _, name = text.rpartition("/")
        if not gfile.isdir(text) and name in ("checkpoint", *locate.GRAPH_FILES):
            text = folder or "."
        prefix = _in_folder(text) if gfile.isdir(text) else _FILE_ENDING.sub("", text)
        if not gfile.exists(f"{prefix}.index") and (prefix != text or not gfile.exists(prefix)):
            raise ModelError(f"{prefix}.index does not exist. Expected a model folder, a checkpoint or an export.")
    return prefix


@contextlib.contextmanager
def reading(prefix: str) -> Iterator[None]:
    """Turns TensorFlow's errors about a checkpoint's files into ours."""
    try:
        yield
    except ModelError:
        raise
    except (tf.errors.OpError, ValueError, IndexError, RuntimeError) as error:
        reason = str(getattr(error, "message", error)).strip().partition("\n")[0]
        raise ModelError(f"{prefix} is not a whole checkpoint: {reason:.200}") from error


def _in_folder(folder: str) -> str:
    names = [name.rstrip("/") for name in gfile.listdir(folder)]
    if set(names) & set(locate.GRAPH_FILES):
        return f"{folder}/variables/variables"
    if "checkpoint" in names and (state := tf.train.get_checkpoint_state(folder)):
        # The file may give the path that the folder had on the machine that trained it.
        here = re.split(r"[/\\]", state.model_checkpoint_path)[-1]
        return f"{folder}/{here}" if f"{here}.index" in names else state.model_checkpoint_path
    prefixes = sorted(name.removesuffix(".index") for name in names if name.endswith(".index"))
    if len(prefixes) == 1:
        return f"{folder}/{prefixes[0]}"
    if prefixes:
        raise ModelError(f"{folder} does not say which checkpoint is the latest. Name one of {show_names(prefixes)}.")
    if versions := [name for name in names if locate.version_number(name) is not None]:
        return _in_folder(f"{folder}/{max(versions, key=int)}")
    raise ModelError(f"{folder} holds no checkpoint and no export. It holds: {show_names(sorted(names))}.")

"""From what the user typed to the folder that holds a SavedModel."""

import atexit
import os
import shutil
import tempfile
from pathlib import Path

from estimator_export.errors import ModelError
from estimator_export.wire.files import paths
from estimator_export.wire.signature import show_names

PathLike = str | bytes | os.PathLike

WARMUP_FILE = "tf_serving_warmup_requests"
"""In `assets.extra`."""
GRAPH_FILES = ("saved_model.pb", "saved_model.pbtxt")
KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")


def holds_model(folder: Path) -> bool:
    """Whether a SavedModel is directly in this folder."""
    return any((folder / name).is_file() for name in GRAPH_FILES)


def version_number(name: str) -> int | None:
    """The version that a folder's name stands for, if it is a number."""
    return int(name) if name.isascii() and name.isdigit() else None


def versions(base: Path) -> dict[int, Path]:
    """The numbered folders under an export base folder, oldest first, whatever they hold."""
    found = ((version_number(child.name), child) for child in base.iterdir())
    return dict(sorted((number, child) for number, child in found if number is not None and child.is_dir()))


def find(path: PathLike) -> Path:
    """The folder itself if it holds a SavedModel, or else its newest version."""
    folder = local(path)
    if folder.name in GRAPH_FILES and folder.is_file():
        return folder.parent
    if folder.suffix.lower() in KERAS_SUFFIXES and folder.is_file():
        raise ModelError(
            f"{folder} is a Keras file. Make a SavedModel of it first: estimator-export export FILE NEW_DIR"
        )
    if not folder.is_dir():
        raise ModelError(
            f"{folder} {'is a file, not' if folder.exists() else 'does not exist. Expected'} a SavedModel folder."
        )
    if holds_model(folder):
        return folder
    if not (numbered := versions(folder)):
        raise ModelError(explain_layout(folder))
    newest = numbered[max(numbered)]
    if not holds_model(newest):  # An older version would answer as though it were the newest.
        raise ModelError(f"{newest}, the newest version, holds no saved_model.pb. Remove it, or name another version.")
    return newest


def explain_layout(folder: Path) -> str:
    """What a folder holds in place of a model or numbered versions of one."""
    nested = (graph.parent for depth in range(1, 4) for graph in folder.glob("*/" * depth + "saved_model.pb*"))
    if found := sorted(str(model.relative_to(folder)) for model in nested):
        holds = f"There are models in {show_names(found)}: name one of those."
    elif (folder / "checkpoint").exists():
        holds = "It holds checkpoints, which must be exported first."
    else:
        holds = f"It holds: {show_names(sorted(child.name for child in folder.iterdir()))}."
    return (
        f"{folder} holds neither saved_model.pb nor a version folder whose name is a number, "
        f"as in {folder / '1' / 'saved_model.pb'}. {holds}"
    )


def local(path: PathLike) -> Path:
    """A path on this machine. A model at a URI is copied here through TensorFlow's file systems, until exit."""
    text = os.fsdecode(path)
    if not paths.is_uri(text):
        return Path(paths.expand_home(text))
    import tensorflow as tf

    source = text.rstrip("/")
    scratch = Path(tempfile.mkdtemp(prefix="estimator-export-"))
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    try:
        names = [name.rstrip("/") for name in tf.io.gfile.listdir(source)]
        numbered = [name for name in names if version_number(name) is not None]
        if numbered and not set(names) & set(GRAPH_FILES):
            source = f"{source}/{max(numbered, key=int)}"
        copy = scratch / source.rpartition("/")[2]
        for parent, _, files in tf.io.gfile.walk(source):
            target = copy / parent.removeprefix(source).strip("/")
            target.mkdir(parents=True, exist_ok=True)
            for name in files:
                tf.io.gfile.copy(f"{parent.rstrip('/')}/{name}", str(target / name))
    except tf.errors.OpError as error:
        raise ModelError(f"{text} cannot be read: {error.message}") from error
    return copy

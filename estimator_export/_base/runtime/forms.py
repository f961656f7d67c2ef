"""The forms in which a model lies on disk, told apart by their names and first bytes."""

import contextlib
import enum
import os
import re
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

from google.protobuf import text_encoding

from estimator_export._base.files import paths
from estimator_export.errors import ModelError

KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
GRAPH_SUFFIXES = (".pb", ".pbtxt", ".graphdef")

_CHECKPOINT_PART = re.compile(r"\.(meta|index|data-\d+-of-\d+)$", re.IGNORECASE)
_NEWEST = re.compile(r'^\W*model_checkpoint_path: *"(.*)"', re.MULTILINE)
_BINARY_GRAPH = re.compile(rb"\x0a[\x80-\xff]{0,4}[\x00-\x7f]\x0a")  # The first node, and in it the node's name.
_TEXT_GRAPH = re.compile(rb"(\xef\xbb\xbf)?(\s|#[^\n]*\n)*(node|library|versions)\s*:?\s*[{<]")
_HEAD = 4096
_UNNAMED = ".meta"


class Kind(enum.Enum):
    """A form of model, in the words of a message."""

    SAVED_MODEL = "a SavedModel"
    FROZEN_GRAPH = "a frozen graph"
    CHECKPOINT = "a checkpoint"
    KERAS_FILE = "a Keras file"


class Form(NamedTuple):
    """A model on this machine: a SavedModel's folder, a checkpoint's prefix, or the file of any other kind."""

    kind: Kind
    path: Path

    @property
    def prefix(self) -> str:
        """A checkpoint's prefix. No `Path` can end in a slash, so that of `save(session, "run/")` is `run/.meta`."""
        return str(self.path).removesuffix(_UNNAMED) if self.path.name == _UNNAMED else str(self.path)


def checkpoint_prefix(name: str) -> str:
    """The prefix of which a name may be one of the files."""
    return _CHECKPOINT_PART.sub("", name)


def holds_graph(file: Path) -> bool:
    """Whether a file starts as a `GraphDef` does. A SavedModel's graph file starts otherwise."""
    with file.open("rb") as stream:
        head = stream.read(_HEAD)
    return bool(_BINARY_GRAPH.match(head) or _TEXT_GRAPH.match(head))


def of_file(path: Path) -> Form | None:
    """What a file, or a checkpoint's prefix, stands for. `None` if there is no such thing."""
    if path.name == "checkpoint" and path.is_file():
        return of_folder(path.parent)
    if path.name and not checkpoint_prefix(path.name) and path.is_file():
        return Form(Kind.CHECKPOINT, path.with_name(_UNNAMED))
    prefix = path.with_name(checkpoint_prefix(path.name) or path.name)
    is_named_part = prefix != path and path.is_file()
    if is_named_part or (prefix == path and any(Path(f"{prefix}{end}").is_file() for end in (".meta", ".index"))):
        return Form(Kind.CHECKPOINT, prefix)
    if not path.is_file():
        return None
    suffix = path.suffix.lower()
    if suffix in GRAPH_SUFFIXES or (suffix not in (*KERAS_SUFFIXES, ".json") and holds_graph(path)):
        return Form(Kind.FROZEN_GRAPH, path)
    return Form(Kind.KERAS_FILE, path)


def of_folder(folder: Path) -> Form | None:
    """The newest checkpoint in a folder that holds no SavedModel, or else its only frozen graph."""
    if newest := _newest(folder / "checkpoint"):
        own = own_checkpoint(str(folder), newest, os.path.exists)
        return Form(Kind.CHECKPOINT, Path(own) if own else folder / PureWindowsPath(newest).name)
    parts = list(folder.glob("*.meta")) or folder.glob("*.index")
    prefixes = [file.with_suffix("") for file in parts if not file.name.startswith(".")]
    if len({re.sub(r"-\d+$", "", prefix.name) for prefix in prefixes}) > 1:
        raise ModelError(f"{folder} holds several checkpoints, and no file that says which is newest. Name one .meta.")
    if prefixes:
        return Form(Kind.CHECKPOINT, max(prefixes, key=lambda prefix: (len(prefix.name), prefix.name)))
    if (folder / ".index").is_file():
        return Form(Kind.CHECKPOINT, folder / _UNNAMED)
    graphs = [file for file in folder.glob("*.pb") if file.is_file() and holds_graph(file)]
    return Form(Kind.FROZEN_GRAPH, graphs[0]) if len(graphs) == 1 else None


def own_checkpoint(folder: str, listed: str, exists: Callable[[str], bool]) -> str | None:
    """The prefix that a folder's state file lists if it lies in the folder, or else the folder's copy of it.

    The file may hold the path at the time of training, and the folder may have been moved or copied since.

    Args:
        listed: A path of its own, or one relative to the folder.
    """
    within = listed.removeprefix(f"{folder.removesuffix('/')}/") if _is_absolute(listed) else listed
    if not _is_absolute(within) and ".." not in PureWindowsPath(within).parts:
        return paths.copies_in(folder, within)[0]
    copies = [copy for copy in paths.copies_in(folder, listed) if exists(f"{copy}.index") or exists(copy)]
    if original := [copy for copy in copies if os.path.realpath(copy) == os.path.realpath(Path(folder, listed))]:
        return original[0]
    if len(copies) > 1:
        raise ModelError(
            f"{folder}/checkpoint names {listed}, which may be {copies[0]} or {copies[1]} now. Write the right path "
            "there, relative to that folder."
        )
    return copies[0] if copies else None


def _is_absolute(path: str) -> bool:
    return paths.is_uri(path) or bool(PureWindowsPath(path).anchor)


def _newest(state: Path) -> str | None:
    """The checkpoint that a state file names, if it can be read."""
    with contextlib.suppress(ValueError):
        if state.is_file() and (match := _NEWEST.search(state.read_text("utf-8", "replace"))):
            listed = os.fsdecode(text_encoding.CUnescape(match[1]))
            return f"{listed or '.'}/{_UNNAMED}" if listed.rpartition("/")[2] in ("", ".") else listed
    return None

"""A SavedModel's graph file, binary or text, as TensorFlow's own messages."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from estimator_export._base import tf_private
from estimator_export._base.graph.description import read_saved_model
from estimator_export._base.wire.messages import MetaGraphDef


def read(folder: Path) -> Any:
    """The `SavedModel` message in a folder."""
    return read_saved_model(folder, tf_private.SavedModel)


def edit(folder: Path, change: Callable[[MetaGraphDef], None]) -> None:
    """Changes each graph of a SavedModel that is still being written, and keeps the file's format."""
    saved_model = read(folder)
    for meta_graph in saved_model.meta_graphs:
        change(meta_graph)
    if (binary := folder / "saved_model.pb").exists():
        binary.write_bytes(saved_model.SerializeToString(deterministic=True))
    else:
        (folder / "saved_model.pbtxt").write_text(text_format.MessageToString(saved_model), encoding="utf-8")
    (folder / "fingerprint.pb").unlink(missing_ok=True)  # It describes the file as it was.

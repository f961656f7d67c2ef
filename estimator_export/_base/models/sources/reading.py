"""Graph files, binary or text, as TensorFlow's own messages or in a session."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import message, text_format

from estimator_export._base.graph.building import graph_file
from estimator_export._base.graph.description import serving_meta_graph
from estimator_export._base.runtime import forms
from estimator_export._base.wire import file_kinds
from estimator_export._base.wire.messages import GraphDef, MetaGraphDef
from estimator_export.errors import ModelError

v1 = tf.compat.v1

_SAVED_MODEL_START = b"\x08\x01\x12"


def frozen_graph(file: Path, name: str) -> GraphDef:
    """The graph in a `.pb` or a `.pbtxt` file."""
    if not forms.holds_graph(file):
        with file.open("rb") as stream:
            head = stream.read(4096)
        if head.startswith(_SAVED_MODEL_START):
            raise ModelError(f"{name} is a SavedModel's graph file. Name it saved_model.pb, and give its folder.")
        if head.startswith(b"version https://git-lfs"):
            raise ModelError(f"{name} is only a pointer to a file in Git LFS. Fetch that: git lfs pull")
        raise ModelError(
            f"{name} is not a model: it is no TensorFlow graph, and looks like {file_kinds.looks_like(head)}"
        )
    graph_def = _parsed(file, v1.GraphDef(), name)
    _check_nodes(graph_def, name)
    return graph_def


def checkpoint_graph(prefix: str, name: str) -> MetaGraphDef:
    """The graph beside a checkpoint."""
    file = Path(f"{prefix}.meta")
    if not file.is_file():
        raise ModelError(
            f"{name} has no {file.name}, the graph that goes with the checkpoint. Weights alone are not a model: build "
            "it from its source, restore them, and export that."
        )
    meta_graph = _parsed(file, v1.MetaGraphDef(), file.name)
    _check_nodes(meta_graph.graph_def, file.name)
    return meta_graph


def meta_graphs(folder: Path) -> list[MetaGraphDef]:
    """Every `MetaGraphDef` of a SavedModel."""
    return list(graph_file.read(folder).meta_graphs)


def serving_graph(folder: Path) -> MetaGraphDef:
    """The one of a SavedModel's graphs that a server loads."""
    graphs = meta_graphs(folder)
    return graphs[serving_meta_graph(graphs, folder)]


def in_session(folder: Path) -> tf.compat.v1.Session:
    """A SavedModel in a session of its own, for values that are each fetched once or twice."""
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    session = v1.Session(graph=tf.Graph(), config=config)
    with session.graph.as_default():
        v1.saved_model.load(session, [tf.saved_model.SERVING], str(folder))
    return session


def _parsed(file: Path, empty: Any, name: str) -> Any:
    data = file.read_bytes()
    with _explained(name):
        # Binary messages soon hold a control character other than those of text.
        if any(byte < 9 or 13 < byte < 32 for byte in data[:4096]):
            empty.ParseFromString(data)
        else:
            text_format.Parse(data.decode("utf-8-sig"), empty)
    return empty


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (message.DecodeError, text_format.ParseError, UnicodeDecodeError) as error:
        raise ModelError(f"{name} is damaged or incomplete, or is no TensorFlow graph. Copy it again.") from error


def _check_nodes(graph_def: GraphDef, name: str) -> None:
    if not graph_def.node or not all(node.name and node.op for node in graph_def.node):
        raise ModelError(f"{name} is damaged or incomplete, or is no TensorFlow graph. Copy it again.")

"""What `saved_model.pb` says about a model, read without loading it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from google.protobuf import message

from estimator_export._base.graph import asset_sizes, iterators
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import node_name
from estimator_export._base.graph.inputs import axes, contents, encoded_axes
from estimator_export._base.graph.ops import VARIABLE_OPS
from estimator_export._base.wire import protos
from estimator_export._base.wire.messages import Message, MetaGraphDef, NodeDef
from estimator_export._base.wire.signature import Content, Signature, TensorInfo, signatures_from_proto
from estimator_export.errors import ModelError

SERVE = "serve"

INIT_SIGNATURE = "__saved_model_init_op"
INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")


def read_saved_model(folder: Path, kind: Any = protos.SavedModel) -> Message:
    """The `SavedModel` message of a folder. Our own `kind` of it has only the fields that are read."""
    binary = folder / "saved_model.pb"
    try:
        if binary.exists():
            return kind.FromString(binary.read_bytes())
        from google.protobuf import text_format

        text = (folder / "saved_model.pbtxt").read_text(encoding="utf-8-sig")
        try:
            return text_format.Parse(text, kind(), allow_unknown_field=True)
        except text_format.ParseError as error:
            raise message.DecodeError from error
    except (message.DecodeError, UnicodeDecodeError) as error:
        raise ModelError(f"The graph file in {folder} is damaged or incomplete. Copy or export it again.") from error


def serving_meta_graph(meta_graphs: Sequence[MetaGraphDef], folder: Path) -> int:
    """Which graph has the one tag `serve`."""
    tag_sets = [sorted(meta_graph.meta_info_def.tags) for meta_graph in meta_graphs]
    if [SERVE] not in tag_sets:
        found = f"Its graphs are tagged {tag_sets}." if tag_sets else "The file is empty: copy or export it again."
        if [] in tag_sets:
            found = "It may be a TF Hub module. Make a SavedModel of it first: estimator-export export MODEL NEW_DIR"
        raise ModelError(f"{folder} has no graph tagged {SERVE!r}. {found}")
    return tag_sets.index([SERVE])


def init_ops(meta_graph: MetaGraphDef) -> list[str]:
    """The nodes that a loader runs after it has restored the variables."""
    if INIT_SIGNATURE in meta_graph.signature_def:
        return [node_name(meta_graph.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name)]
    collections = meta_graph.collection_def
    named = (collections[key].node_list.value for key in INIT_COLLECTIONS if key in collections)
    return [node_name(name) for name in next(named, ())]


class Description:
    """The signatures and the graph of the SavedModel in a folder.

    Args:
        name: What messages call the model, if the user does not know the folder.
    """

    def __init__(self, folder: Path, meta_graph: Any = None, *, name: str | None = None) -> None:
        self.folder, self.name = folder, name or str(folder)
        if meta_graph is None:
            meta_graphs = read_saved_model(folder).meta_graphs
            meta_graph = meta_graphs[serving_meta_graph(meta_graphs, folder)]
        self.meta_graph = meta_graph
        self.frame = Frame.of(self.meta_graph.graph_def)
        self.graph = self.frame.graph
        declared = signatures_from_proto(self.meta_graph.signature_def)
        self.signatures = {key: self._complete(signature) for key, signature in declared.items()}

    def path(self, signature: Signature) -> list[NodeDef]:
        """Every node that a call of the signature may run."""
        return self.graph.path(*signature.tensors)

    def check_complete(self) -> None:
        """Refuses a folder that has lost its weights, or a part of an asset. TensorFlow would load either."""
        asset_sizes.check(self.meta_graph, self.folder, self.name)
        if (self.folder / "variables" / "variables.index").exists() or not self.meta_graph.HasField("saver_def"):
            return
        if any(node.op in VARIABLE_OPS for signature in self.signatures.values() for node in self.path(signature)):
            raise ModelError(f"{self.name} lacks variables/variables.index, its weights. Copy the whole folder again.")

    def _complete(self, signature: Signature) -> Signature:
        """Adds what only the graph knows about the inputs."""
        outputs, fed = signature.tensors
        readers = iterators.stalled(self.graph.top, signature)
        datasets = filter(None, (iterators.dataset_of(self.graph.top, reader) for reader in readers))
        required = self.graph.must_be_fed([*outputs, *datasets], fed)

        def complete(info: TensorInfo) -> TensorInfo:
            is_scalar = encoded_axes.is_one_value if info.dtype == "string" else axes.is_switch
            if info.shape is None and is_scalar(self.graph, info.name):
                info = dataclasses.replace(info, shape=())
            optional = bool(info.name) and info.name not in required
            info = dataclasses.replace(info, optional=optional, content=contents.of_input(self.graph, info))
            if encoded_axes.is_clip(self.graph, signature, info):
                info = dataclasses.replace(info, content=dataclasses.replace(info.content, kind="series"))
            return info

        inputs = {name: complete(info) for name, info in signature.inputs.items()}
        for name, length in axes.series_lengths(self.frame, dataclasses.replace(signature, inputs=inputs)).items():
            inputs[name] = dataclasses.replace(inputs[name], content=Content("series", length=length))
        return dataclasses.replace(signature, inputs=inputs)

"""An inlined export that can be edited and loaded again."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import node_name
from estimator_export._base.models.flat_graph import FlatGraph
from estimator_export._base.wire import protos
from estimator_export._base.wire.messages import GraphDef, NodeDef
from estimator_export._base.wire.signature import Signature

v1 = tf.compat.v1


class WorkingGraph(FlatGraph):
    """See `FlatGraph`.

    Attributes:
        asserted: The outputs, and the tensors whose readers were edited away. Every assertion lies upstream of them.
    """

    def __init__(self, export: Path, signature: Signature, scratch: Path) -> None:
        # Exports of earlier releases hold their image decoder in such a branch, and a file starts after it.
        super().__init__(export, signature, scratch, keeps_branches=True)
        self._folder = scratch
        self.asserted = list(self.signature.tensors[0])
        self._tables: dict[str, dict[Any, Any]] = {}

    def edited(self, edit: Callable[[GraphDef], None], signature: Signature | None = None) -> "WorkingGraph":
        """The graph after an edit, with the ops that were added to its session. This one's weights are freed."""
        file = self._folder / "saved_model.pb"
        meta_graph = v1.MetaGraphDef.FromString(protos.UnparsedSavedModel.FromString(file.read_bytes()).meta_graphs[0])
        added = (op for op in self.session.graph.get_operations() if op.name not in self.scope.nodes)
        meta_graph.graph_def.node.extend(op.node_def for op in added)
        edit(meta_graph.graph_def)
        file.write_bytes(protos.UnparsedSavedModel(meta_graphs=[meta_graph.SerializeToString()]).SerializeToString())
        self.session.close()
        return WorkingGraph(self._folder, signature or self.signature, self._folder / "edited")

    def table(self, lookup: NodeDef) -> dict[Any, Any]:
        handle = self.source(lookup.input[0])
        if handle not in self._tables:
            self._tables[handle] = super().table(lookup)
        return self._tables[handle]

    @functools.cached_property
    def requested(self) -> list[str]:
        """The tensors that a request gives. A switch such as `is_training` keeps its default."""
        return [info.name for info in self.signature.inputs.values() if not (info.optional and info.shape == ())]

    def is_constant(self, tensor: str) -> bool:
        """Whether a tensor is the same for every request."""
        return node_name(tensor) not in self._varying

    @functools.cached_property
    def _varying(self) -> set[str]:
        unfed = (name for name, node in self.scope.nodes.items() if node.op in ops.PLACEHOLDERS or ops.is_random(node))
        return set(self.scope.downstream([*map(node_name, self.requested), *unfed]))

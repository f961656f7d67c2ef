"""An inlined export that can be edited and loaded again."""

import functools
from collections.abc import Callable
from pathlib import Path

from estimator_export._base.graph.graph import node_name
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._base.models.sources.reading import serving_graph
from estimator_export._base.models.sources.scratch_models import write_graph
from estimator_export._base.wire.messages import GraphDef
from estimator_export._base.wire.signature import Signature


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

    def edited(self, edit: Callable[[GraphDef], None], signature: Signature | None = None) -> "WorkingGraph":
        """The graph after an edit, with the ops that were added to its session. This one's weights are freed."""
        meta_graph = serving_graph(self._folder)
        added = (op for op in self.session.graph.get_operations() if op.name not in self.scope.nodes)
        meta_graph.graph_def.node.extend(op.node_def for op in added)
        edit(meta_graph.graph_def)
        write_graph(self._folder, meta_graph)
        self.session.close()
        return WorkingGraph(self._folder, signature or self.signature, self._folder / "edited")

    @functools.cached_property
    def requested(self) -> list[str]:
        """The tensors that a request gives. A switch such as `is_training` keeps its default."""
        return [info.name for info in self.signature.inputs.values() if not info.is_switch]

    def is_constant(self, tensor: str) -> bool:
        """Whether a tensor is the same for every request."""
        return node_name(tensor) not in self._varying

    @functools.cached_property
    def _varying(self) -> set[str]:
        return {*map(node_name, self.requested), *self.varying(self.requested)}

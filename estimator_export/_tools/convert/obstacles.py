"""What keeps a graph from converting, and where to cut it off."""

from collections.abc import Collection

from estimator_export._base.graph.graph import input_tensors, node_name
from estimator_export._base.graph.ops import is_sparse
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._base.wire.messages import NodeDef
from estimator_export._tools.convert import string_work
from estimator_export._tools.convert.formats import ConverterError, Format
from estimator_export.errors import ExportError

_SPARSE_ADVICE = (
    "Of such work, only the embeddings, linear terms and indicators of feature columns are converted. Start after it "
    "with --feed NAME=TENSOR."
)
_OLD_LOOP = "It belongs to a TensorFlow 1 loop. Try the other format, or rewrite it in Keras and use load_checkpoint."


def no_outputs(flat: FlatGraph, fed: Collection[str]) -> ExportError:
    """The error for a model of which no output is left, with the last of its numbers that could be fetched."""
    problem = "Every output of the model is a key, or needs its work on strings and sparse features."
    nodes = flat.scope.upstream(flat.signature.tensors[0], fed)
    if any(is_sparse(node.op) for node in nodes.values()):
        return ExportError(f"{problem} {_SPARSE_ADVICE}")
    for name in sorted(nodes, key=lambda name: -len(flat.scope.upstream([name], fed))):
        for tensor in flat.op(name).outputs[:1]:
            if tensor.dtype.is_floating and string_work.holds_weights(flat, [name], fed):
                last = flat.shown(flat.source(tensor.name))
                return ExportError(f"{problem} To stop at its last scores: --fetch scores={last}")
    return ExportError(f"{problem} A converted file gives numbers only: choose them with --fetch.")


class Obstacles:
    """The nodes between a converted file's inputs, `fed`, and its outputs, `fetched`."""

    def __init__(self, flat: FlatGraph, fetched: Collection[str], fed: Collection[str], format: Format) -> None:
        self._flat, self._fetched, self._fed, self._format = flat, fetched, fed, format
        self._nodes = flat.scope.upstream(fetched, fed)

    def refuse_sparse(self) -> None:
        """A converter might accept some sparse ops, but the file would then ask for the indices of sparse tensors."""
        for node in self._nodes.values():
            if is_sparse(node.op):
                raise ExportError(
                    f"The model computes with sparse tensors, as in {self._named(node)}. {_SPARSE_ADVICE}"
                )

    def explained(self, error: ConverterError) -> ExportError:
        """A converter's refusal, with the node at fault and the flags that would leave it out."""
        title = self._format.title
        if not (node := self._first_with(error.ops)):
            which = f" It has no built-in op for {', '.join(sorted(error.ops))}." if error.ops else f" {error}"
            return ExportError(f"The {title} converter refuses the model.{which} Cut it with --feed or --fetch.")
        kinds = ", ".join(sorted(error.ops & {one.op for one in self._flat.graph.run_by(node.name)}))
        return ExportError(f"{title} has no built-in op for {kinds}, in {self._named(node)}. {self._advice(node)}")

    def _advice(self, node: NodeDef) -> str:
        flat = self._flat
        if node.op.startswith("TensorArray"):
            return _OLD_LOOP
        made = [tensor.name for tensor in flat.op(node.name).outputs]
        read = flat.scope.used(self._fetched, [*self._fed, *made], by_value=True)
        results = [tensor for tensor in made if tensor in read]
        computed = [
            tensor for tensor in input_tensors(node) if tensor in self._fed or flat.scope.used([tensor], self._fed)
        ]
        feed = f"To compute it and all before it yourself: {self._flags('--feed', results)}"
        fetch = f"To stop before it: {self._flags('--fetch', computed)}"
        if not computed or not string_work.holds_weights(flat, results, self._fed):
            return feed
        is_last = not string_work.holds_weights(flat, self._fetched, [*self._fed, *results])
        return fetch if is_last else f"{fetch}\n{feed}"

    def _flags(self, flag: str, tensors: list[str]) -> str:
        word = "x" if flag == "--feed" else "y"
        names = [word] if len(tensors) == 1 else [f"{word}{at}" for at in range(len(tensors))]
        return " ".join(
            f"{flag} {name}={self._flat.shown(tensor)}" for name, tensor in zip(names, tensors, strict=True)
        )

    def _first_with(self, kinds: Collection[str]) -> NodeDef | None:
        """The node nearest to the inputs that is, or calls, an op of some kinds."""
        graph = self._flat.graph
        found = [node for name, node in self._nodes.items() if any(one.op in kinds for one in graph.run_by(name))]
        found = [node for node in found if self._flat.scope.used([node.name], self._fed)]
        return min(found, key=lambda node: len(self._flat.scope.upstream([node.name], self._fed)), default=None)

    def _named(self, node: NodeDef) -> str:
        return f"{node_name(self._flat.shown(node.name))!r} ({node.op})"

"""Which tensors of a graph without a signature are likely to be its inputs, its outputs and its switches."""

import dataclasses
import re
import shlex
from collections.abc import Collection, Iterator

from estimator_export._base.graph import dropout_masks, ops
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import Graph, Scope, node_name, read_by, tensor_name, walk
from estimator_export._base.graph.inputs import axes
from estimator_export._base.wire import dtypes
from estimator_export._base.wire.messages import NodeDef
from estimator_export._base.wire.signature import TensorInfo
from estimator_export.errors import ModelError

_BOOKKEEPING = re.compile(
    r"(^|[/_])(loss(es)?|cost|xent|accuracy|metrics?|summar(y|ies)|zero_fraction|AssignMovingAvg|save)([/_]|$)"
    r"|cross_?entropy|logistic_loss",
    re.IGNORECASE,
)
_NO_ANSWER = re.compile(
    r"NoOp|Assert|Print.*|Shape.?|Size|Rank|.*Summary(V2)?|Save.*|Restore.*|Merge.+|(Ref)?(Switch|Exit|Enter)"
    r"|NextIteration|LoopCond|ControlTrigger|Placeholder(V2)?|TensorArray(Close|Size|Write).*|ZerosLike|OnesLike"
)
_TRAINS = re.compile(r"(Resource)?(Sparse)?Apply.*|.*CrossEntropyWithLogits|CTCLoss.*")
_LAST_STEPS = ("Softmax", "Sigmoid", "ArgMax", "TopKV2")
_NOT_TRAINING = re.compile(r"test|infer|eval|predict|deterministic", re.IGNORECASE)
_MOST_OUTPUTS = 12


class UnclearGraphError(ModelError):
    """A graph's inputs or outputs are not plain.

    Attributes:
        candidates: For the roles `input`, `switch` and `output`, the likely tensors.
        flags: The flags that choose the likeliest of them.
        command: A whole command with those flags.
    """

    candidates: dict[str, dict[str, TensorInfo]]
    flags: list[str]

    def advise(self, reason: str, *command: str, afterword: str = "") -> None:
        """Words the error for a command, given with its arguments."""
        self.command = shlex.join(["estimator-export", *command, *self.flags])
        lines = [f"{reason} The candidates are:"]
        for role, tensors in self.candidates.items():
            lines += [f"  {role:6} {name}  {info}" for name, info in tensors.items()]
        lines += ["Check this command, and run it (in Python: feeds=, fetches= and constants=):", f"  {self.command}"]
        self.args = ("\n".join([*lines, afterword]).rstrip(),)


@dataclasses.dataclass(frozen=True)
class Inputs:
    """What some outputs are computed from, by tensor name.

    Attributes:
        placeholders: Those that must be fed, other than switches.
        pipelines: The outputs of iterators and queues, where training read its data.
        switches: Each switch that has no default, with the value that likely means inference.
    """

    placeholders: list[str]
    pipelines: list[str]
    switches: dict[str, str]


def inputs(graph: Graph, outputs: Collection[str], fed: Collection[str] = ()) -> Inputs:
    """What `outputs` need besides the tensors in `fed`."""
    scope = graph.top
    starts = {name for name, node in scope.nodes.items() if _is_source(scope, node)}
    given = (tensor for name in starts for tensor in ops.batch_tensors(scope.nodes[name]))
    read = scope.used(outputs, [*fed, *given], by_value=True)
    found = Inputs([], [], {})
    for tensor in sorted(tensor for tensor in read.difference(fed) if node_name(tensor) in starts):
        node = scope.nodes[node_name(tensor)]
        if node.op.startswith(ops.TAKE_A_BATCH):
            found.pipelines.append(tensor)
        elif _is_switch(graph, node):
            found.switches[tensor] = _inference_value(graph, node)
        else:
            found.placeholders.append(tensor)
    return found


def is_training_graph(graph: Graph) -> bool:
    """Whether a graph holds gradients, an optimizer or a loss, so that its last nodes are not its answers."""
    return any(ops.is_gradient(name) or _TRAINS.fullmatch(node.op) for name, node in graph.top.nodes.items())


def outputs(graph: Graph) -> tuple[list[str], bool]:
    """The nodes that are likely to hold the answers, the likeliest first, and whether that is plain."""
    scope = graph.top
    sources = [name for name, node in scope.nodes.items() if _is_source(scope, node) and not _is_switch(graph, node)]
    fed = set(scope.downstream(sources)) - set(sources)
    if not fed:  # Its input is a constant that is meant to be fed, as in Inception's first release.
        fed = {name for name, node in scope.nodes.items() if node.input}
    if not is_training_graph(graph):
        controlled = {tensor[1:] for node in scope.nodes.values() for tensor in node.input if tensor.startswith("^")}
        last = [name for name in scope.nodes if name in fed and name not in scope.readers and name not in controlled]
        last = [name for name in last if _may_answer(scope, scope.nodes[name])]
        has_loss = any(_BOOKKEEPING.search(name) for name in last)
        if len(last) > _MOST_OUTPUTS:  # A graph that was never pruned has dead ends, and its author named the answers.
            last = [name for name in last if _is_named_result(scope.nodes[name])] or last[::-1]
            has_loss = any(_BOOKKEEPING.search(name) for name in last)
        if last and not has_loss:
            return last[:_MOST_OUTPUTS], len(last) <= _MOST_OUTPUTS
    return _predictions(scope, sources, fed)[:_MOST_OUTPUTS], False


def _predictions(scope: Scope, sources: list[str], fed: set[str]) -> list[str]:
    """The last nodes of a training graph that depend on the weights, and on no label."""
    backward = set(scope.downstream(filter(ops.is_gradient, scope.nodes)))
    weighted = set(scope.downstream(name for name, node in scope.nodes.items() if node.op in ops.VARIABLE_OPS))
    weighted = (weighted or fed) - backward
    # A label first meets the weights in a node that other data has reached before it.
    first_layers = [
        name
        for name in weighted & fed
        if not any(node_name(tensor) in fed and node_name(tensor) in weighted for tensor in scope.nodes[name].input)
    ]
    weights = weighted - fed
    # A number may join an embedding, and meet weights of its own only in the layer after that.
    later_layers = [
        name
        for name in weighted & fed
        if scope.nodes[name].op in ops.WEIGHTED_OPS
        and any(node_name(tensor) in weights for tensor in scope.nodes[name].input)
    ]
    layers = scope.upstream([*first_layers, *later_layers])
    features = read_by(layers.values())
    labels = [
        reader.name
        for name in sources
        for reader, position in scope.readers_of(name)
        if first_layers and tensor_name(reader.input[position]) not in features
    ]
    labelled = set(scope.downstream(labels))
    ends = [name for name, node in scope.nodes.items() if name not in scope.readers and "Summary" not in node.op]
    forward = {
        name
        for name in (weighted & fed).intersection(scope.upstream(ends)) - labelled
        if not _BOOKKEEPING.search(name) and _may_answer(scope, scope.nodes[name])
    }
    before_another = {node_name(tensor) for node in scope.upstream(forward).values() for tensor in node.input}
    scores = [name for name, node in scope.nodes.items() if name in forward and node.op in _LAST_STEPS]
    last = [name for name in scope.nodes if name in forward and name not in before_another]
    near = {*last, *(node_name(tensor) for name in last for tensor in scope.nodes[name].input)}
    found = dict.fromkeys([*(name for name in scores if name in near), *last])
    # An embedding or an inner layer that nothing else reads comes after what the whole model computes.
    return sorted(found, key=lambda name: -sum(node.op in ops.VARIABLE_OPS for node in scope.upstream([name]).values()))


def _is_source(scope: Scope, node: NodeDef) -> bool:
    if node.op == "PlaceholderWithDefault":  # One that training filled from its pipeline is there to be fed.
        default = scope.nodes.get(node_name(node.input[0]))
        return default is not None and default.op.startswith(ops.TAKE_A_BATCH)
    return node.op in ops.PLACEHOLDERS or node.op.startswith(ops.TAKE_A_BATCH)


def _is_switch(graph: Graph, node: NodeDef) -> bool:
    if node.op not in ops.PLACEHOLDERS or ("shape" in node.attr and node.attr["shape"].shape.dim):
        return False
    return _dtype(node) != "string" and axes.is_switch(graph, node.name)


def _dtype(node: NodeDef) -> str:
    return dtypes.from_number(node.attr["dtype"].type)


def _is_named_result(node: NodeDef) -> bool:
    return node.op == "Identity" and "/" not in node.name and not node.name.startswith("Identity")


def _may_answer(scope: Scope, node: NodeDef) -> bool:
    is_pivot = node.op == "Identity" and scope.nodes[node_name(node.input[0])].op in ("Switch", "Exit")
    is_pivot = is_pivot and bool(re.search(r"/(switch_[tf]|Identity)(_\d+)?$", node.name))
    is_statistic = ops.is_in_moments(node.name)  # A variance that nothing reads.
    return not (is_pivot or is_statistic or _NO_ANSWER.fullmatch(node.op) or ops.writes_state(node))


def _inference_value(graph: Graph, switch: NodeDef) -> str:
    """`false` for a mode, 0 for the share that dropout drops, and 1 for the share that it keeps."""
    scope = graph.top
    if _dtype(switch) == "bool":
        return "true" if _NOT_TRAINING.search(switch.name) else "false"

    def onward(place: tuple[str, bool]) -> Iterator[tuple[str, bool]]:
        name, is_flipped = place  # Each `1 - x` flips it.
        for reader, position in scope.readers_of(name):
            if reader.op in ("Identity", "Cast", "Enter", "Switch", "Sub"):
                yield reader.name, is_flipped != (reader.op == "Sub" and position == 1)

    for name, is_flipped in walk([(switch.name, False)], onward):
        for reader, position in scope.readers_of(name):
            if reader.op in ops.ORDERINGS | ops.ADDS:
                is_rate = dropout_masks.takes_dropped_share(Frame(graph, scope), reader, position)
                return str(int(is_flipped == is_rate))
    return "1" if "keep" in switch.name.lower() else "0"

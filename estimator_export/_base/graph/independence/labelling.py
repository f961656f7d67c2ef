"""Labels the tensors of a graph, through its calls, branches and loops in both TensorFlow 1's and 2's form."""

import dataclasses
import functools
import graphlib
from collections.abc import Mapping, Sequence

from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import Graph, Scope, data_inputs, inputs_first, node_name, tensor_name
from estimator_export._base.graph.independence import lists, loops, ragged, rules
from estimator_export._base.graph.independence.calls import Outputs
from estimator_export._base.graph.independence.labels import (
    Label,
    Length,
    Positions,
    Rows,
    Unknown,
    Unproved,
    Verdict,
    Whole,
    first_unknown,
    is_int,
)
from estimator_export._base.graph.independence.loops import Stop
from estimator_export._base.wire.messages import NodeDef

Gate = frozenset[tuple[Label, bool]]
"""The conditions under which a node runs, each with the value that it must have."""
Value = tuple[Label, Gate]

_ENTERS, _EXITS, _MERGES = ("Enter", "RefEnter"), ("Exit", "RefExit"), ("Merge", "RefMerge")
_WITHOUT_EFFECT = {
    op
    for op in (*rules.SAME_LABELS, *rules.RULES, *rules.WITHOUT_RULE, *ops.SWITCHES, *_MERGES, *_ENTERS)
    if not op.startswith("TensorArray")
}
_MALFORMED = "is part of control flow that the proof cannot follow"
_MOST_NODES = 1_000_000
"""Each level of nested loops multiplies the work."""


@dataclasses.dataclass
class _Result:
    """What a node gives.

    Attributes:
        outputs: As from `rules.apply`.
        condition: That of a `Switch`, whose outputs are for false and for true.
        asserted: The condition of an `Assert`.
    """

    outputs: Outputs | None
    gate: Gate
    is_single: bool = False
    condition: Label | None = None
    asserted: Label | None = None


@dataclasses.dataclass(frozen=True)
class _Context:
    """Where a scope runs."""

    graph: Graph
    gate: Gate = frozenset()
    at_instance: bool = False
    visits: list[int] = dataclasses.field(default_factory=lambda: [0])

    def in_body(self, loop: NodeDef, at_instance: bool) -> "_Context":
        if at_instance and self.at_instance:
            raise Stop(Unknown(loop, "goes through the batch for each instance"))
        return dataclasses.replace(self, at_instance=at_instance or self.at_instance)


class Labelling:
    """One run of the graph, of a function or of a TensorFlow 1 loop's step. Nodes are labelled as they are needed."""

    def __init__(
        self, scope: Scope, context: _Context, given: Mapping[str, Label], outer: "Labelling | None" = None
    ) -> None:
        self._scope, self._context, self._outer = scope, context, outer
        self._values: dict[str, Value | None] = {
            tensor_name(name): (label, context.gate) for name, label in given.items()
        }
        self._given = set(map(node_name, given))
        self._results: dict[str, _Result | None] = {}

    @classmethod
    def of(cls, graph: Graph, fed: Mapping[str, Label]) -> "Labelling":
        """That of a whole graph, with the labels of the tensors that are fed."""
        return cls(graph.top, _Context(graph), fed)

    def label(self, tensor: str) -> Label:
        """The label of a tensor that must be computed whichever branches are taken.

        Raises:
            Stop: Something runs for it that could make any answer depend on the batch.
        """
        self._reach([tensor])
        value = self._value(tensor)
        if value is None or value[1] != self._context.gate:
            raise Stop(Unknown(self._scope.nodes[node_name(tensor)], _MALFORMED))
        return value[0]

    def _reach(self, references: Sequence[str]) -> None:
        """Labels some nodes, each after its inputs."""

        def inputs(name: str) -> list[str]:
            node = self._scope.nodes[name]
            return [] if name in self._results or node.op in (*_ENTERS, *_EXITS) else self._missing(node.input)

        try:
            for name in inputs_first(reversed(self._missing(references)), inputs):
                if name not in self._results:
                    self._results[name] = self._run(self._scope.nodes[name])
        except graphlib.CycleError as error:
            raise Stop(Unknown(self._scope.nodes[error.args[1]], _MALFORMED)) from None

    def _missing(self, references: Sequence[str]) -> list[str]:
        return [
            name
            for reference in references
            if (name := node_name(reference)) not in self._results and not self._is_given(reference)
        ]

    def _is_given(self, reference: str) -> bool:
        if reference.startswith("^"):
            return reference[1:] in self._given
        return node_name(reference) in self._given and tensor_name(reference) in self._values

    def _value(self, reference: str) -> Value | None:
        """A tensor of a node that has been reached, or `None` in a branch that is never taken."""
        key = tensor_name(reference)
        if key not in self._values:
            name = node_name(reference)
            if reference.startswith("^") and name in self._given:
                return Whole(), self._context.gate
            result = self._results[name]
            self._values[key] = _output(result, key) if result else None
        return self._values[key]

    def _inputs(self, node: NodeDef) -> tuple[list[Label], Gate] | None:
        labels, gate = [], self._context.gate
        for reference in node.input:
            if (value := self._value(reference)) is None:
                return None
            if value[1] is not gate:
                gate |= value[1]
            if not reference.startswith("^"):
                labels.append(value[0])
        return labels, gate

    def _run(self, node: NodeDef) -> _Result | None:
        self._context.visits[0] += 1
        if self._context.visits[0] > _MOST_NODES:
            raise Stop(Unknown(node, "comes after more steps than the proof may take"))
        if node.op in _MERGES:
            return self._merge(node)
        if node.op in _EXITS:
            return self._exit(node)
        if node.op in _ENTERS:
            if not self._outer or "is_constant" not in node.attr or not node.attr["is_constant"].b:
                raise Stop(Unknown(node, _MALFORMED))
            return self._outer._enter(node)
        if (found := self._inputs(node)) is None:
            return None
        inputs, gate = found
        if node.op in ops.SWITCHES:
            return _Result({"output_false": inputs[:1], "output_true": inputs[:1]}, gate, condition=inputs[1])
        if node.op == "Assert":
            self._check(node, inputs[0], gate)
            return _Result([], gate, asserted=inputs[0])
        if node.op == "Identity":
            return _Result(self._after_checks(node, inputs[0]), gate)
        if node.op != "BatchFunction" and (functions := list(self._context.graph.callees(node))):
            return _Result(self._through(node, functions, inputs, gate), gate)
        outputs = rules.apply(node, inputs)
        wholes = map(lists.as_whole, inputs if outputs is None else ())
        return _Result(outputs, gate, any(isinstance(label, Whole) and label.is_single for label in wholes))

    def _after_checks(self, identity: NodeDef, label: Label) -> Label:
        for reference in identity.input[1:]:
            result = self._results.get(node_name(reference))
            if result and isinstance(result.asserted, Verdict) and result.asserted.count:
                label = ragged.once_counted(label, result.asserted.count)
        return label

    def _check(self, node: NodeDef, condition: Label, gate: Gate) -> None:
        """An instance that an `Assert` refuses alone must be refused in a batch too."""
        if isinstance(condition, Whole) and condition.scalar:
            return
        for label, value in [(condition, False), *gate]:
            if not isinstance(label, Whole) and not (isinstance(label, Verdict) and label.of_all != value):
                raise Stop(first_unknown([label]) or Unknown(node, "may let an instance pass because of another"))

    def _through(self, node: NodeDef, functions: list[Scope], inputs: list[Label], gate: Gate) -> Sequence[Label]:
        """The results of a call, a branch or a loop."""
        context = dataclasses.replace(self._context, gate=gate)
        if node.op in ops.LOOPS:
            body, condition = functions
            loop = loops.Loop(
                node,
                lambda variables: _call(condition, variables, context)[0],
                lambda variables, at_instance: _call(body, variables, context.in_body(node, at_instance)),
            )
            return loops.results_of(loop, inputs)
        if node.op not in ops.BRANCHES:
            (function,) = functions
            return _call(function, inputs, context)
        choice, *arguments = inputs
        is_if = node.op.endswith("If")
        known = choice.scalar if isinstance(choice, Whole) else None
        if known is not None and (is_if or (is_int(known) and 0 <= known < len(functions))):
            return _call(functions[int(not known) if is_if else int(known)], arguments, context)
        outcomes = [
            _call(function, arguments, dataclasses.replace(context, gate=gate | {(choice, number == 0)}))
            for number, function in enumerate(functions)
        ]
        return [
            _if_any_entries(choice, options) or _chosen(node, choice, options)
            for options in zip(*outcomes, strict=True)
        ]

    def _merge(self, node: NodeDef) -> _Result | None:
        """The end of a TensorFlow 1 branch."""
        live = [value for tensor in data_inputs(node) if (value := self._value(tensor))]
        if not live:
            return None
        label, gate = live[0]
        if len(live) > 1:
            other_label, other_gate = live[1]
            own = gate - other_gate
            if len(live) > 2 or len(own) != 1 or other_gate - gate != {(one, not value) for one, value in own}:
                raise Stop(Unknown(node, _MALFORMED))
            ((choice, _),) = own
            label, gate = _chosen(node, choice, [label, other_label]), gate - own
        return _Result({"output": [label], "value_index": [Unknown(node, _MALFORMED)]}, gate)

    def _enter(self, node: NodeDef) -> _Result | None:
        """What a TensorFlow 1 loop is given from this scope."""
        self._reach(node.input)
        found = self._inputs(node)
        return found and _Result(*found)

    def _exit(self, node: NodeDef) -> _Result | None:
        """A result of a TensorFlow 1 loop. The loop is labelled when the first of them is needed."""
        switch = self._source(node, 0, ops.SWITCHES)
        if switch.name not in self._results:
            self._old_loop(self._source(switch, 1, ("LoopCond",)))
        if node.input[0] not in (switch.name, f"{switch.name}:0", f"{switch.name}:output_false:0") or node.input[1:]:
            raise Stop(Unknown(node, _MALFORMED))
        return self._results[switch.name]

    def _old_loop(self, condition: NodeDef) -> None:
        readers = self._scope.readers[condition.name]
        switches = [node for node, position in readers if node.op in ops.SWITCHES and position == 1]
        merges = [self._source(switch, 0, _MERGES) for switch in switches]
        steps = [self._source(merge, 1, ("NextIteration",)) for merge in merges]
        entered = [self._enter(self._source(merge, 0, _ENTERS)) for merge in merges]
        live = [result for result in entered if result]
        if not live:
            self._results |= dict.fromkeys(switch.name for switch in switches)
            return
        gate = live[0].gate
        if [result.gate for result in live] != [gate] * len(merges) or any(len(one.input) != 2 for one in merges):
            raise Stop(Unknown(condition, _MALFORMED))
        initial = [_flat(result.outputs)[0] for result in live]

        def labels(nodes: Sequence[NodeDef], variables: Sequence[Label], at_instance: bool) -> list[Label]:
            context = dataclasses.replace(self._context, gate=gate).in_body(condition, at_instance)
            step = Labelling(self._scope, context, {}, outer=self)
            for merge, switch, label in zip(merges, switches, variables, strict=True):
                step._results[merge.name] = _Result({"output": [label]}, gate)
                sides: Outputs = {"output_false": [Unknown(switch, _MALFORMED)], "output_true": [label]}
                step._results[switch.name] = _Result(sides, gate)
            return [step.label(node.name) for node in nodes]

        loop = loops.Loop(
            condition, lambda variables: labels([condition], variables, False)[0], functools.partial(labels, steps)
        )
        for switch, label in zip(switches, loops.results_of(loop, initial), strict=True):
            self._results[switch.name] = _Result([label], gate)

    def _source(self, node: NodeDef, position: int, kinds: Sequence[str] | frozenset[str]) -> NodeDef:
        source = self._scope.nodes.get(node_name(node.input[position]))
        if source is None or source.op not in kinds:
            raise Stop(Unknown(node, _MALFORMED))
        return source


def _call(function: Scope, arguments: Sequence[Label], context: _Context) -> list[Label]:
    labelling = Labelling(function, context, dict(zip(function.arguments, arguments, strict=True)))
    # TensorFlow runs a function's stateful nodes even if nothing depends on them.
    effects = [name for name, node in function.nodes.items() if node.op not in _WITHOUT_EFFECT]
    results = [labelling.label(tensor) for tensor in function.results]
    labelling._reach(effects)
    return results


def _if_any_entries(choice: Label, options: Sequence[Label]) -> Label | None:
    """The result of a branch that gives way, if an axis has no entries, to the empty tensor that it would give."""
    if not (isinstance(choice, Verdict) and choice.any_on):
        return None
    taken, skipped = options
    if isinstance(taken, Rows | Positions) and isinstance(skipped, Whole):
        rows, *others = taken.shape
        if isinstance(rows, Length) and rows.axis.is_within(choice.any_on) and None not in others:
            return taken if skipped.shape == (0, *others) else None
    return None


def _chosen(node: NodeDef, choice: Label, options: Sequence[Label]) -> Label:
    """The result of one of some branches."""
    if all(option is options[0] for option in options):
        return options[0]
    if unknown := first_unknown([choice, *options]):
        return unknown
    if not isinstance(choice, Whole):
        return Unknown(node, "takes one branch for the whole batch")
    try:
        return functools.reduce(functools.partial(lists.either, is_single=choice.is_single), options)
    except Unproved as error:
        return Unknown(node, str(error))


def _flat(outputs: Outputs | None) -> Sequence[Label]:
    if isinstance(outputs, dict):
        return [label for labels in outputs.values() for label in labels]
    return [outputs] if isinstance(outputs, Label) else outputs or ()


def _output(result: _Result, tensor: str) -> Value | None:
    """One output, which the graph spells `node:index` and a function `node:argument:index`."""
    if tensor.startswith("^") or result.outputs is None:
        return Whole(is_single=result.is_single), result.gate
    if isinstance(result.outputs, Unknown):
        return result.outputs, result.gate
    _, *argument, index = tensor.split(":")
    labels = result.outputs[argument[0]] if argument and isinstance(result.outputs, dict) else _flat(result.outputs)
    label = labels[int(index)]
    if result.condition is None:
        return label, result.gate
    side = argument == ["output_true"] or index == "1"
    if isinstance(result.condition, Whole) and result.condition.scalar is not None:
        return (label, result.gate) if bool(result.condition.scalar) == side else None
    return label, result.gate | {(result.condition, side)}

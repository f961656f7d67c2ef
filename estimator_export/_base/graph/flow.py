"""Follows values through a graph's calls, and past the branches that a constant switches off.

Old graphs keep their training branch behind a flag such as `is_training`, so the mere presence of an op says little.
"""

import copy
import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

import numpy as np

from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import Graph, Scope, data_inputs, node_name, output_index, tensor_name, walk
from estimator_export._base.graph.ops import BRANCHES, LOOPS
from estimator_export._base.wire import dtypes, tensor_protos
from estimator_export._base.wire.messages import GraphDef, NodeDef

_SAME_VALUE = {*ops.FORWARDING, *ops.SWITCHES, "PlaceholderWithDefault", "Cast", "Squeeze"}
_EVALUATED: dict[str, Any] = {"LogicalNot": np.logical_not, "Sub": np.subtract}  # `not training`, `1 - keep_prob`
_LARGEST_CONSTANT = 8


@dataclasses.dataclass(eq=False)
class Frame:
    """The graph itself, or one call of a function: a scope whose arguments are known.

    Attributes:
        caller: The frame that holds `call`, the node that calls this function.
        conditional: Whether the call lies in a branch that only some requests take.
    """

    graph: Graph
    scope: Scope
    caller: "Frame | None" = None
    call: Any = None
    conditional: bool = False
    _callees: dict[str, list["Frame"]] = dataclasses.field(default_factory=dict)

    @classmethod
    def of(cls, graph_def: GraphDef, is_fed: Callable[[NodeDef], bool] | None = None) -> "Frame":
        """The frame of a whole graph. A node that `is_fed` picks is an input, so its default shuts no branch."""
        graph = Graph(graph_def)
        for node in filter(is_fed, graph_def.node) if is_fed else ():
            graph.top.nodes[node.name] = fed = copy.deepcopy(node)
            fed.op = "Placeholder"
            del fed.input[:]
        return cls(graph, graph.top)

    def callees(self, node: NodeDef) -> list["Frame"]:
        """The functions that a node may call. A loop's body comes before its condition."""
        if node.name not in self._callees:
            scopes = list(self.graph.callees(node))
            if taken := self.taken_branch(node):
                scopes = scopes[:1] if taken == "then_branch" else scopes[1:]
            conditional = self.conditional or (node.op in BRANCHES and len(scopes) > 1)
            self._callees[node.name] = [Frame(self.graph, scope, self, node, conditional) for scope in scopes]
        return self._callees[node.name]

    def taken_branch(self, node: NodeDef) -> str | None:
        """The attribute that names the function which an `If` always calls, if its condition is a constant."""
        if node.op not in ("If", "StatelessIf") or (condition := self.constant(node.input[0])) is None:
            return None
        return "then_branch" if condition.all() else "else_branch"

    def origin(self, tensor: str, through: Collection[str] = _SAME_VALUE) -> tuple["Frame", NodeDef]:
        """The node that makes a tensor's value, behind any arguments and nodes that only hand it on."""
        frame = self
        while True:
            if frame.caller and tensor in frame.scope.arguments:
                if frame._changes_each_round(tensor):
                    return frame.caller, frame.call
                frame, tensor = frame.caller, frame.passed_as(tensor)
            elif (node := frame.scope.nodes[node_name(tensor)]).op in through:
                tensor = node.input[0]
            elif len(callees := frame.callees(node)) == 1:
                frame, tensor = callees[0], callees[0].scope.results[output_index(tensor)]
            else:
                return frame, node

    def variable(self, tensor: str) -> str:
        """The node that a tensor's value comes from, behind any read of a variable."""
        frame, node = self.origin(tensor)
        return frame.variable(node.input[0]) if node.op == "ReadVariableOp" else node.name

    def constant(self, tensor: str, depth: int = 3) -> np.ndarray | None:
        """A small tensor's value, if it is the same for every request that leaves the defaults alone."""
        frame, node = self.origin(tensor, _SAME_VALUE - {"Cast"})
        if node.op == "Cast":
            value, dtype = frame.constant(node.input[0], depth), dtypes.from_number(node.attr["DstT"].type)
            if value is None or dtype not in dtypes.DTYPES:
                return None
            return value if "float" in dtype else value.astype(dtype)  # A rate stays as it was written.
        if node.op == "Const":
            proto = node.attr["value"].tensor
            is_small = 0 < math.prod(dim.size for dim in proto.tensor_shape.dim) <= _LARGEST_CONSTANT
            return (
                tensor_protos.to_array(proto) if is_small and dtypes.from_number(proto.dtype) in dtypes.DTYPES else None
            )
        if not depth or node.op not in _EVALUATED:
            return None
        values = [frame.constant(name, depth - 1) for name in data_inputs(node)]
        return None if any(value is None for value in values) else np.asarray(_EVALUATED[node.op](*values))

    def is_zeros(self, tensor: str) -> bool:
        """Whether a tensor holds only zeros, whatever its shape."""
        frame, node = self.origin(tensor)
        if node.op == "Fill":
            return frame.is_zeros(node.input[1])
        values = frame.scope.constant(node.name) if node.op == "Const" else self.constant(tensor)
        return node.op == "ZerosLike" or (values is not None and not values.any())

    def always_runs(self, node: NodeDef) -> bool:
        """Whether a node runs for every request, as far as the branches show."""
        return not self.conditional and node.name not in self._maybe_skipped

    def is_dead(self, tensor: str) -> bool:
        """Whether a tensor lies in a 1.x branch that is never taken."""
        name = node_name(tensor)
        is_output = name in self._switches and tensor != f"^{name}"
        return name in self._skipped or (is_output and self._is_shut(tensor))

    def live_input(self, merge: NodeDef) -> str | None:
        """What reaches the end of a 1.x branch, if only one side can run."""
        live = [tensor for tensor in data_inputs(merge) if not self.is_dead(tensor)]
        return live[0] if len(live) == 1 else None

    def in_loop(self, node: NodeDef) -> bool:
        """Whether a node lies in a loop, which may well run over the instances one at a time."""
        if node.name in self.scope.inside_loops:
            return True
        return self.caller is not None and (self.call.op in LOOPS or self.caller.in_loop(self.call))

    def outermost(self, node: NodeDef) -> NodeDef:
        """The graph's own node that runs one of this frame: itself, or a call."""
        return self.caller.outermost(self.call) if self.caller else node

    def running(self, targets: Iterable[str], fed: Collection[str] = ()) -> Iterator[tuple["Frame", NodeDef]]:
        """Every node that may run with `targets`, whether for its value or for its effect."""
        for node in self.scope.upstream(targets, fed).values():
            if node.name not in self._skipped:
                yield self, node
                for callee in self.callees(node):
                    yield from callee.running([*callee.scope.results, *callee.scope.effects])

    def sources(
        self, tensors: Iterable[str], fed: Collection[str] = (), stop: Callable[[NodeDef], bool] = lambda _: False
    ) -> Iterator[tuple["Frame", NodeDef]]:
        """The nodes whose values reach some tensors, back to and including the fed ones and those that `stop` picks."""
        pending = [(self, tensor) for tensor in tensors]
        seen = set()
        while pending:
            frame, tensor = location = pending.pop()
            if location in seen:
                continue
            seen.add(location)
            if frame.caller and tensor in frame.scope.arguments:
                pending.append((frame.caller, frame.passed_as(tensor)))
                if frame.call.op in LOOPS:  # From the second round on, it is the body's own result.
                    body = frame.caller.callees(frame.call)[0]
                    pending.append((body, body.scope.results[frame.scope.arguments.index(tensor)]))
            elif (node := frame.scope.nodes.get(node_name(tensor))) and node.name not in frame._skipped:
                yield frame, node
                if frame is self and tensor_name(tensor) in fed:
                    continue
                if frame.callees(node):
                    pending += frame._results(node, output_index(tensor))
                elif not stop(node):
                    pending += [(frame, name) for name in data_inputs(node)]

    def passed_as(self, argument: str) -> str:
        """The caller's tensor that this frame gets as an argument."""
        first = self.call.op in BRANCHES  # Their first input picks the branch.
        return self.call.input[first + self.scope.arguments.index(argument)]

    def _changes_each_round(self, argument: str) -> bool:
        """Whether an argument is a loop's variable, as opposed to a value that its body only hands on."""
        if not self.caller or self.call.op not in LOOPS:
            return False
        body = self.caller.callees(self.call)[0].scope
        return not body.hands_on(self.scope.arguments.index(argument))

    def _results(self, call: NodeDef, index: int) -> list[tuple["Frame", str]]:
        """What decides one output of a call."""
        callees = self.callees(call)
        if call.op in LOOPS:
            body, condition = callees
            goes_on = (condition, condition.scope.results[0])
            return [(self, call.input[index]), (body, body.scope.results[index]), goes_on]
        choice = [(self, call.input[0])] if call.op in BRANCHES else []
        return choice + [(callee, result) for callee in callees for result in callee.scope.results[index : index + 1]]

    @functools.cached_property
    def _switches(self) -> dict[str, np.ndarray | None]:
        """Each 1.x branch's `Switch`, with its condition's value if that is known."""
        switches = (node for node in self.scope.nodes.values() if node.op in ops.SWITCHES)
        branches = (node for node in switches if self.origin(node.input[1])[1].op != "LoopCond")
        return {node.name: self.constant(node.input[1]) for node in branches}

    @functools.cached_property
    def _skipped(self) -> set[str]:
        """The nodes in 1.x branches that are never taken."""
        return self._behind(self._is_shut, past_merges=True)

    def _is_shut(self, tensor: str) -> bool:
        taken = self._switches[node_name(tensor)]
        if_true = "output_true" in tensor or tensor.endswith(":1")
        return taken is not None and bool(taken) != if_true

    @functools.cached_property
    def _maybe_skipped(self) -> set[str]:
        return self._behind(lambda tensor: self._switches[node_name(tensor)] is None, past_merges=False)

    def _behind(self, picks: Callable[[str], bool], *, past_merges: bool) -> set[str]:
        """The nodes that run only if one of the `Switch` outputs that `picks` chooses is given a value."""
        if not self._switches:
            return set()
        found: set[str] = set()

        def is_picked(tensor: str) -> bool:
            return not tensor.startswith("^") and node_name(tensor) in self._switches and picks(tensor)

        def is_behind(node: NodeDef) -> bool:
            if node.op == "Merge" and self.scope.nodes[node_name(node.input[0])].op != "Enter":  # It ends a branch.
                return past_merges and all(is_picked(name) or node_name(name) in found for name in data_inputs(node))
            return True

        def later(name: str) -> list[str]:
            found.add(name)
            return [node.name for node in self.scope.followers[name] if is_behind(node)]

        first = (node for node in self.scope.nodes.values() if any(map(is_picked, node.input)) and is_behind(node))
        return set(walk((node.name for node in first), later))

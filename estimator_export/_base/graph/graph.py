"""Walks a `GraphDef` in both directions, into the functions that it calls."""

import collections
import functools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Any, TypeVar

from estimator_export._base.graph import ops
from estimator_export._base.wire.messages import GraphDef, NodeDef

T = TypeVar("T", bound=Hashable)

_FUNCTION_ATTRIBUTES = ("f", "body", "then_branch", "else_branch", "branches", "cond")
_CALLS = {*ops.BRANCHES, *ops.LOOPS, *ops.PLAIN_CALLS, "BatchFunction"}
_SIZES_ONLY = {*ops.SHAPE_READERS, "StringLength", "Assert"}


def walk(starts: Iterable[T], onward: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """The starts and all that can be reached from them, nearest first and each once."""
    found = list(dict.fromkeys(starts))
    seen = set(found)
    for item in found:  # The list grows.
        yield item
        for reached in onward(item):
            if reached not in seen:
                seen.add(reached)
                found.append(reached)


def data_inputs(node: NodeDef) -> list[str]:
    """The tensors whose values a node reads, as it spells them."""
    return [tensor for tensor in node.input if not tensor.startswith("^")]


def node_name(tensor: str) -> str:
    """The node in a reference such as `dense/BiasAdd:0` or `^assert`."""
    return tensor.lstrip("^").partition(":")[0]


def tensor_name(reference: str) -> str:
    """`node:0` for `node`, which is how a GraphDef spells a node's first output."""
    return reference if ":" in reference else f"{reference}:0"


def output_index(tensor: str) -> int:
    """Which of its node's outputs a tensor is."""
    return int(tensor.rpartition(":")[2]) if ":" in tensor else 0


def default_names(tensors: Collection[str]) -> dict[str, str]:
    """Tensors by their ops' names, with their numbers where one op gives several of them."""
    nodes = [node_name(tensor) for tensor in tensors]
    return {
        node if nodes.count(node) == 1 else tensor_name(tensor).replace(":", "_"): tensor
        for node, tensor in zip(nodes, tensors, strict=True)
    }


def upstream(find: Callable[[str], Any], targets: Iterable[str], fed: Collection[str] = ()) -> dict[str, Any]:
    """The nodes that run to compute `targets` when the tensors in `fed` are given, by name.

    Args:
        find: Gives the `NodeDef` of a name, or `None` for a function's argument.
    """
    given = {*map(tensor_name, fed), *(f"^{node_name(tensor)}:0" for tensor in fed)}
    found: dict[str, Any] = {}
    pending = list(targets)
    while pending:
        reference = pending.pop()
        name = node_name(reference)
        if name not in found and tensor_name(reference) not in given and (node := find(name)):
            found[name] = node
            pending += node.input
    return found


class Scope:
    """The nodes of the graph itself, or of one function."""

    def __init__(self, nodes: Iterable[Any], function: Any = None) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.arguments = [argument.name for argument in function.signature.input_arg] if function else []
        self.results = [function.ret[result.name] for result in function.signature.output_arg] if function else []
        self.effects = list(function.control_ret.values()) if function else []

    @functools.cached_property
    def readers(self) -> dict[str, list[tuple[Any, int]]]:
        """For each node or argument, the nodes that read its values, and at which of their inputs."""
        readers = collections.defaultdict(list)
        for node in self.nodes.values():
            for position, tensor in enumerate(node.input):
                if not tensor.startswith("^"):
                    readers[node_name(tensor)].append((node, position))
        return readers

    def readers_of(self, tensor: str) -> list[tuple[Any, int]]:
        """The nodes that read one output of a node, and at which of their inputs."""
        readers = self.readers.get(node_name(tensor), [])
        if self.results and tensor.count(":") == 1:  # A function spells a node's only output in its own way.
            return readers
        return [(node, position) for node, position in readers if tensor_name(node.input[position]) == tensor]

    def upstream(self, targets: Iterable[str], fed: Collection[str] = ()) -> dict[str, Any]:
        """See the function `upstream`."""
        return upstream(self.nodes.get, targets, fed)

    def downstream(self, names: Iterable[str], within: Collection[str] | None = None) -> list[str]:
        """Some nodes and those that their results flow into, nearest first, without leaving the nodes `within`."""

        def readers(name: str) -> Iterator[str]:
            return (node.name for node, _ in self.readers.get(name, ()) if within is None or node.name in within)

        return list(walk(names, readers))

    def source(self, tensor: str, through: Collection[str] = ops.IDENTITIES) -> str:
        """The tensor that reaches `tensor` through nodes of some kinds, which hand on their inputs."""
        while (node := self.nodes.get(node_name(tensor))) and node.op in through:
            tensor = node.input[output_index(tensor) if node.op == "IdentityN" else 0]
        return tensor

    @functools.cached_property
    def inside_control_flow(self) -> set[str]:
        """The nodes whose results exist only within one of TensorFlow 1's branches or loops."""

        def step(node: NodeDef) -> int:
            if node.op not in ("Enter", "Switch", "Exit", "Merge"):
                return 0
            reads = {self.nodes[node_name(tensor)].op for tensor in data_inputs(node)}
            if {"LoopCond", "NextIteration"} & reads and node.op in ("Switch", "Merge"):
                return 0
            return 1 if node.op in ("Enter", "Switch") else -1

        def deeper(place: tuple[str, int]) -> Iterator[tuple[str, int]]:
            name, depth = place
            for node, _ in self.readers.get(name, ()):
                if node.op != "NextIteration" and depth + step(node) > 0:
                    yield node.name, depth + step(node)

        entries = [(name, 1) for name, node in self.nodes.items() if step(node) == 1]
        last_steps = (name for name, node in self.nodes.items() if node.op == "NextIteration")
        return {*(name for name, _ in walk(entries, deeper)), *last_steps}

    def used(self, targets: Collection[str], fed: Collection[str]) -> set[str]:
        """Those of the `fed` tensors that `targets` depend on."""
        read = (reference for node in self.upstream(targets, fed).values() for reference in node.input)
        names = set(map(node_name, (*targets, *read)))
        return {tensor for tensor in fed if node_name(tensor) in names}


class Graph:
    """A model's graph, for questions about what a signature runs."""

    def __init__(self, graph_def: GraphDef) -> None:
        self.top = Scope(graph_def.node)
        self._definitions = {function.signature.name: function for function in graph_def.library.function}
        self._functions: dict[str, Scope] = {}

    def callees(self, node: NodeDef) -> Iterator[Scope]:
        """The functions that a node calls: the branches in order, or a loop's body and then its condition."""
        names = [node.op] if node.op in self._definitions else []
        if node.op in _CALLS:
            for attribute in (node.attr[key] for key in _FUNCTION_ATTRIBUTES if key in node.attr):
                names += [attribute.func.name, *(function.name for function in attribute.list.func)]
        for name in names:
            if function := self._definitions.get(name):
                if name not in self._functions:
                    self._functions[name] = Scope(function.node_def, function)
                yield self._functions[name]

    def arguments(self, call: NodeDef, position: int) -> Iterator[tuple[Scope, str]]:
        """What one of a node's inputs is called in each function that the node calls."""
        position -= call.op in ops.BRANCHES  # Their first input picks the branch.
        for function in self.callees(call):
            if 0 <= position < len(function.arguments):
                yield function, function.arguments[position]

    def path(self, outputs: Iterable[str], inputs: Collection[str] = ()) -> list[Any]:
        """Every node that may run to compute `outputs` from `inputs`."""
        nodes: list[Any] = []

        def enter(scope: Scope) -> Iterator[Scope]:
            targets, fed = (outputs, inputs) if scope is self.top else ([*scope.results, *scope.effects], ())
            for node in scope.upstream(targets, fed).values():
                nodes.append(node)
                yield from self.callees(node)

        list(walk([self.top], enter))
        return nodes

    def must_be_fed(self, outputs: Collection[str], inputs: Collection[str]) -> set[str]:
        """Those of `inputs` that `outputs` use, and that the graph has no default for."""

        def has_default(tensor: str) -> bool:
            sources = self.top.upstream([tensor], set(inputs) - {tensor})
            return not any(node.op in ops.PLACEHOLDERS for node in sources.values())

        return {tensor for tensor in self.top.used(outputs, inputs) if not has_default(tensor)}

    def downstream(
        self, starts: Iterable[tuple[Scope, Any, int]], stop: Collection[str] = ()
    ) -> Iterator[tuple[Scope, Any]]:
        """The nodes that values flow into, nearest first, up to and including those whose op is in `stop`.

        Each start is a node that reads the values, with its scope and the input at which it reads them.
        """
        pending = collections.deque(starts)
        seen: set[tuple[Scope, str]] = set()

        def follow(scope: Scope, name: str) -> bool:
            if (scope, name) in seen:
                return False
            seen.add((scope, name))
            pending.extend((scope, node, position) for node, position in scope.readers.get(name, ()))
            return True

        while pending:
            scope, node, position = pending.popleft()
            if node.op in _SIZES_ONLY:
                continue
            if node.op in stop:
                yield scope, node
                continue
            for function, argument in self.arguments(node, position):
                follow(function, argument)
            if follow(scope, node.name):
                yield scope, node

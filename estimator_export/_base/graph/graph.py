"""Walks a `GraphDef` in both directions, into the functions that it calls."""

import collections
import functools
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

_PLACEHOLDERS = {"Placeholder", "PlaceholderV2"}
BRANCHES = {"If", "StatelessIf", "Case", "StatelessCase"}
_FUNCTION_ATTRIBUTES = ("f", "body", "then_branch", "else_branch", "branches", "cond")
LOOPS = {"While", "StatelessWhile"}
_CALLS = {*BRANCHES, *LOOPS, "PartitionedCall", "StatefulPartitionedCall", "BatchFunction"}
_SIZES_ONLY = {"Shape", "ShapeN", "Size", "Rank", "StringLength", "Assert"}


def node_name(tensor: str) -> str:
    """The node in a reference such as `dense/BiasAdd:0` or `^assert`."""
    return tensor.lstrip("^").partition(":")[0]


def tensor_name(reference: str) -> str:
    """`node:0` for `node`, which is how a GraphDef spells a node's first output."""
    return reference if ":" in reference else f"{reference}:0"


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

    def used(self, targets: Collection[str], fed: Collection[str]) -> set[str]:
        """Those of the `fed` tensors that `targets` depend on."""
        read = (reference for node in self.upstream(targets, fed).values() for reference in node.input)
        names = set(map(node_name, (*targets, *read)))
        return {tensor for tensor in fed if node_name(tensor) in names}


class Graph:
    """A model's graph, for questions about what a signature runs."""

    def __init__(self, graph_def: Any) -> None:
        self.top = Scope(graph_def.node)
        self._definitions = {function.signature.name: function for function in graph_def.library.function}
        self._functions: dict[str, Scope] = {}

    def callees(self, node: Any) -> Iterator[Scope]:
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

    def path(self, outputs: Iterable[str], inputs: Collection[str] = ()) -> list[Any]:
        """Every node that may run to compute `outputs` from `inputs`."""
        nodes = list(self.top.upstream(outputs, inputs).values())
        entered: set[Scope] = set()
        for node in nodes:  # The list grows as functions are entered.
            for function in self.callees(node):
                if function not in entered:
                    entered.add(function)
                    nodes += function.upstream([*function.results, *function.effects]).values()
        return nodes

    def must_be_fed(self, outputs: Collection[str], inputs: Collection[str]) -> set[str]:
        """Those of `inputs` that `outputs` use, and that the graph has no default for."""

        def has_default(tensor: str) -> bool:
            sources = self.top.upstream([tensor], set(inputs) - {tensor})
            return not any(node.op in _PLACEHOLDERS for node in sources.values())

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
            position -= node.op in BRANCHES  # Their first input picks the branch.
            for function in self.callees(node):
                if 0 <= position < len(function.arguments):
                    follow(function, function.arguments[position])
            if follow(scope, node.name):
                yield scope, node

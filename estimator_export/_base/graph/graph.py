"""Walks a `GraphDef` in both directions, into the functions that it calls."""

import collections
import functools
import graphlib
import itertools
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from typing import TypeVar

import numpy as np

from estimator_export._base.graph import ops
from estimator_export._base.wire import tensor_protos
from estimator_export._base.wire.messages import FunctionDef, GraphDef, NodeDef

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


def inputs_first(starts: Iterable[T], inputs: Callable[[T], Iterable[T]]) -> Iterator[T]:
    """The starts and all that they need, each once and after its own inputs. A model may be too deep for a recursion.

    Raises:
        graphlib.CycleError: Something needs itself. That is the error's second argument.
    """
    done: set[T] = set()
    waiting: dict[T, Iterator[T]] = {}  # A stack. Each has the inputs that it has yet to ask for.
    for start in (start for start in starts if start not in done):
        waiting[start] = iter(inputs(start))
        while waiting:
            last = next(reversed(waiting))
            needed = next((one for one in waiting[last] if one not in done), None)
            if needed is None:
                waiting.popitem()
                done.add(last)
                yield last
            elif needed in waiting:
                raise graphlib.CycleError("A node needs itself", needed)
            else:
                waiting[needed] = iter(inputs(needed))


def all_nodes(graph_def: GraphDef) -> Iterator[NodeDef]:
    """The nodes of a graph and of its functions."""
    return itertools.chain(graph_def.node, *(function.node_def for function in graph_def.library.function))


def functions_of(graph_def: GraphDef) -> dict[str, FunctionDef]:
    """A graph's functions by name."""
    return {function.signature.name: function for function in graph_def.library.function}


def in_order(nodes: Mapping[str, NodeDef]) -> list[str]:
    """Some nodes, sorted by the longest chain that leads to each. A TensorFlow 1 loop is taken for one round."""

    def inputs(name: str) -> list[str]:
        node = nodes[name]
        return [] if node.op == "NextIteration" else [one for one in map(node_name, node.input) if one in nodes]

    depths: dict[str, int] = {}
    for name in inputs_first(nodes, inputs):
        depths[name] = 1 + max((depths[one] for one in inputs(name)), default=0)
    return sorted(nodes, key=depths.__getitem__)


def reading_values(nodes: Mapping[str, NodeDef]) -> set[str]:
    """Some nodes, without those that read only a shape."""
    return {name for name, node in nodes.items() if node.op not in ops.SHAPE_READERS}


def data_inputs(node: NodeDef) -> list[str]:
    """The tensors whose values a node reads, as it spells them."""
    return [tensor for tensor in node.input if not tensor.startswith("^")]


def input_tensors(node: NodeDef) -> list[str]:
    """The tensors that a node reads, each with its number."""
    return list(map(tensor_name, data_inputs(node)))


def read_by(nodes: Iterable[NodeDef]) -> set[str]:
    """The `input_tensors` of all of some nodes."""
    return {tensor for node in nodes for tensor in input_tensors(node)}


def without_outer_scopes(name: str, names: Collection[str]) -> str | None:
    """The first of `names` that is left as scopes are taken off the front of `name`, such as an optimizer's."""
    scopes = name.split("/")
    return next((rest for start in range(len(scopes)) if (rest := "/".join(scopes[start:])) in names), None)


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


def upstream(
    find: Callable[[str], NodeDef | None], targets: Iterable[str], fed: Collection[str] = ()
) -> dict[str, NodeDef]:
    """The nodes that run to compute `targets` when the tensors in `fed` are given, by name.

    Args:
        find: Gives the `NodeDef` of a name, or `None` for a function's argument.
    """
    given = {*map(tensor_name, fed), *(f"^{node_name(tensor)}:0" for tensor in fed)}
    found: dict[str, NodeDef] = {}
    pending = list(targets)
    while pending:
        reference = pending.pop()
        name = node_name(reference)
        if name not in found and tensor_name(reference) not in given and (node := find(name)):
            found[name] = node
            pending += node.input
    return found


def source(nodes: Mapping[str, NodeDef], tensor: str, through: Collection[str]) -> str:
    """As `Scope.source`, for nodes that are still being edited."""
    while (node := nodes.get(node_name(tensor))) and node.op in through:
        tensor = node.input[output_index(tensor) if node.op == "IdentityN" else 0]
    return tensor


class Scope:
    """The nodes of the graph itself, or of one function."""

    def __init__(self, nodes: Iterable[NodeDef], function: FunctionDef | None = None) -> None:
        self.nodes = {node.name: node for node in nodes}
        self.arguments = [argument.name for argument in function.signature.input_arg] if function else []
        self.results = [function.ret[result.name] for result in function.signature.output_arg] if function else []
        self.effects = list(function.control_ret.values()) if function else []

    @functools.cached_property
    def readers(self) -> dict[str, list[tuple[NodeDef, int]]]:
        """For each node or argument, the nodes that read its values, and at which of their inputs."""
        readers = collections.defaultdict(list)
        for node in self.nodes.values():
            for position, tensor in enumerate(node.input):
                if not tensor.startswith("^"):
                    readers[node_name(tensor)].append((node, position))
        return readers

    @functools.cached_property
    def followers(self) -> dict[str, list[NodeDef]]:
        """For each node, those that read it or only wait for it."""
        followers = collections.defaultdict(list)
        for node in self.nodes.values():
            for tensor in node.input:
                followers[node_name(tensor)].append(node)
        return followers

    def readers_of(self, tensor: str) -> list[tuple[NodeDef, int]]:
        """The nodes that read one output of a node, or any if only the node is named, and at which of their inputs."""
        readers = self.readers.get(node_name(tensor), [])
        # A function spells a node's only output in its own way.
        if ":" not in tensor or (self.results and tensor.count(":") == 1):
            return readers
        return [(node, position) for node, position in readers if tensor_name(node.input[position]) == tensor]

    def upstream(self, targets: Iterable[str], fed: Collection[str] = ()) -> dict[str, NodeDef]:
        """See the function `upstream`."""
        return upstream(self.nodes.get, targets, fed)

    def downstream(self, names: Iterable[str], within: Collection[str] | None = None) -> list[str]:
        """Some nodes and those that their results flow into, nearest first, without leaving the nodes `within`."""

        def readers(name: str) -> Iterator[str]:
            return (node.name for node, _ in self.readers_of(name) if within is None or node.name in within)

        return list(walk(names, readers))

    def after(self, tensors: Iterable[str], within: Collection[str] | None = None) -> list[str]:
        """The nodes that some tensors flow into, nearest first, without leaving the nodes `within`."""
        first = (node.name for tensor in tensors for node, _ in self.readers_of(tensor))
        return self.downstream((name for name in first if within is None or name in within), within)

    def source(self, tensor: str, through: Collection[str] = ops.IDENTITIES) -> str:
        """The tensor that reaches `tensor` through nodes of some kinds, which hand on their inputs."""
        return source(self.nodes, tensor, through)

    def copies_of(self, tensor: str) -> list[str]:
        """The tensors of the graph itself that are one identity after `tensor`."""
        return [f"{node.name}:{position}" for node, position in self.readers_of(tensor) if node.op in ops.IDENTITIES]

    def hands_on(self, index: int, through: Collection[str] = ops.IDENTITIES) -> bool:
        """Whether a loop's body gives back one of its arguments as it got it."""
        return self.source(self.results[index], through) == self.arguments[index]

    def constant(self, tensor: str) -> np.ndarray | None:
        """The values of a constant in this scope, whatever shape they are given later."""
        node = self.nodes.get(node_name(self.source(tensor, ops.FORWARDING | {"Reshape"})))
        return tensor_protos.to_array(node.attr["value"].tensor) if node and node.op == "Const" else None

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

        return self._inside(step)

    @functools.cached_property
    def inside_loops(self) -> set[str]:
        """The same for its loops alone."""
        return self._inside(lambda node: (node.op in ops.ENTERS) - (node.op == "Exit"))

    def _inside(self, step: Callable[[NodeDef], int]) -> set[str]:
        """`step` says by how much a node changes the depth."""

        def deeper(place: tuple[str, int]) -> Iterator[tuple[str, int]]:
            name, depth = place
            for node, _ in self.readers_of(name):
                if node.op != "NextIteration" and depth + step(node) > 0:
                    yield node.name, depth + step(node)

        entries = [(name, 1) for name, node in self.nodes.items() if step(node) == 1]
        last_steps = (name for name, node in self.nodes.items() if node.op == "NextIteration")
        return {*(name for name, _ in walk(entries, deeper)), *last_steps}

    def used(self, targets: Collection[str], fed: Collection[str], *, by_value: bool = False) -> set[str]:
        """Those of the `fed` tensors that `targets` depend on. With `by_value`, only waiting for one does not count."""
        references = [*targets, *(one for node in self.upstream(targets, fed).values() for one in node.input)]
        read = {tensor_name(one) for one in references if not one.startswith("^")}
        awaited = set() if by_value else {node_name(one) for one in references if one.startswith("^")}
        return {tensor for tensor in fed if tensor_name(tensor) in read or node_name(tensor) in awaited}


class Graph:
    """A model's graph, for questions about what a signature runs."""

    def __init__(self, graph_def: GraphDef) -> None:
        self.top = Scope(graph_def.node)
        self._definitions = functions_of(graph_def)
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

    def uses(
        self, tensor: str, keeps: Callable[[NodeDef, int], bool], home: Scope | None = None
    ) -> Iterator[tuple[Scope, NodeDef, int]]:
        """Each node that reads a tensor, and at which input, also in calls and past the reads that `keeps` picks.

        Args:
            home: The function that the tensor lies in, if it is not the graph's own.
        """

        def onward(place: tuple[Scope, str]) -> Iterator[tuple[Scope, str]]:
            scope, name = place
            for node, position in scope.readers_of(name):
                if keeps(node, position):
                    yield scope, node.name
                yield from self.arguments(node, position)

        for scope, name in walk([(home or self.top, node_name(tensor))], onward):
            yield from ((scope, *reader) for reader in scope.readers_of(name))

    def path(self, outputs: Iterable[str], inputs: Collection[str] = ()) -> list[NodeDef]:
        """Every node that may run to compute `outputs` from `inputs`."""
        nodes: list[NodeDef] = []

        def enter(scope: Scope) -> Iterator[Scope]:
            targets, fed = (outputs, inputs) if scope is self.top else ([*scope.results, *scope.effects], ())
            for node in scope.upstream(targets, fed).values():
                nodes.append(node)
                yield from self.callees(node)

        list(walk([self.top], enter))
        return nodes

    def run_by(self, name: str) -> list[NodeDef]:
        """One of the graph's own nodes, and every node that may run in the functions that it calls."""
        return self.path([name], self.top.nodes[name].input)

    def must_be_fed(self, outputs: Collection[str], inputs: Collection[str]) -> set[str]:
        """Those of `inputs` that `outputs` use, and that the graph has no default for."""

        def has_default(tensor: str) -> bool:
            sources = self.top.upstream([tensor], set(inputs) - {tensor})
            return not any(node.op in ops.PLACEHOLDERS for node in sources.values())

        return {tensor for tensor in self.top.used(outputs, inputs) if not has_default(tensor)}

    def downstream(
        self, tensors: Iterable[str], stop: Collection[str] = (), scope: Scope | None = None
    ) -> Iterator[tuple[Scope, NodeDef]]:
        """The nodes that some tensors flow into, nearest first, up to and including those whose op is in `stop`.

        Args:
            scope: The function that the tensors lie in, if they are not the graph's own.
        """

        def reads(scope: Scope, tensor: str) -> list[tuple[Scope, str, int]]:
            return [(scope, node.name, at) for node, at in scope.readers_of(tensor) if node.op not in _SIZES_ONLY]

        def onward(read: tuple[Scope, str, int]) -> Iterator[tuple[Scope, str, int]]:
            scope, name, position = read
            if scope.nodes[name].op not in stop:
                for place in (*self.arguments(scope.nodes[name], position), (scope, name)):
                    yield from reads(*place)

        seen = set()
        for home, name, _ in walk((read for tensor in tensors for read in reads(scope or self.top, tensor)), onward):
            if (home, name) not in seen:
                seen.add((home, name))
                yield home, home.nodes[name]

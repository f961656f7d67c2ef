"""What only the training graph shows: where values are dropped, and how fast moving statistics move.

The two graphs number their nodes differently. So a node is known by a key: the weights that it reads or, if it reads
none, its op and the keys of its inputs.
"""

import collections
import functools
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from estimator_export._base.graph import ops
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import data_inputs, inputs_first, node_name, output_index, walk
from estimator_export._base.graph.ops import is_feedable
from estimator_export._base.graph.training_mode import noise_scope
from estimator_export._base.models.inlined.flat_graph import without_calls
from estimator_export._base.wire.messages import GraphDef, NodeDef
from estimator_export._base.wire.signature import show_names
from estimator_export._tools.keras.graph import dropouts
from estimator_export._tools.keras.graph.contents import Contents
from estimator_export._tools.keras.graph.dropouts import Dropout
from estimator_export.errors import ConfigError

LAYOUT_OPS = ops.RESHAPES | {"Transpose"}
_COPIES = {*ops.COPIES, *ops.SWITCHES, "Cast", "PlaceholderWithDefault"}
_HANDS_ON_A_WEIGHT = {*_COPIES, *LAYOUT_OPS, *ops.ENTERS, "ReadVariableOp", "ConcatV2"}
_CELL_OPS = ("MatMul", "LSTMBlockCell")


class Training:
    """A training graph, read for the model in `contents`. With no graph, it knows nothing.

    Args:
        rates: The user's rates for some dropouts, by their names.

    Attributes:
        edges: The dropouts before an input of one of the model's nodes, by that node and the input's position.
        before: Those on the input of a recurrent cell, by a variable of that cell. `after` has those on its output.
        dropouts: All that bear on the model, with or without a place in it.
    """

    def __init__(self, graph_def: GraphDef | None, contents: Contents, rates: Mapping[str, float]) -> None:
        self._rates = rates
        self.edges: dict[tuple[str, int], tuple[Dropout, ...]] = {}
        self.before: dict[str, list[Dropout]] = collections.defaultdict(list)
        self.after: dict[str, list[Dropout]] = collections.defaultdict(list)
        self.dropouts: list[Dropout] = []
        self._last: dict[tuple[int | None, int], tuple[Dropout, ...]] = {}
        self._momenta: dict[str, float | None] = {}
        self._variables: set[str] = set()
        if graph_def is None:
            return
        top = Frame.of(graph_def, is_feedable)  # Training fed its switches.
        self._variables = top.scope.nodes.keys() & contents.variables.keys()
        # Moving statistics are read in inference alone, so they cannot be part of a key.
        weights = {
            name for name in self._variables if name in contents.flat.trainable or contents.variables[name].ndim > 1
        }
        training, self._inference = _Keys(top, weights), _Keys(contents.frame, weights)
        self._place_dropouts(training, self._inference, contents.path.values())
        for frame in walk([top], _forward_callees):
            self._momenta.update(_momenta(frame))
            for name, site in dropouts.in_frame(frame).items():
                if frame.in_loop(frame.scope.nodes[name]):
                    self._place_in_cell(frame, name, site)
                elif frame is not top:
                    self.dropouts.append(site.dropout)

    def rate(self, dropout: Dropout) -> float | None:
        """The share that a dropout drops, or `None` if nothing shows it."""
        return self._rates.get(dropout.name, dropout.rate)

    def after_last_layer(self, tensor: str) -> tuple[Dropout, ...]:
        """The dropouts that training put on one of the model's tensors, with no weights after them."""
        return self._last.get(self._inference.tensor_key(tensor), ()) if self._last else ()

    def refuse_lost_dropouts(self, placed: Collection[Dropout]) -> None:
        """Without one of training's dropouts a model answers as before, but `fit` trains another model."""
        names = dict.fromkeys(dropout.name for dropout in (*self.dropouts, *placed))
        if unknown := [name for name in self._rates if name not in names]:
            raise ConfigError(f"dropout_rates: there is no dropout {unknown[0]!r}. The model has {show_names(names)}.")
        lost = [dropout for dropout in self.dropouts if self.rate(dropout) != 0 and dropout not in placed]
        if not lost:
            return
        problem = "Its rate was fed at run time. Give that rate, or 0 to leave it out"
        if self.rate(lost[0]) is not None:
            problem = "Stock layers have no place for it, as within a recurrent cell. To leave it out, give it 0"
        rates = {**self._rates, **dict.fromkeys((dropout.name for dropout in lost), 0)}
        raise ConfigError(
            f"Without the dropout at {lost[0].name!r}, `fit` would train another model. {problem}: "
            f"--dropout-rate NAME RATE, or in Python dropout_rates={rates}."
        )

    def momentum(self, statistics: Iterable[str]) -> float | None:
        """The momentum of some moving statistics, by their nodes."""
        return next(filter(None, map(self._momenta.get, statistics)), None)

    def holds_still(self, statistics: Collection[str]) -> bool:
        """Whether training had these moving statistics, and never moved them."""
        return self._variables.issuperset(statistics) and self._momenta.keys().isdisjoint(statistics)

    def _place_dropouts(self, training: "_Keys", inference: "_Keys", path: Collection[NodeDef]) -> None:
        scope = training.frame.scope
        forward = {name for name in scope.nodes if not ops.is_gradient(name)}
        found: dict[tuple[int | None, int], tuple[Dropout, ...]] = {}

        @functools.cache
        def model_keys() -> set[int | None]:
            return {inference.key(node.name) for node in path} - {None}

        def reaches_weights(name: str) -> bool:
            return any(training.weights_of(scope.nodes[one]) for one in scope.downstream([name], forward))

        def follows_weights(name: str, layer: str) -> bool:
            return any(training.key(one) for one in scope.downstream([name], forward) if one.startswith(layer))

        for name, node in scope.nodes.items():  # No rule places a layer of noise.
            if (noise := noise_scope(node)) and (reaches_weights(name) or follows_weights(name, noise)):
                self.dropouts.append(Dropout(without_calls(noise), 1.0, None))
        for name, site in training.sites.items():
            if training.frame.in_loop(scope.nodes[name]):
                continue
            if reaches_weights(name):
                self.dropouts.append(site.dropout)
            elif (source := training.tensor_key(name))[0] in model_keys():
                self.dropouts.append(site.dropout)
                self._last[source] = max(self._last.get(source, ()), training.dropouts_before(name), key=len)
            for node, position in training.first_readers(name, forward):
                found.setdefault((training.key(node.name), position), training.dropouts_before(node.input[position]))
        trained = {training.key(name) for name in forward} if self._last else set()
        for node in path if found or self._last else ():
            if not inference.is_copy(node) and (key := inference.key(node.name)) is not None:
                for position, tensor in enumerate(data_inputs(node)):
                    # An op that training lacks, such as the softmax that its loss had within, reads what the loss read.
                    last = () if key in trained else self.after_last_layer(tensor)
                    if passed := found.get((key, position), last):
                        self.edges[node.name, position] = passed

    def _place_in_cell(self, frame: Frame, name: str, site: dropouts.Site) -> None:
        """A dropout within one step of a loop, as `DropoutWrapper` puts it on a cell's input or output."""
        nodes = frame.scope.nodes

        def later(one: str) -> list[str]:
            ends = nodes[one].op in (*_CELL_OPS, *ops.LIST_WRITES, "NextIteration")
            return [] if ends else [reader.name for reader, _ in frame.scope.readers_of(one)]

        def earlier(one: str) -> list[str]:
            ends = nodes[one].op in (*_CELL_OPS, "Merge", "Enter")
            return [] if ends else [each for each in map(node_name, data_inputs(nodes[one])) if each in nodes]

        def cell_among(names: Iterable[str]) -> str | None:
            read = (tensor for one in names if nodes[one].op in _CELL_OPS for tensor in data_inputs(nodes[one]))
            return next((one for one in (frame.variable(tensor) for tensor in read) if one in self._variables), None)

        reached = [one for one in walk([name], later) if not ops.is_gradient(one)]
        if cell := cell_among(reached):
            self.before[cell].append(site.dropout)
        elif (cell := cell_among(walk([name], earlier))) and any(nodes[one].op in ops.LIST_WRITES for one in reached):
            self.after[cell].append(site.dropout)
        if cell:
            self.dropouts.append(site.dropout)


class _Keys:
    """The keys of one graph's nodes. A node that no weight leads to has none."""

    def __init__(self, frame: Frame, weights: set[str]) -> None:
        self.frame, self._nodes, self._weights = frame, frame.scope.nodes, weights
        self.sites = dropouts.with_switched(frame)
        self._keys: dict[str, int | None] = {}

    def is_copy(self, node: NodeDef) -> bool:
        return node.op in _COPIES or node.op == "Merge" or node.name in self.sites

    def key(self, name: str) -> int | None:
        def unknown(one: str) -> list[str]:
            return [] if one in self._keys else list(map(node_name, self._operands(self._nodes[one])))

        for node in (self._nodes[one] for one in inputs_first([name], unknown) if one not in self._keys):
            keys = [(self._keys[node_name(one)], output_index(one)) for one in self._operands(node)]
            known = self.weights_of(node) or tuple(pair for pair in keys if pair[0] is not None)
            kind = re.sub(r"^(Stateless|Resource)|V\d$", "", node.op)
            self._keys[node.name] = hash((kind, known)) if known else None
        return self._keys[name]

    def tensor_key(self, tensor: str) -> tuple[int | None, int]:
        """What a tensor is known by, whatever copies and dropouts it has come through."""
        source = self._behind(tensor)[0]
        return self.key(node_name(source)), output_index(source)

    def _operands(self, node: NodeDef) -> list[str]:
        """The tensors whose keys make up a node's own."""
        if self.weights_of(node) or node.op in (*ops.SHAPE_READERS, "NextIteration") or ops.is_in_moments(node.name):
            return []
        return [self._behind(tensor)[0] for tensor in data_inputs(node)]

    def weights_of(self, node: NodeDef) -> frozenset[str]:
        """The weights that a node computes with. The end of a 1.x loop stands for the whole loop."""
        if node.op == "Exit":
            return frozenset(self.frame.scope.upstream([node.name]).keys() & self._weights)
        if node.op in _HANDS_ON_A_WEIGHT or ops.writes_state(node):
            return frozenset()
        origins = (node_name(self.frame.scope.source(tensor, _HANDS_ON_A_WEIGHT)) for tensor in data_inputs(node))
        return frozenset(self._weights.intersection(origins))

    def first_readers(self, name: str, within: Collection[str]) -> Iterator[tuple[NodeDef, int]]:
        """The nodes with keys that first compute with a node's values, and at which of their inputs."""
        for node, position in self.frame.scope.readers_of(name):
            if node.name not in within or node.op in ("NextIteration", *ops.SHAPE_READERS):
                continue
            if self.is_copy(node) or (node.op in LAYOUT_OPS and self.key(node.name) is None):
                yield from self.first_readers(node.name, within)
            elif self.key(node.name) is not None:
                yield node, position

    def dropouts_before(self, tensor: str) -> tuple[Dropout, ...]:
        """The dropouts that a tensor has come through since it was last computed with."""
        tensor, passed = self._behind(tensor)
        node = self._nodes[node_name(tensor)]
        if node.op in LAYOUT_OPS and self.key(node.name) is None:
            return *self.dropouts_before(node.input[0]), *passed
        return passed

    def _behind(self, tensor: str) -> tuple[str, tuple[Dropout, ...]]:
        """The tensor that reaches this one through copies, and the dropouts on the way."""
        passed: tuple[Dropout, ...] = ()
        while self.is_copy(node := self._nodes[node_name(tensor)]):
            if node.name in self.sites:
                dropout, tensor = self.sites[node.name]
                passed = (dropout, *passed)
            elif node.op == "Merge":  # Of a branch's two sides, the one for training counts.
                tensor, earlier = max(map(self._behind, data_inputs(node)), key=lambda side: len(side[1]))
                return tensor, (*earlier, *passed)
            else:
                tensor = self.frame.scope.source(tensor, _COPIES)
        return tensor, passed


def _forward_callees(frame: Frame) -> Iterator[Frame]:
    for node in frame.scope.nodes.values():
        if not ops.is_gradient(node.name):
            yield from frame.callees(node)


def _momenta(frame: Frame) -> Iterator[tuple[str, float | None]]:
    """The variables that a frame's nodes move towards a statistic, each with the share of itself that it keeps."""
    for node in frame.scope.nodes.values():
        if node.op in ops.FUSED_BATCH_NORMS and "exponential_avg_factor" in node.attr:
            if (factor := node.attr["exponential_avg_factor"].f) != 1:
                yield frame.variable(node.input[3]), round(1 - factor, 6)
        elif node.op in ops.SUBTRACTING_ASSIGNMENTS:  # average -= (average - value) * (1 - momentum)
            share = _share(frame, node.input[1])
            yield frame.variable(node.input[0]), share and round(1 - share, 6)
        elif node.op in ops.ASSIGNMENTS:  # average = average * momentum + value * (1 - momentum)
            inner, total = frame.origin(node.input[1])
            variable = frame.variable(node.input[0])
            for term in total.input[:2] if total.op in ops.ADDS else ():
                home, product = inner.origin(term)
                if product.op == "Mul" and variable in (home.variable(factor) for factor in product.input[:2]):
                    share = _share(inner, term)
                    yield variable, share and round(share, 6)


def _share(frame: Frame, product: str) -> float | None:
    """The factor between 0 and 1 in a product."""
    frame, node = frame.origin(product)
    if node.op == "Merge":
        return next(filter(None, (_share(frame, side) for side in data_inputs(node))), None)
    values = (value for factor in node.input[:2] if node.op == "Mul" for value in _possible_values(frame, factor))
    return next((value for value in values if 0 < value < 1), None)


def _possible_values(frame: Frame, tensor: str) -> list[float]:
    """The constants that a scalar may be, on either side of a switch such as `is_training`."""
    if (value := frame.constant(tensor)) is not None:
        return [float(value)] if value.shape == () else []
    frame, node = frame.origin(tensor)
    if node.op == "Sub":
        pairs = itertools.product(*(_possible_values(frame, operand) for operand in node.input[:2]))
        return [first - second for first, second in pairs]
    sides = [(frame, side) for side in data_inputs(node)] if node.op == "Merge" else []
    if node.op in ops.BRANCHES:
        sides = [(callee, callee.scope.results[0]) for callee in frame.callees(node)]
    return [value for side in sides for value in _possible_values(*side)]

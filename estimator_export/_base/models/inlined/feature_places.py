"""Where in a graph the request has become the model's features: after decoding and parsing, and before any weight."""

import dataclasses
from collections.abc import Collection, Mapping

import tensorflow as tf

from estimator_export._base.graph import ops, weights
from estimator_export._base.graph.building import marks
from estimator_export._base.graph.graph import node_name, read_by, reading_values, tensor_name
from estimator_export._base.graph.inputs import column_names, parsers
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._base.models.sources import decoded
from estimator_export._base.models.sources.editor import Editor
from estimator_export._base.wire.messages import NodeDef


@dataclasses.dataclass(frozen=True)
class Place:
    """One feature in a graph.

    Attributes:
        tensors: A dense feature's tensor, or the indices, values and shape of a sparse one.
        spec: A sparse feature's has the shape of the dense tensor that it stands for.
        evidence: How the place was found. Only `marked` and `given` are sure to be where the `serving_input_fn` ended.
            `named` is a key of the request or of its record, and `guessed` has a name that is only likely.
    """

    name: str
    tensors: tuple[str, ...]
    spec: tf.TensorSpec
    evidence: str

    @property
    def is_sparse(self) -> bool:
        return len(self.tensors) == 3

    @property
    def values(self) -> str:
        return self.tensors[self.is_sparse]


def find(flat: FlatGraph, outputs: Collection[str], given: Mapping[str, str]) -> list[Place]:
    """The features that some outputs are computed from. `given` are tensors that the user has named as features."""
    finder = _Finder(flat, list(outputs), given)
    for name, tensors in marks.marked_features(flat.scope):
        finder.add(name, tensors, "marked")
    finder.add_parsed()
    finder.add_mapped()
    finder.add_inputs()
    finder.decode_images()
    places: dict[str, Place] = {}
    for place in finder.used():
        name = place.name
        while name in places:
            name += "_"
        places[name] = dataclasses.replace(place, name=name)
    return list(places.values())


def fed(places: Collection[Place]) -> list[str]:
    """All the tensors of some features."""
    return [tensor for place in places for tensor in place.tensors]


def weighted_nodes(
    flat: FlatGraph, outputs: Collection[str], places: Collection[Place], *, by_value: bool = False
) -> set[str]:
    """The nodes between some features and outputs that depend on a weight. See `weights.dependents`."""
    return weights.dependents(flat.graph, flat.scope.upstream(outputs, fed(places)), by_value=by_value)


class _Finder:
    def __init__(self, flat: FlatGraph, outputs: list[str], given: Mapping[str, str]) -> None:
        self._flat, self._outputs = flat, outputs
        self._places = [Place(name, (tensor,), self._spec((tensor,), None), "given") for name, tensor in given.items()]
        self._past_given = set(flat.scope.after(given.values()))

    def add(self, name: str, tensors: tuple[str, ...], evidence: str, shape: tf.TensorShape | None = None) -> None:
        if set(tensors).isdisjoint(fed(self._places)) and node_name(tensors[0]) not in self._past_given:
            self._places.append(Place(name, tensors, self._spec(tensors, shape), evidence))

    def used(self) -> list[Place]:
        """The features whose values are read, and not just their sizes."""
        path = self._path()
        read = {*self._outputs, *read_by(map(path.__getitem__, reading_values(path)))}
        measured = read_by(path.values())
        return [
            place
            for place in self._places
            if place.values in read or (place.values in measured and place.spec.dtype != tf.string)
        ]

    def add_parsed(self) -> None:
        scope = self._flat.scope
        for node in self._path().values():
            if node.name in scope.inside_control_flow:
                continue
            if node.op in parsers.EXAMPLE_PARSERS:
                for feature in parsers.features(scope, node) or ():
                    if feature.form != "ragged":
                        self.add(feature.name, feature.tensors, "named")
            elif node.op == "DecodeCSV":
                self._add_columns(node)

    def add_mapped(self) -> None:
        """Adds the strings that a `tf.map_fn` makes for a feature column, as when it cuts a text into n-grams."""
        flat, path = self._flat, self._path()
        stacks = (name for name, node in path.items() if node.op in ops.LIST_STACKS)
        results = [f"{name}:0" for name in stacks if name not in flat.scope.inside_control_flow]
        strings = [tensor for tensor in results if flat.tensor(tensor).dtype == tf.string]
        for tensor, name in _names_in_scopes(flat, strings, path).items():
            self.add(name, (tensor,), "named")

    def add_inputs(self) -> None:
        for name, info in self._flat.signature.inputs.items():
            if not info.is_switch:
                self.add(name, (tensor_name(info.name),), "named", tf.TensorShape(info.shape))

    def decode_images(self) -> None:
        """Puts pixels in the place of each feature that holds image files."""
        flat = self._flat
        for place in self.used():
            if place.spec.dtype != tf.string or place.is_sparse:
                continue
            later = flat.graph.downstream([place.values])
            if not any(node.op in ops.IMAGE_DECODERS for _, node in later):
                continue
            if found := decoded.pixels(Editor(flat.meta_graph, "The model"), flat.graph, place.values, self._outputs):
                tensor, shape = self._batch_of_one_size(found[0], found[1].shape)
                self._places.remove(place)
                self.add(place.name.removesuffix("_bytes") or place.name, (tensor,), "guessed", shape)

    def _batch_of_one_size(self, pixels: str, shape: tf.TensorShape) -> tuple[str, tf.TensorShape]:
        """The first tensor in which decoded pixels have a batch axis and, if they are resized, the model's size."""
        if shape.rank == 4 and shape[1:3].is_fully_defined():
            return pixels, shape
        flat = self._flat
        unweighted = self._path().keys() - weighted_nodes(flat, self._outputs, self._places)
        steps = [flat.op(name) for name in flat.scope.downstream([node_name(pixels)], unweighted)]
        batches = [op.outputs[0] for op in steps if op.outputs and op.outputs[0].shape.rank == 4]
        batches = [tensor for tensor in batches if tensor.op.name not in flat.scope.inside_control_flow]
        sized = [tensor for tensor in batches if tensor.shape[1:3].is_fully_defined()]
        if sized or (batches and shape.rank != 4):
            first = (sized or batches)[0]
            return first.name, first.shape
        return pixels, shape

    def _add_columns(self, parser: NodeDef) -> None:
        flat, path = self._flat, self._path()
        headers = (info.content.columns for info in flat.signature.inputs.values())
        header = next(filter(None, headers), ())
        columns = decoded.columns(flat.graph, parser, header, path)
        names = {} if header else _names_in_scopes(flat, columns.values(), path)
        for name, tensor in columns.items():
            self.add(names.get(tensor, name), (tensor,), "named" if header or tensor in names else "guessed")

    def _path(self) -> dict[str, NodeDef]:
        return self._flat.scope.upstream(self._outputs, fed(self._places))

    def _spec(self, tensors: tuple[str, ...], declared: tf.TensorShape | None) -> tf.TensorSpec:
        if len(tensors) == 3:
            indices, values, _ = map(self._flat.tensor, tensors)
            rank = indices.shape[1] if indices.shape.rank == 2 else None
            return tf.TensorSpec([None] * (rank or 2), values.dtype)
        shape = self._flat.declared_shape(tensors).merge_with(tf.TensorShape(declared))
        return tf.TensorSpec(shape, self._flat.tensor(tensors[0]).dtype.base_dtype)


def _names_in_scopes(flat: FlatGraph, cells: Collection[str], path: Collection[str]) -> dict[str, str]:
    return column_names.in_scopes(flat.scope, {tensor: flat.tensor(tensor).dtype.name for tensor in cells}, path)

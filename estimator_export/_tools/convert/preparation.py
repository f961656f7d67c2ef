"""A name for each input of a converted file, and what a caller must do to a request to get its values."""

import dataclasses
import inspect
import json
import logging
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import Scope, in_order, input_tensors, node_name
from estimator_export._base.graph.inputs import column_names
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._base.wire import binary
from estimator_export._base.wire.instances import Feeds, with_rows
from estimator_export._base.wire.messages import NodeDef
from estimator_export._base.wire.signature import Content
from estimator_export._tools.convert import image_preparation, string_work
from estimator_export._tools.convert.numeric_part import Input

_log = logging.getLogger(__name__)
_PLAIN = ("b", "f", "i", "s")
"""The kinds of attribute that are single values."""
_MOVES_ONLY = {
    *(*ops.IDENTITIES, *ops.RESHAPES, *ops.SHAPE_READERS, "Const", "Placeholder", "PlaceholderWithDefault", "Assert"),
    *("Switch", "Merge", "Enter", "Exit", "NextIteration"),
}


@dataclasses.dataclass(frozen=True)
class Origin:
    """A value that a request carries: an input, a feature of its `tf.Example` or a cell of its CSV line."""

    name: str
    words: dict[str, Any]
    content: Content = dataclasses.field(default_factory=Content)


class Preparations:
    """Describes the inputs of a graph's numeric part.

    Args:
        request: A batch that the graph answers.
        cell_names: The names of a CSV line's cells, by their tensors.

    Attributes:
        origins: What a request carries, by the tensors that hold it.
    """

    def __init__(self, flat: FlatGraph, request: Feeds, cell_names: Mapping[str, str]) -> None:
        self._flat, self._cell_names = flat, cell_names
        self._first = with_rows(flat.signature, request, 1)
        self.origins = dict(self._find_origins())
        self._by_source = {flat.source(tensor): origin for tensor, origin in self.origins.items()}

    def describe(self, input: Input) -> tuple[str, dict[str, Any]]:
        """A name for an input, and its preparation as data for JSON."""
        flat, tensor = self._flat, input.tensors[0]
        if origin := self.origin_of(tensor):
            return origin.name, {"kind": "as given", **origin.words}
        read = flat.scope.used([tensor], self.origins, by_value=True)
        origins = {source: origin for source, origin in self.origins.items() if source in read}
        name = "_".join(dict.fromkeys(origin.name for origin in origins.values())).removesuffix("_bytes") or "input"
        sources = list({str(origin.words): origin.words for origin in origins.values()}.values())
        if len(origins) == 1 and any(node.op in ops.IMAGE_DECODERS for node in flat.graph.path([tensor], origins)):
            how = self._image(name, input, *origins.popitem())
        elif number := self._number(tensor, list(origins)):
            how = number
        else:
            how = {"kind": "steps", "steps": list(self._steps(tensor)), "example": self._example(tensor)}
        return name, {**how, "from": sources}

    def origin_of(self, tensor: str) -> Origin | None:
        """What a request carries, if a tensor is a copy of it."""
        return self._by_source.get(self._flat.source(tensor))

    def _find_origins(self) -> Iterator[tuple[str, Origin]]:
        flat = self._flat
        inputs = flat.signature.inputs
        for name, info in inputs.items():
            yield info.name, Origin(name, {"input": name}, info.content)
        path = flat.scope.upstream(flat.signature.tensors[0]).values()
        fields = {key: field for info in inputs.values() for key, field in info.content.fields.items()}
        for tensor, feature in string_work.parsed_features(flat, path).items():
            words = {"feature": feature.name, "default": plain(feature.default)}
            yield (
                tensor,
                Origin(feature.name, words, fields[feature.name].content if feature.name in fields else Content()),
            )
        columns = next((info.content.columns for info in inputs.values() if info.content.kind == "csv"), ())
        for node in (node for node in path if node.op == "DecodeCSV"):
            for cell, default in zip(column_names.cells(node), input_tensors(node)[1:], strict=True):
                words = {"csv_column": cell.place, "default": plain(flat.scope.constant(default))}
                is_named = cell.place < len(columns)
                name = columns[cell.place] if is_named else self._cell_names.get(cell.tensor, cell.name)
                yield cell.tensor, Origin(name, words)

    def _image(self, name: str, input: Input, source: str, origin: Origin) -> dict[str, object]:
        flat, tensor = self._flat, input.tensors[0]
        carried = flat.run([source], self._first)[source]

        def prepare(file: bytes) -> np.ndarray:
            value = flat.run([tensor], self._first, {source: np.full(carried.shape, file, object)})[tensor]
            return value[0] if carried.ndim or (value.ndim == 4 and len(value) == 1) else value

        how = image_preparation.describe(prepare, origin.content, input.spec.shape)
        if not how["exact"]:
            _log.warning(
                "No Image options give exactly the pixels of the input %r, so the JSON file lists the model's own ops "
                "as its preparation.",
                name,
            )
            nearest = {key: value for key, value in how.items() if key not in ("kind", "exact")}
            steps = list(self._steps(tensor, every_op=True))
            return {"kind": "image", "exact": False, "steps": steps, "nearest": nearest or None}
        return how

    def _number(self, tensor: str, cells: list[str]) -> dict[str, object] | None:
        """Says so if a tensor is just the numbers that some strings spell, and what an empty one stands for."""
        flat = self._flat
        carried = flat.run(cells, self._first)
        if any(value.dtype != object for value in carried.values()):
            return None

        def value(texts: list[str]) -> Any:
            given = {cell: np.full(carried[cell].shape, text, object) for cell, text in zip(cells, texts, strict=True)}
            try:
                return flat.run([tensor], self._first, given)[tensor].ravel().tolist()
            except tf.errors.OpError:
                return None

        numbers = list(range(2, 2 + len(cells)))
        if value(list(map(str, numbers))) != numbers:
            return None
        for shift in (0.5, -1000):  # A column of integers refuses the first.
            shifted = [number + shift for number in numbers]
            if value(list(map(str, shifted))) not in (shifted, None):
                return None
        return {"kind": "numbers", "if_empty": value([""] * len(cells))}

    def _steps(self, tensor: str, *, every_op: bool = False) -> Iterator[dict[str, Any]]:
        """The ops that read strings, look values up, compute with the results or pad, from the request onwards."""
        flat = self._flat
        numeric = set()  # The nodes that give values, and not the indices and shapes that arrange them.
        for node in _in_order(flat.scope, [tensor], self.origins):
            op = flat.op(node.name)
            reads_strings = any(one.dtype == tf.string for one in op.inputs)
            reads_values = any(node_name(one.name) in numeric or self._is_numeric_origin(one) for one in op.inputs)
            gives_values = node.op not in ops.SHAPE_READERS and all(one.dtype != tf.string for one in op.outputs)
            if gives_values and (reads_strings or reads_values):
                numeric.add(node.name)
            if node.op == "LookupTableFindV2":
                default = flat.scope.constant(node.input[2])
                yield {"op": "lookup", **_table(flat.table(flat.op(node.name))), "default": plain(default)}
            elif every_op or ops.pads(node) or reads_strings or reads_values:
                yield from self._described(flat.scope, node)

    def _is_numeric_origin(self, tensor: tf.Tensor) -> bool:
        return tensor.name in self.origins and tensor.dtype != tf.string

    def _described(self, scope: Scope, node: NodeDef) -> Iterator[dict[str, Any]]:
        """An op with its settings and constant arguments, or the ops of the functions that it calls."""
        if functions := list(self._flat.graph.callees(node)):
            for function in functions:
                for inner in _in_order(function, function.results, ()):
                    yield from self._described(function, inner)
        elif node.op not in _MOVES_ONLY and not node.op.startswith(("TensorArray", "TensorList")):
            kinds = {name: value.WhichOneof("value") for name, value in node.attr.items() if not name.startswith("_")}
            settings = {name: getattr(node.attr[name], kind) for name, kind in sorted(kinds.items()) if kind in _PLAIN}
            names = inspect.signature(getattr(tf.raw_ops, node.op)).parameters if hasattr(tf.raw_ops, node.op) else ()
            constants = (
                (name, self._constant(scope, one)) for name, one in zip(names, input_tensors(node), strict=False)
            )
            yield {"op": node.op, **plain(settings | {name: value for name, value in constants if value is not None})}

    def _constant(self, scope: Scope, tensor: str) -> np.ndarray | None:
        """A constant, or a table's size, after which the buckets for unknown values are numbered."""
        flat = self._flat
        if scope is flat.scope and scope.nodes[node_name(flat.source(tensor))].op == "LookupTableSizeV2":
            return flat.run([tensor], {})[tensor]
        return scope.constant(tensor)

    def _example(self, tensor: str) -> dict[str, object]:
        """A request and its values, to test one's own preparation with."""
        return {"request": plain(self._first), "value": plain(self._flat.run([tensor], self._first)[tensor])}


def plain(value: object) -> Any:
    """Arrays and bytes as JSON values."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)  # As text, since strict parsers refuse a bare NaN or Infinity.
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return binary.wrap(value)
    return value


def _table(entries: dict[Any, Any]) -> dict[str, Any]:
    return {"keys": plain(list(entries)), "values": plain(list(entries.values()))}


def _in_order(scope: Scope, targets: Collection[str], fed: Collection[str]) -> list[NodeDef]:
    return [scope.nodes[name] for name in in_order(scope.upstream(targets, fed))]

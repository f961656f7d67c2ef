"""Batches of features to try a graph with. They are fed past the decoders, so they hold ids and words that it knows."""

import dataclasses
import functools
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.checks import sample_values
from estimator_export._base.checks.probe import synthetic_batches
from estimator_export._base.graph import ops
from estimator_export._base.graph.building.tensors import stored_shape, value_readers
from estimator_export._base.graph.graph import walk
from estimator_export._base.models.inlined import feature_places, known_values
from estimator_export._base.models.inlined.feature_places import Place
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._base.runtime import faults
from estimator_export._base.runtime.engines.base import EngineError
from estimator_export._base.wire.instances import Feeds, with_rows
from estimator_export.errors import ExportError, first_line

Value: TypeAlias = np.ndarray | v1.SparseTensorValue

_LENGTHS = ((5, 8), (16, 24), (64, 96), (224, 256))
"""For open axes, in the first and the second batch. A stack of convolutions refuses the short ones."""
_ROWS = (6, 3)
_SPARSE_WIDTH = 3
_READS_LENGTHS = (*ops.LOOPS, "BlockLSTM", "ReverseSequence", "Less", "Enter")
_READS_IDS = (*ops.READ_IDS, *ops.GATHERS, "DynamicPartition")


@dataclasses.dataclass(frozen=True)
class Sample:
    """Features by name, and the request that goes with them, whose sizes and checks a graph may still read."""

    features: dict[str, Value]
    request: Feeds


class Sampler:
    """Makes samples that a graph accepts, and runs the graph on them."""

    def __init__(self, flat: FlatGraph, places: Sequence[Place], outputs: Collection[str]) -> None:
        self._flat, self._places, self._outputs = flat, places, list(outputs)
        self._path = flat.scope.upstream(outputs, feature_places.fed(places))
        self._refusal = ""
        self._table_keys = functools.cache(self._read_table_keys)
        dense = (place.spec.shape for place in places if not place.is_sparse)
        self.fixed_rows: int | None = next((shape[0] for shape in dense if shape.rank and shape[0]), None)

    def run(self, tensors: Collection[str], sample: Sample) -> dict[str, np.ndarray]:
        """Some tensors' values."""
        inner: Feeds = {}
        for place in self._places:
            value = sample.features[place.name]
            inner.update(zip(place.tensors, value if place.is_sparse else [value], strict=True))
        return self._flat.run(tensors, sample.request, inner)

    def of_request(self, request: Feeds) -> Sample:
        """The features that the graph makes of a request."""
        try:
            values = self._flat.run(feature_places.fed(self._places), request)
        except tf.errors.OpError as error:
            raise ExportError(f"The probe gets no answer. {self._explained(error, request)}") from error
        features = {}
        for place in self._places:
            parts = [values[tensor] for tensor in place.tensors]
            features[place.name] = v1.SparseTensorValue(*parts) if place.is_sparse else parts[0]
        return Sample(features, request)

    def samples(self, real: Sample | None) -> list[Sample]:
        """`real`, and synthetic samples of two sizes.

        Raises:
            ExportError: There is none that the graph accepts.
        """
        found = [real] if real else []
        for number, rows in enumerate(_ROWS):
            request = self._request(self.fixed_rows or rows, real)
            tries = (self._synthetic(self.fixed_rows or rows, lengths[number], request) for lengths in _LENGTHS)
            if sample := next(filter(None, tries), None):
                found.append(sample)
        if not found:
            raise ExportError(
                f"The model refuses synthetic features, so nothing can be compared with it. {self._refusal} "
                "Give real instances (probe=, --json-instances)."
            )
        return found

    def _request(self, rows: int, real: Sample | None) -> Feeds:
        request = real.request if real else next(synthetic_batches(self._flat.signature), {})
        return with_rows(self._flat.signature, request, rows)

    def _synthetic(self, rows: int, length: int, request: Feeds) -> Sample | None:
        """Starts with values that any model takes, and widens each feature's range as far as the graph accepts."""
        pools = {place.name: list(self._pools(place, length)) for place in self._places}
        features = {place.name: self._drawn(place, pools[place.name][-1], rows, length) for place in self._places}
        if self._is_finite(Sample(features, request)) is None:
            return None
        for place in self._places:
            for pool in pools[place.name][:-1]:
                wider = features | {place.name: self._drawn(place, pool, rows, length)}
                if self._is_finite(Sample(wider, request)):
                    features = wider
                    break
        return Sample(features, request)

    def _is_finite(self, sample: Sample) -> bool | None:
        """Whether the outputs are finite, or `None` if the graph refuses a sample."""
        try:
            outputs = self.run(self._outputs, sample).values()
        except (tf.errors.OpError, ValueError) as error:
            self._refusal = self._explained(error, sample.request)
            return None
        return all(np.isfinite(array).all() for array in outputs if array.dtype.kind == "f")

    def _explained(self, error: Exception, request: Feeds) -> str:
        if not isinstance(error, tf.errors.OpError):
            return first_line(error)
        own_words = getattr(error.__context__, "message", error.message)  # A session puts a traceback before them.
        return str(faults.on_run(EngineError(error.error_code, own_words), self._flat.signature, request))

    def _drawn(self, place: Place, pool: np.ndarray, rows: int, length: int) -> Value:
        random = np.random.default_rng([zlib.crc32(place.name.encode()), rows, length])
        dtype = place.spec.dtype.as_numpy_dtype
        if place.is_sparse:  # All have one layout, since ids and their weights must.
            shape = (rows, *[_SPARSE_WIDTH] * (place.spec.shape.rank - 1))
            counts = (np.arange(rows) + _SPARSE_WIDTH) % (_SPARSE_WIDTH + 1)
            places = np.argwhere(np.ones(shape, bool))
            places = places[places[:, -1] < counts[places[:, 0]]]
            return v1.SparseTensorValue(places, random.choice(pool, len(places)).astype(dtype), np.array(shape))
        sizes = place.spec.shape.as_list() if place.spec.shape.rank is not None else [None]
        values = np.asarray(random.choice(pool, [rows, *(size or length for size in sizes[1:])][: len(sizes)]), dtype)
        if values.ndim > 1 and np.array_equal(pool, [0, 1]):
            values[:, 0] = 1  # It may be a mask, and attention to nothing magnifies rounding.
        return values

    def _pools(self, place: Place, length: int) -> Iterator[np.ndarray]:
        """The values to draw a feature from, the most telling first and the safest last."""
        dtype, random = place.spec.dtype, np.random.default_rng(0)
        if dtype == tf.string:
            words = [word for word in self._table_keys(place) if isinstance(word, bytes)]
            unknown = [word.encode() for word in sample_values.UNKNOWN_WORDS]
            yield np.array([*words, *words, *unknown, b""], object)
            yield np.array([*words, *words, *unknown], object)
            yield np.array(words or [digit.encode() for digit in sample_values.DIGITS], object)
        elif dtype.is_floating:
            edges = known_values.boundaries(self._readers(place, "Bucketize"))
            yield np.array(
                [*random.normal(size=len(edges) or 10_000), *(edge + sample_values.PAST_A_BOUNDARY for edge in edges)]
            )
            yield random.uniform(0.1, 1, 10_000)
        else:
            yield from map(np.arange, self._integer_limits(place, length))
            if keys := [key for key in self._table_keys(place) if isinstance(key, int)]:
                yield np.array([*keys, 0, 1])
            yield np.array([0, 1])
            yield np.array([1])

    def _integer_limits(self, place: Place, length: int) -> list[int]:
        """Upper limits to try for pixels, lengths and ids. Any other integer may be a mask, and stays 0 or 1."""
        if place.spec.dtype == tf.uint8:
            return [256]
        if self._table_keys(place):
            return []
        shapes = [one.spec.shape for one in self._places if not one.is_sparse and (one.spec.shape.rank or 0) > 1]
        steps = min((shape[1] or length for shape in shapes), default=0)
        if steps and place.spec.shape.rank == 1 and self._readers(place, _READS_LENGTHS):
            return [steps + 1]
        return sorted(self._table_sizes, reverse=True) if self._readers(place, _READS_IDS) else []

    @functools.cached_property
    def _table_sizes(self) -> set[int]:
        """Likely numbers of ids."""
        sizes = {100, 10, 4}
        for node in self._path.values():
            if node.op in ops.GATHERS:
                table = self._flat.tensor(self._flat.scope.source(node.input[0], ops.IDENTITIES | {"ReadVariableOp"}))
                shape = stored_shape(table)
                if shape.rank and shape[0] and table.op.type in (*ops.VARIABLE_OPS, "Const"):
                    sizes.add(shape[0])
        return sizes

    def _read_table_keys(self, place: Place) -> list[bytes | int]:
        return list(known_values.table_keys(self._flat, self._readers(place, "LookupTableFindV2")))

    def _readers(self, place: Place, kinds: str | tuple[str, ...]) -> list[tf.Operation]:
        """The ops of some kinds that a feature's values reach. Ids and words are not followed into floats."""
        is_float = place.spec.dtype.is_floating

        def readers(name: str) -> list[tf.Operation]:
            return value_readers(self._flat.tensor(name), self._path)

        def onward(name: str) -> list[str]:
            return [one.name for op in readers(name) for one in op.outputs if is_float or not one.dtype.is_floating]

        reached = (op for name in walk([place.values], onward) for op in readers(name))
        return list(dict.fromkeys(op for op in reached if op.type.startswith(kinds)))


def as_tensors(features: Mapping[str, Value]) -> dict[str, tf.Tensor | tf.SparseTensor]:
    """A sample's features as eager tensors."""
    return {
        name: tf.SparseTensor(*value) if isinstance(value, v1.SparseTensorValue) else tf.constant(value)
        for name, value in features.items()
    }

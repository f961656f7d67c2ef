"""A converted file compared with its model on values that ordinary instances do not hold."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import numpy as np
import tensorflow as tf

from estimator_export._base.checks import answers, compare, edge_values
from estimator_export._base.checks.probe import EDGE_TOLERANCE, Probe
from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import input_tensors, node_name
from estimator_export._base.graph.ops import BRANCHES, LOOPS
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._base.wire.instances import Feeds, count_of
from estimator_export._tools.convert.numeric_part import Input
from estimator_export._tools.convert.outputs import Output
from estimator_export.errors import ExportError

Run = Callable[[Feeds], Feeds]

_NEEDS_FINITE = ops.WEIGHTED_OPS | {
    *(*ops.TRANSPOSED_CONVOLUTIONS, "ResizeBilinear"),
    *("BlockLSTM", "BlockLSTMV2", *ops.LIST_MAKERS, "Enter", *LOOPS),
}
"""Layers, whose kernels treat NaN and infinity as they please, and the ways into a loop, which may hold layers."""
_NEEDS_ORDER = ("ArgMax", "ArgMin", "TopK", "MaxPool", "Softmax", "LogSoftmax", "NonMaxSuppression", "Bucketize")
"""The ops that rank values, among which NaN has no place."""
_TAKES_SIZES = (
    *("Range", "LinSpace", "Fill", "Tile", "Pad", "MirrorPad", "BroadcastTo", "Resize", "CropAndResize", "ScatterNd"),
    *("Bincount", "DenseBincount", "Segment", "UnsortedSegment", "SparseToDense", "Random", "StatelessRandom"),
    *("TensorListReserve", "TensorListResize", "TensorArrayV3", "LoopCond", "BlockLSTM", *LOOPS, *BRANCHES),
)
"""The ops whose integer inputs can exhaust the memory, run for hours or end the process."""
_LARGE = 64
_NUDGES = 8
_NUDGE, _HALF_PRECISION_NUDGE = 1e-5, 1e-2


@dataclasses.dataclass(frozen=True)
class Difference:
    """An edge case to which a file gives another answer than its model.

    Attributes:
        kind: What its values are, such as `negative`.
        inputs: The file's inputs that hold such values.
        words: How the answers differ.
    """

    kind: str
    inputs: Feeds
    words: str

    def is_beyond(self, seen: Sequence[Feeds]) -> bool:
        """Whether some of its values lie outside the range that their column has in some batches of inputs."""
        for name, values in self.inputs.items():
            known = seen_values(seen, name, values.shape[1:])
            if not (values.size and known.size):
                return bool(known.size)
            is_within = (np.fmin.reduce(known) <= values) & (values <= np.fmax.reduce(known))
            if not (is_within | (np.isnan(values) & np.isnan(known).any(axis=0))).all():
                return True
        return False


def seen_values(seen: Sequence[Feeds], name: str, row_shape: tuple[int, ...] | None) -> np.ndarray:
    """An input's rows in some batches if they all have `row_shape`, and else its values in one column."""
    arrays = [np.atleast_1d(batch[name]) for batch in seen]
    has_columns = all(array.shape[1:] == row_shape for array in arrays)
    return np.concatenate(arrays if has_columns else [array.ravel() for array in arrays]) if arrays else np.empty(0)


class EdgeCases:
    """Finds the edge cases for which the model has an answer, and the file has another.

    Args:
        probe: The export's answers to an ordinary batch.
        run: Runs the file.
    """

    def __init__(
        self,
        flat: FlatGraph,
        inputs: Mapping[str, Input],
        outputs: Mapping[str, Output],
        probe: Probe,
        run: Run,
        tolerance: float,
    ) -> None:
        self._flat, self._inputs, self._outputs, self._probe, self._run = flat, inputs, outputs, probe, run
        self._tolerance = max(tolerance, EDGE_TOLERANCE)
        self._given = [tensor for input in inputs.values() for tensor in input.tensors]
        self._fetched = [output.tensor for output in outputs.values()]
        self._path = flat.scope.upstream(self._fetched, self._given)
        hidden = flat.scope.inside_control_flow
        varying = set(flat.scope.downstream(map(node_name, self._given), self._path))
        visible = varying - hidden
        self._ops = [flat.op(name) for name in self._path if name in varying]
        self._watched = {
            tensor.name
            for op in self._ops
            if op.type in _NEEDS_FINITE or op.type.startswith(_NEEDS_ORDER) or op.type == "Cast"
            for tensor in (*op.inputs, *op.outputs)
            if node_name(tensor.name) in visible and tensor.dtype.is_floating
        }
        self._ordinary = flat.run(self._fetched, probe.feeds)

    def differences(self, request: Feeds, images: Collection[str]) -> Iterator[Difference]:
        """Changes the file's inputs for a small request, and then the strings and pictures that they are made from.

        Args:
            images: The inputs that hold pixels, which have a range of their own.
        """
        ordinary = self._inputs_of(self._flat.run(self._given, request))
        numbers = {name: values for name, values in ordinary.items() if name not in images}
        for case in edge_values.of_numbers(numbers, self._sizes()):
            inner = {tensor: values for name, values in case.changed.items() for tensor in self._inputs[name].tensors}
            try:
                words = self._compare(request, inner, may_overflow=case.may_overflow)
            except ExportError as error:
                words = str(error)
            if words:
                yield Difference(case.kind, case.changed, words)
        for batch in self._probe.edge_batches():
            with contextlib.suppress(ExportError):  # A file may refuse an empty tensor, or a second instance.
                if words := self._compare(batch, {}, may_overflow=False):
                    yield Difference(
                        "large, empty or padded", self._inputs_of(self._flat.run(self._given, batch)), words
                    )

    def _compare(self, request: Feeds, inner: Feeds, *, may_overflow: bool) -> str | None:
        """How the file's answers differ, if the model has any.

        Raises:
            ExportError: The file fails where the model answers.
        """
        try:
            values = self._flat.run([*self._given, *self._fetched, *self._watched], request, inner)
        except tf.errors.OpError:
            return None
        undefined = set(self._flat.scope.downstream(self._ops_without_an_answer(values), self._path))
        names = [name for name, output in self._outputs.items() if node_name(output.tensor) not in undefined]
        if not names:
            return None
        got = self._run(self._inputs_of(values))
        for name in names:
            wanted = values[self._outputs[name].tensor]
            if np.shape(got[name]) != wanted.shape:
                return f"Output {name!r} has the shape {np.shape(got[name])}, not {wanted.shape}."
        if not self._change(names, values, got, may_overflow):
            return None
        nudged = functools.cache(functools.partial(self._nudged, request, inner, values))
        noisy = [name for name in names if self._change([name], values, nudged(0), may_overflow)]
        if any(compare.is_float(nudged(0)[name]) for name in noisy):  # Noise in the scores, as opposed to a tie.
            names = [name for name in names if name not in noisy]
        return self._change(names, values, got, may_overflow, nudged)

    def _change(
        self,
        names: list[str],
        values: Feeds,
        got: Feeds,
        may_overflow: bool,
        nudged: Callable[[int], Feeds] | None = None,
    ) -> str | None:
        """How some outputs in `got` differ from the model's, beyond the ties that its `nudged` outputs show."""
        before, after = self._answers(names, values, got, may_overflow)

        def shaken() -> list[compare.Answers]:
            outputs = map(nudged, range(_NUDGES)) if nudged else ()
            return [before, *(self._answers(names, values, one, may_overflow)[1] for one in outputs)]

        half = self._probe.training_mode.half_precision
        found = answers.change(before, after, self._tolerance, half=half, shaken=shaken)
        return found.words if found else None

    def _answers(
        self, names: list[str], values: Feeds, got: Feeds, may_overflow: bool
    ) -> tuple[compare.Answers, compare.Answers]:
        """The model's rows and those in `got`. Ordinary answers join both, to show each output's scale."""
        before, after = {}, {}
        count = self._count(values)
        for name in names:
            tensor = self._outputs[name].tensor
            wanted, answered = values[tensor], np.asarray(got[name])
            if compare.is_float(wanted) and may_overflow and wanted.shape == answered.shape:
                answered = np.where(self._both_overflow(wanted, answered), wanted, answered)
            if wanted.dtype.kind == "f":
                wanted, answered = map(_with_infinities, (wanted, answered))
            usual = self._rows(name, self._ordinary[tensor], self._probe.count)
            before[name], after[name] = ([*self._rows(name, one, count), *usual] for one in (wanted, answered))
        return before, after

    def _rows(self, name: str, array: np.ndarray, count: int) -> compare.Rows:
        key = self._outputs[name].original or ""  # An inner tensor has no declared shape.
        return self._probe.split({key: array}, count)[key]

    def _both_overflow(self, wanted: np.ndarray, answered: np.ndarray) -> np.ndarray:
        """Where the model has no finite answer, and the file has none that could pass for one."""
        if self._probe.training_mode.half_precision:  # A runtime may compute in 32 bits, and so overflow later.
            return ~np.isfinite(wanted)
        is_ordinary = abs(answered) < np.sqrt(np.finfo(answered.dtype).max)  # LiteRT holds sums to the largest float.
        is_opposite = np.sign(wanted) == -np.sign(answered)
        return ~(np.isfinite(wanted) | is_ordinary | is_opposite)

    def _ops_without_an_answer(self, values: Feeds) -> set[str]:
        """The ops that got values for which TensorFlow's own result is an accident of its kernel."""

        def is_undefined(op: tf.Operation) -> bool:
            read = [values[tensor.name] for tensor in op.inputs if tensor.name in self._watched]
            if op.type in _NEEDS_FINITE:
                return not all(np.isfinite(array).all() for array in read)
            if op.type.startswith(_NEEDS_ORDER):
                made = [values[tensor.name] for tensor in op.outputs if tensor.name in self._watched]
                return any(np.isnan(array).any() for array in (*read, *made))
            if op.type == "Cast" and (dtype := op.outputs[0].dtype).is_integer:
                return not all(((dtype.min <= array) & (array < float(dtype.max))).all() for array in read)
            return False

        return {op.name for op in self._ops if is_undefined(op)}

    def _nudged(self, request: Feeds, inner: Feeds, values: Feeds, seed: int) -> Feeds:
        """The model's outputs with its large floats a little off. One that changes with them is rounding noise."""
        casts = [op.outputs[0].name for op in self._ops if op.type == "Cast" and op.inputs[0].dtype.is_integer]
        share = _HALF_PRECISION_NUDGE if self._probe.training_mode.half_precision else _NUDGE
        moved = {}
        for tensor in (*self._given, *casts):
            if tensor in values and compare.is_float(array := values[tensor]):
                factors = 1 + share * np.random.default_rng(seed).choice([-1, 1], array.shape)
                moved[tensor] = np.where(abs(array) > _LARGE, array * factors, array).astype(array.dtype)
        with contextlib.suppress(tf.errors.OpError):
            values = self._flat.run(self._fetched, request, inner | moved)
        return {name: values[output.tensor] for name, output in self._outputs.items()}

    def _sizes(self) -> set[str]:
        """The inputs whose values, and not only their shapes, reach an op that takes sizes."""
        measured = [one.name for op in self._ops if op.type in ops.SHAPE_READERS for one in op.outputs]
        sizes = [input_tensors(self._path[op.name])[1] for op in self._ops if op.type == "OneHot"]
        for op in (op for op in self._ops if op.type.startswith(_TAKES_SIZES)):
            is_range = op.type in ("Range", "LoopCond", *LOOPS, *BRANCHES)  # Floats can decide these too.
            sizes += [one.name for one in op.inputs if one.dtype.is_integer or (is_range and not one.shape.rank)]
        used = self._flat.scope.used(sizes, [*self._given, *measured])
        return {name for name, input in self._inputs.items() if used.intersection(input.tensors)}

    def _inputs_of(self, values: Feeds) -> Feeds:
        return {name: values[input.tensors[0]] for name, input in self._inputs.items()}

    def _count(self, values: Feeds) -> int:
        return count_of(self._inputs_of(values))


def _with_infinities(array: np.ndarray) -> np.ndarray:
    """Some of LiteRT's kernels write infinity as the largest number."""
    return np.where(abs(array) == np.finfo(array.dtype).max, np.copysign(np.inf, array), array)

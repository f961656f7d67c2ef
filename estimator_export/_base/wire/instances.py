"""Instances to the arrays that feed a signature."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from estimator_export._base.wire import arrays, mismatch, named_features
from estimator_export._base.wire.dialects import GCLOUD, Dialect
from estimator_export._base.wire.long_json import LongList
from estimator_export._base.wire.signature import Signature, TensorInfo, show_shape
from estimator_export.errors import Instance, RequestError, located

Feeds = dict[str, np.ndarray]

_BARE = {list, int, float, str}


def to_feeds(signature: Signature, instances: Sequence[object] | LongList, dialect: Dialect = GCLOUD) -> Feeds:
    """Stacks instances that all give the same inputs. Each array has one row per instance.

    Raises:
        RequestError: naming the first instance that does not fit, and all that is wrong with it.
    """
    if isinstance(instances, LongList):
        return _in_pieces(signature, instances, dialect)
    if dialect.builds_records and signature.record_inputs:
        instances = [named_features.to_record(signature, one, Instance(index)) for index, one in enumerate(instances)]
    try:
        if len(signature.inputs) == 1 and instances and set(map(type, instances)) <= _BARE:  # No need to name each.
            return {name: _column(info, list(instances), dialect) for name, info in signature.inputs.items()}
        rows = [mismatch.named(signature, instance) for instance in instances]
        if not dialect.mixes_rows and len({mismatch.is_named(instance) for instance in instances}) > 1:
            raise RequestError('Some instances are bare values and some are {"name": value}. Use one form for all.')
        if not rows[0] and not all(map(mismatch.is_named, instances)):
            raise RequestError("A bare value has no input to go to.")
        if mismatch.wrong_names(signature, rows[0], dialect) or any(row.keys() != rows[0].keys() for row in rows):
            raise RequestError("The instances do not all give the same inputs.")
        return {name: _column(signature.inputs[name], [row[name] for row in rows], dialect) for name in rows[0]}
    except arrays.UnsupportedTypeError as error:
        raise arrays.UnsupportedTypeError(f"Signature {signature.key!r} cannot be fed: {error}.") from error
    except RequestError as error:
        raise _first_fault(signature, instances, dialect) or error from None


def _in_pieces(signature: Signature, instances: LongList, dialect: Dialect) -> Feeds:
    """As `to_feeds`, with only one piece of the list in Python objects at a time."""

    def form(instance: object, feeds: Feeds) -> object:
        return mismatch.is_named(instance), {name: array.shape[1:] for name, array in feeds.items()}

    def beside_the_first(piece: list[object], start: int) -> Feeds:
        with located(lambda index: Instance(start + index - 1 if index else 0)):
            return take(to_feeds(signature, [opening[0], *piece], dialect), 1, len(piece) + 1)

    pieces = instances.pieces()
    opening = next(pieces)
    parts, start = [to_feeds(signature, opening, dialect)], len(opening)
    for piece in pieces:
        try:
            feeds = to_feeds(signature, piece, dialect)
        except RequestError:
            feeds = {}
        is_alike = feeds and form(piece[0], feeds) == form(opening[0], parts[0])
        parts.append(feeds if is_alike else beside_the_first(piece, start))  # Which says what is wrong.
        start += len(piece)
    return {name: np.concatenate([part.pop(name) for part in parts]) for name in list(parts[0])}


def _column(info: TensorInfo, values: list[object], dialect: Dialect) -> np.ndarray:
    column = arrays.from_json(values, info.dtype, whole_floats=dialect.whole_floats)
    if dialect.checks_shapes and not mismatch.can_run(info, column.shape[1:]):
        raise RequestError("The instances have the wrong shape.")
    if mismatch.is_text_for_example(info, values):
        raise RequestError("The instances are not serialized tf.Example records.")
    return column


def _first_fault(signature: Signature, instances: Sequence[object], dialect: Dialect) -> RequestError | None:
    """Goes through the instances one at a time, which is slow but finds the bad one."""
    first: dict[str, tuple[int, ...]] = {}
    for index, instance in enumerate(instances):
        if problems := mismatch.explain(signature, instance, dialect):
            return mismatch.as_error(Instance(index), signature, problems)
        row = mismatch.named(signature, instance)
        for name, value in row.items():
            shape = arrays.from_json(value, signature.inputs[name].dtype).shape
            if first.setdefault(name, shape) != shape:
                return RequestError(
                    Instance(index),
                    f": input {name!r} has shape {show_shape(shape)}, but in ",
                    Instance(0),
                    f" it has shape {show_shape(first[name])}. Instances of one "
                    "batch need the same lengths: pad them as in training, or send them one at a time "
                    "(--batch-size 1).",
                )
    return None


def columns_to_feeds(signature: Signature, inputs: object, dialect: Dialect) -> Feeds:
    """Reads TF Serving's columnar form: whole tensors by name or, for one input, the bare tensor."""
    given = {name: value for name, value in mismatch.named(signature, inputs).items() if name in signature.inputs}
    problems = mismatch.wrong_names(signature, given, dialect)
    feeds = {}
    for name, value in given.items():
        array = mismatch.convert(name, signature.inputs[name], value, dialect, problems)
        if array is not None:
            feeds[name] = array
            info = signature.inputs[name]
            if dialect.checks_shapes and not (
                mismatch.fits(info, array.shape[1:]) and (info.shape is None or array.ndim == len(info.shape))
            ):
                problems.append(f"Input {name!r} is {info}, but got shape {show_shape(array.shape)}.")
    if problems:
        raise mismatch.as_error("inputs", signature, problems)
    return feeds


def group(signature: Signature, instances: Sequence[object], *, by_length: bool = False) -> list[list[int]]:
    """The indexes of instances that can run together: they omit the same inputs, and fit a fixed batch size.

    An instance that holds a whole series runs alone, and clips run with those of the same length.

    Args:
        by_length: Whether all their lists must have the same lengths too. In a request, the client sees to that.
    """
    optional = frozenset(name for name, info in signature.inputs.items() if info.optional)
    groups: dict[tuple[frozenset[str], Hashable], list[int]] = {}
    batches = []
    for index, instance in enumerate(instances):
        if signature.series and holds_series(signature, instance):
            batches.append([index])
            continue
        given = optional and optional.intersection(mismatch.named(signature, instance))
        lengths = _lengths(instance) if by_length else _frame_counts(signature, instance)
        groups.setdefault((given, lengths), []).append(index)
    for (given, _), indexes in groups.items():
        size = 1 if _runs_alone(signature, given) else signature.fixed_batch or len(indexes)
        batches += [indexes[start : start + size] for start in range(0, len(indexes), size)]
    return batches


def _lengths(value: object) -> Hashable:
    if isinstance(value, Mapping) and mismatch.is_named(value):
        return frozenset((name, _lengths(item)) for name, item in value.items())
    if isinstance(value, list | tuple):
        return len(value), _lengths(value[0]) if value else None
    return getattr(value, "shape", None)


def _frame_counts(signature: Signature, instance: object) -> tuple[int, ...]:
    if not signature.has_several_files:
        return ()
    row = mismatch.named(signature, instance)
    clips = (row.get(name) for name, info in signature.inputs.items() if info.holds_files)
    return tuple(len(frames) for frames in clips if isinstance(frames, list))


def _runs_alone(signature: Signature, given: frozenset[str]) -> bool:
    """Whether the graph answers one instance at a time: nothing is fed, or a default's single row is replaced."""
    if not given:
        return all(info.optional for info in signature.inputs.values())
    shapes = (signature.inputs[name].shape for name in given)
    return any(shape is not None and shape[:1] in ((), (1,)) for shape in shapes)


def holds_series(signature: Signature, instance: object) -> bool:
    """Whether an instance gives a whole list to an input whose only axis is time."""
    values = (mismatch.named(signature, instance).get(name) for name in signature.series)
    return any(isinstance(value, list | tuple | LongList) or getattr(value, "ndim", 0) for value in values)


def filled(signature: Signature, instances: Sequence[object], indexes: Sequence[int]) -> list[int]:
    """The indexes of one call's instances, with the last repeated up to a fixed batch size.

    Raises:
        RequestError: the rows are steps in time, so that copies would change the answer.
    """
    missing = (signature.fixed_rows or 0) - len(indexes)
    if missing <= 0 or holds_series(signature, instances[indexes[0]]):
        return list(indexes)
    if signature.series:
        name = signature.series[0]
        raise RequestError(
            Instance(indexes[0]),
            f": input {name!r} is {signature.inputs[name]}, and its values act on each other, so {len(indexes)} are "
            "too few. Give them all, as one instance that is a list.",
        )
    return [*indexes, *[indexes[-1]] * missing]


def without_batch_axes(signature: Signature, feeds: Feeds) -> Feeds:
    """One instance's feeds, with a bare value for each input of shape `()`, and a bare list for a whole series."""

    def fed(info: TensorInfo, array: np.ndarray) -> np.ndarray:
        is_bare = (info.shape == () and array.ndim == 1) or (info.content.kind == "series" and array.ndim == 2)
        return array[0, ...] if is_bare else array

    return {name: fed(signature.inputs[name], array) for name, array in feeds.items()}


def count_of(feeds: Mapping[str, np.ndarray]) -> int:
    """How many rows all of a batch's arrays have. A scalar counts as one."""
    return min((len(array) if array.ndim else 1 for array in feeds.values()), default=1)


def with_rows(signature: Signature, feeds: Feeds, count: int) -> Feeds:
    """A batch that is cut or repeated to some number of instances, if the signature takes a batch of any size."""
    inputs = signature.inputs
    batched = {name: one for name, one in feeds.items() if one.ndim and signature.has_batch_axis(inputs[name])}
    lengths = set(map(len, batched.values()))
    if signature.fixed_rows or signature.series or len(lengths) > 1 or 0 in lengths:
        return feeds
    return feeds | {name: array[np.arange(count) % len(array)] for name, array in batched.items()}


def joined(batches: Sequence[Mapping[str, np.ndarray]]) -> Feeds:
    """The rows of some batches as one."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def take(feeds: Mapping[str, np.ndarray], start: int, stop: int) -> Feeds:
    """Some rows of every array."""
    return {name: array[start:stop] for name, array in feeds.items()}

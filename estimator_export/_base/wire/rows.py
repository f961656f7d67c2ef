"""A signature's output arrays to one row per instance."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from estimator_export._base.wire import arrays
from estimator_export._base.wire.dialects import GCLOUD, Dialect
from estimator_export._base.wire.signature import Signature, show_shape
from estimator_export.errors import RequestError

_VALUES_AT_ONCE = 100_000
"""How many numbers become Python objects at a time, so that large feature maps stream."""


class NoRowsError(RequestError):
    """An output does not have one row per instance."""


def is_per_row(signature: Signature, name: str, array: np.ndarray, count: int) -> bool:
    """Whether an output holds one row for each of `count` instances."""
    # TF Serving feeds a batch whatever size the inputs declare, and the declared output shapes then say nothing.
    declared_unbatched = signature.fixed_batch is None and name in signature.unbatched
    return array.shape[:1] == (count,) and not declared_unbatched


def check(signature: Signature, outputs: Mapping[str, np.ndarray], count: int, dialect: Dialect = GCLOUD) -> None:
    """Refuses outputs that cannot be written as the rows that answer `count` instances."""
    if not dialect.row_per_instance and _agree(signature, outputs, count):
        return
    for name, array in outputs.items():
        if not is_per_row(signature, name, array, count):
            series = ""
            if signature.series:
                series = f" If {signature.series[0]!r} is a series in time, an instance is a whole list."
            raise NoRowsError(
                f"Output {name!r} of signature {signature.key!r} does not have one row per instance: it is declared "
                f"{signature.outputs[name]} and has shape {show_shape(array.shape)} for {count} instance(s). "
                "Give it a batch axis in the model (tf.tile repeats a constant), or ask a server in the columnar "
                f'format, {{"inputs": ...}}.{series}'
            )


def _agree(signature: Signature, outputs: Mapping[str, np.ndarray], count: int) -> bool:
    """Whether outputs have one number of rows, and not just because a constant is as long as the batch."""
    lengths = {array.shape[:1] for array in outputs.values()}
    per_row = {is_per_row(signature, name, array, count) for name, array in outputs.items()}
    by_chance = lengths == {(count,)} and len(per_row) > 1
    return len(lengths) == 1 and lengths != {()} and not by_chance


def from_outputs(outputs: Mapping[str, np.ndarray], dialect: Dialect = GCLOUD) -> Iterator[Any]:
    """The rows of outputs that passed `check`, as JSON values."""
    count = len(next(iter(outputs.values())))
    step = max(1, _VALUES_AT_ONCE * count // max(1, sum(array.size for array in outputs.values())))
    for start in range(0, count, step):
        columns = [
            arrays.to_json(array[start : start + step], name, short_floats=dialect.short_floats)
            for name, array in outputs.items()
        ]
        if len(outputs) == 1 and not dialect.names_lone_output:
            yield from columns[0]
        else:
            yield from (dict(zip(outputs, values, strict=True)) for values in zip(*columns, strict=True))

"""The values that some of a graph's ops treat specially, and that samples should therefore hold."""

import contextlib
from collections.abc import Iterable, Iterator

import tensorflow as tf

from estimator_export._base.checks import sample_values
from estimator_export._base.models.inlined.flat_graph import FlatGraph


def boundaries(readers: Iterable[tf.Operation]) -> list[float]:
    """Where the buckets begin."""
    return [edge for op in readers if op.type == "Bucketize" for edge in op.get_attr("boundaries")]


def table_keys(flat: FlatGraph, readers: Iterable[tf.Operation]) -> Iterator[bytes | int]:
    """Some keys of each table, but for those that turn ids back into labels."""
    for lookup in (op for op in readers if op.type == "LookupTableFindV2"):
        _, keys, default = lookup.inputs
        if keys.dtype == tf.string or default.dtype != tf.string:
            with contextlib.suppress(tf.errors.OpError):  # Not every kind of table gives its entries.
                yield from sample_values.some(list(flat.table(lookup)))

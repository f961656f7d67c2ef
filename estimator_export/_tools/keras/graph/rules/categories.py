"""Words and ids: vocabularies, hashes, and the feature columns that are made of them."""

import dataclasses
from collections.abc import Collection
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from estimator_export._tools.feature_columns import columns, graph_columns
from estimator_export._tools.feature_columns.op_patterns import spells_an_integer
from estimator_export._tools.keras.canned.network import Bags
from estimator_export._tools.keras.canned.preparation import Preparation, vocabulary_ids
from estimator_export._tools.keras.graph import sizes
from estimator_export._tools.keras.graph.builder import Builder, Rule, Step, Unsupported, Value
from estimator_export._tools.keras.graph.rules.linear import whole_table
from estimator_export._tools.keras.keras3 import Symbolic


def column_rule(found: graph_columns.Found) -> Rule:
    """The rule for the result of one feature column."""

    def rule(builder: Builder, _: tf.Tensor) -> Step:
        column, flat = found.column, builder.contents.flat
        bag = columns.Bag(_in_text(column.bag.ids), column.bag.weight_key)
        keys = list(dict.fromkeys([*columns.keys_of(bag.ids), *filter(None, [bag.weight_key])]))
        sparse = {key: builder.inputs[key] for key in keys if key in builder.inputs and builder.inputs[key].sparse}
        dense = [flat.tensor(key) for key in keys if key not in sparse]

        def build(*values: Value) -> Symbolic:
            if "columns" not in builder.shared:
                preparation = Preparation({})
                builder.shared["columns"] = preparation, Bags(preparation)
            preparation, bags = builder.shared["columns"]
            for key, tensor in sparse.items():
                preparation.add(key, tensor)
            for tensor, value in zip(dense, values, strict=True):
                preparation.add(tensor.name, _as_matrix(builder.symbolic(value, tensor.dtype), tensor))
            if isinstance(column, columns.Indicator):
                return bags.counted(bag)
            assert found.table
            table = whole_table(builder, found.table)
            return bags.combined(
                bag, lambda ids: builder.looked_up(table, ids), column.combiner, column.max_norm, safe=column.safe
            )

        return Step(dense, build)

    return rule


def _as_matrix(x: Symbolic, tensor: tf.Tensor) -> Symbolic:
    if len(x.shape) < 2:
        raise Unsupported("its sparse ids are computed in the graph, and are no feature", tensor.op)
    x = sizes.cast(x, "int64") if tensor.dtype.is_integer else x
    return x if len(x.shape) == 2 else sizes.reshaped(x, [sizes.shape_of(x)[0], -1])


def _in_text(ids: Any) -> Any:
    """A column whose vocabularies are text, as Keras stores them."""
    if isinstance(ids, columns.Crossed):
        return dataclasses.replace(ids, parts=tuple(map(_in_text, ids.parts)))
    if not isinstance(ids, columns.Vocabulary) or ids.dtype != "string":
        return ids
    try:
        return dataclasses.replace(ids, values=tuple(word.decode() for word in ids.values))
    except UnicodeDecodeError:
        raise Unsupported("its vocabulary is not UTF-8, which a .keras file cannot hold") from None


def _lookup(builder: Builder, tensor: tf.Tensor) -> Step | None:
    handle, keys, fallback = tensor.op.inputs
    default = builder.contents.number(fallback)
    if tensor.dtype == tf.string or default is None or not builder.contents.made_by(handle, "HashTableV2"):
        return None

    def build(x: Value) -> Symbolic:
        table = builder.contents.flat.table(tensor.op)
        is_numbered = list(table.values()) == list(range(len(table))) and tensor.dtype.is_integer
        dtype = "string" if keys.dtype == tf.string else "int64"
        vocabulary = columns.Vocabulary("", dtype, tuple(table), 0, int(default) if is_numbered else len(table))
        ids = vocabulary_ids(_in_text(vocabulary), sizes.cast(builder.symbolic(x, keys.dtype), dtype))
        return (
            ids if is_numbered else keras.ops.take(np.array([*table.values(), default], tensor.dtype.name), ids, axis=0)
        )

    return Step([keys], build)


def _from_the_session(builder: Builder, tensor: tf.Tensor) -> Step | None:
    """A value that no request and no training changes: a table's size, or a variable that holds integers."""
    if tensor.dtype.is_floating:
        return None
    return Step((), lambda: np.asarray(builder.contents.flat.session.run(tensor)))


def _hashed(builder: Builder, tensor: tf.Tensor) -> Step:
    values = tensor.op.inputs[0]
    spelling = builder.contents.made_by(values, "AsString")
    if spelling and spells_an_integer(spelling):
        values = spelling.inputs[0]  # Keras spells an integer in the same way.
    return Step([values], keras.layers.Hashing(tensor.op.get_attr("num_buckets")))


def _compared_with_a_word(builder: Builder, tensor: tf.Tensor) -> Step | None:
    op = tensor.op
    for words, other in (op.inputs, op.inputs[::-1]):
        if words.dtype == tf.string and isinstance(word := builder.contents.number(other), bytes):
            differs = keras.layers.Hashing(2, mask_value=word.decode())  # Only that word is given 0.
            compare = keras.ops.equal if op.type == "Equal" else keras.ops.not_equal
            return Step([words], lambda x: compare(differs(x), 0))  # noqa: B023
    return None


def _densified(builder: Builder, tensor: tf.Tensor) -> Step | None:
    """A sparse feature that is padded with blanks."""
    _, _, values, padding = tensor.op.inputs
    feature = builder.inputs.get(builder.contents.source(values).name)
    if feature is None or not feature.sparse or builder.contents.number(padding) not in (0, b""):
        return None

    def build() -> Symbolic:
        dense = keras.ops.convert_to_tensor(feature, sparse=False)
        return sizes.reshaped(dense, [sizes.Axis(dense, 0), -1])  # Its input declares a width of 1, and takes any.

    return Step((), build)


RULES: list[tuple[Collection[str], Rule]] = [
    (("LookupTableFindV2",), _lookup),
    (("LookupTableSizeV2", "ReadVariableOp", "VariableV2"), _from_the_session),
    (("StringToHashBucketFast",), _hashed),
    (("Equal", "NotEqual"), _compared_with_a_word),
    (("SparseToDense",), _densified),
]

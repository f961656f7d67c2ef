"""The inputs of a converted file that hold a feature column's ids or weights, and how the JSON file describes them."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.models.inlined import feature_places
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._tools.convert.columns import column_json
from estimator_export._tools.convert.numeric_part import Input
from estimator_export._tools.convert.preparation import Preparations, plain
from estimator_export._tools.feature_columns import columns, graph_ids, op_patterns
from estimator_export._tools.feature_columns.columns import MISSING


@dataclasses.dataclass(frozen=True)
class ColumnInput:
    """A `[batch, n]` tensor of ids that is padded with -1, or of their weights. Keys name tensors of the graph.

    Attributes:
        values: The tensor that holds the same values before they are padded.
        weight_key: The feature that the weights come from, if these are weights.
        keeps_places: Whether a missing value leaves a gap in its row.
        needs_every_weight: Whether the graph refuses even a lone id without a weight.
    """

    tensor: str
    values: str
    column: columns.Ids
    weight_key: str | None = None
    keeps_places: bool = False
    needs_every_weight: bool = False


def unarranged(tensor: tf.Tensor) -> tf.Tensor:
    """The tensor that has the same values in the same order, before any change of shape."""
    return op_patterns.origin(tensor, ops.IDENTITIES | ops.RESHAPES)


def cell_names(flat: FlatGraph) -> dict[str, str]:
    """The names of the features that are cells of a CSV line, by the parser's tensors."""
    if not any(info.content.kind == "csv" for info in flat.signature.inputs.values()):
        return {}
    places = feature_places.find(flat, flat.signature.tensors[0], {})
    return {unarranged(flat.tensor(place.values)).name: place.name for place in places}


def describe(flat: FlatGraph, preparations: Preparations, input: ColumnInput) -> tuple[str, dict[str, Any]]:
    """A name for an input, and its preparation as data for JSON. It is `steps` unless each key is a plain feature."""
    padding = 0.0 if input.weight_key else MISSING
    keys = [input.weight_key] if input.weight_key else list(columns.keys_of(input.column))
    origins = {key: preparations.origin_of(_as_requested(flat.tensor(key)).name) for key in keys}
    found = {key: origin for key, origin in origins.items() if origin}
    if len(found) < len(origins):
        name, how = preparations.describe(Input((input.values,), tf.TensorSpec(None)))
        return name, {**how, "padding": padding}
    how = column_json.of_weights(found[keys[0]].name)
    if not input.weight_key:
        how = _described(flat, input.column, lambda key: found[key].name)
    name = "_X_".join(origin.name for origin in found.values())
    return name, {**how, "padding": padding, "from": [origin.words for origin in found.values()]}


def _as_requested(feature: tf.Tensor) -> tf.Tensor:
    """A numeric column makes its feature float32 first."""
    feature = unarranged(feature)
    return unarranged(feature.op.inputs[0]) if feature.op.type == "Cast" and feature.dtype == tf.float32 else feature


def _described(flat: FlatGraph, column: columns.Ids | str, name_of: Callable[[str], str]) -> dict[str, Any]:
    """As for a canned Estimator, with what only a graph shows: which features are dense."""
    if isinstance(column, columns.Crossed):
        whole = column_json.of_ids(dataclasses.replace(column, parts=()))
        return {**whole, "parts": [_described(flat, part, name_of) for part in column.parts]}
    how = plain(column_json.of_ids(columns.with_keys(column, name_of)))
    is_dense = graph_ids.is_dense(flat.tensor(next(columns.keys_of(column))))
    if isinstance(column, str):
        how["dense"] = is_dense
    elif not is_dense:
        how["missing_if_dense"] = None
    if isinstance(column, columns.Identity) and not column.size:  # A cross does not show it.
        how["buckets"] = None
    return how

"""The code for a feature column's ids and weights."""

import dataclasses
from typing import Any

import numpy as np

from estimator_export._tools.convert.columns.column_inputs import ColumnInput, unarranged
from estimator_export._tools.convert.script import string_forms
from estimator_export._tools.convert.script.code import Code, call, form, listed, step
from estimator_export._tools.convert.script.translation import Translation
from estimator_export._tools.feature_columns import columns, graph_ids
from estimator_export._tools.feature_columns.columns import MISSING


def of_input(t: Translation, input: ColumnInput, name: str) -> Code:
    """The value of the file's input `name`."""
    ids = _ids(t, input.column, name, keeps_places=input.keeps_places)
    if input.weight_key:
        options: dict[str, Any] = {"strict": True} if input.needs_every_weight else {}
        return call("weights_of", ids, _present(t, input.weight_key), hint=name, **options)
    return call("one_row", ids, hint=name)


def _ids(t: Translation, column: columns.Ids | str, name: str, *, keeps_places: bool = False) -> Code:
    if isinstance(column, str):
        return t.of(unarranged(t.flat.tensor(column)))
    if isinstance(column, columns.Crossed):
        parts = listed(_ids(t, part, name) for part in column.parts)
        return step(call("crossed", parts, column.size), f"{name.removesuffix('_ids')}_ids")
    if isinstance(column, columns.Buckets):
        values = t.of(unarranged(t.flat.tensor(column.source.key)))
        options: dict[str, Any] = {"apart": True} if column.apart and column.source.shape != (1,) else {}
        return call("bucketized", values, np.array(column.boundaries, np.float32), hint="buckets", **options)
    feature = t.flat.tensor(column.key)
    name = t.of(unarranged(feature)).hint
    keeps_places = keeps_places and graph_ids.is_dense(feature)
    values = t.of(unarranged(feature)) if keeps_places else _present(t, column.key)
    if isinstance(column, columns.Hashed):
        ids = call("hashed", values, column.size)
    elif isinstance(column, columns.Identity):
        ids = values if column.default is None else call("in_range", values, column.size, column.default)
    else:
        vocabulary = string_forms.table({value: at for at, value in enumerate(column.values)}, f"{name}_vocabulary")
        if column.oov_buckets:
            ids = call("look_up_or_hash", values, vocabulary, column.oov_buckets)
        else:
            ids = call("look_up", values, vocabulary, column.default)
    if keeps_places:
        ids = form("np.where({} == {}, {}, {})", values, graph_ids.blank(feature.dtype), MISSING, ids)
    return ids if ids is values else dataclasses.replace(ids, hint=f"{name}_ids")


def _present(t: Translation, key: str) -> Code:
    """A feature's values, without the missing ones."""
    feature = t.flat.tensor(key)
    values = t.of(unarranged(feature))
    return call("present", values, graph_ids.blank(feature.dtype)) if graph_ids.is_dense(feature) else values

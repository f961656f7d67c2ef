"""All that is needed to rebuild a canned model: its features, columns, layers and head, and its stored weights."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.models import checkpoint_errors
from estimator_export._base.tensor_types import FeatureColumn
from estimator_export._base.wire.signature import show_shape
from estimator_export._tools.feature_columns import columns, formulas
from estimator_export._tools.feature_columns.column_objects import Reader
from estimator_export.errors import ModelError
from estimator_export.estimator._canned import networks
from estimator_export.estimator._canned.assembly import CannedModel
from estimator_export.estimator._canned.columns import first_old_style, scope_name
from estimator_export.estimator._extenders import model_behind
from estimator_export.estimator._heads.keys import PredictionKeys
from estimator_export.estimator._specs.estimator_spec import ModeKeys

_DEEP_INPUTS = "dnn/input_from_feature_columns/input_layer"
LINEAR_SCOPE = "linear/linear_model"


@dataclasses.dataclass(frozen=True)
class Feature:
    """An entry of the features dict. `shape` is one row's, or `None` if a row holds any number of values."""

    dtype: str
    shape: tuple[int, ...] | None


@dataclasses.dataclass(frozen=True)
class Term:
    """A column in one of the networks. Its variables lie under one of `scopes`."""

    name: str
    column: columns.Dense | columns.Bag
    scopes: tuple[str, ...]


class Blueprint:
    """A canned model at one checkpoint.

    Args:
        model: the model.
        checkpoint: a checkpoint's prefix.
        specs: the features that `input_fn` gives, as far as they are known.

    Attributes:
        deep: the DNN or `None`, with `deep_terms` in the order of its first layer's inputs, and its `activation`.
        linear: the linear model or `None`, with `linear_terms`.
        head: each prediction as a formula of the logits, of which there are `units`.
        columns: every column, inner ones included.
        features: the features that they read.
    """

    def __init__(self, model: CannedModel, checkpoint: str, specs: dict[str, tf.TensorSpec]) -> None:
        self.checkpoint = checkpoint
        with checkpoint_errors.explained(checkpoint):
            self._stored = tf.train.load_checkpoint(checkpoint)
        self._shapes = self._stored.get_variable_to_shape_map()
        parts: dict[type, Any] = {type(part.network): part.network for part in model.parts}
        self.deep: Any = parts.get(networks.Deep)
        self.linear: Any = parts.get(networks.Linear)
        reader = Reader(specs)
        self.deep_terms = _deep_terms(self.deep.columns, reader) if self.deep else []
        self.linear_terms = _linear_terms(self.linear.columns, reader) if self.linear else []
        activation = self.deep.activation if self.deep else None
        self.activation = formulas.translate(activation, tf.TensorSpec([None, None]), "The activation_fn")
        self.units = model.head.logits_dimension
        self.head = _head(model.head)
        self.columns = reader.columns
        self.features = _features(reader.columns, specs)

    def variable(self, scopes: tuple[str, ...], name: str, shape: tuple[int, ...]) -> np.ndarray:
        """A variable's value. The parts of a partitioned one are joined."""
        paths = [f"{scope}/{name}" for scope in scopes]
        return self._value(next((path for path in paths if path in self._shapes), paths[0]), shape)

    def shared_table(self, name: str, shape: tuple[int, ...]) -> np.ndarray:
        """A shared embedding, which lies in the scope of whatever read it first."""
        endings = (f"/{name}", f"/{name}/embedding_weights")
        return self._value(next((path for path in sorted(self._shapes) if f"/{path}".endswith(endings)), name), shape)

    def _value(self, path: str, shape: tuple[int, ...]) -> np.ndarray:
        found = self._shapes.get(path)
        if found != list(shape):
            got = "has none" if found is None else f"has the shape {show_shape(found)}"
            raise ModelError(
                f"The model needs a variable {path!r} of shape {show_shape(shape)}, but {self.checkpoint} {got}. "
                "Build the Estimator with the columns, vocabularies and sizes that it was trained with."
            )
        with checkpoint_errors.explained(self.checkpoint):
            return self._stored.get_tensor(path)


def is_convertible(estimator: object) -> bool:
    """Whether an Estimator is a DNN, linear or combined model."""
    model = model_behind(estimator)
    return isinstance(model, CannedModel) and all(
        type(part.network) in (networks.Deep, networks.Linear) for part in model.parts
    )


def numeric_predictions(predictions: dict[Any, Any]) -> dict[str, np.ndarray | tf.Tensor]:
    """The predictions that are numbers and depend on the row, under the names that an export gives them."""
    chosen = {}
    for key, value in predictions.items():
        path = key if isinstance(key, tuple) else (key,)
        if tf.as_dtype(value.dtype) != tf.string and path[-1] != PredictionKeys.ALL_CLASS_IDS:
            chosen["/".join(path)] = value
    return chosen


def _head(head: Any) -> dict[str, formulas.Formula]:
    def predict(logits: tf.Tensor) -> dict[str, Any]:
        return numeric_predictions(
            head.create_estimator_spec(features={}, mode=ModeKeys.PREDICT, logits=logits).predictions
        )

    return formulas.translate_each(predict, tf.TensorSpec([None, head.logits_dimension]), "The head")


def _deep_terms(given: Sequence[FeatureColumn], reader: Reader) -> list[Term]:
    return [
        Term(
            column.name, reader.dense(column), (f"{_DEEP_INPUTS}/{column.name}", f"{_DEEP_INPUTS}/{scope_name(column)}")
        )
        for column in given
    ]


def _linear_terms(given: Sequence[FeatureColumn], reader: Reader) -> list[Term]:
    old_style = first_old_style(given) is not None
    terms, uses = [], collections.Counter[str]()
    for column in given:
        described = reader.read(column)
        # The 1.x layers name a scope after a shared table, and number its further uses.
        scope = tf_private.scope_in_1x_layers(column) if old_style else scope_name(column)
        numbered = f"{scope}_{uses[scope]}" if uses[scope] else scope
        uses[scope] += 1
        read = described if isinstance(described, columns.Dense) else reader.bag(column)
        terms.append(Term(column.name, read, (f"{LINEAR_SCOPE}/{numbered}",)))
    return terms


def _features(described: list[object], specs: dict[str, tf.TensorSpec]) -> dict[str, Feature]:
    """Where several columns read one feature, it has the categorical one's type and the numeric one's shape."""
    dtypes, shapes = {}, {}
    for column in described:
        if isinstance(column, columns.Numbers):
            shapes[column.key] = column.shape
            if column.key not in dtypes or column.dtype != "float32":
                dtypes[column.key] = column.dtype
    for column in described:
        if isinstance(column, columns.Crossed):
            for key in (part for part in column.parts if isinstance(part, str)):
                holds_integers = specs[key].dtype.is_integer if key in specs else key in shapes
                dtypes[key] = "int64" if holds_integers else "string"
    for column in described:
        if isinstance(column, columns.Identity | columns.Vocabulary | columns.Hashed):
            dtypes[column.key] = column.dtype
        elif isinstance(column, columns.Bag):
            dtypes[str(column.weight_key)] = "float32"
    return {key: Feature(dtypes[key], shapes.get(key)) for key in sorted(dtypes)}


def width(column: columns.Dense) -> int:
    """How many numbers a dense column gives for each row."""
    if isinstance(column, columns.Numbers):
        return math.prod(column.shape)
    return column.dimension if isinstance(column, columns.Embedded) else column.bag.ids.size

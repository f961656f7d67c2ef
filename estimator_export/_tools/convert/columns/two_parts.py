"""A canned Estimator in two Keras models, cut after the string work, since a converted file has no strings."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from estimator_export._base.checks import compare
from estimator_export._base.tensor_types import KerasModel
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import Shape
from estimator_export._tools.convert.columns import column_json
from estimator_export._tools.feature_columns import columns
from estimator_export._tools.feature_columns.columns import MISSING
from estimator_export._tools.keras import keras3
from estimator_export._tools.keras.canned import network
from estimator_export._tools.keras.canned.conversion import Canned, Features
from estimator_export._tools.keras.canned.preparation import Preparation
from estimator_export._tools.keras.keras3 import Symbolic


class TwoParts:
    """`numeric(prepare(features))` gives what the model of `to_keras` does, and is checked in the same way.

    Attributes:
        numeric: A model of dense, numeric ops. It takes a dict by input name.
        preparations: For each of its inputs, how features become it, as data for JSON.
    """

    def __init__(self, canned: Canned) -> None:
        self.canned = canned
        inputs = _Inputs(Preparation(canned.blueprint.features))
        predictions = network.predictions(canned.blueprint, inputs)
        self.numeric, self.preparations = keras3.functional(inputs.tensors, predictions), inputs.preparations
        self._strings = keras3.functional(inputs.features.inputs, inputs.sources)
        self.check(self.numeric, "The Keras model", compare.TOLERANCE)

    def prepare(self, features: Features) -> Feeds:
        """The numeric part's inputs for dense or sparse features. Ids and weights are `[batch, n]`, for n from 1 up."""
        prepared = {name: np.asarray(value) for name, value in self._strings(self.canned.used(features)).items()}
        for name, value in prepared.items():
            if not value.shape[1]:  # No row has a value, and not every runtime takes an empty tensor.
                prepared[name] = np.full((len(value), 1), self.preparations[name]["padding"], value.dtype)
        return prepared

    def check(self, numeric: Callable[[Feeds], Feeds], title: str, tolerance: float) -> None:
        """Raises `ExportError` unless a copy of the numeric part gives the Estimator's answers."""
        self.canned.check(lambda features: numeric(self.prepare(features)), title, tolerance)

    def by_feature(self) -> KerasModel:
        """The numeric part with its inputs under their features' keys, which may hold what an input's name cannot."""
        inputs = {self.preparations[name]["feature"]: tensor for name, tensor in self.numeric.input.items()}
        return keras.Model(inputs, self.numeric.output)


class _Inputs:
    """Makes a `keras.Input` for everything that the numeric part asks for.

    Attributes:
        sources: For each input, the same tensor as it is made of the `features`.
    """

    def __init__(self, features: Preparation) -> None:
        self.features = features
        self.tensors: dict[str, Symbolic] = {}
        self.sources: dict[str, Symbolic] = {}
        self.preparations: dict[str, dict[str, Any]] = {}
        self._kinds: dict[str, object] = {}

    def numbers(self, column: columns.Numbers) -> Symbolic:
        how = {"kind": "numeric", "feature": column.key}
        return self._input(column.key, column.dtype, column.shape, how, self.features.numbers(column))

    def weights(self, key: str) -> Symbolic:
        return self._input(key, "float32", (None,), column_json.of_weights(key), self.features.weights(key))

    def ids(self, column: columns.Ids) -> Symbolic:
        name = column.name if isinstance(column, columns.Crossed) else getattr(column, "key", "")
        how = {**column_json.of_ids(column), "padding": MISSING}
        return self._input(f"{name}_ids", "int64", (None,), how, self.features.ids(column))

    def _input(self, wanted: str, dtype: str, shape: Shape, how: dict[str, Any], source: Symbolic) -> Symbolic:
        name, kind = columns.plain_name(wanted), (dtype, shape, how)
        while self._kinds.setdefault(name, kind) != kind:
            name += "_"
        if name not in self.tensors:
            self.tensors[name] = keras.Input(shape, dtype=dtype, name=name)
            self.sources[name], self.preparations[name] = source, how
        return self.tensors[name]

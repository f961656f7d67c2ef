"""The graph that a model is read from, whatever form the model came in."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.models.inlined import feature_places
from estimator_export._base.models.inlined.feature_places import Place
from estimator_export._base.models.inlined.feature_samples import Sample, Sampler
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.messages import GraphDef
from estimator_export.errors import ConfigError


@dataclasses.dataclass(frozen=True)
class Source:
    """The numeric part of a loaded graph.

    Attributes:
        outputs: The tensors of its predictions, by key.
        real: The user's own batch.
        structure: The features' names, nested as the model took them, if that was not in a dict.
    """

    flat: FlatGraph
    places: list[Place]
    outputs: dict[str, str]
    real: Sample | None
    training_graph: GraphDef | None = None
    structure: Any = None

    @classmethod
    def of(
        cls, flat: FlatGraph, feeds: Mapping[str, str], fetches: Mapping[str, str], request: Feeds | None
    ) -> "Source":
        """The part from `feeds` and the features to `fetches` or, without those, to the numeric predictions."""
        outputs = dict(fetches) or _predictions(flat, feeds)
        places = feature_places.find(flat, list(outputs.values()), feeds)
        if not places:
            raise ConfigError("The model's outputs depend on no feature. Name its inputs with --feed (feeds=).")
        real = Sampler(flat, places, outputs.values()).of_request(request) if request else None
        return cls(flat, [_with_shape(place, real) for place in places], outputs, real)

    def packed(self, features: dict[str, Any]) -> Any:
        """Some features by name, as the model takes them."""
        if self.structure is None or set(tf.nest.flatten(self.structure)) != features.keys():
            return features
        return tf.nest.map_structure(features.get, self.structure)


def _predictions(flat: FlatGraph, feeds: Mapping[str, str]) -> dict[str, str]:
    """The outputs that are numbers and that weights go into. That leaves out labels, keys and lists of all classes."""
    outputs = {key: info.name for key, info in flat.signature.outputs.items()}
    places = feature_places.find(flat, list(outputs.values()), feeds)
    weighted = feature_places.weighted_nodes(flat, outputs.values(), places, by_value=True)
    learned = {key: name for key, name in outputs.items() if flat.tensor(name).op.name in weighted} or outputs
    return {key: name for key, name in learned.items() if flat.tensor(name).dtype != tf.string} or learned


def _with_shape(place: Place, real: Sample | None) -> Place:
    """A Keras input needs a rank, and a batch axis."""
    shape = place.spec.shape
    if shape.rank is None and real:
        shape = tf.TensorShape([None, *np.shape(real.features[place.name])[1:]][: np.ndim(real.features[place.name])])
    if shape.rank is None:
        raise ConfigError(
            f"The model declares no shape for its input {place.name!r}. Show it with real instances (probe=, "
            "--json-instances)."
        )
    if shape.rank == 0 and place.spec.dtype != tf.string:
        raise ConfigError(
            f"The model's input {place.name!r} is one value for a whole batch, which a Keras model cannot take. "
            f"Pin it: --set {place.name}=VALUE (constants=)."
        )
    if shape.rank == 0 or (place.is_sparse and shape.rank != 2):
        raise ConfigError(
            f"The model's input {place.name!r} is not a row of values for each instance. Start the model at a later "
            "tensor, with --feed (feeds=)."
        )
    return dataclasses.replace(place, spec=tf.TensorSpec(shape, place.spec.dtype))

"""Where the order of a model's layers says which of the scopes `dense`, `dense_1`, ... is whose.

Keras numbers layers as they are made. Two branches can be written in either order, so their numbers say nothing. Layers
that feed one another are made in that order, and then it does not matter which number each side starts from.
"""

import itertools
import re
from collections.abc import Sequence

from estimator_export._base import keras_private
from estimator_export._base.graph.graph import walk
from estimator_export._tools.keras.weights.layers import Layer, number
from estimator_export._tools.keras.weights.sources import StoredLayer


def pairs(layers: Sequence[Layer], sources: Sequence[StoredLayer]) -> dict[Layer, StoredLayer]:
    """A source for each of some layers that all fit them all, or nothing if their order leaves a doubt."""
    if len(set(layers)) != len(sources) or len(layers) != len(sources) or len(layers) < 2:
        return {}
    layers = sorted(layers, key=lambda layer: [number(one) or 0 for one in layer.lineage])
    if not all(_feeds(first, second) for first, second in itertools.pairwise(layers)):
        return {}
    if not _are_numbered_as(layers[0], sources):
        return {}
    return dict(zip(layers, sorted(sources, key=lambda source: _words(source.name)), strict=True))


def _words(name: str) -> list[tuple[str, int]]:
    """The words of a name, each with the number that follows it, or 0."""
    return [(word.lower(), int(digits or 0)) for word, digits in re.findall(r"([^/_]+)(?:_(\d+)(?![^/_]))?", name)]


def _are_numbered_as(layer: Layer, sources: Sequence[StoredLayer]) -> bool:
    """Whether some names differ in nothing but the numbers after the automatic name of a layer, or of one around it."""
    automatic = {_words(one.name)[-1][0] for one in layer.lineage if number(one) is not None}
    for column in itertools.zip_longest(*(_words(source.name) for source in sources), fillvalue=("", 0)):
        words = {word for word, _ in column}
        if len(set(column)) > 1 and not (len(words) == 1 and words <= automatic):
            return False
    return True


def _feeds(first: Layer, second: Layer) -> bool:
    """Whether one layer was made before another, by Keras's numbers, and also computes that one's input."""
    holder = first.model
    for one, other in zip(first.lineage, second.lineage, strict=False):
        if one is not other:
            earlier, later = number(one), number(other)
            if type(one) is not type(other) or earlier is None or later is None or earlier >= later:
                return False
            return one.name in _upstream(holder, other.name) and other.name not in _upstream(holder, one.name)
        holder = one
    return False


def _upstream(model: object, name: str) -> set[str]:
    """The layers that a layer's input comes from. A subclassed model shows none."""
    inputs: dict[str, list[str]] = {}
    for call in keras_private.layer_calls(model):
        names = map(keras_private.layer_name, keras_private.arguments_of(call))
        inputs.setdefault(keras_private.layer_of(call).name, []).extend(names)
    return set(walk(inputs.get(name, ()), lambda layer: inputs.get(layer, ())))

"""One signature of the old export, with the values of its inner tensors for one sample."""

import functools
from collections.abc import Collection, Iterable, Mapping

import numpy as np
import tensorflow as tf

from estimator_export._base.graph import ops, weights
from estimator_export._base.graph.graph import in_order, node_name, reading_values
from estimator_export._base.models.inlined import feature_places
from estimator_export._base.models.inlined.feature_samples import Sample, Sampler
from estimator_export._base.models.inlined.flat_graph import FlatGraph
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.messages import NodeDef
from estimator_export.export.replacing.successor import first_operands


class OldGraph:
    """The part of a signature that follows its features.

    Args:
        feeds: Tensors that the user has named as features.
        request: The user's own batch, if there is one.

    Attributes:
        weighted: The nodes that depend on the old weights.
    """

    def __init__(self, flat: FlatGraph, feeds: Mapping[str, str], request: Feeds | None) -> None:
        self.flat, self._request = flat, request
        self.outputs = {key: info.name for key, info in flat.signature.outputs.items()}
        self.places = feature_places.find(flat, list(self.outputs.values()), feeds)
        self._fed = feature_places.fed(self.places)
        self.path = flat.scope.upstream(self.outputs.values(), self._fed)
        self._in_order = in_order(self.path)
        self._weights = weights.holders(flat.graph, self.path)
        self.weighted = weights.dependents(flat.graph, self.path)
        self._sampler = Sampler(flat, self.places, self.outputs.values())
        self._values: dict[str, np.ndarray] = {}

    @functools.cached_property
    def sample(self) -> Sample:
        """A synthetic one if the graph takes any, since no two of its features are alike."""
        real = self._sampler.of_request(self._request) if self._request else None
        samples = self._sampler.samples(real)
        return samples[min(bool(real), len(samples) - 1)]

    def values(self, tensors: Collection[str]) -> dict[str, np.ndarray]:
        """Some tensors' values for the sample."""
        if missing := [tensor for tensor in tensors if tensor not in self._values]:
            self._values |= self._sampler.run(missing, self.sample)
        return {tensor: self._values[tensor] for tensor in tensors}

    def numbers(self, nodes: Collection[str]) -> list[str]:
        """The results of some nodes that are batches of numbers, each after those that it is computed from."""
        inside = self.flat.scope.inside_control_flow
        names = (name for name in self._in_order if name in nodes and name not in inside)
        tensors = (tensor for name in names for tensor in self._results(name))
        return [one.name for one in tensors if (one.dtype.is_floating or one.dtype.is_integer) and one.shape.rank != 0]

    def prepared_from(self, tensors: Iterable[str]) -> set[str]:
        """The nodes whose values are computed from some tensors, and from no weight."""
        return weights.prepared(self.flat.graph, self.path, self.weighted, tensors)

    def first_operands(self) -> list[np.ndarray]:
        """What the first layers are given."""
        names = first_operands(self.flat.graph, self.path, self.weighted, self._fed)
        return list(self.values([name for name in names if self.flat.tensor(name).dtype.is_numeric]).values())

    def weights_left(self, replaced: Collection[str]) -> set[str]:
        """The old weights that the outputs still need when some tensors come from elsewhere."""
        return self._path_without(replaced).keys() & self._weights

    def bypassing(self, replaced: Collection[str], *, keeps_later_layers: bool) -> list[str]:
        """The outputs that old layers would still compute from the features, when some tensors come from elsewhere.

        Args:
            keeps_later_layers: Whether old layers may go on from those tensors, as a CRF does from the logits.
        """
        scope, path = self.flat.scope, self._path_without(replaced)
        old = set(scope.downstream(self.weights_left(replaced), path))
        if keeps_later_layers:
            old = old.intersection(scope.after(self._fed, path)).difference(scope.after(replaced, path))
        reached = set(scope.downstream(old, path))
        return [key for key, tensor in self.outputs.items() if node_name(tensor) in reached and tensor not in replaced]

    def is_past_the_layers(self, tensor: str) -> bool:
        """Whether no further weight meets a tensor's values."""
        path = self._path_without([tensor])
        others = self.flat.scope.downstream(self.weights_left([tensor]), path)
        return set(others).isdisjoint(self.flat.scope.after([tensor], reading_values(path)))

    def _path_without(self, replaced: Collection[str]) -> dict[str, NodeDef]:
        return self.flat.scope.upstream(self.outputs.values(), [*self._fed, *replaced])

    def _results(self, name: str) -> list[tf.Tensor]:
        """A fused normalization has further outputs, for its own bookkeeping."""
        op = self.flat.op(name)
        return op.outputs[:1] if op.type.startswith(ops.KEEP_BOOKS) else op.outputs

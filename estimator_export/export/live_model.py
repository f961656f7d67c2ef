"""The model that an export was traced from, called eagerly so that the check can compare the two."""

import dataclasses
import weakref
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from estimator_export._base.checks import ties
from estimator_export._base.graph import state
from estimator_export._base.graph.findings import Fault, Finding
from estimator_export._base.runtime import variables
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import Signature, shape_from_proto, show_names
from estimator_export.errors import Error, RequestError, first_line
from estimator_export.translator.endpoint import Endpoint

_SHAKES = 32


class LiveEndpoints:
    """A `LiveModel`. Make it before the export is loaded, so that no copy of a weight adds to that peak."""

    def __init__(self, endpoints: Mapping[str, Endpoint], weights: list[tf.Variable]) -> None:
        self._endpoints = endpoints
        self._weights = [weakref.ref(weight) for weight in weights]  # An adapter may release those that it made.
        self._digests = [(weight.name, variables.digest(_array(weight.value()))) for weight in weights]

    def wrong_variables(self, model: Model) -> Finding | None:
        """Finds the live variables whose values the loaded export does not hold."""
        names = [name for name, node in model.description.graph.top.nodes.items() if node.op == "VarHandleOp"]
        loaded = {variables.digest(value) for _, value in variables.loaded(model, names)}
        if not (differing := [name for name, digest in self._digests if digest not in loaded]):
            return None
        return Finding(
            Fault.WRONG_STATE,
            f"After loading, the export does not hold the model's values for {show_names(differing)}.",
            ("Something assigns them when the export is initialised, or changed them while it was written.",),
        )

    def answers(self, model: Model, signature: Signature, feeds: Feeds) -> Feeds:
        """The live model's answers.

        Raises:
            RequestError: It refuses the batch.
        """
        return self._call(self._endpoints[signature.key], model, signature, feeds)

    def shaken_answers(self, model: Model, signature: Signature, feeds: Feeds) -> list[Feeds]:
        """The answers under several roundings of the predictions. They differ where scores are all but tied."""
        endpoint, noise = self._endpoints[signature.key], np.random.default_rng(0)
        if not (outputs := endpoint.outputs):
            return []

        def shaken(tensor: tf.Tensor) -> tf.Tensor:
            return tensor * noise.normal(1, ties.ROUNDING, tensor.shape) if tensor.dtype.is_floating else tensor

        rounded = dataclasses.replace(endpoint, outputs=lambda results: outputs(tf.nest.map_structure(shaken, results)))
        try:
            return [self._call(one, model, signature, feeds) for one in (endpoint, *[rounded] * _SHAKES)]
        except RequestError:
            return []

    def _call(self, endpoint: Endpoint, model: Model, signature: Signature, feeds: Feeds) -> Feeds:
        """Calls the live model, and leaves its variables as they were."""
        # The export names its variables anew, so their shapes say which live ones a call may change.
        written = state.written(model.description, *signature.tensors).values()
        shapes = {shape_from_proto(node.attr["shape"].shape) if "shape" in node.attr else None for node in written}
        any_shape = any(shape is None or None in shape for shape in shapes)
        weights = (weight for reference in self._weights if (weight := reference()) is not None)
        before = [(weight, weight.value()) for weight in weights if any_shape or tuple(weight.shape) in shapes]
        specs, values = endpoint.preprocessor.specs, endpoint.preprocessor.defaults | feeds
        try:
            results = endpoint({name: tf.constant(value, specs[name].dtype) for name, value in values.items()})
        except (Error, tf.errors.OpError) as error:
            raise RequestError(first_line(error)) from error
        finally:
            for weight, value in before:
                weight.assign(value)
        return {name: _array(tensor) for name, tensor in results.items()}


def _array(tensor: tf.Tensor) -> np.ndarray:
    return np.asarray(tensor, tensor.dtype.as_numpy_dtype)  # Unlike `numpy()`, this does not copy numbers.

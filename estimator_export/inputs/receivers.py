"""Receivers: what a `serving_input_fn` returns. They pair a request's tensors with the model's features."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from estimator_export._base.tensor_types import Feature, Tensors
from estimator_export.errors import ConfigError
from estimator_export.inputs import advice

BARE_FEATURE = "feature"
BARE_INPUT = "input"

# TensorFlow saves only the collections whose key is a string, so this one never reaches an export.
_PASSTHROUGH_COLLECTION = ("estimator_export", "passthrough")


class _Fields(NamedTuple):
    features: Any
    receiver_tensors: dict[str, Any]
    receiver_tensors_alternatives: dict[str, dict[str, Any]] | None


class Receiver(_Fields):
    """The three fields of tf.estimator's receivers, with `passthrough` beside the tuple. Features are not checked."""

    passthrough: dict[str, Any]
    _builder: Any = None

    def __new__(
        cls,
        features: Tensors | None,
        receiver_tensors: Any,
        receiver_tensors_alternatives: Any = None,
        *,
        passthrough: Mapping[str, tf.Tensor] | None = None,
    ) -> "Receiver":
        inputs = _request_tensors(receiver_tensors, "receiver_tensors")
        alternatives = _alternatives(receiver_tensors_alternatives)
        self = super().__new__(cls, cls._checked_features(features), inputs, alternatives)
        if passthrough is not None and not isinstance(passthrough, Mapping):
            raise ConfigError(f"A receiver's passthrough must be a dict of tensors, got {advice.kind(passthrough)}.")
        self.passthrough = named_tensors(dict(passthrough or {}), "passthrough", BARE_INPUT)
        if self.passthrough and not tf.executing_eagerly():
            tf.compat.v1.add_to_collection(_PASSTHROUGH_COLLECTION, self.passthrough)
        return self

    @staticmethod
    def _checked_features(features: Tensors) -> Any:
        return features

    @classmethod
    def _make(cls, iterable: Any) -> "Receiver":  # type: ignore[override]
        return cls(*iterable)

    def _replace(self, **changes: object) -> "Receiver":
        return type(self)(**{**self._asdict(), "passthrough": self.passthrough, **changes})


class ServingInputReceiver(Receiver):
    """A request's tensors, and the dict of features that the model gets from them.

    Args:
        features: A dict of tensors for the model. A bare tensor becomes `{"feature": tensor}`.
        receiver_tensors: A flat dict of the placeholders that a request feeds. A bare one becomes `{"input": tensor}`.
        receiver_tensors_alternatives: Other named groups of tensors that a request may feed instead. Each group gets
            signatures of its own.
        passthrough: Tensors to copy to the outputs, by name. The model never sees them.

    Examples:
        >>> def serving_input_fn():
        ...     miles = tf.compat.v1.placeholder(tf.float32, [None])
        ...     return ee.ServingInputReceiver({"km": miles * 1.5}, {"miles": miles})
        >>> ee.to_tf_function(serving_input_fn)(miles=tf.constant([2.0]))["km"].numpy().tolist()
        [3.0]
    """

    @staticmethod
    def _checked_features(features: Tensors | None) -> Any:
        return named_tensors(features, "features", BARE_FEATURE, key_types=(str, int))


class TensorServingInputReceiver(Receiver):
    """A `ServingInputReceiver` for a model that takes one bare tensor as its features.

    Args:
        features: The tensor for the model.
        receiver_tensors: The placeholders that a request feeds: a flat dict, or one, which is named `input`.
        receiver_tensors_alternatives: As for `ServingInputReceiver`.
        passthrough: As for `ServingInputReceiver`.

    Examples:
        >>> def serving_input_fn():
        ...     miles = tf.compat.v1.placeholder(tf.float32, [None])
        ...     return ee.TensorServingInputReceiver(miles * 1.5, {"miles": miles})
        >>> with tf.Graph().as_default():
        ...     print(serving_input_fn().features.shape)
        (None,)
    """

    @staticmethod
    def _checked_features(features: Tensors) -> tf.Tensor:
        if not _is_tensor(features):
            raise ConfigError(
                f"TensorServingInputReceiver: features must be a Tensor, SparseTensor or RaggedTensor, got "
                f"{advice.kind(features)}. For a dict of features, use ServingInputReceiver."
            )
        return features


def built_by(builder: Any, receiver: Receiver) -> Receiver:
    """Records what `builder_of` gives. The receiver's public attributes are tf.estimator's, and `passthrough`."""
    receiver._builder = builder
    return receiver


def builder_of(receiver: Any) -> Any:
    """The `ServingInputFn` that made a receiver, if one did. It may have been called from the user's own function."""
    return receiver._builder if isinstance(receiver, Receiver) else None


def graph_passthrough() -> dict[str, tf.Tensor]:
    """The passthrough of the receiver last built in the default graph, for code that only sees the features."""
    recorded = tf.compat.v1.get_collection(_PASSTHROUGH_COLLECTION)
    return dict(recorded[-1]) if recorded else {}


def _is_tensor(value: object) -> bool:
    if isinstance(value, tf.Tensor | tf.SparseTensor | tf.RaggedTensor):
        return True
    try:  # As in tf.estimator, a wrapper such as a labelled tensor passes if TensorFlow can convert it.
        return hasattr(value, "tensor") and tf.is_tensor(tf.convert_to_tensor(value))
    except (TypeError, ValueError):
        return False


def _alternatives(groups: Any) -> dict[str, dict[str, Any]] | None:
    if groups is None:
        return None
    if not isinstance(groups, Mapping):
        raise ConfigError(
            f"receiver_tensors_alternatives must be a dict of named groups of tensors, got {advice.kind(groups)}."
        )
    return {name: _request_tensors(group, f"receiver_tensors_alternatives[{name!r}]") for name, group in groups.items()}


def _request_tensors(tensors: Any, location: str) -> dict[str, Feature]:
    named = named_tensors(tensors, location, BARE_INPUT)
    if "b64" in named:
        raise ConfigError(f"{location} has an input named 'b64'. {advice.b64_is_json_only()}")
    return named


def named_tensors(
    tensors: object, location: str, bare_name: str, key_types: tuple[type, ...] = (str,)
) -> dict[Any, Any]:
    """A checked dict of tensors, in which a bare tensor gets `bare_name`."""
    if tensors is None:
        raise ConfigError(f"{location} must be defined: expected a tensor or a dict of tensors, got None.")
    if not isinstance(tensors, Mapping):
        _check_tensor(tensors, location, bare_name)
        return {bare_name: tensors}
    for name, tensor in tensors.items():
        if not isinstance(name, key_types):
            raise ConfigError(f"{location} keys must be strings, got {name!r}.")
        _check_tensor(tensor, f"{location}[{name!r}]", name)
    return tensors if isinstance(tensors, dict) else dict(tensors)


def _check_tensor(value: object, location: str, name: Any) -> None:
    if _is_tensor(value):
        return
    problem = f"{location} must be a Tensor, SparseTensor or RaggedTensor, got {advice.kind(value)}."
    if isinstance(value, Mapping) and "b64" in value:
        raise ConfigError(f"{problem} {advice.b64_is_json_only(str(name))}")
    if isinstance(value, Mapping):
        raise ConfigError(f"{problem} A signature is flat: give each tensor a top-level name of its own.")
    if isinstance(value, list | tuple):
        raise ConfigError(f"{problem} One tensor holds the whole batch; give different tensors different names.")
    raise ConfigError(problem)

"""Receivers that take labels too, for exporting a training or evaluation graph."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from estimator_export._base.tensor_types import Feature, Tensors
from estimator_export.errors import ConfigError
from estimator_export.inputs.classic import build_raw_serving_input_receiver_fn


class SupervisedInputReceiver(NamedTuple):
    """A model's features and labels, and the placeholders that they come from."""

    features: Tensors
    labels: Tensors
    receiver_tensors: Mapping[str, Feature]


def build_raw_supervised_input_receiver_fn(
    features: Tensors, labels: Tensors, default_batch_size: int | None = None
) -> Callable[[], SupervisedInputReceiver]:
    """A receiver function with a placeholder shaped like each feature and label.

    Args:
        features: a dict of example tensors, or one, which is fed as `input`.
        labels: a dict of example tensors, or one, which is fed as `label`.
        default_batch_size: the placeholders' first dimension.

    Returns:
        A function for the training or evaluation mode in `Estimator.experimental_export_all_saved_models`.

    Examples:
        >>> features, labels = {"km": tf.constant([1.0])}, tf.constant([3.0])
        >>> receiver_fn = ee.estimator.experimental.build_raw_supervised_input_receiver_fn(features, labels)
        >>> with tf.Graph().as_default():
        ...     print(sorted(receiver_fn().receiver_tensors))
        ['km', 'label']
    """
    named_features = features if isinstance(features, dict) else {"input": features}
    named_labels = labels if isinstance(labels, dict) else {"label": labels}
    if shared := sorted(named_features.keys() & named_labels.keys()):
        raise ConfigError(f"Features and labels share one signature, so they need different names. Both have {shared}.")
    raw_fn = build_raw_serving_input_receiver_fn({**named_features, **named_labels}, default_batch_size)

    def supervised_input_receiver_fn() -> SupervisedInputReceiver:
        fed = raw_fn().receiver_tensors
        return SupervisedInputReceiver(
            {name: fed[name] for name in features} if isinstance(features, dict) else fed["input"],
            {name: fed[name] for name in labels} if isinstance(labels, dict) else fed["label"],
            fed,
        )

    return supervised_input_receiver_fn

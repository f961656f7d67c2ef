"""The parts from which libraries make exporters and receivers of their own."""

from collections.abc import Callable, Mapping

import tensorflow as tf

from estimator_export._base.tensor_types import Feature
from estimator_export.estimator import LatestExporter
from estimator_export.estimator._graphs import read_input
from estimator_export.estimator.experimental import build_raw_supervised_input_receiver_fn
from estimator_export.estimator.export import ServingInputReceiver
from estimator_export.inputs.receivers import named_tensors

_BARE_NAMES = {"feature": "feature", "label": "label", "receiver_tensor": "input"}


class SavedModelExporter(LatestExporter):
    """Exports whenever it is asked to, and deletes nothing."""

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: Callable[[], object],
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, exports_to_keep=None)


class UnsupervisedInputReceiver(ServingInputReceiver):
    """The receiver of a training or evaluation graph that takes no labels."""


def build_supervised_input_receiver_fn_from_input_fn(
    input_fn: Callable[..., object], **input_fn_args: object
) -> Callable[[], tuple]:
    """A receiver function whose placeholders are like the features and labels that `input_fn` gives."""
    with tf.Graph().as_default():
        features, labels, _ = read_input(input_fn(**input_fn_args))
    return build_raw_supervised_input_receiver_fn(features, labels)


def wrap_and_check_input_tensors(
    tensors: tf.Tensor, field_name: str, allow_int_keys: bool = False
) -> dict[str | int, Feature]:
    """A dict of tensors. A bare one gets the usual name for a `feature`, a `label` or a `receiver_tensor`."""
    key_types = (str, int) if allow_int_keys else (str,)
    return named_tensors(tensors, field_name, _BARE_NAMES.get(field_name, field_name), key_types)

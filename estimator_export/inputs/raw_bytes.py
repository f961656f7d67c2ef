"""`Bytes`: a binary value with the user's own decoder."""

import dataclasses
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from estimator_export.errors import ConfigError
from estimator_export.inputs import advice
from estimator_export.inputs.base import Input, check_field
from estimator_export.inputs.mapping import map_instances


@dataclasses.dataclass(frozen=True)
class Bytes(Input):
    """Bytes, sent as `{"b64": ...}`, that a function of yours turns into a feature: audio, for example.

    Args:
        decode: A function of TensorFlow ops from one instance's bytes, a scalar string, to a tensor.
            All the instances of a batch must give the same shape. Training can map it over its files.
        field: The request's key. It defaults to the feature's name.

    Examples:
        >>> sound = ee.Bytes(lambda data: tf.io.decode_raw(data, tf.uint8), field="sound_bytes")
        >>> request = ee.to_tf_function(ee.build_serving_input_fn({"sound": sound}))
        >>> request(sound_bytes=tf.constant([b"abc"]))["sound"].numpy().tolist()
        [[97, 98, 99]]
    """

    decode: Callable[[tf.Tensor], Any]
    _: dataclasses.KW_ONLY
    field: str | None = None

    def __post_init__(self) -> None:
        if not callable(self.decode):
            raise ConfigError(f"Bytes: decode must be a function of one value's bytes, got {advice.kind(self.decode)}.")
        if self.field is not None:
            check_field(self.field, "Bytes")

    def to_feature(self, batch: tf.Tensor) -> tf.Tensor:
        return map_instances(self.decode, batch, "decode", self.field)

    def sample(self, count: int) -> None:
        return None

"""A training run's checkpoints. An export's variables are read by `runtime.variables`."""

import numpy as np
import tensorflow as tf

from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import Signature
from estimator_export._tools.verify.sides.base import Side, Weights
from estimator_export.errors import ConfigError, ModelError


class Checkpoint(Side):
    """A training run's variables, which can be read and not called."""

    answers = False

    def __init__(self, name: str, path: str) -> None:
        self.name, self.signature = name, Signature(name, {}, {})
        state = tf.train.get_checkpoint_state(path) if tf.io.gfile.isdir(path) else None
        self.checkpoint = tf.train.latest_checkpoint(path) if tf.io.gfile.isdir(path) else path
        if not self.checkpoint:
            raise ModelError(f"{name} has no checkpoint in {path}. Train the model first.")
        self.earlier = [old for old in (state.all_model_checkpoint_paths if state else ()) if old != self.checkpoint]

    def identity(self) -> str:
        return f"checkpoint {self.checkpoint}, of which only the weights are compared"

    def run(self, feeds: Feeds) -> Feeds:
        raise ConfigError(f"{self.name} is a checkpoint, which gives no answers.")

    def weights(self) -> Weights:
        return read_checkpoint(self.checkpoint)


def read_checkpoint(checkpoint: str) -> Weights:
    """Every tensor of a checkpoint."""
    try:
        reader = tf.train.load_checkpoint(checkpoint)
        return {name: np.asarray(reader.get_tensor(name)) for name in sorted(reader.get_variable_to_shape_map())}
    except (tf.errors.OpError, ValueError) as error:
        raise ModelError(f"The checkpoint {checkpoint} is missing or damaged.") from error

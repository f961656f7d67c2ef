"""A training run's checkpoints. An export's variables are read by `runtime.variables`."""

import numpy as np
import tensorflow as tf

from estimator_export._base.models import checkpoint_errors
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import Signature
from estimator_export._tools.verify.sides.base import Side, Weights
from estimator_export.errors import ConfigError, ModelError
from estimator_export.estimator._saving import checkpoints


class Checkpoint(Side):
    """A training run's variables, which can be read and not called."""

    answers = False

    def __init__(self, name: str, path: str) -> None:
        self.name, self.signature = name, Signature(name, {}, {})
        is_folder = tf.io.gfile.isdir(path)
        self.checkpoint = (checkpoints.latest(path) if is_folder else path) or ""
        if not self.checkpoint:
            raise ModelError(f"{name} has no checkpoint in {path}. Train the model first.")
        self.earlier = [old for old in (checkpoints.listed(path) if is_folder else ()) if old != self.checkpoint]

    def identity(self) -> str:
        return f"checkpoint {self.checkpoint}, of which only the weights are compared"

    def run(self, feeds: Feeds) -> Feeds:
        raise ConfigError(f"{self.name} is a checkpoint, which gives no answers.")

    def weights(self) -> Weights:
        return read_checkpoint(self.checkpoint)


def read_checkpoint(checkpoint: str) -> Weights:
    """Every tensor of a checkpoint."""
    with checkpoint_errors.explained(checkpoint):
        reader = tf.train.load_checkpoint(checkpoint)
        return {name: np.asarray(reader.get_tensor(name)) for name in sorted(reader.get_variable_to_shape_map())}

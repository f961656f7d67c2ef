"""A training run's checkpoints. An export's variables are read by `runtime.variables`."""

import numpy as np
import tensorflow as tf

from estimator_export._base.models import checkpoint_errors, training_graphs
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import Signature
from estimator_export._tools.verify.sides.base import Side, Weights
from estimator_export.errors import ConfigError
from estimator_export.estimator._saving import checkpoints


class Checkpoint(Side):
    """A training run's variables, which can be read and not called."""

    answers = False

    def __init__(self, name: str, path: str, checkpoint: str, moving_averages: bool | None = None) -> None:
        self._moving_averages = moving_averages
        self.name, self.signature = name, Signature(name, {}, {})
        is_folder = tf.io.gfile.isdir(path)
        self.checkpoint = checkpoint
        self.earlier = [old for old in (checkpoints.listed(path) if is_folder else ()) if old != self.checkpoint]

    def identity(self) -> str:
        return f"checkpoint {self.checkpoint}, of which only the weights are compared"

    def run(self, feeds: Feeds) -> Feeds:
        raise ConfigError(f"{self.name} is a checkpoint, which gives no answers.")

    def weights(self) -> Weights:
        """With no choice between the weights and their moving averages, it gives both."""
        stored = read_checkpoint(self.checkpoint)
        if self._moving_averages is None:
            return stored
        shapes = {name: value.shape for name, value in stored.items()}
        pairs, taken, _ = training_graphs.averages_in(self.checkpoint, shapes, are_wanted=self._moving_averages)
        averages = {average for _, average in pairs}
        return {name: stored[taken.get(name, name)] for name in stored if name not in averages}


def read_checkpoint(checkpoint: str) -> Weights:
    """Every tensor of a checkpoint, but for an iterator's state, which only a session can read."""
    with checkpoint_errors.explained(checkpoint):
        reader = tf.train.load_checkpoint(checkpoint)
        names = sorted(name for name, dtype in reader.get_variable_to_dtype_map().items() if dtype != tf.variant)
        return {name: np.asarray(reader.get_tensor(name)) for name in names}

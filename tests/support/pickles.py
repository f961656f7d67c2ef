"""Objects that users pickle. `python -m support.pickles FOLDER` records them for this release."""

import pickle
import sys
from pathlib import Path

import tensorflow as tf

from estimator_export import estimator
from estimator_export.legacy.contrib.hparams import HParams


def run_config():
    return estimator.RunConfig(
        model_dir="runs/a",
        tf_random_seed=7,
        save_checkpoints_steps=20,
        keep_checkpoint_max=2,
        session_config=tf.compat.v1.ConfigProto(intra_op_parallelism_threads=3),
    )


def tpu_run_config():
    tpu_config = estimator.v1.tpu.TPUConfig(iterations_per_loop=50, num_shards=8)
    return estimator.v1.tpu.RunConfig(tpu_config, model_dir="runs/b", save_checkpoints_secs=30)


def hparams():
    return HParams(rate=0.1, layers=[64, 32], optimizer="adam", shuffle=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True)
    for build in (run_config, tpu_run_config, hparams):
        (folder / f"{build.__name__}.pickle").write_bytes(pickle.dumps(build()))

"""What each release pickled still loads. `support/pickles.py` wrote the folders; never edit them."""

import inspect
import pickle

import pytest

from estimator_export import ConfigError
from support import pickles
from support.paths import DATA


@pytest.fixture(params=sorted((DATA / "pickles").iterdir()), ids=lambda folder: folder.name)
def load(request):
    return lambda name: pickle.loads((request.param / f"{name}.pickle").read_bytes())


def settings(config):
    return {name: value for name, value in inspect.getmembers(config) if name[0] != "_" and not callable(value)}


def test_a_run_config(load):
    config, fresh = load("run_config"), pickles.run_config()
    assert type(config) is type(fresh)
    assert (config.model_dir, config.tf_random_seed, config.save_checkpoints_steps) == ("runs/a", 7, 20)
    assert config.session_config.intra_op_parallelism_threads == 3
    assert settings(config) == settings(fresh)
    assert settings(config.replace(tf_random_seed=8)) == {**settings(fresh), "tf_random_seed": 8}


def test_a_tpu_run_config(load):
    config, fresh = load("tpu_run_config"), pickles.tpu_run_config()
    assert (type(config), type(config.tpu_config)) == (type(fresh), type(fresh.tpu_config))
    assert (config.model_dir, config.save_checkpoints_secs) == ("runs/b", 30)
    assert (config.tpu_config.iterations_per_loop, config.tpu_config.num_shards) == (50, 8)
    assert settings(config) == settings(fresh)


def test_hparams_keep_their_values_and_types(load):
    hparams = load("hparams")
    assert type(hparams) is type(pickles.hparams())
    assert hparams.values() == {"rate": 0.1, "layers": [64, 32], "optimizer": "adam", "shuffle": True}
    assert hparams.parse("layers=[8]").layers == [8]
    with pytest.raises(ConfigError, match="layers"):
        hparams.parse("layers=[wide]")

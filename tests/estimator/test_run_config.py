import json

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import estimator_export as ee
from estimator_export.estimator import RunConfig
from estimator_export.estimator._specs.cluster import task_of

CLUSTER = {"chief": ["c:1"], "worker": ["w:1", "w:2"], "ps": ["p:1"]}
PROPERTIES = [name for name, value in vars(RunConfig).items() if isinstance(value, property)]


def task(kind, index=0, cluster=CLUSTER):
    return {"cluster": cluster, "task": {"type": kind, "index": index}}


def test_one_save_interval_displaces_the_other():
    def intervals(config):
        return config.save_checkpoints_steps, config.save_checkpoints_secs

    config = RunConfig()
    assert intervals(config.replace(save_checkpoints_steps=5)) == intervals(RunConfig(save_checkpoints_steps=5))
    assert intervals(RunConfig(save_checkpoints_steps=5)) == (5, None)
    assert intervals(config.replace(save_checkpoints_steps=None)) == intervals(config) == (None, 600)
    assert intervals(RunConfig(save_checkpoints_secs=None)) == (None, None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"save_checkpoints_steps": 1, "save_checkpoints_secs": 1}, "got both"),
        ({"model_dir": ""}, "must be a path"),
        ({"tf_random_seed": 1.5}, "whole number"),
        ({"keep_checkpoint_max": "5"}, "number from 0"),
        ({"device_fn": lambda node: ""}, "one argument, op"),
        ({"train_distribute": tf.distribute.get_strategy()}, "supports MirroredStrategy and OneDeviceStrategy"),
        ({"experimental_distribute": object()}, "not supported"),
    ],
)
def test_bad_settings_are_refused_when_built_and_when_replaced(settings, message):
    for build in (RunConfig, RunConfig().replace):
        with pytest.raises(ee.ConfigError, match=message):
            build(**settings)


def test_a_worker_knows_its_place(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", json.dumps(task("worker", 1)))
    config = RunConfig()
    assert (config.master, config.is_chief, config.global_id_in_cluster) == ("grpc://w:2", False, 2)
    assert (config.num_worker_replicas, config.num_ps_replicas) == (3, 1)
    assert config.session_config.device_filters == ["/job:ps", "/job:worker/task:1"]
    with pytest.raises(ee.ConfigError, match="works on one machine"):
        RunConfig(train_distribute=tf.distribute.OneDeviceStrategy("/cpu:0"))


@pytest.mark.parametrize(
    ("tf_config", "message"),
    [
        ("{'cluster': 1}", "must be JSON"),
        ([], "JSON object"),
        ({"cluster": CLUSTER}, 'needs "task"'),
        (task("worker", 2), "no worker 2"),
        (task("worker", -1), "whole number"),
        (task("worker", cluster={"worker": ["w:1"]}), "exactly one chief or one master"),
        (task("chief", cluster={"chief": "c:1"}), "must be a list"),
        (task("evaluator", cluster={"master": ["m:1"]}), "evaluates by itself"),
        (task("chief", cluster={}), "only be worker 0"),
    ],
)
def test_a_bad_tf_config_is_refused(monkeypatch, tf_config, message):
    monkeypatch.setenv("TF_CONFIG", tf_config if isinstance(tf_config, str) else json.dumps(tf_config))
    with pytest.raises(ee.ConfigError, match=message):
        RunConfig()


@given(st.sampled_from(["chief", "master"]), st.integers(0, 4), st.integers(0, 4))
def test_every_task_of_a_cluster_has_its_own_id_and_one_leads(leader, workers, servers):
    sizes = {leader: 1, "worker": workers, "ps": servers}
    cluster = {kind: [f"{kind}:{index}" for index in range(size)] for kind, size in sizes.items()}
    tasks = [task_of(task(kind, index, cluster)) for kind, size in sizes.items() for index in range(size)]
    assert [each.global_id_in_cluster for each in tasks] == list(range(len(tasks)))
    assert [each.task_type for each in tasks if each.is_chief] == [leader]


@pytest.mark.oracle
@pytest.mark.parametrize(
    "tf_config",
    [
        {},
        {"cluster": {}, "task": {}, "model_dir": "there", "service": {"a": 1}},
        *(task(kind) for kind in ("chief", "worker", "ps", "evaluator")),
        task("worker", "1"),
        task("master", cluster={"master": ["m:1"], "worker": ["w:1"], "ps": []}),
        task("chief", cluster={"chief": ["c:1"]}),
    ],
)
def test_every_property_matches_the_real_one(monkeypatch, tf_config):
    monkeypatch.setenv("TF_CONFIG", json.dumps(tf_config))
    ours, real = (
        {name: getattr(config, name) for name in PROPERTIES} for config in (RunConfig(), tf.estimator.RunConfig())
    )
    assert ours == real

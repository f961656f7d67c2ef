"""`TPUEstimator` on CPU. On TensorFlow 2.15, the real one passes the same tests."""

import pytest
import tensorflow as tf

from estimator_export import estimator
from estimator_export._base.tf_private import contrib as tf_contrib
from estimator_export.errors import ConfigError
from estimator_export.legacy.contrib.hparams import HParams
from support import regression

v1 = tf.compat.v1
tpu = estimator.v1.tpu


@pytest.fixture(params=["ours", pytest.param("real", marks=pytest.mark.oracle)])
def api(request):
    return estimator.v1 if request.param == "ours" else v1.estimator


@pytest.mark.parametrize("kind", [dict, HParams])
def test_each_mode_gets_its_batch_size_and_its_functions_are_called(tmp_path, api, kind):
    seen = []
    summaries = tf_contrib.summary_ops_v2

    def input_fn(params):
        seen.append(params.get("batch_size"))
        return regression.once().unbatch().batch(params.get("batch_size"))

    def host(step):
        with summaries.create_file_writer(str(tmp_path / "host")).as_default(), summaries.always_record_summaries():
            return summaries.scalar("seen", 1.0, step=step)

    def model_fn(features, labels, mode, params):
        seen.append((mode, params.get("batch_size"), params.get("use_tpu"), params.get("depth")))
        spec = regression.model_fn_for(api)(features, labels, mode)
        metrics = (lambda y: {"rows": v1.metrics.mean(tf.shape(y)[0])}, {"y": spec.predictions["y"]})
        return api.tpu.TPUEstimatorSpec(
            mode,
            spec.predictions,
            spec.loss,
            spec.train_op,
            eval_metrics=metrics if mode == "eval" else None,
            scaffold_fn=lambda: v1.train.Scaffold(init_fn=lambda *_: seen.append("init")),
            host_call=(host, [v1.train.get_global_step()]) if mode == "train" else None,
        )

    config = api.tpu.RunConfig(model_dir=str(tmp_path), tpu_config=api.tpu.TPUConfig(100))
    model = api.tpu.TPUEstimator(model_fn, None, config, kind(depth=2), False, 10, 20, 5, export_to_tpu=False)
    metrics = model.train(input_fn).evaluate(input_fn)
    assert len(list(model.predict(input_fn))) == 40
    export = model.export_saved_model(str(tmp_path / "export"), regression.serving_input_fn)

    assert (metrics["global_step"], metrics["rows"]) == (4, 20)
    modes = [("train", 10, False, 2), ("eval", 20, False, 2), ("infer", 5, False, 2), ("infer", None, False, 2)]
    assert seen == [10, modes[0], "init", 20, modes[1], 5, modes[2], modes[3]]
    assert len(regression.scalars(tmp_path / "host", "seen")) >= 2
    assert list(regression.signatures(export)) == ["serving_default"]


def test_the_configuration_reads_back(api):
    config = api.tpu.RunConfig(api.tpu.TPUConfig(7, per_host_input_for_training=False), master="", tf_random_seed=1)
    changed = config.replace(tf_random_seed=2, tpu_config=api.tpu.TPUConfig())
    assert (config.tpu_config[:4], config.cluster, config.evaluation_master) == ((7, None, None, 1), None, "")
    assert (changed.tpu_config[:4], changed.tf_random_seed, type(changed)) == ((2, None, None, 2), 2, type(config))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use_tpu": True}, "Real TPUs are not supported.*Pass use_tpu=False"),
        ({"export_to_cpu": False}, "Real TPUs are not supported.*export_to_cpu"),
        ({"config": estimator.RunConfig()}, "tpu.RunConfig"),
        ({"params": {"batch_size": 1}}, "cannot hold 'batch_size'"),
        ({"model_fn": lambda features: None}, "parameter named 'params'"),
        ({}, "input_fn must have a parameter named 'params'"),
    ],
)
def test_what_cannot_work_is_refused(tmp_path, options, message):
    usual = {"model_fn": lambda features, params: None, "config": tpu.RunConfig(), "use_tpu": False}
    with pytest.raises(ConfigError, match=message):
        tpu.TPUEstimator(model_dir=tmp_path, **{**usual, **options}).train(regression.once)

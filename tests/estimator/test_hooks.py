"""Early stopping and the other experimental hooks. On TensorFlow 2.15, the real ones pass the same tests."""

import json

import pytest
import tensorflow as tf

from estimator_export import estimator
from estimator_export.errors import ConfigError
from estimator_export.estimator._saving import events
from support import regression

v1 = tf.compat.v1
EVERY_STEP = {"run_every_secs": None, "run_every_steps": 1}
SIGNAL = "signal_early_stopping/STOP"


@pytest.fixture(params=["ours", pytest.param("real", marks=pytest.mark.oracle)])
def api(request):
    return estimator if request.param == "ours" else tf.estimator


def record(model, values):
    with tf.Graph().as_default():
        for step, value in values.items():
            events.write_metrics(model.eval_dir(), {"global_step": step, "m": value})


def stops(hook):
    with tf.Graph().as_default():
        advance = v1.train.create_global_step().assign_add(1)
        with v1.train.SingularMonitoredSession([hook]) as session:
            session.run(advance)
            return session.should_stop()


@pytest.mark.parametrize(
    ("maker", "limit", "min_steps", "expected"),
    [
        ("higher", 2.5, 0, True),
        ("higher", 3, 0, False),
        ("higher", 2.5, 21, False),
        ("lower", 1.5, 0, True),
        ("lower", 1.5, 11, False),
        ("no_increase", 20, 0, True),
        ("no_increase", 21, 0, False),
        ("no_decrease", 30, 0, True),
        ("no_decrease", 11, 11, False),
        ("no_decrease", 10, 11, True),
    ],
)
def test_the_recorded_evaluations_decide(tmp_path, api, maker, limit, min_steps, expected):
    model = regression.make(tmp_path, api)
    hook = getattr(api.experimental, f"stop_if_{maker}_hook")
    assert not stops(hook(model, "m", limit, min_steps=min_steps))
    record(model, {10: 1.0, 20: 3.0, 30: 2.0, 40: 2.0})
    assert stops(hook(model, "m", limit, min_steps=min_steps)) == expected


def test_train_and_evaluate_stops_after_the_deciding_evaluation(tmp_path, api):
    model = regression.make(tmp_path, api, save_checkpoints_steps=4)
    hook = api.experimental.stop_if_lower_hook(model, "loss", 1e9, **EVERY_STEP)
    train = api.TrainSpec(regression.forever, 100, [hook])
    metrics, _ = api.train_and_evaluate(model, train, api.EvalSpec(regression.once, throttle_secs=0))
    assert metrics["global_step"] in (4, 5)  # The hook's read of the step races with the step itself.
    assert model.get_variable_value(SIGNAL).dtype == bool


def test_early_stopping_can_be_added_to_a_trained_model(tmp_path):
    model = regression.make(tmp_path).train(regression.once)
    model.train(regression.forever, [estimator.experimental.make_early_stopping_hook(model, lambda: True)])
    assert regression.saved_steps(tmp_path)[-1] == 6


def test_mistakes_are_named(tmp_path):
    model = regression.make(tmp_path)
    record(model, {1: 1.0})
    with pytest.raises(ConfigError, match=r"watches 'acc'.*only \['m'\]"):
        stops(estimator.experimental.stop_if_higher_hook(model, "acc", 1))
    with pytest.raises(ConfigError, match="pass run_every_secs=None"):
        estimator.experimental.stop_if_higher_hook(model, "m", 1, run_every_steps=5)


def as_task(monkeypatch, folder, kind):
    cluster = {"chief": ["127.0.0.1:1"], "worker": ["127.0.0.1:2"]}  # No session is opened on them.
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": {"type": kind, "index": 0}}))
    return regression.make(folder)


def test_the_chief_stops_the_workers_and_a_new_run_starts_clear(tmp_path, monkeypatch):
    answers = iter([False, True])
    make = estimator.experimental.make_early_stopping_hook
    chief = make(as_task(monkeypatch, tmp_path, "chief"), lambda: next(answers), **EVERY_STEP)
    worker = make(as_task(monkeypatch, tmp_path, "worker"), lambda: True)
    with tf.Graph().as_default():
        advance = v1.train.create_global_step().assign_add(1)
        chief.begin()
        worker.begin()
        with v1.Session() as session:

            def stopped(hook):
                context = v1.train.SessionRunContext(None, session)
                session.run(advance)
                hook.after_run(
                    context, v1.train.SessionRunValues(session.run(hook.before_run(context).fetches), None, None)
                )
                return context.stop_requested

            session.run(v1.global_variables_initializer())
            assert [stopped(hook) for hook in (chief, worker, chief, worker)] == [False, False, True, True]
            chief.after_create_session(session, None)
            assert not stopped(worker)


def test_a_worker_stops_only_once_the_last_step_is_saved(tmp_path, monkeypatch):
    local = regression.make(tmp_path)
    make = estimator.experimental.make_stop_at_checkpoint_step_hook
    worker = make(as_task(monkeypatch, tmp_path, "worker"), 1, wait_after_file_check_secs=0)
    assert not stops(worker)
    local.train(regression.forever, [make(local, 3)])
    assert regression.saved_steps(tmp_path) == [0, 3]
    assert stops(worker)


def test_in_memory_evaluation_sees_the_weights_of_each_step(tmp_path, api):
    model = regression.make(tmp_path, api, save_checkpoints_steps=3)
    hook = api.experimental.InMemoryEvaluatorHook(model, regression.once, steps=2, name="live", every_n_iter=3)
    model.train(regression.forever, [hook], steps=4)
    live = regression.scalars(model.eval_dir("live"), "mae")
    assert list(live) == [0, 3, 4]
    for step, value in live.items():
        saved = model.evaluate(regression.once, 2, checkpoint_path=f"{tmp_path}/model.ckpt-{step}")
        assert value == pytest.approx(saved["mae"])


def test_in_memory_evaluation_refuses_a_saver_that_it_would_bypass(tmp_path):
    model_fn = regression.model_fn_for(scaffold=lambda _: v1.train.Scaffold(saver=v1.train.Saver()))
    model = regression.make(tmp_path, model_fn=model_fn)
    with pytest.raises(ConfigError, match="its own saver"):
        model.train(regression.once, [estimator.experimental.InMemoryEvaluatorHook(model, regression.once)])

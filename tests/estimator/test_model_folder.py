"""A model folder that is damaged, shared with another run, or left by a run that was stopped near its end."""

import json
import os
import pickle
import re
import shutil
import signal
from pathlib import Path

import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from estimator_export.estimator import _train_and_evaluate
from support import warm

v1 = tf.compat.v1
DATA = "data-00000-of-00001"


def counter(folder, gain=1.0, **config):
    """A model whose one weight is `gain` times the step."""

    def model_fn(features, mode):
        weight = v1.get_variable("weight", initializer=0.0)
        train_op = tf.group(weight.assign_add(gain), v1.train.get_global_step().assign_add(1))
        return estimator.EstimatorSpec(mode, {"y": features["x"] + weight}, tf.identity(weight), train_op)

    return estimator.Estimator(model_fn, str(folder), estimator.RunConfig(save_checkpoints_steps=2, **config))


def data():
    return tf.data.Dataset.from_tensors({"x": [0.0]}).repeat(100)


class Notes(estimator.Exporter):
    """Notes the weight in each checkpoint that it is given, and can fail at the last."""

    name = None

    def __init__(self, name="notes", fails=False):
        self.name, self.fails, self.weights = name, fails, []

    def export(self, estimator, export_path, checkpoint_path, eval_result, is_the_final_export):
        if self.fails and is_the_final_export:
            raise KeyboardInterrupt
        self.weights.append(tf.train.load_variable(checkpoint_path, "weight"))
        assert eval_result["loss"] == self.weights[-1]
        return self.name


class AfterSave(v1.train.CheckpointSaverListener):
    def __init__(self, step, act):
        self._step, self._act = step, act

    def after_save(self, session, global_step_value):
        if global_step_value == self._step:
            self._act()


def run(model, exporters, listeners=(), max_steps=4, **options):
    train_spec = estimator.TrainSpec(data, max_steps, saving_listeners=listeners)
    eval_spec = estimator.EvalSpec(data, 1, exporters=exporters, **{"throttle_secs": 0, **options})
    return estimator.train_and_evaluate(model, train_spec, eval_spec)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return counter(tmp_path_factory.mktemp("trained")).train(data, max_steps=4).model_dir


@pytest.fixture
def folder(trained, tmp_path):
    return Path(shutil.copytree(trained, tmp_path / "run"))


def follow_advice(folder, error):
    (folder / "checkpoint").write_text(re.search(r"model_checkpoint_path: .*", str(error.value))[0])


@pytest.mark.parametrize("state", [None, b"", b"\xff\0", b'model_checkpoint_path: "/moved/model.ckpt-9"'])
def test_checkpoints_that_no_checkpoint_file_names_are_not_overwritten(folder, state):
    (folder / "checkpoint").unlink()
    if state is not None:
        (folder / "checkpoint").write_bytes(state)
    model = counter(folder)
    for act in (model.evaluate, lambda data: next(model.predict(data)), model.train):
        with pytest.raises(ee.ModelError, match=r"(?s)up to model\.ckpt-4.*another model_dir") as error:
            act(data)
    follow_advice(folder, error)
    assert model.train(data, steps=1).get_variable_value("weight") == 5


def test_a_first_save_that_was_interrupted_is_no_obstacle(folder):
    for path in [folder / "checkpoint", *folder.glob("model.ckpt-[24].*")]:
        path.unlink()
    assert counter(folder).train(data, steps=1).get_variable_value("weight") == 1


@pytest.mark.parametrize(("part", "size"), [(DATA, 4), (DATA, 10), (DATA, None), ("index", 0), ("index", 60)])
def test_a_damaged_checkpoint_is_named_with_the_last_whole_one(folder, part, size):
    path = folder / f"model.ckpt-4.{part}"
    path.unlink() if size is None else os.truncate(path, size)
    model = counter(folder)
    acts = [
        lambda: model.evaluate(data),
        lambda: next(model.predict(data)),
        lambda: model.get_variable_value("weight"),
        lambda: model.train(data, steps=1),
        lambda: model.train(data, max_steps=5),
    ]
    for act in acts:
        with pytest.raises(ee.Error, match=r"ckpt-4 is damaged.* last whole one is model\.ckpt-2\.") as error:
            act()
        assert isinstance(error.value, tf.errors.OpError)
    assert str(pickle.loads(pickle.dumps(error.value))) == str(error.value)
    follow_advice(folder, error)
    assert model.train(data, max_steps=5).get_variable_value("weight") == 5


def test_an_export_names_a_damaged_checkpoint_when_none_is_whole(folder):
    for path in folder.glob(f"*.{DATA}"):
        os.truncate(path, 1)
    with pytest.raises(ee.ModelError, match="has no whole checkpoint"):
        counter(folder).export_saved_model(folder / "export", ee.build_serving_input_fn({"x": ee.Tensor()}))


def test_another_failure_is_not_blamed_on_the_checkpoint(folder):
    with pytest.raises(IndexError, match="empty list"):
        counter(folder).train(lambda: [].pop())


def interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("role", [None, "master"])
@pytest.mark.parametrize("when", ["before the evaluation", "between the exports"])
def test_a_rerun_finishes_the_last_evaluation_and_each_export_once(tmp_path, monkeypatch, when, role):
    if role:
        monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": {role: [""]}, "task": {"type": role, "index": 0}}))
    first, second = Notes("first"), Notes("second", fails=True)
    with pytest.raises(KeyboardInterrupt):
        run(counter(tmp_path), [first, second], [AfterSave(4, interrupt)] if when == "before the evaluation" else [])
    second.fails = False
    result = run(counter(tmp_path), [first, second])
    if not role:
        assert (result[0]["global_step"], result[1][1]) == (4, "second")
    assert run(counter(tmp_path), [first, second]) in [None, (None, None)]
    assert first.weights == second.weights == [2, 4]
    assert not list(tmp_path.glob("unfinished*"))


@pytest.mark.parametrize("own_hook", [False, True])
def test_a_second_trainer_is_refused_while_the_first_runs(tmp_path, own_hook):
    def intrude():
        with pytest.raises(ee.ConfigError, match="Another run is training"):
            counter(tmp_path, gain=100.0).train(data, steps=1)
        refused.append(True)

    notes, refused = Notes(), []
    hooks = [v1.train.CheckpointSaverHook(str(tmp_path), save_steps=2)] if own_hook else []
    train_spec = estimator.TrainSpec(data, 4, hooks, [AfterSave(2, intrude)])
    estimator.train_and_evaluate(counter(tmp_path), train_spec, estimator.EvalSpec(data, 1, exporters=notes))
    assert refused
    assert notes.weights[-1] == 4
    assert counter(tmp_path).train(data, steps=1).get_variable_value("weight") == 5


def test_a_killed_trainer_leaves_no_lock(folder):
    program = f"""
import signal
import tensorflow as tf
from estimator_export import estimator

def model_fn(features, mode):
    weight = tf.compat.v1.get_variable("weight", initializer=0.0)
    die = tf.numpy_function(lambda: signal.raise_signal(signal.SIGKILL), [], [])
    return estimator.EstimatorSpec(mode, loss=tf.identity(weight), train_op=die)

estimator.Estimator(model_fn, {str(folder)!r}).train(lambda: tf.zeros([]))
"""
    assert warm.python("-c", program, check=False).returncode == -signal.SIGKILL
    assert counter(folder).train(data, steps=1).get_variable_value("weight") == 5


def test_a_copied_folder_resumes_from_its_own_checkpoints_and_leaves_the_originals(folder, tmp_path):
    state = folder / "checkpoint"  # tf.estimator 1.x wrote absolute paths.
    state.write_text(state.read_text().replace('"model.ckpt', f'"{folder}/model.ckpt'))
    before = sorted(folder.glob("model.ckpt-*"))
    copy = shutil.copytree(folder, tmp_path / "copy")
    assert counter(copy, keep_checkpoint_max=1).train(data, steps=6).get_variable_value("weight") == 10
    assert sorted(folder.glob("model.ckpt-*")) == before


class Clock:
    """Stands in for `time`. Sleeping moves it on, and does what is planned for then."""

    def __init__(self, plans):
        self.now, self._plans = 0.0, plans

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        assert self.now < 10_000
        for when in [when for when in self._plans if when <= self.now]:
            self._plans.pop(when)()


@pytest.mark.parametrize(("scheme", "expected"), [("file://", [0, 120, 720, 1320]), ("", [0, 120, 720, 1000])])
def test_an_evaluator_looks_once_in_each_throttle_or_when_a_local_folder_changes(folder, monkeypatch, scheme, expected):
    trainer = counter(folder)
    clock = Clock({1000: lambda: trainer.train(data, max_steps=6)})
    monkeypatch.setattr(_train_and_evaluate, "time", clock)
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": {"chief": [""]}, "task": {"type": "evaluator", "index": 0}}))
    model, notes, looks = counter(f"{scheme}{folder}"), Notes(), []
    look = model.latest_checkpoint
    model.latest_checkpoint = lambda: looks.append(clock.now) or look()
    run(model, [notes], max_steps=6, throttle_secs=600)
    assert (looks, notes.weights) == (expected, [4, 6])

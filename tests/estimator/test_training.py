import io
import logging
import shutil
import sys

import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from estimator_export import ConfigError, estimator
from support.regression import Listener, Recorder, forever, make, model_fn_for, once, saved_steps, scalars

v1 = tf.compat.v1


def test_steps_add_and_max_steps_is_absolute(tmp_path):
    model = make(tmp_path)
    assert model.train(forever, steps=3).train(forever, steps=2).train(forever, max_steps=7) is model
    model.train(lambda: pytest.fail("a finished run built a graph"), max_steps=7)
    assert saved_steps(tmp_path) == [0, 3, 5, 7]
    assert 'model_checkpoint_path: "model.ckpt-7"' in (tmp_path / "checkpoint").read_text()


def test_the_end_of_input_ends_training_with_a_checkpoint(tmp_path):
    assert make(tmp_path).train(once).get_variable_value("global_step") == 5


def test_a_run_is_the_same_with_and_without_a_users_hook(tmp_path):
    hook, runs = Recorder(), {}
    for name, hooks in {"plain": [], "hooked": [hook]}.items():
        model = make(tmp_path / name, save_checkpoints_steps=9, save_summary_steps=7, log_step_count_steps=10)
        model.train(forever, hooks, steps=25)
        folder = model.model_dir
        runs[name] = saved_steps(folder), scalars(folder, "loss"), list(scalars(folder, "global_step/sec"))
        runs[name] += (model.get_variable_value("hidden").tolist(),)
    assert runs["plain"] == runs["hooked"]
    assert runs["plain"][:3] == ([0, 9, 18, 25], {step: hook.losses[step - 1] for step in (1, 8, 15, 22)}, [11, 21])
    assert hook.calls == ["begin", "session", *(call for step in range(1, 26) for call in ("before", step)), "end"]


def test_hooks_and_listeners_can_stop_training(tmp_path):
    make(tmp_path / "hook").train(forever, [Recorder(stop_after=4)])
    assert saved_steps(tmp_path / "hook") == [0, 4]
    listener = Listener(stop_at=3)
    make(tmp_path / "listener", save_checkpoints_steps=3).train(forever, saving_listeners=[listener])
    assert listener.calls == ["begin", ("before", 0), ("after", 0), ("before", 3), ("after", 3), ("end", 3)]


def test_resuming_leaves_the_restored_checkpoint_untouched(tmp_path):
    model = make(tmp_path).train(forever, steps=2)
    written = (tmp_path / "model.ckpt-2.index").stat().st_mtime_ns
    (tmp_path / "model.ckpt-9_temp").mkdir()
    listener = Listener()
    model.train(forever, steps=1, saving_listeners=[listener])
    assert (tmp_path / "model.ckpt-2.index").stat().st_mtime_ns == written
    assert ("after", 2) in listener.calls
    assert not (tmp_path / "model.ckpt-9_temp").exists()


@pytest.mark.parametrize("kind", [v1.train.Saver, type("OwnSaver", (v1.train.Saver,), {})])
def test_the_graph_files_are_what_tensorflow_would_write(tmp_path, kind):
    expected, savers = {}, []

    class Growing(Listener):
        def before_save(self, session, global_step_value):
            if global_step_value == 2:
                session.graph._unsafe_unfinalize()
                tf.no_op("late")
            expected[global_step_value] = savers[0].export_meta_graph()

    def scaffold(_):
        tf.constant([np.inf, 1e-30, 0.1]), tf.constant([b'\xff"', "é".encode()])
        savers.append(kind(pad_step_number=True))
        return v1.train.Scaffold(saver=savers[0])

    model = make(tmp_path, model_fn=model_fn_for(scaffold=scaffold), save_checkpoints_steps=1)
    model.train(forever, steps=2, saving_listeners=[Growing()])
    written = [v1.MetaGraphDef.FromString(path.read_bytes()) for path in sorted(tmp_path.glob("model.ckpt-0*.meta"))]
    assert written == list(expected.values())
    assert text_format.Parse((tmp_path / "graph.pbtxt").read_bytes(), v1.GraphDef()) == expected[0].graph_def
    assert (tmp_path / "model.ckpt-00000002.meta").exists()
    assert not list(tmp_path.glob("*.tmp"))


def test_a_users_saver_hook_replaces_ours_and_only_borrows_the_listeners(tmp_path):
    hook, listener = estimator.CheckpointSaverHook(str(tmp_path), save_steps=2), Listener()
    make(tmp_path, save_checkpoints_steps=3).train(forever, [hook], steps=4, saving_listeners=[listener])
    assert saved_steps(tmp_path) == [0, 2, 4]
    assert listener.calls[-1] == ("end", 4)
    assert not hook._listeners


@pytest.mark.parametrize("hooks", [[], [estimator.SessionRunHook()]], ids=["plain", "hooked"])
def test_a_nan_loss_raises_and_is_not_saved(tmp_path, hooks):
    def spoiled():
        return once().take(3).concatenate(once().map(lambda x, y: (x, y * np.nan)))

    with pytest.raises(estimator.NanLossDuringTrainingError):
        make(tmp_path, save_checkpoints_steps=2).train(spoiled, hooks)
    assert saved_steps(tmp_path) == [0, 2]


def test_a_passing_outage_restarts_from_the_checkpoint(tmp_path):
    class Flaky(Listener):
        def before_save(self, session, global_step_value):
            super().before_save(session, global_step_value)
            if global_step_value == 4 and self.calls.count(("before", 4)) == 1:
                raise tf.errors.UnavailableError(None, None, "down")

    make(tmp_path, save_checkpoints_steps=2).train(forever, max_steps=5, saving_listeners=[listener := Flaky()])
    assert [call[1] for call in listener.calls if call[0] == "before"] == [0, 2, 4, 2, 4, 5]


def test_events_are_written_after_the_folder_was_deleted(tmp_path):
    for _ in range(2):
        shutil.rmtree(tmp_path)
        make(tmp_path).train(once).evaluate(once)
        assert (list(scalars(tmp_path, "loss")), list(scalars(tmp_path / "eval", "loss"))) == ([1], [5])


def test_queue_fed_input_trains_until_the_queue_closes(tmp_path):
    def input_fn():
        x, y = v1.train.slice_input_producer([tf.ones([12, 3]), tf.ones([12, 1])], num_epochs=1)
        x, y = v1.train.batch([x, y], 4)
        return {"x": x}, y

    assert make(tmp_path).train(input_fn).get_variable_value("global_step") == 3


def test_a_train_op_that_does_not_count_its_steps_has_them_counted_and_is_saved(tmp_path):
    optimizer = v1.train.GradientDescentOptimizer(0.01)
    model = make(tmp_path, model_fn=model_fn_for(train_op=lambda fields: optimizer.minimize(fields["loss"]))).train(
        once
    )
    assert saved_steps(tmp_path) == [0, 5]
    first = tf.train.load_variable(str(tmp_path / "model.ckpt-0"), "top")
    assert not np.allclose(model.get_variable_value("top"), first)


def test_progress_shows_on_a_terminal_and_nowhere_else(tmp_path, monkeypatch, capsys):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    model = make(tmp_path).train(forever, steps=3)
    assert "Training" not in "".join(capsys.readouterr())
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    model.train(forever, steps=4)
    assert "7/7" in terminal.getvalue()


def test_tensorflows_verbosity_switches_the_log_on(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "tensorflow"):
        make(tmp_path, log_step_count_steps=2).train(forever, steps=3)
    logged = [line.partition("step = ")[2].split()[0] for line in caplog.messages if line.startswith("loss =")]
    assert logged == ["0", "2"]


def test_tensorflows_verbosity_switches_the_log_off_whatever_the_root_logger_takes(tmp_path, caplog):
    with caplog.at_level(logging.ERROR, "tensorflow"), caplog.at_level(logging.INFO):
        make(tmp_path).train(forever, steps=1)
        assert "loss =" not in caplog.text
        with caplog.at_level(logging.INFO, "estimator_export"):
            make(tmp_path).train(forever, steps=1)
        assert "loss =" in caplog.text


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ({"steps": 1, "max_steps": 1}, ValueError, "got both"),
        ({"steps": 0}, ValueError, "steps must be above 0"),
        ({"hooks": [print]}, TypeError, r"hooks\[0\] must be a SessionRunHook"),
        ({"hooks": Recorder()}, TypeError, "must be a list"),
        ({"saving_listeners": [Listener()]}, ValueError, "saves none"),
        ({"input_fn": 3}, TypeError, "input_fn must be a function"),
        ({"input_fn": lambda: (1, 2, 3)}, ValueError, "got 3 values"),
    ],
)
def test_bad_arguments_are_refused(tmp_path, arguments, kind, message):
    with pytest.raises(ConfigError, match=message) as caught:
        make(tmp_path, save_checkpoints_secs=None).train(**{"input_fn": once, **arguments})
    assert isinstance(caught.value, kind)

"""Hooks see in our loop what they would see in a plain `MonitoredSession`, and under the real tf.estimator."""

import collections
import functools
import json
import socket

import numpy as np
import pytest
import tensorflow as tf

from estimator_export import estimator
from estimator_export.estimator._distribute.task_server import start_server
from estimator_export.estimator._train.callables import MOST_CALLABLES, CallableCache
from support.regression import Recorder, forever, make, model_fn_for, once, saved_steps

v1 = tf.compat.v1
Args = v1.train.SessionRunArgs
Pair = collections.namedtuple("Pair", "left right")


def model_fn(features, labels, mode, api=estimator):
    """A model whose numbers are exact, with something of every kind to fetch."""
    step = v1.train.get_global_step()
    rate = v1.placeholder_with_default(1.0, [], name="rate")
    v1.placeholder_with_default(2.0, [], name="other")
    batch = tf.identity(labels, name="batch")
    tf.constant("word", name="word"), tf.constant(["a", "b"], name="words"), tf.no_op(name="nothing")
    v1.add_to_collection("fixed", v1.get_variable("fixed", initializer=[1.0, 2.0]))
    v1.add_to_collection("old", v1.get_variable("old", initializer=3, use_resource=False))
    tf.raw_ops.Assert(condition=rate < 0, data=["refused"], name="refusal")
    loss = tf.multiply(batch[0, 0], rate, name="value")
    with tf.control_dependencies([loss]):
        return api.EstimatorSpec(mode, loss=loss, train_op=tf.group(step.assign_add(1), name="train"))


def train_with(api, folder, hooks):
    make(folder, api, functools.partial(model_fn, api=api)).train(once, hooks)


def train_in_a_monitored_session(folder, hooks):
    with tf.Graph().as_default():
        v1.train.create_global_step()
        spec = model_fn(*v1.data.make_one_shot_iterator(once()).get_next(), "train")
        with v1.train.MonitoredSession(hooks=hooks) as session:
            while not session.should_stop():
                session.run([spec.train_op, spec.loss])


def plain(value):
    """A value with its types spelled out, at every depth."""
    if isinstance(value, dict):
        return type(value), [(key, plain(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [plain(item) for item in value]
    return type(value), repr(value)


class Witness(v1.train.SessionRunHook):
    """Asks for `request(run number, context)` before each run, and notes all that it is shown."""

    def __init__(self, request, name, notes):
        self._request, self._runs = request, 0
        self._note = lambda *seen: notes.append((name, *seen))

    def begin(self):
        self._note("begin", v1.get_default_graph().finalized)

    def after_create_session(self, session, coord):
        self._session, self.coordinator = session, coord
        self._note("session", type(session), type(coord))

    def before_run(self, run_context):
        self._context, self._runs = run_context, self._runs + 1
        fetches, *others = run_context.original_args
        self._note("before", type(run_context), type(fetches), [fetch.name for fetch in fetches], others)
        self._note(run_context.stop_requested, run_context.session is self._session)
        run_context.coordinator = self.coordinator
        return self._request(self._runs, run_context)

    def after_run(self, run_context, run_values):
        step = run_context.session.run(v1.train.get_global_step())
        self._note("after", step, run_context is self._context, run_context.stop_requested, plain(run_values.results))
        self._note(run_values.options, [field.name for field, _ in run_values.run_metadata.ListFields()])

    def end(self, session):
        self._note("end", session is self._session)


def nested(run, context):
    graph = context.session.graph
    variables = [*graph.get_collection("fixed"), *graph.get_collection("old")]
    tensors = [graph.get_tensor_by_name("batch:0"), graph.get_operation_by_name("nothing")]
    return Args({"z": ("word:0", ["words:0", "nothing", {}], ()), 1: variables, None: tensors, "again": "value:0"})


def unusual(run, context):
    batch = context.session.graph.get_tensor_by_name("batch:0")
    kinds = [Pair(batch, "word:0"), collections.OrderedDict(b=batch, a=[]), tf.IndexedSlices(batch, batch), b"word:0"]
    return Args(kinds[run % len(kinds)])


def changed_in_place(run, context):
    kept = vars(context.session).setdefault("kept", {})
    kept[run] = ["value:0", "word:0", "batch:0"][run % 3]
    return Args(kept)


def at(number, action):
    return lambda run, context: action(context) if run == number else None


def always(*args, **kwargs):
    return lambda run, context: Args(*args, **kwargs)


def raising(error):
    def action(context):
        raise error

    return action


TRACE = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE, timeout_in_ms=60_000)
CASES = {
    "nothing": [lambda run, context: None, always(None), always([])],
    "nested": [nested, always("value:0"), always("nothing")],
    "unusual": [unusual, always("value:0")],
    "changing": [changed_in_place, lambda run, context: Args("batch:0") if run % 2 else None],
    "feeds": [at(2, lambda _: Args("rate:0", {"rate:0": 3})), always(["value:0", "other:0"], {"other:0": 5})],
    "one feed": [at(2, lambda _: Args(None, {"rate:0": 3})), always("value:0")],
    "feeds that conflict": [always(None, {"rate:0": 3}), at(2, lambda _: Args(None, {"rate:0": 4})), always(None)],
    "options": [
        at(2, lambda _: Args(None, options=TRACE)),
        at(2, lambda _: Args(None, options=v1.RunOptions(timeout_in_ms=90_000, output_partition_graphs=True))),
        always("value:0"),
    ],
    "stop": [always("value:0"), at(2, lambda context: context.request_stop()), always("value:0")],
    "stop by the coordinator": [at(2, lambda context: context.coordinator.request_stop()), always("value:0")],
    "failure of a thread": [at(2, lambda context: context.coordinator.request_stop(KeyError("thread")))],
    "stop by an exception": [always("value:0"), at(3, raising(StopIteration()))],
    "failure of a hook": [always("value:0"), at(3, raising(KeyError("hook")))],
    "failure of an op": [at(3, lambda _: Args("refusal"))],
    "unknown name": [at(2, lambda _: Args(["absent:0"]))],
    "not a fetch": [at(2, lambda _: Args([None]))],
    "preemption": [always("value:0"), at(3, raising(tf.errors.AbortedError(None, None, "preempted")))],
}


def witnessed(train, folder, case):
    notes = []
    try:
        train(folder, [Witness(request, number, notes) for number, request in enumerate(CASES[case])])
    except Exception as error:
        notes.append((type(error), getattr(getattr(error, "op", None), "name", None)))
    return notes


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("peer", ["MonitoredSession", pytest.param("tf.estimator", marks=pytest.mark.oracle)])
def test_hooks_see_the_same(tmp_path, peer, case):
    train = train_in_a_monitored_session if peer == "MonitoredSession" else functools.partial(train_with, tf.estimator)
    expected = witnessed(train, tmp_path / "peer", case)
    assert any("after" in note for note in expected)
    assert witnessed(functools.partial(train_with, estimator), tmp_path / "ours", case) == expected


def test_an_error_shows_where_its_op_was_made(tmp_path):
    with pytest.raises(tf.errors.InvalidArgumentError, match="(?s)refused.*Original stack trace.*in model_fn"):
        train_with(estimator, tmp_path, [Witness(CASES["failure of an op"][0], 0, [])])


def test_the_profiler_hook_gets_its_traces(tmp_path):
    model_fn = model_fn_for(training_hooks=lambda _: [estimator.ProfilerHook(save_steps=2, output_dir=str(tmp_path))])
    make(tmp_path, model_fn=model_fn).train(forever, steps=6)
    traces = [json.loads(path.read_text()) for path in tmp_path.glob("timeline-*.json")]
    assert traces
    assert all("MatMul" in str(trace) for trace in traces)


def test_a_cost_model_reaches_hooks_that_give_no_options(tmp_path):
    notes, config = [], v1.ConfigProto(graph_options={"build_cost_model": 1})
    make(tmp_path, session_config=config).train(forever, [Witness(always(None), 0, notes)], steps=2)
    assert "cost_graph" in notes[-2][-1]


def test_results_do_not_change_with_the_variables_that_they_were_read_from(tmp_path):
    kept = []

    class Keeper(v1.train.SessionRunHook):
        def before_run(self, run_context):
            return Args(v1.trainable_variables())

        def after_run(self, run_context, run_values):
            kept.append((run_values.results[0], run_values.results[0].copy()))

    make(tmp_path).train(once, [Keeper()])
    assert all(np.array_equal(*pair) for pair in kept)


def test_fetches_that_vary_without_end_make_few_callables():
    with tf.Graph().as_default(), v1.Session() as session:
        numbers = [tf.constant(number) for number in range(MOST_CALLABLES + 3)]
        cache = CallableCache(session)
        for run in range(100):
            assert cache.run({run: [f"{numbers[1].op.name}:0"]}, v1.RunMetadata()) == {run: [1]}
        assert (len(cache._callables), len(cache._names)) == (1, 1)
        assert [cache.run(number, v1.RunMetadata()) for number in numbers] == list(range(len(numbers)))
        assert len(cache._callables) == MOST_CALLABLES


def test_training_resumes_from_its_checkpoint_when_the_server_forgets_the_session(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    tf_config = {"cluster": {"chief": [address]}, "task": {"type": "chief", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps({**tf_config, "session_master": f"grpc://{address}"}))
    model = make(tmp_path, save_checkpoints_steps=2)
    server = start_server(model.config)

    class Preempting(Recorder):
        def after_run(self, run_context, run_values):
            super().after_run(run_context, run_values)
            if len(self.losses) == 3:
                v1.Session.reset(server.target)

    model.train(forever, [hook := Preempting()], max_steps=5)
    assert [call for call in hook.calls if call != "before"] == ["begin", "session", 1, 2, 3, "session", 3, 4, 5, "end"]
    assert saved_steps(tmp_path) == [0, 2, 4, 5]

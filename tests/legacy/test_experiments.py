"""tf.contrib.learn's serving inputs, refusals and clusters. `test_contrib_recorded.py` has the schedules."""

import json

import pytest

from support import warm
from support.commands import CLI, invoke, run

PRELUDE = """
import tensorflow as tf
from tensorflow.contrib import learn
from tensorflow.contrib.learn.python.learn.utils import input_fn_utils, saved_model_export_utils

def model_fn(features, mode):
    y = features["x"] * tf.get_variable("w", initializer=2.0)
    step = tf.assign_add(tf.train.get_global_step(), 1)
    return tf.estimator.EstimatorSpec(mode, {"y": y}, tf.reduce_sum(y), step)

def data():
    return {"x": tf.ones([1])}

def serving():
    x = tf.placeholder(tf.float32, [None])
    return input_fn_utils.InputFnOps({"x": x + 1}, None, {"raw": x})

def experiment(output_dir, config=None, **options):
    model = tf.estimator.Estimator(model_fn, output_dir, config)
    return learn.Experiment(model, data, data, **{"train_steps": 2, "eval_steps": 1, **options})
"""

ON_ONE_MACHINE = """
def refusal(function, *args, **kwargs):
    try:
        function(*args, **kwargs)
    except (ValueError, TypeError) as error:
        return str(error)

columns = [tf.feature_column.numeric_column("x")]
parsing = saved_model_export_utils.make_parsing_export_strategy(columns)._replace(name="parsing")
strategies = [learn.make_export_strategy(serving), parsing]
_, (_, parsed) = experiment("run", export_strategies=strategies).train_and_evaluate()
example = tf.train.Example()
example.features.feature["x"].float_list.value.append(4)
assert tf.contrib.predictor.from_saved_model(parsed)({"examples": [example.SerializeToString()]})["y"] == [[8]]

seen = []
def goes_on(metrics, checkpoint_path):
    seen.append((metrics and metrics["global_step"], checkpoint_path))
    return len(seen) < 3
experiment("run", train_steps=9).continuous_eval(0, 0, continuous_eval_predicate_fn=goes_on)
assert seen == [(None, None), (2, "run/model.ckpt-2"), ({}, "run/model.ckpt-2")], seen

class Counter(tf.train.SessionRunHook):
    evaluations = 0
    def begin(self):
        self.evaluations += 1
counter, often = Counter(), learn.RunConfig(save_checkpoints_steps=1)
options = {"train_steps": 5, "min_eval_frequency": 3, "check_interval_secs": 0, "eval_hooks": [counter]}
experiment("paced", often, **options).train_and_evaluate()
assert counter.evaluations == 2

class Config(learn.RunConfig):
    pass
config = Config(None, 3, model_dir="run", save_checkpoints_steps=7)
assert isinstance(config, tf.estimator.RunConfig) and config.tf_config.inter_op_parallelism_threads == 3
assert (config.save_checkpoints_secs, Config().save_checkpoints_secs) == (None, 600)
assert config.uid() == config.replace(tf_random_seed=1).uid() != config.replace(model_dir="other").uid()

run = learn.learn_runner.run
assert "got neither" in refusal(run, experiment)
assert "got both" in refusal(run, experiment, "run", run_config=config)
assert "'train_and_evaluate'], got 'fit'" in refusal(run, experiment, "run", "fit")
assert "must return an Experiment, got str" in refusal(run, lambda output_dir: output_dir, "run")
assert "config=run_config" in refusal(run, lambda config, hparams: experiment("other"), run_config=config)
assert "needs a cluster" in refusal(run, experiment, "run", "run_std_server")
assert "eval_metric_ops" in refusal(experiment, "run", eval_metrics={})
assert "make_export_strategy(serving_input_fn)" in refusal(experiment, "run", export_strategies=serving)
assert "numpy_input_fn" in refusal(learn.monitors.ValidationMonitor, [[1.0]], [1.0])
assert "export_outputs" in refusal(learn.make_export_strategy, serving, "head")
"""

IN_A_CLUSTER = """
def experiment_fn(config, hparams):
    return experiment(None, config, export_strategies=learn.make_export_strategy(serving))

learn.learn_runner.run(experiment_fn, run_config=learn.RunConfig(model_dir="run"))
"""


def predictions(folder):
    request = folder / "request.json"
    request.write_text(json.dumps({"instances": [{"raw": 2}]}))
    export = folder / "run" / "export" / "Servo"
    assert len(list(export.iterdir())) == 1
    done = invoke("local", "predict", "--model-dir", export, "--json-request", request, "--format=json")
    return json.loads(done.stdout)["predictions"]


def test_serving_inputs_predicates_and_refusals(tmp_path):
    (tmp_path / "task.py").write_text(PRELUDE + ON_ONE_MACHINE)
    warm.run_command("--tf1", "task.py", cwd=tmp_path)
    assert predictions(tmp_path) == [{"y": 6}]


@pytest.mark.long
def test_each_task_of_a_cluster_finds_its_schedule(tmp_path):
    (tmp_path / "trainer").mkdir()
    (tmp_path / "trainer" / "task.py").write_text(PRELUDE + IN_A_CLUSTER)
    program = ["--tf1", "--module-name", "trainer.task", "--package-path", "trainer"]
    cluster = ["--distributed", "--worker-count", 1, "--parameter-server-count", 1]
    run(*CLI, "local", "train", *program, *cluster, cwd=tmp_path)
    assert predictions(tmp_path) == [{"y": 6}]


def test_worker_0_leads_a_cluster_with_no_master(tmp_path):
    (tmp_path / "main.py").write_text(
        "import json, os, tensorflow as tf\n"
        "cluster = {'ps': ['localhost:1'], 'worker': ['localhost:2', 'localhost:3']}\n"
        "for index in (0, 1):\n"
        "    os.environ['TF_CONFIG'] = json.dumps({'cluster': cluster, 'task': {'type': 'worker', 'index': index}})\n"
        "    config = tf.contrib.learn.RunConfig().replace(model_dir='job')\n"
        "    print(config.is_chief, config.master, config.num_worker_replicas, config.get_task_id())\n"
    )
    done = warm.run_command("--tf1", "main.py", cwd=tmp_path)
    assert done.stdout == "True grpc://localhost:2 2 0\nFalse grpc://localhost:3 2 1\n"

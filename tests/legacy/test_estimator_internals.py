"""The parts of tf.estimator that libraries import. On TensorFlow 2.15, the same cases run on the real ones too."""

import ast
import functools
import importlib
import importlib.util
import json
import os
import pkgutil
import types
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from estimator_export import Error
from estimator_export.legacy.old_names import advice, estimator_paths, unavailable

ROOT = "tensorflow_estimator.python.estimator"
X = tf.feature_column.numeric_column("x")


def ours(path):
    module, _, name = path.rpartition(".")
    return pkgutil.resolve_name(estimator_paths.modules()[f"{ROOT}.{module}"][name])


def real(path):
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(f"{ROOT}.{module}"), name)


@pytest.fixture(params=[ours, pytest.param(real, marks=pytest.mark.oracle)])
def old(request):
    """Gives what stands behind an old name."""
    return request.param


def data():
    return {"x": tf.constant([[1.0], [2.0]])}, tf.constant([[0], [1]])


def counter(old, folder):
    def model_fn(features, labels, mode):
        step = tf.compat.v1.train.get_global_step()
        return old("model_fn.EstimatorSpec")(mode, features["x"], tf.constant(1.0), step.assign_add(1))

    return old("estimator.Estimator")(model_fn, str(folder), old("run_config.RunConfig")(save_checkpoints_steps=2))


def listener(old, answers):
    class Listener(old("training._ContinuousEvalListener")):
        def after_eval(self, eval_result):
            self.heard.append((eval_result.status, eval_result.metrics and eval_result.metrics["global_step"]))
            return answers.pop(0) if answers else False

    made = Listener()
    made.heard = []
    return made


def test_an_executors_listener_ends_training_and_an_evaluator(old, tmp_path, monkeypatch):
    serving = old("export.export.build_raw_serving_input_receiver_fn")({"x": tf.constant([[1.0]])})
    exporter = old("exporter._SavedModelExporter")("all", serving)
    specs = (
        old("training.TrainSpec")(data, max_steps=100),
        old("training.EvalSpec")(data, steps=1, exporters=exporter, start_delay_secs=0, throttle_secs=0),
    )
    executor = old("training._TrainingExecutor")
    local = listener(old, [True, False])
    metrics, [export] = executor(counter(old, tmp_path), *specs, continuous_eval_listener=local).run()
    assert local.heard == [("evaluated", 2), ("evaluated", 4)]
    assert metrics["global_step"] == 4
    assert Path(os.fsdecode(export), "saved_model.pb").exists()
    assert len(list((tmp_path / "export" / "all").iterdir())) == 2

    monkeypatch.setenv(
        "TF_CONFIG", json.dumps({"cluster": {"chief": ["localhost:1"]}, "task": {"type": "evaluator", "index": 0}})
    )
    for folder, heard in [
        (tmp_path, [("evaluated", 4), ("no new checkpoint", None)]),
        (tmp_path / "empty", [("missing checkpoint", None)] * 2),
    ]:
        watching = listener(old, [True, False])
        executor(counter(old, folder), *specs, continuous_eval_listener=watching).run()
        assert watching.heard == heard

    with pytest.raises(TypeError, match="eval_spec"):
        old("training._assert_eval_spec")(specs[0])


def test_the_filters_choose_versions(old, tmp_path):
    for name in ("0", "1", "3", "4", "6", "10", "notes"):
        (tmp_path / name).mkdir()

    def parser(path):
        name = Path(path.path).name
        return path._replace(export_version=int(name)) if name.isdigit() else None

    paths = old("gc._get_paths")(str(tmp_path), parser)
    newest, even = old("gc._largest_export_versions")(2), old("gc._mod_export_version")(4)
    filters = [
        newest,
        old("gc._negation")(newest),
        old("gc._union")(newest, even),
        old("gc._one_of_every_n_export_versions")(3),
    ]
    kept = [[path.export_version for path in keep(paths)] for keep in filters]
    assert kept == [[10, 6], [0, 1, 3, 4], [0, 10, 4, 6], [10, 3, 6]]


def test_a_librarys_model_fn_calls_the_canned_one(old, tmp_path):
    head = old("head.head_utils.binary_or_multi_class_head")(3, None, None, "sum")

    def model_fn(features, labels, mode):
        optimizer = functools.partial(old("canned.optimizers.get_optimizer_instance_v2"), "SGD", 0.1)
        return old("canned.dnn.dnn_model_fn_v2")(features, labels, mode, head, [2], [X], optimizer)

    model = old("estimator.EstimatorV2")(model_fn, str(tmp_path)).train(data, steps=2)
    assert model.get_variable_value("global_step") == 2
    assert model.get_variable_value("dnn/logits/kernel").shape == (2, 3)
    assert model.get_variable_value("training/SGD/learning_rate") == pytest.approx(0.1)


def test_the_parts_of_a_head(old):
    def part(name):
        return old(f"head.base_head.{name}")

    logits = part("check_logits_final_dim")(tf.constant([[1, 2, 3], [4, 5, 6]]), 3)
    labels = part("check_dense_labels_match_logits_and_reshape")(tf.constant([0, 2]), logits, 1)
    weights = part("get_weights_and_check_match_logits")({"w": tf.constant([1, 3])}, "w", logits)
    assert (logits.dtype, labels.shape, weights.numpy().tolist()) == (tf.float32, [2, 1], [[1.0], [3.0]])
    assert part("all_class_ids")(logits, 3).numpy().tolist() == [[0, 1, 2]] * 2
    assert part("all_classes")(logits, 3, ["a", "b", "c"]).numpy().tolist() == [[b"a", b"b", b"c"]] * 2
    losses = part("call_loss_fn")(lambda labels, logits: logits[:, :1], labels, logits, {})
    updates = []
    mean = types.SimpleNamespace(update_state=lambda values, sample_weight: updates.append(sample_weight))
    part("update_metric_with_broadcast_weights")(mean, logits, weights)
    np.testing.assert_array_equal(updates, [[[1] * 3, [3] * 3]])
    function, tensors = part("create_eval_metrics_tuple")(lambda a, b: a * b, {"a": losses, "b": 2})
    assert function(**tensors).numpy().tolist() == [[2.0], [8.0]]
    for name, *arguments in [
        ("check_logits_final_dim", logits, 2),
        ("check_label_range", labels, 2),
        ("check_prediction_keys", ["a"], ["b"]),
        ("validate_loss_fn_args", lambda labels: 0),
        ("validate_n_classes", 2),
        ("validate_trainable_variables", None),
        ("validate_update_ops", 1),
        ("validate_v2_optimizer", "SGD"),
    ]:
        with pytest.raises(ValueError, match="."):
            part(name)(*arguments)


def test_the_small_helpers(old, tmp_path):
    assert old("util.fn_args")(functools.partial(lambda a, b, c: 0, 1)) == ("b", "c")
    assert old("run_config.path_to_str")(tmp_path) == str(tmp_path)
    assert old("estimator.maybe_overwrite_model_dir_and_session_config")(None, tmp_path).model_dir == str(tmp_path)
    assert old("estimator_export.estimator_export")("estimator.experimental.seven")(lambda: 7)() == 7
    with pytest.raises(ValueError, match="params"):
        old("model_fn.verify_model_fn_args")(lambda features: 0, {"a": 1})
    receiver_fn = old("export.export.build_supervised_input_receiver_fn_from_input_fn")(data)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        receiver = receiver_fn()
        assert list(receiver.receiver_tensors) == ["x", "label"]
        assert list(old("export.export.wrap_and_check_input_tensors")(receiver.labels, "receiver_tensor")) == ["input"]
        features, labels, [hook] = old("util.parse_input_fn_result")(tf.data.Dataset.from_tensors((1, 2)))
        hook.begin()
        hook.after_create_session(session, None)
        assert session.run([features, labels]) == [1, 2]


def test_a_private_name_that_is_not_provided_fails_only_when_it_is_used():
    path = f"{ROOT}.canned.dnn._DNNModelV2"
    assert unavailable.in_module(f"{ROOT}.canned.dnn")["_LEARNING_RATE"] == 0.05
    assert "_DNNModelV2" in unavailable.in_module("tensorflow.python.estimator.canned.dnn")
    name = unavailable.Unavailable(path)

    class Own(name):
        pass

    assert not isinstance(1, name)
    for use in (name, Own, lambda: name.call, lambda: name == 1, lambda: f"{name}", lambda: 2 * name, lambda: not name):
        with pytest.raises(Error, match="_DNNModelV2 is not provided"):
            use()


@pytest.mark.oracle
def test_each_module_that_forwarded_to_the_estimator_is_there():
    internals = Path(tf.__file__).parent / "python"
    stubs = [file for file in internals.rglob("*.py") if b"\nfrom tensorflow_estimator" in file.read_bytes()]
    paths = [".".join(["tensorflow.python", *file.relative_to(internals).with_suffix("").parts]) for file in stubs]
    assert len(paths) > 30
    assert [path for path in paths if path not in estimator_paths.modules()] == []


HEAD_CLASSES = {
    "_BinaryLogisticHeadWithSigmoidCrossEntropyLoss": ({"thresholds": [0.4]}, [[0.5], [-1.0]], 2.287339),
    "_MultiClassHeadWithSoftmaxCrossEntropyLoss": ({"n_classes": 3}, [[1.0, 0, 0], [0, 0, 0]], 1.650057),
    "_RegressionHeadWithMeanSquaredErrorLoss": ({"label_dimension": 1}, [[0.5], [-1.0]], 4.25),
}


@pytest.mark.parametrize("name", HEAD_CLASSES)
def test_a_1x_head_can_be_subclassed(old, name):
    options, logits, loss = HEAD_CLASSES[name]
    v1, calls = tf.compat.v1, []

    class Own(old(f"canned.head.{name}")):
        def __init__(self):
            super().__init__(loss_reduction=v1.losses.Reduction.NONE, name="own", **options)
            self._weight_column = "w"

        def create_loss(self, features, mode, logits, labels):
            parts = super().create_loss(features, mode, logits, labels)
            assert parts.training_loss.shape.rank == 2
            return parts._replace(training_loss=tf.reduce_sum(parts.training_loss))

        def _eval_metric_ops(self, **tensors):
            extra = {old("canned.head._summary_key")(self._name, "mean"): old("canned.head._predictions_mean")([2, 4])}
            return {**super()._eval_metric_ops(**tensors), **extra}

    class Optimizer:
        def minimize(self, loss, global_step):
            calls.append(global_step)
            return tf.no_op()

    with tf.Graph().as_default(), v1.Session() as session:
        step = v1.train.create_global_step()
        arguments = tf.constant(logits), tf.constant([[0], [1]])
        spec = Own().create_estimator_spec({"w": tf.constant([[2.0], [2.0]])}, "eval", *arguments)
        Own().create_estimator_spec({"w": tf.ones([2, 1])}, "train", *arguments, optimizer=Optimizer())
        session.run(v1.local_variables_initializer())
        updates = session.run({key: update for key, (_, update) in spec.eval_metric_ops.items()})
        assert session.run(spec.loss) == pytest.approx(2 * loss)
    assert (updates["average_loss/own"], updates["mean/own"]) == (pytest.approx(loss / 2), 3)
    assert calls == [step]


def test_a_2x_heads_subclass_finds_its_attributes(old):
    head = old("head.binary_class_head.BinaryClassHead")(thresholds=[0.4], label_vocabulary=["a", "b"], name="h")
    assert {head._loss_mean_key, head._auc_pr_key, *head._recall_keys} < set(head.metrics())
    assert head._thresholds == (0.4,)
    assert head._class_id_table.lookup(tf.constant(["b"])).numpy().tolist() == [1]
    assert head._class_string_table.lookup(tf.constant([1], tf.int64)).numpy().tolist() == [b"b"]


def names_in_scopes(old, model, scope):
    """The variables of a canned model's training graph, built twice in one scope and once in a scope within it."""
    family, _, kind = model.partition(".")
    words = tf.feature_column.embedding_column(tf.feature_column.categorical_column_with_identity("word", 2), 2)
    options = {
        "baseline": {},
        "dnn": {"feature_columns": [X, words], "hidden_units": [2], "batch_norm": True},
        "dnn_linear_combined": {"linear_feature_columns": [X], "dnn_feature_columns": [X], "dnn_hidden_units": [2]},
        "linear": {"feature_columns": [X]},
    }
    estimator = old(f"canned.{model}")(**options[family])
    with tf.Graph().as_default():
        tf.compat.v1.train.create_global_step()
        features = {"x": tf.ones([2, 1]), "word": tf.constant([[0], [1]])}
        with scope("outer"), scope("inner"):
            estimator.model_fn(features, tf.ones([2, 1]), "train", estimator.config)
            if kind.endswith("V2") and family in ("baseline", "dnn"):
                estimator.model_fn(features, None, "infer", estimator.config)
        return sorted(variable.op.name for variable in tf.compat.v1.global_variables())


def test_a_canned_dnn_repeats_an_outer_scope_in_its_names(old):
    names = names_in_scopes(old, "dnn.DNNRegressorV2", tf.compat.v1.variable_scope)
    assert {"outer/inner/dnn/outer/inner/logits/bias", "outer/inner/dnn_1/outer/inner/logits_1/bias"} < set(names)


@pytest.mark.oracle
@pytest.mark.parametrize("scope", [tf.compat.v1.variable_scope, tf.compat.v1.name_scope])
@pytest.mark.parametrize("version", ["", "V2"])
@pytest.mark.parametrize(
    "model", ["baseline.Baseline", "dnn.DNN", "dnn_linear_combined.DNNLinearCombined", "linear.Linear"]
)
def test_a_canned_model_in_a_scope_has_the_real_names(model, version, scope):
    got, expected = (names_in_scopes(old, f"{model}Regressor{version}", scope) for old in (ours, real))
    assert got == expected


def public_names(file):
    """What a module defines, and what it imports if gathering names is all that it does."""
    body = ast.parse(file.read_bytes()).body
    names = [node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    if not names:
        imports = [node for node in body if isinstance(node, ast.ImportFrom) and node.module != "__future__"]
        names = [alias.asname or alias.name for node in imports for alias in node.names]
        names = [name for name in names if name not in ("*", "estimator_export")]
    assigned = [target for node in body if isinstance(node, ast.Assign) for target in node.targets]
    names += [target.id for target in assigned if isinstance(target, ast.Name)]
    return [name for name in names if not name.startswith("_")]


@pytest.mark.oracle
def test_each_public_name_of_the_real_package_is_there_or_has_an_alternative():
    folder = Path(importlib.util.find_spec(ROOT).origin).parent
    tables = estimator_paths.modules()
    vague = advice.for_lacking(f"{ROOT}.absent").partition(". ")[2]
    unexplained = []
    for file in folder.rglob("[!_]*.py"):
        module = ".".join([ROOT, *file.relative_to(folder).with_suffix("").parts])
        for name in public_names(file):
            if name in tables.get(module, ()):
                continue
            refused = f"{module}.{name}"  # The import stops at the first part that is not there.
            while not any(f"{path}.".startswith(f"{refused.rpartition('.')[0]}.") for path in tables):
                refused = refused.rpartition(".")[0]
            if advice.for_lacking(refused).endswith(vague):
                unexplained.append(f"{module}.{name}")
    assert unexplained == []

import shutil
import sys

import numpy as np
import pytest
import tensorflow as tf

from estimator_export import ConfigError, Predictor, estimator
from estimator_export._base.wire import examples
from estimator_export.estimator._common.keras_support import keras2
from support import canned
from support.commands import run

v1, fc = tf.compat.v1, tf.feature_column
X = [fc.numeric_column("x")]
has_keras3 = pytest.mark.skipif(tf.__version__.startswith("2.15."), reason="TensorFlow 2.15 has no Keras 3")


def line():
    x = np.arange(4, dtype=np.float32)
    return tf.data.Dataset.from_tensors(({"x": x}, 2 * x + 1)).repeat(3)


def test_a_classifier_trains_exports_and_serves_names(tmp_path):
    def batches():
        return tf.data.Dataset.from_tensor_slices((canned.FEATURES, canned.named(canned.IDS))).batch(4)

    options = {"n_classes": 3, "label_vocabulary": canned.NAMES, "dropout": 0.5, "batch_norm": True}
    model = estimator.v1.DNNClassifier([4], [fc.numeric_column("age")], tmp_path, **options).train(batches)
    assert model.evaluate(batches)["global_step"] == 2
    assert np.any(model.get_variable_value("dnn/hiddenlayer_0/batchnorm_0/moving_variance") != 1)
    receiver_fn = estimator.export.build_raw_serving_input_receiver_fn({"age": tf.zeros([1])})
    predictor = Predictor(model.export_saved_model(tmp_path / "export", receiver_fn), "predict")
    served = predictor.predict([{"age": age} for age in canned.FEATURES["age"].tolist()])
    for row, predicted in zip(served, model.predict(batches), strict=True):  # Equal, so dropout is off.
        assert row["probabilities"] == pytest.approx(predicted["probabilities"], abs=1e-6)
        assert row["classes"] == [canned.NAMES[np.argmax(row["probabilities"])]]


def test_dropout_acts_in_training():
    with tf.Graph().as_default(), v1.Session() as session:
        logit_fn = estimator.v1.experimental.dnn_logit_fn_builder(1, [32], X, None, 0.5, None, False)
        logits = logit_fn({"x": tf.ones([8])}, "train")
        session.run(v1.global_variables_initializer())
        assert len(np.unique(session.run(logits))) > 1


@pytest.mark.parametrize("family", ["legacy", "experimental"])
def test_one_keras_optimizer_serves_several_calls_of_train(tmp_path, family):
    optimizer = getattr(keras2().optimizers, family).SGD(0.125)
    assert optimizer.learning_rate == 0.125  # Reading it makes an eager variable.
    model = estimator.BaselineRegressor(tmp_path, optimizer=optimizer).train(line, steps=1).train(line, steps=1)
    assert model.get_variable_value("baseline/bias") == pytest.approx([4 * (1 - 0.75**2)])


def test_a_baseline_takes_a_numeric_weight_column(tmp_path):
    model = estimator.v1.BaselineRegressor(tmp_path, weight_column=X[0]).train(line, steps=1)
    assert model.evaluate(line)["label/mean"] == pytest.approx((3 + 2 * 5 + 3 * 7) / 6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: estimator.DNNRegressor([2], [canned.tags()]), "'tags', is categorical.*embedding_column"),
        (lambda: estimator.DNNRegressor(2, X), r"hidden_units must be a list"),
        (lambda: estimator.DNNRegressor([0], X), r"hidden_units must be an integer of at least 1"),
        (lambda: estimator.DNNRegressor([2], X, dropout=1), "share of units to drop"),
        (lambda: estimator.LinearRegressor([]), "at least one feature column"),
        (lambda: estimator.LinearRegressor(X[0]), "must be a list of feature columns"),
        (lambda: estimator.LinearRegressor(["x"]), r"feature_columns\[0\] must come from tf.feature_column"),
        (lambda: estimator.LinearRegressor(X * 2), "'x' appears more than once"),
        (lambda: estimator.LinearRegressor(X, sparse_combiner="max"), "'sum', 'mean' or 'sqrtn'"),
        (lambda: estimator.LinearRegressor(X, optimizer="adam"), "one of .*'Adam'.* got 'adam'"),
        (lambda: estimator.LinearRegressor(X, optimizer=0.1), "optimizer, got float"),
        (lambda: estimator.LinearRegressor(X, optimizer=keras2().optimizers.AdamW()), r"legacy\.Adam"),
        (lambda: estimator.LinearRegressor(X, optimizer=keras2().optimizers.SGD(weight_decay=0.1)), "weight_decay"),
        (lambda: estimator.v1.LinearClassifier(X, n_classes=1), "n_classes must be an integer of at least 2"),
        (lambda: estimator.v1.DNNLinearCombinedRegressor(), "got neither"),
        (lambda: estimator.DNNLinearCombinedRegressor(dnn_feature_columns=X), "need dnn_hidden_units"),
        (lambda: estimator.LinearEstimator(estimator.RegressionHead, X), "head must be a head"),
        (lambda: estimator.classifier_parse_example_spec(X, "x"), "label_key must have a key of its own"),
        (lambda: estimator.regressor_parse_example_spec(X, "y", weight_column="y"), "weight_column must have a key"),
    ],
)
def test_a_model_that_cannot_work_is_refused_when_it_is_made(make, message):
    with pytest.raises(ConfigError, match=message):
        make()


@has_keras3
def test_a_keras_3_optimizer_is_refused_with_the_way_out(tmp_path):
    import keras

    advice = r"Keras 3 optimizer \(Adam\).*tf_keras.optimizers.legacy.Adam.*TF_USE_LEGACY_KERAS"
    with pytest.raises(ConfigError, match=advice):
        estimator.DNNRegressor([2], X, optimizer=keras.optimizers.Adam())
    with pytest.raises(ConfigError, match=advice):
        estimator.DNNRegressor([2], X, tmp_path, optimizer=keras.optimizers.Adam).train(line)


def test_features_must_be_a_dict(tmp_path):
    with pytest.raises(ConfigError, match="features as a dict"):
        estimator.LinearRegressor(X, tmp_path).train(lambda: (tf.ones([2]), tf.ones([2])))


TABLE = "a_b_shared_embedding"


def pairs():
    return tf.data.Dataset.from_tensors(({"a": [0, 1], "b": [1, 2]}, [3.0, -3.0])).repeat(3)


def shared(trainable=True):
    with tf.Graph().as_default():
        ids = [fc.categorical_column_with_identity(key, 3) for key in "ab"]
        return fc.shared_embeddings(ids, 2, initializer=v1.constant_initializer(0.5), trainable=trainable)


def test_a_table_that_both_halves_share_takes_one_step_down_its_gradient(tmp_path):
    columns, options = shared(), {"dnn_hidden_units": [2], "dnn_activation_fn": None}
    optimizers = {name: keras2().optimizers.legacy.SGD(0.125) for name in ("dnn_optimizer", "linear_optimizer")}
    model = estimator.DNNLinearCombinedRegressor(
        tmp_path, columns, dnn_feature_columns=columns, **options, **optimizers
    )
    with tf.Graph().as_default(), v1.Session() as session:
        features, labels = v1.data.make_one_shot_iterator(pairs()).get_next()
        spec = model.model_fn(features, labels, "train", model.config)
        [table] = v1.trainable_variables(TABLE)
        gradient = tf.convert_to_tensor(tf.gradients(spec.loss, table)[0])
        session.run(v1.global_variables_initializer())
        slope = session.run(gradient)
        session.run(spec.train_op)
        assert slope.any()
        np.testing.assert_allclose(session.run(table), 0.5 - 0.125 * slope, atol=1e-5)


@pytest.mark.parametrize("optimizer", ["Adam", lambda: v1.train.AdamOptimizer(0.001)])
def test_a_checkpoint_without_a_shared_tables_slots_resumes_and_trains_it(tmp_path, optimizer):
    def model(trainable):
        return estimator.DNNRegressor([], shared(trainable), tmp_path, optimizer=optimizer)

    old = model(False).train(pairs)
    assert [name for name in old.get_variable_names() if TABLE in name] == [TABLE]
    assert (old.get_variable_value(TABLE) == 0.5).all()
    kernel = old.get_variable_value("dnn/logits/kernel")

    new = model(True).train(pairs, steps=1)
    assert new.get_variable_value("global_step") == 4
    assert np.abs(new.get_variable_value("dnn/logits/kernel") - kernel).max() < 0.002
    # Adam's fourth step, from slots that are zero.
    step = 0.001 * (1 - 0.999**4) ** 0.5 / (1 - 0.9**4) * 0.1 / 0.001**0.5
    assert np.abs(new.get_variable_value(TABLE) - 0.5).max() == pytest.approx(step, rel=0.01)
    assert new.train(pairs, steps=1).get_variable_value("global_step") == 5


def test_a_variable_of_the_activation_is_trained(tmp_path):
    def scaled(net):
        return net * v1.get_variable("slope", initializer=1.0)

    model = estimator.DNNRegressor([2], X, tmp_path, activation_fn=scaled).train(line)
    assert model.get_variable_value("slope") != 1


@pytest.mark.oracle
def test_the_real_estimators_checkpoint_with_a_shared_table_resumes(tmp_path):
    canned.real().v2.DNNRegressor([], shared(), str(tmp_path)).train(pairs)
    model = estimator.DNNRegressor([], shared(), tmp_path).train(pairs)
    assert model.get_variable_value("global_step") == 6
    assert (model.get_variable_value(TABLE) != 0.5).any()


def test_1x_shared_embeddings_are_refused_by_a_2x_model():
    with tf.Graph().as_default(), pytest.raises(ConfigError, match=r"only the 1\.x models"):
        estimator.DNNRegressor([2], v1.feature_column.shared_embedding_columns([canned.tags()], 2))


def test_parse_specs_read_the_label_and_the_weight():
    spec = estimator.regressor_parse_example_spec(X, "y", label_default=[7, 8], label_dimension=2, weight_column="w")
    example = examples.serialize({"x": 2.0, "w": 2.0})
    parsed = tf.io.parse_single_example(example, spec)
    assert {key: value.numpy().tolist() for key, value in parsed.items()} == {"x": [2], "w": [2], "y": [7, 8]}


@pytest.mark.oracle
@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("weight", [None, "w", fc.numeric_column("w", [2], default_value=1.0)])
@pytest.mark.parametrize("name", ["classifier_parse_example_spec", "regressor_parse_example_spec"])
def test_parse_specs_are_the_real_ones(version, weight, name):
    ours, real = (getattr(getattr(api, version), name) for api in (canned.ours(), canned.real()))
    assert ours(canned.wide(), "y", weight_column=weight) == real(canned.wide(), "y", weight_column=weight)


@pytest.mark.oracle
@pytest.mark.parametrize("version", ["v1", "v2"])
def test_the_real_estimator_resumes_from_our_checkpoint(tmp_path, version):
    def make(api, folder):
        options = {"dnn_hidden_units": [2], "dnn_optimizer": "Adam", "batch_norm": True}
        return getattr(api, version).DNNLinearCombinedRegressor(str(folder), X, dnn_feature_columns=X, **options)

    ours = make(canned.ours(), tmp_path / "ours").train(line)
    shutil.copytree(tmp_path / "ours", tmp_path / "real")
    both = [ours.train(line), make(canned.real(), tmp_path / "real").train(line)]
    here, there = ({name: one.get_variable_value(name) for name in one.get_variable_names()} for one in both)
    assert there["global_step"] == 6
    assert canned.differences(here, there) == []


PROGRAM = """
import sys, tempfile
import tensorflow as tf
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
already = "tf_keras" in sys.modules
from estimator_export import estimator
assert already or "tf_keras" not in sys.modules
tf.compat.v1.disable_v2_behavior()

def rows(size):
    x = [0.0, 1.0, 2.0, 3.0]
    return lambda: tf.data.Dataset.from_tensor_slices(({"x": x}, x)).batch(size).repeat()

for api in (estimator.v1, estimator):
    weights = []
    for size, strategy in [(4, None), (2, tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"]))]:
        config = estimator.RunConfig(tempfile.mkdtemp(dir=sys.argv[1]), train_distribute=strategy)
        model = api.LinearRegressor([tf.feature_column.numeric_column("x")], config=config).train(rows(size), steps=3)
        weights.append(model.get_variable_value("linear/linear_model/x/weights").item())
    assert weights[0] > 0.1 and abs(weights[0] - weights[1]) < 1e-5, weights
"""


@pytest.mark.long
def test_two_replicas_train_like_one_under_1x_behaviour(tmp_path):
    run(sys.executable, "-c", PROGRAM, tmp_path)

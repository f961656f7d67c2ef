"""`to_keras` gives the Estimator's answers, in a model that trains on and needs nothing from this package."""

import json
import sys
import tracemalloc

import keras
import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from estimator_export._tools.estimator_models import predictions
from estimator_export._tools.keras.canned.blueprint import numeric_predictions
from support import commands
from support.random_models import RandomModel, randomize

pytestmark = pytest.mark.skipif(keras.__version__.startswith("2."), reason="needs Keras 3")
v1, fc = tf.compat.v1, tf.feature_column

ROWS = {"city": ["Oslo", "Lima", "Paris", ""], "day": [1, 5, 0, 6], "km": [0.5, 2.0, 1.0, 3.5]}


def rows():
    return {key: tf.constant(values, tf.int64 if key == "day" else None) for key, values in ROWS.items()}


def answers(source, features):
    return numeric_predictions(predictions(source, None, features))


def assert_agrees(model, source, features):
    expected, got = answers(source, features), model(features)
    assert got.keys() == expected.keys()
    for key, values in expected.items():
        np.testing.assert_allclose(got[key], values, rtol=1e-5, atol=1e-5, err_msg=key)


@pytest.mark.parametrize("seed", [3, 8, 13, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(140, 160))])
def test_random_columns_and_heads_agree(tmp_path, seed):
    random = RandomModel(seed, tmp_path)
    ee.to_keras(random.estimator).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    for form in ("flat", "mixed"):
        assert_agrees(model, random.estimator, random.batch(form))


@pytest.fixture(scope="module")
def wide_and_deep(tmp_path_factory):
    city = fc.categorical_column_with_vocabulary_list("city", ["Oslo", "Lima"], num_oov_buckets=2)
    day, km = fc.categorical_column_with_identity("day", 7), fc.numeric_column("km")
    source = estimator.DNNLinearCombinedClassifier(
        tmp_path_factory.mktemp("model"),
        linear_feature_columns=[city, fc.crossed_column([city, day], 9)],
        dnn_feature_columns=[km, fc.embedding_column(city, 2), fc.indicator_column(day)],
        dnn_hidden_units=[4],
        n_classes=3,
        batch_norm=True,
    )
    return source.train(lambda: (rows(), tf.constant([0, 1, 2, 1])), steps=20), ee.to_keras(source)


def test_it_gives_the_numeric_predictions_by_their_usual_keys(wide_and_deep):
    source, model = wide_and_deep
    assert model(rows()).keys() == {"logits", "probabilities", "class_ids"}
    assert_agrees(model, source, rows())


def test_the_old_serving_input_fn_serves_it_to_the_old_clients(wide_and_deep, tmp_path):
    source, model = wide_and_deep
    spec = {"city": tf.io.VarLenFeature(tf.string), "day": tf.io.VarLenFeature(tf.int64)}
    parsing = estimator.export.build_parsing_serving_input_receiver_fn(
        spec | {"km": tf.io.FixedLenFeature([1], "float32")}
    )
    raw = ee.build_serving_input_fn({key: ee.Tensor((), value.dtype) for key, value in rows().items()})
    records = []
    for cities in (["Oslo"], ["Lima", "Paris", "Oslo"], []):
        example = tf.train.Example()
        example.features.feature["city"].bytes_list.value.extend(city.encode() for city in cities)
        example.features.feature["km"].float_list.value.append(1.5)
        records.append({"examples": example.SerializeToString()})
    named = [dict(zip(ROWS, values, strict=True)) for values in zip(*ROWS.values(), strict=True)]
    for input_fn, instances in ((parsing, records), (raw, named)):
        old = ee.Predictor(source.export_saved_model(tmp_path / "old", input_fn), signature_name="predict")
        new = ee.Predictor(ee.export_model(model, tmp_path / "new", input_fn))
        for before, after in zip(old.predict(instances), new.predict(instances), strict=True):
            assert after["class_ids"] == before["class_ids"]
            assert after["probabilities"] == pytest.approx(before["probabilities"], abs=1e-5)


def test_it_goes_on_training(wide_and_deep):
    model = ee.to_keras(wide_and_deep[0], input_fn=rows)
    model.compile("adam", {"logits": keras.losses.SparseCategoricalCrossentropy(from_logits=True)})
    before = [weight.numpy() for weight in model.trainable_weights]
    data = tf.data.Dataset.from_tensors((rows(), {"logits": tf.constant([2, 0, 1, 0])}))
    losses = model.fit(data.repeat(5), epochs=3, verbose=0).history["loss"]
    assert losses[-1] < losses[0]
    assert all((weight.numpy() != old).any() for weight, old in zip(model.trainable_weights, before, strict=True))


@pytest.mark.long
def test_the_file_loads_where_this_package_is_absent(wide_and_deep, tmp_path):
    source, model = wide_and_deep
    model.save(tmp_path / "model.keras")
    code = f"""
import json, sys
sys.modules["estimator_export"] = None
import keras, tensorflow as tf
model = keras.saving.load_model({str(tmp_path / "model.keras")!r})
print(json.dumps(model({{key: tf.constant(values) for key, values in {ROWS}.items()}})["logits"].numpy().tolist()))
"""
    got = json.loads(commands.run(sys.executable, "-c", code).stdout)
    np.testing.assert_allclose(got, answers(source, rows())["logits"], atol=1e-5)


@pytest.mark.parametrize(
    ("column", "words"),
    [
        (
            lambda: fc.numeric_column("km", normalizer_fn=lambda x: x - tf.reduce_mean(x)),
            "column 'km' uses the op Mean",
        ),
        (lambda: fc.crossed_column(["city", "day"], 5, hash_key=7), "'city_X_day': it has its own hash_key"),
    ],
)
def test_what_stock_layers_cannot_do_is_refused_by_name(tmp_path, column, words):
    source = randomize(estimator.LinearRegressor([column()], tmp_path), rows)
    with pytest.raises(ee.ConfigError, match=words):
        ee.to_keras(source)


def test_a_model_fn_needs_something_that_shows_its_features(tmp_path):
    with pytest.raises(ee.ConfigError, match="Give input_fn= or serving_input_fn="):
        ee.to_keras(estimator.Estimator(lambda features, mode: None, tmp_path))


def test_other_columns_than_the_trained_ones_are_refused(tmp_path):
    randomize(estimator.LinearRegressor([fc.categorical_column_with_identity("day", 7)], tmp_path), rows)
    with pytest.raises(ee.ModelError, match=r"day/weights' of shape \[8, 1\]"):
        ee.to_keras(estimator.LinearRegressor([fc.categorical_column_with_identity("day", 8)], tmp_path))


def test_a_result_that_differs_from_the_estimator_is_not_returned(tmp_path):
    class Doubled(estimator.LinearRegressor):
        def predict(self, *args, **kwargs):
            return ({"predictions": 2 * batch["predictions"]} for batch in super().predict(*args, **kwargs))

    with pytest.raises(ee.ExportError, match="does not reproduce the Estimator"):
        ee.to_keras(randomize(Doubled([fc.numeric_column("km")], tmp_path), rows))


def test_an_older_keras_is_told_which_it_needs(monkeypatch):
    monkeypatch.setattr(keras, "__version__", "3.10.0")
    with pytest.raises(ee.ConfigError, match=r"needs Keras 3\.11 or later, and Keras 3\.10\.0 is installed"):
        ee.to_keras("any model")


@pytest.mark.long
def test_one_long_word_does_not_widen_the_whole_vocabulary(tmp_path):
    words = ["x" * 5000, *map(str, range(10_000))]  # At one width, these are 200 MB.
    (tmp_path / "words.txt").write_text("\n".join(words))
    column = fc.categorical_column_with_vocabulary_file("city", str(tmp_path / "words.txt"), len(words))
    source = randomize(estimator.LinearRegressor([column], tmp_path), rows)
    tracemalloc.start()
    try:
        ee.to_keras(source)
        assert tracemalloc.get_traced_memory()[1] < 100e6
    finally:
        tracemalloc.stop()

"""A canned model converts from its export alone, and from its Keras model after more training."""

import json

import keras
import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from support import commands, converted
from support.paths import DATA
from support.random_models import RandomModel, randomize

v1, fc = tf.compat.v1, tf.feature_column
LEGACY = DATA / "legacy"
needs_keras_3 = pytest.mark.skipif(keras.__version__.startswith("2."), reason="needs Keras 3")
INPUTS = {
    "linear": {
        "city": "hashed",
        "plan": "vocabulary",
        "tenure_X_plan": "crossed",
        "tenure": "as given",
        "usage": "as given",
    },
    "dnn": {"words": "vocabulary", "weekday": "identity", "length": "as given"},
    "widedeep": {"zone": "vocabulary", "zone_X_hour": "crossed", "hour": "as given", "distance": "as given"},
}
QUICK = [("dnn-tf115", ".onnx"), ("linear-tf215", ".tflite")]
RECORDED = [
    pytest.param(*case, marks=() if case in QUICK else pytest.mark.long)
    for case in [
        *((f"{kind}-{version}", ".onnx") for kind in INPUTS for version in ("tf115", "tf215")),
        *((program, ".tflite") for program in ("dnn-tf215", "linear-tf215", "widedeep-tf115")),
    ]
]


def rows_of(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def kinds(file):
    return {name: one["preparation"]["kind"] for name, one in converted.description(file)["inputs"].items()}


@pytest.mark.parametrize(("program", "suffix"), RECORDED)
def test_a_recorded_export_and_its_script_answer_as_the_real_estimator_did(tmp_path, program, suffix):
    script = tmp_path / "predict.py"
    file = ee.convert(LEGACY / program / "export", tmp_path / f"model{suffix}", script=script, signature_name="predict")
    request, expected = (json.loads((LEGACY / program / f"{name}.json").read_text()) for name in ("inputs", "expected"))
    assert kinds(file) == INPUTS[program.partition("-")[0]]
    recorded = rows_of(expected["signatures"]["predict"]["values"])
    converted.assert_same_replies(converted.script(script)(rows_of(request)), recorded)
    by_the_json = converted.predict(file, converted.features_of(request))
    for key in by_the_json.keys() & {"logits", "predictions"}:
        np.testing.assert_allclose(by_the_json[key], [row[key] for row in recorded], atol=1e-5)
    if program.startswith("dnn"):
        assert converted.description(file)["outputs"]["probabilities"]["labels"] == ["weather", "sport", "food"]


def as_instances(features):
    """Rows of dense or sparse features, with flat lists for the latter."""
    columns = {
        key: (
            tf.RaggedTensor.from_sparse(value).to_list()
            if isinstance(value, tf.SparseTensor)
            else value.numpy().tolist()
        )
        for key, value in features.items()
    }
    return rows_of(columns)


def request_for(features):
    """Takes dense features as they are. If some are sparse, it takes records."""
    if not any(isinstance(value, tf.SparseTensor) for value in features.values()):
        shapes = {
            key: value.shape[1:] if value.dtype == tf.float32 and "weights" not in key else (None,)
            for key, value in features.items()
        }
        return ee.build_serving_input_fn({key: ee.Tensor(shapes[key], value.dtype) for key, value in features.items()})
    spec = {
        key: tf.io.VarLenFeature(value.dtype)
        if isinstance(value, tf.SparseTensor)
        else tf.io.FixedLenFeature(value.shape[1:], value.dtype)
        for key, value in features.items()
    }
    return estimator.export.build_parsing_serving_input_receiver_fn(spec)


SEEDS = range(4)


@pytest.mark.long
@pytest.mark.parametrize("seed", SEEDS)
def test_an_export_with_random_columns_and_heads_converts(tmp_path, seed):
    random = RandomModel(seed, tmp_path)
    features = random.batch("sparse" if seed % 2 else "dense")
    export = random.estimator.export_saved_model(tmp_path / "export", request_for(features))
    suffix = ".tflite" if seed % 4 > 1 else ".onnx"
    ee.convert(export, tmp_path / f"model{suffix}", script=tmp_path / "predict.py", signature_name="predict")
    instances = as_instances(features)
    expected = ee.Predictor(export, "predict").predict(instances)
    converted.assert_same_replies(converted.script(tmp_path / "predict.py")(instances), expected, atol=1e-4)


@needs_keras_3
@pytest.mark.long
@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_a_keras_model_with_random_columns_converts(tmp_path, seed):
    random = RandomModel(seed + 100, tmp_path)
    model, features = ee.to_keras(random.estimator), random.batch("dense")
    file = ee.convert(model, tmp_path / f"model{'.tflite' if seed % 2 else '.onnx'}", script=tmp_path / "predict.py")
    assert all(name.endswith("_ids") for name, kind in kinds(file).items() if kind != "as given")
    features = {key: features[key] for key in model.input.keys() & features.keys()}
    expected = rows_of({key: value.numpy().tolist() for key, value in model(features).items()})
    converted.assert_same_replies(
        converted.script(tmp_path / "predict.py")(as_instances(features)), expected, atol=1e-4
    )


def city_model(folder):
    city = fc.categorical_column_with_vocabulary_list("city", ["Lima", "Oslo"], num_oov_buckets=2)
    model = estimator.LinearClassifier(
        [city, fc.crossed_column([city, "plan"], 7)], folder, 3, label_vocabulary=["a", "b", "c"]
    )
    return randomize(model, lambda: {"city": tf.constant(["Lima"]), "plan": tf.constant(["x"])})


CITIES = {"city": [["Oslo", ""], ["Rome", "Lima"]], "plan": [["x"], ["y"]]}


@needs_keras_3
def test_a_saved_keras_model_converts_after_more_training(tmp_path):
    model, features = (
        ee.to_keras(city_model(tmp_path / "run")),
        {key: tf.constant(rows) for key, rows in CITIES.items()},
    )
    before = model(features)["logits"]
    trainer = keras.Model(model.input, model.output["probabilities"])
    trainer.compile(keras.optimizers.SGD(1.0), "sparse_categorical_crossentropy")
    trainer.fit(features, np.array([0, 2]), verbose=0)
    model.save(tmp_path / "model.keras")
    file = ee.convert(tmp_path / "model.keras", tmp_path / "model.onnx")
    assert kinds(file) == {"city_ids": "vocabulary", "city_X_plan_ids": "crossed"}
    got = converted.predict(file, CITIES)["logits"]
    np.testing.assert_allclose(got, model(features)["logits"], atol=1e-6)
    assert abs(got - before).numpy().max() > 0.1


@pytest.mark.long
def test_the_script_of_an_estimator_takes_its_features_and_gives_its_predictions(tmp_path):
    model = city_model(tmp_path / "run")
    file = ee.convert(model, tmp_path / "model.onnx", script=tmp_path / "predict.py")
    assert kinds(file) == {"city_ids": "vocabulary", "city_X_plan_ids": "crossed"}
    got = converted.script(tmp_path / "predict.py")(rows_of(CITIES))
    for row, expected in zip(got, model.predict(lambda: tf.data.Dataset.from_tensors(CITIES)), strict=True):
        assert row["classes"] == [expected["classes"][0].decode()]
        np.testing.assert_allclose(row["logits"], expected["logits"], atol=1e-6)


@pytest.mark.parametrize("strategy", ["mod", pytest.param("div", marks=pytest.mark.long)])
def test_a_partitioned_table_in_a_model_of_ones_own_converts(tmp_path, strategy):
    table = np.arange(14, dtype="float32").reshape(7, 2)
    parts = [table[at::3] for at in range(3)] if strategy == "mod" else np.array_split(table, 3)
    with tf.Graph().as_default(), v1.Session() as session:
        records = v1.placeholder(tf.string, [None])
        ids = tf.io.parse_example(records, {"ids": tf.io.VarLenFeature(tf.int64)})["ids"]
        y = v1.nn.safe_embedding_lookup_sparse(
            list(map(v1.Variable, parts)), ids, None, "sum", partition_strategy=strategy
        )
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "export"), {"examples": records}, {"y": y})
    file = ee.convert(tmp_path / "export", tmp_path / "model.onnx")
    got = converted.predict(file, {"ids": [[6, 1], [], [3]]})
    np.testing.assert_array_equal(got["y"], [table[6] + table[1], [0, 0], table[3]])


@pytest.mark.long
def test_the_cells_of_a_csv_line_are_named_after_their_features(tmp_path):
    def serving_input_fn():
        lines = v1.placeholder(tf.string, [None])
        cells = tf.io.decode_csv(lines[:, None], [["?"], ["x"]])
        return estimator.export.ServingInputReceiver(dict(zip(CITIES, cells, strict=True)), {"csv_row": lines})

    export = city_model(tmp_path / "run").export_saved_model(tmp_path / "export", serving_input_fn)
    file = ee.convert(export, tmp_path / "model.onnx", script=tmp_path / "predict.py")
    assert kinds(file) == {"city": "vocabulary", "city_X_plan": "crossed"}
    lines = ["Oslo,y", ",", '"Rome, IT",z']
    converted.assert_same_replies(converted.script(tmp_path / "predict.py")(lines), ee.Predictor(export).predict(lines))


@needs_keras_3
def test_an_export_becomes_a_keras_file(tmp_path):
    done = commands.invoke("convert", LEGACY / "widedeep-tf115/export", tmp_path / "model.keras")
    assert done.exit_code == 0, done.stderr
    request, expected = (
        json.loads((LEGACY / f"widedeep-tf115/{name}.json").read_text()) for name in ("inputs", "expected")
    )
    got = keras.saving.load_model(tmp_path / "model.keras")({key: tf.constant(rows) for key, rows in request.items()})
    np.testing.assert_allclose(got["predictions"], [row["predictions"] for row in expected["predict"]], atol=1e-5)
    assert [path.name for path in tmp_path.iterdir()] == ["model.keras"]


@needs_keras_3
@pytest.mark.long
def test_the_keras_model_of_an_export_converts_with_no_other_inputs_than_its_columns(tmp_path):
    file = ee.convert(ee.convert(LEGACY / "linear-tf115/export", tmp_path / "model.keras"), tmp_path / "model.onnx")
    assert sorted(kinds(file).values()) == sorted(INPUTS["linear"].values())
    request, expected = (
        json.loads((LEGACY / f"linear-tf115/{name}.json").read_text()) for name in ("inputs", "expected")
    )
    got = converted.predict(file, converted.features_of(request))
    np.testing.assert_allclose(got["logits"], [row["logits"] for row in expected["predict"]], atol=1e-5)


def test_other_work_on_sparse_tensors_is_refused_by_name(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        records = v1.placeholder(tf.string, [None])
        values = tf.io.parse_example(records, {"x": tf.io.VarLenFeature(tf.float32)})["x"]
        y = tf.sparse.reduce_sum(values * v1.Variable(2.0), 1)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(tmp_path / "export"), {"examples": records}, {"y": y})
    with pytest.raises(ee.ExportError, match="computes with sparse tensors.*--feed"):
        ee.convert(tmp_path / "export", tmp_path / "model.onnx")

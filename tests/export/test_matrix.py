"""Every kind of input, with every kind of model, in every loader."""

import base64
import functools
import importlib
import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from support.commands import gcloud, inspected
from support.exports import KERAS_PACKAGES, assert_answers, pixels, png

v1 = tf.compat.v1

PIXELS = pixels(2, 2, 2, 3)
NUMBERS = np.array([[0.5, -1.0], [2.0, 0.25]], np.float32)
KEYS = ["first", "second"]


class Case(NamedTuple):
    serving_input_fn: Any
    feeds: dict
    feature: np.ndarray


def hand_written():
    files, key = v1.placeholder(tf.string, [None]), v1.placeholder(tf.string, [None])
    images = tf.map_fn(lambda file: tf.io.decode_png(file, 3), files, fn_output_signature=tf.uint8)
    features = {"x": tf.cast(tf.reshape(images, [-1, 2, 2, 3]), tf.float32) / 255}
    return ee.ServingInputReceiver(features, {"image_bytes": files, "key": key}, passthrough={"key": key})


def record(file, key):
    example = tf.train.Example()
    example.features.feature["image_raw"].bytes_list.value.append(file)
    example.features.feature["key"].bytes_list.value.append(key.encode())
    return example.SerializeToString()


def case(kind):
    def built(builder, described):
        return builder({"x": described}, passthrough=["key"])

    files, fields = [png(image) for image in PIXELS], ee.build_serving_input_fn
    floats = ee.Bytes(lambda data: tf.reshape(tf.io.decode_raw(data, tf.float32), [2]), field="raw_bytes")
    return {
        "image": Case(built(fields, ee.Image((2, 2))), {"image_bytes": files, "key": KEYS}, PIXELS / 255),
        "tensor": Case(built(fields, ee.Tensor((2,))), {"x": NUMBERS, "key": KEYS}, NUMBERS),
        "bytes": Case(built(fields, floats), {"raw_bytes": [row.tobytes() for row in NUMBERS], "key": KEYS}, NUMBERS),
        "example": Case(
            built(ee.build_example_serving_input_fn, ee.Image((2, 2), field="image_raw")),
            {"examples": list(map(record, files, KEYS))},
            PIXELS / 255,
        ),
        "csv": Case(
            built(ee.build_csv_serving_input_fn, ee.Tensor()), {"csv_row": ["0.5,first", "2,second"]}, NUMBERS[:, :1]
        ),
        "hand-written": Case(hand_written, {"image_bytes": files, "key": KEYS}, PIXELS / 255),
    }[kind]


def trained_estimator(feature, folder):
    size = feature[0].size

    def model_fn(features, mode):
        y = tf.reshape(features["x"], [-1, size]) @ v1.get_variable("kernel", [size, 3])
        train_op = v1.train.GradientDescentOptimizer(0.1).minimize(y, v1.train.get_global_step())
        return estimator.EstimatorSpec(mode, {"y": y}, loss=tf.reduce_sum(y), train_op=train_op)

    def input_fn():
        return tf.data.Dataset.from_tensors({"x": feature})

    model = estimator.Estimator(model_fn, str(folder)).train(input_fn, steps=1)
    return model, np.stack([row["y"] for row in model.predict(input_fn)])


def keras_model(package, feature, _):
    keras = importlib.import_module(package)
    layers = [keras.layers.Flatten(), keras.layers.BatchNormalization(), keras.layers.Dropout(0.5)]
    model = keras.Sequential([keras.Input(feature.shape[1:]), *layers, keras.layers.Dense(3, name="y")])
    return model, model(feature)


class Linear(tf.Module):
    def __init__(self, size):
        self.kernel = tf.Variable(tf.random.normal([size, 3]))

    def __call__(self, x):
        return {"y": tf.reshape(x, [-1, self.kernel.shape[0]]) @ self.kernel}


def module(feature, _):
    model = Linear(feature[0].size)
    return model, model(feature)["y"]


def saved_model(feature, folder):
    model, answer = module(feature, folder)
    spec = tf.TensorSpec([None, *feature.shape[1:]])
    tf.saved_model.save(model, str(folder), tf.function(model.__call__, input_signature=[spec]))
    return folder, answer


MODELS = {
    "estimator": trained_estimator,
    **{package: functools.partial(keras_model, package) for package in KERAS_PACKAGES},
    "module": module,
    "saved-model": saved_model,
}


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Gives an export's folder, a request's tensors, and the model's answer in this process."""
    models = {}

    @functools.cache
    def export(model_kind, input_kind):
        serving_input_fn, feeds, feature = case(input_kind)
        folder = tmp_path_factory.mktemp("matrix")
        key = model_kind, feature.shape
        if key not in models:
            models[key] = MODELS[model_kind](feature.astype(np.float32), folder / "source")
        model, answer = models[key]
        if model_kind == "estimator":
            return model.export_saved_model(str(folder), serving_input_fn).decode(), feeds, answer
        return ee.export_model(model, folder, serving_input_fn), feeds, answer

    return export


# The default suite runs every model on plain tensors, and each other kind of input with one model, in turn.
KINDS = ("hand-written", "image", "csv", "bytes", "example", "tensor")
CELLS = [
    pytest.param(model, kind, marks=[] if kind in ("tensor", KINDS[index]) else [pytest.mark.long])
    for index, model in enumerate(MODELS)
    for kind in KINDS
]


@pytest.mark.parametrize(("model_kind", "input_kind"), CELLS)
def test_every_loader_gives_the_answer_of_the_model_in_process(exported, model_kind, input_kind, caplog):
    # Past the cache, so that this test sees the export's warnings.
    folder, feeds, answer = exported.__wrapped__(model_kind, input_kind)
    assert_answers(folder, feeds, {"y": answer, "key": KEYS})
    assert not inspected(folder)
    warnings = [record.message for record in caplog.records if record.name.startswith("estimator_export")]
    # No synthetic instance is two raw floats, and the check must say that it could not call the model.
    is_told = input_kind == "bytes" and model_kind != "estimator"  # An Estimator has no way to take real ones.
    assert ["refuses a synthetic batch" in text for text in warnings] == [True] * is_told


@pytest.mark.long
@pytest.mark.parametrize("model_kind", MODELS)
def test_gcloud_agrees(exported, model_kind, tmp_path):
    folder, feeds, answer = exported(model_kind, "image")
    files = [{"b64": base64.b64encode(file).decode()} for file in feeds["image_bytes"]]
    lines = [json.dumps({"image_bytes": file, "key": key}) for file, key in zip(files, KEYS, strict=True)]
    (tmp_path / "instances.jsonl").write_text("\n".join(lines))
    flags = ["--model-dir", folder, "--json-instances", tmp_path / "instances.jsonl", "--format", "json"]
    rows = json.loads(gcloud("ai-platform", "local", "predict", "--framework", "tensorflow", *flags).stdout)
    assert [row["key"] for row in rows["predictions"]] == KEYS
    np.testing.assert_allclose([row["y"] for row in rows["predictions"]], answer, rtol=0, atol=1e-5)


@pytest.mark.long
@pytest.mark.parametrize("package", KERAS_PACKAGES)
def test_efficientnet_b2_matches_load_img_and_predict_on_photographs(package, tmp_path):
    import sklearn.datasets

    keras = importlib.import_module(package)
    photos = sorted(Path(sklearn.datasets.__file__).with_name("images").glob("*.jpg"))
    batch = np.stack([keras.utils.img_to_array(keras.utils.load_img(path, target_size=(260, 260))) for path in photos])
    keras.utils.set_random_seed(0)
    model = keras.applications.EfficientNetB2(weights=None)
    model.layers[-1].kernel.assign(5 * model.layers[-1].kernel)
    # With the initial statistics every class gets 0.001 whatever the photograph, and any export would match.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(batch, training=True)
    expected = model.predict(batch, verbose=0)
    assert np.abs(expected[0] - expected[1]).max() > 5e-4

    folder = ee.export_model(
        model, tmp_path, ee.build_serving_input_fn(ee.Image((260, 260), scale="0..255", like="keras"))
    )
    rows = ee.Predictor(folder).predict([{"image_bytes": path.read_bytes()} for path in photos])
    np.testing.assert_allclose([row["predictions"] for row in rows], expected, rtol=1e-3, atol=0)
    np.testing.assert_allclose([row["predictions"] for row in rows], expected, rtol=0, atol=1e-4)

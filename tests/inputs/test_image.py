"""`Image`: its options, the modes that it runs in, and exports that hold it."""

import base64
import gc
import json
import os
import weakref

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import Image
from support import graphs
from support.commands import gcloud, run
from support.images import IMAGES, read, refused

v1 = tf.compat.v1

IMAGE = Image((30, 45), like="pillow", exif=True, scale="0..255")
NAMES = ["png_rgb.png", "gif_animated.gif", "jpeg_exif6_ii.jpg", "bmp_8bit_palette.bmp"]
FILES = [read(name) for name in NAMES]
EXPECTED = np.stack([np.load(IMAGES / "expected.npz")[name] for name in NAMES])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 224}, r"size must be \(height, width\)"),
        ({"size": (224, 224, 3)}, "Channels are the second argument"),
        ({"size": (0, 2)}, "two positive integers"),
        ({"channels": 4}, "channels must be 1 or 3, got 4"),
        ({"scale": "0-1"}, "scale must be '0..1', "),
        ({"like": "PIL"}, "'pillow' or 'opencv', got 'PIL'"),
        ({"like": "opencv", "method": "lanczos"}, "'area' with like='opencv'"),
        ({"fit": "contain"}, "fit must be"),
        ({"scale": "caffe", "channel_order": "rgb"}, "always gives BGR"),
        ({"scale": "torch", "channels": 1}, "a mean for each color"),
        ({"align_corners": True}, "align_corners must be False with like=None"),
        ({"max_pixels": 0}, "max_pixels must be a positive integer"),
        ({"then": "transpose"}, "then must be a function"),
    ],
    ids=str,
)
def test_a_wrong_option_is_refused_at_once(options, message):
    with pytest.raises(ee.ConfigError, match=message):
        Image(**{"size": (2, 2), **options})


def test_decode_keeps_the_shape_of_its_argument():
    assert IMAGE.decode(FILES[0]).shape == (30, 45, 3)
    assert IMAGE.decode([]).shape == (0, 30, 45, 3)
    np.testing.assert_array_equal(IMAGE.decode([FILES[:2], FILES[2:]]), EXPECTED.reshape(2, 2, 30, 45, 3))
    with pytest.raises(ee.ConfigError, match="takes the bytes of image files"):
        IMAGE.decode(EXPECTED)


def test_then_is_applied_to_each_image():
    image = Image((30, 45), like="pillow", exif=True, scale="0..255", then=lambda x: tf.cast(x[:, :, 0], tf.int32))
    assert image.decode(FILES).dtype == tf.int32
    np.testing.assert_array_equal(image.decode(FILES[0]), EXPECTED[0, :, :, 0])


def test_samples_are_distinct_images():
    first, second = IMAGE.decode(IMAGE.sample(2))
    assert np.abs(first - second).mean() > 10


def test_in_tf_data():
    dataset = tf.data.Dataset.from_tensor_slices(FILES).map(IMAGE.decode)
    assert dataset.element_spec.shape == (30, 45, 3)
    np.testing.assert_array_equal(next(iter(dataset.batch(4))), EXPECTED)


def test_inside_the_control_flow_of_nested_functions():
    each = tf.function(lambda files: tf.map_fn(IMAGE.decode, files, fn_output_signature=tf.float32))
    outer = tf.function(lambda files: tf.cond(tf.size(files) > 0, lambda: each(files), lambda: tf.zeros([0])))
    np.testing.assert_array_equal(outer(tf.constant(FILES)), EXPECTED)


@pytest.fixture
def v1_control_flow():
    v1.disable_control_flow_v2()
    yield
    v1.enable_control_flow_v2()


@pytest.mark.usefixtures("v1_control_flow")
def test_in_a_v1_loop_with_no_state_but_assertions_and_no_leak():
    with tf.Graph().as_default() as graph, v1.Session() as session:
        files = v1.placeholder(tf.string, [None])
        images = IMAGE.decode(files)
        stateful = {operation.type for operation in graph.get_operations() if operation.op_def.is_stateful}
        assert stateful == {"Assert"}
        assert not any(function.signature.is_stateful for function in graph.as_graph_def().library.function)
        looped = tf.map_fn(IMAGE.decode, files, fn_output_signature=tf.float32)
        np.testing.assert_array_equal(session.run([images, looped], {files: FILES}), [EXPECTED, EXPECTED])
        with refused(r"^instances\[1\]: image_bytes .* is empty"):
            session.run(images, {files: [FILES[0], b""]})
    alive = weakref.ref(graph)
    del graph, session, files, images, looped
    gc.collect()
    assert alive() is None


def everything():
    """One export with two images and an optional tensor, records with an image inside, and CSV lines."""
    back = Image((30, 45), 1, scale="0..255", field="back_bytes")
    weight = ee.Tensor(default=2)
    in_record = Image((30, 45), like="pillow", exif=True, scale="0..255", field="image_raw")
    builders = {
        "serving_default": ee.build_serving_input_fn({"a": IMAGE, "b": back, "w": weight}, passthrough=["key"]),
        "records": ee.build_example_serving_input_fn({"a": in_record, "w": weight}),
        "lines": ee.build_csv_serving_input_fn({"w": weight}, passthrough=["key"]),
    }
    signatures = {}
    for key, serving_input_fn in builders.items():
        features, tensors, _ = receiver = serving_input_fn()
        outputs = {name: value[:, 7, 9] if value.shape.rank == 4 else value + 0 for name, value in features.items()}
        signatures[key] = tensors, outputs | receiver.passthrough
    return signatures


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return graphs.save(tmp_path_factory.mktemp("export") / "1", everything)


def b64(data):
    return {"b64": base64.b64encode(data).decode()}


def record(file):
    made = tf.train.Example()
    made.features.feature["image_raw"].bytes_list.value.append(file)
    return made.SerializeToString()


GRAY = float(np.load(IMAGES / "expected.npz")["png_gray.png"][7, 9, 0])
PIXELS = EXPECTED[:, 7, 9].tolist()
CASES = {
    "serving_default": (
        [{"image_bytes": b64(file), "back_bytes": b64(read("png_gray.png")), "key": "k"} for file in FILES],
        [{"a": pixel, "b": [GRAY], "w": 2, "key": "k"} for pixel in PIXELS],
    ),
    "records": ([{"examples": b64(record(file))} for file in FILES], [{"a": pixel, "w": 2} for pixel in PIXELS]),
    "lines": ([{"csv_row": "3,a"}, {"csv_row": ",b"}], [{"w": 3, "key": "a"}, {"w": 2, "key": "b"}]),
}


@pytest.mark.parametrize("signature", CASES)
def test_one_export_offers_every_kind_of_input(export, signature):
    instances, predictions = CASES[signature]
    assert ee.Predictor(export, signature).predict(instances) == predictions


def test_a_served_refusal_names_the_instance_and_the_field_every_time(export):
    predictor, good = ee.Predictor(export), CASES["serving_default"][0]
    twice_encoded = {**good[0], "back_bytes": b64(base64.b64encode(FILES[0]))}
    for _ in range(20):
        with pytest.raises(ee.RequestError, match=r"instances\[8\]: back_bytes .* still base64"):
            predictor.predict([*good, *good, twice_encoded, *good])


def test_the_first_bad_instance_is_named():
    with refused(r"^instances\[1\]"):
        IMAGE.decode([FILES[0], FILES[0][:99], b"", FILES[2][:99]])


@pytest.mark.long
@pytest.mark.parametrize("signature", CASES)
def test_the_real_gcloud_runs_the_export(export, tmp_path, signature):
    instances, predictions = CASES[signature]
    request = tmp_path / "request.json"
    request.write_text(json.dumps({"instances": instances}))
    flags = [f"--model-dir={export}", f"--json-request={request}", f"--signature-name={signature}", "--format=json"]
    done = gcloud("ai-platform", "local", "predict", "--framework=tensorflow", *flags)
    assert json.loads(done.stdout) == {"predictions": predictions}


@pytest.mark.long
def test_the_real_gcloud_shows_a_refusal(export, tmp_path):
    instances = tmp_path / "instances.jsonl"
    instances.write_text("\n".join(json.dumps({"examples": b64(record(file))}) for file in (FILES[0], FILES[0][:99])))
    flags = [f"--model-dir={export}", f"--json-instances={instances}", "--signature-name=records"]
    done = gcloud("ai-platform", "local", "predict", "--framework=tensorflow", *flags, check=False)
    assert "instances[1]: image_raw is a PNG image that is truncated" in done.stderr


@pytest.mark.long
def test_another_tensorflow_runs_the_export(export):
    python = os.environ.get("OTHER_TENSORFLOW_PYTHON")
    if not python:
        pytest.skip("OTHER_TENSORFLOW_PYTHON does not name an interpreter that has another TensorFlow and this package")
    script = """
import json, sys, tensorflow as tf, estimator_export as ee
assert len(tf.saved_model.load(sys.argv[1]).signatures) == 3
for signature, (instances, predictions) in json.load(sys.stdin).items():
    assert ee.Predictor(sys.argv[1], signature).predict(instances) == predictions
"""
    run(python, "-c", script, export, input=json.dumps(CASES))

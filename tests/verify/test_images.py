"""Image preprocessing: one planted difference at a time, and the line that reproduces a training loader."""

import base64
import functools
import sys

import cv2
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tensorflow as tf
import tf_keras

import estimator_export as ee
from support import graphs
from support.commands import invoke
from support.parity import clean, only_cause

SIZE = (12, 16)
KERNEL = np.random.default_rng(0).normal(size=(12 * 16 * 3, 4)).astype("float32") / 10


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    random = np.random.default_rng(0)
    for index, size in enumerate([(50, 37), (41, 60), (64, 45)]):
        picture = PIL.Image.fromarray(random.integers(0, 256, (9, 9, 3), np.uint8)).resize(size)
        exif = PIL.Image.Exif()
        exif[0x0112] = 6 if index == 1 else 1
        picture.save(folder / f"{index}.jpg", exif=exif)
    return folder


def model(pixels):
    return {"y": tf.reshape(pixels, [-1, KERNEL.shape[0]]) @ KERNEL}


def tf_loader(data, *, dct="INTEGER_FAST", method="bilinear", after=lambda pixels: pixels / 255):
    return after(tf.cast(tf.image.resize(tf.io.decode_jpeg(data, 3, dct_method=dct), SIZE, method), tf.float32))


def handwritten(folder, kernel=KERNEL, **steps):
    """The usual recipe in front of the model."""

    def build():
        files = graphs.placeholder("string")
        pixels = tf.map_fn(functools.partial(tf_loader, **steps), files, fn_output_signature=tf.float32)
        weights = tf.compat.v1.get_variable("kernel", initializer=kernel)
        return {"image_bytes": files}, {"y": tf.reshape(pixels, [-1, len(kernel)]) @ weights}

    return graphs.save(folder, build)


@pytest.fixture(scope="module")
def usual(tmp_path_factory):
    return handwritten(tmp_path_factory.mktemp("usual") / "model")


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    """A Keras file, and its export with the default `Image`, which turns photos upright."""
    folder = tmp_path_factory.mktemp("ours")
    layers = [tf_keras.layers.Flatten(input_shape=(*SIZE, 3)), tf_keras.layers.Dense(4, use_bias=False, name="y")]
    network = tf_keras.Sequential(layers)
    network.set_weights([KERNEL])
    network.save(folder / "model.keras")
    input_fn = ee.build_serving_input_fn(ee.Image(SIZE), passthrough=["key"])
    return network, input_fn, folder / "model.keras", ee.export_model(network, folder / "export", input_fn)


PLANTED = {
    "range": {"after": lambda pixels: pixels},
    "channel order": {"after": lambda pixels: pixels[..., ::-1] / 255},
    "range, channel order": {"after": lambda pixels: pixels[..., ::-1] / 127.5 - 1},
    "resize": {"method": "area"},
    "decoder": {"dct": "INTEGER_ACCURATE"},
}


@pytest.mark.parametrize("aspect", PLANTED)
def test_each_step_is_named_alone_between_two_exports(usual, photos, tmp_path, aspect):
    report = ee.verify(usual, handwritten(tmp_path / "a", **PLANTED[aspect]), instances=[photos])
    only_cause(report, "preprocessing", f"other pixels: {aspect}.", "Model difference")


@pytest.mark.parametrize(  # No options give that decoder with TensorFlow's resize, so all of them are tried.
    "aspect", [pytest.param(aspect, marks=[pytest.mark.long] * (aspect == "decoder")) for aspect in PLANTED]
)
def test_each_step_is_named_alone_against_a_loader(photos, tmp_path, aspect):
    report = ee.verify(model, handwritten(tmp_path / "a", **PLANTED[aspect]), instances=[photos], loader=tf_loader)
    only_cause(report, "preprocessing", f"other pixels: {aspect}.", "Model difference")
    assert report.image == 'ee.Image(size=(12, 16), like="tf")'


def test_a_picture_shows_both_preparations_and_their_difference(usual, photos, tmp_path):
    file, swapped = tmp_path / "pixels.png", handwritten(tmp_path / "a", **PLANTED["channel order"])
    assert ee.verify(model, usual, instances=[photos], loader=tf_loader, picture=file).ok
    assert "No picture was written" in str(ee.verify(usual, swapped, instances=[photos], picture=file))
    assert not file.exists()
    report = ee.verify(model, swapped, instances=[photos / "0.jpg"], loader=tf_loader, picture=file)
    assert report.picture == str(file)
    zoom, width = 8, SIZE[1] * 8 + 8
    sheet = np.asarray(PIL.Image.open(file), float)
    left, middle, right = (sheet[::zoom, at * width :: zoom][:, : SIZE[1]] for at in range(3))
    levels = tf_loader((photos / "0.jpg").read_bytes()).numpy() * 255
    apart = np.abs(levels - levels[..., ::-1])
    np.testing.assert_allclose([left, middle, right], [levels, levels[..., ::-1], apart * 255 / apart.max()], atol=0.51)


@pytest.mark.long
def test_orientation_is_named_alone(usual, ours, photos):
    network, _, _, export = ours
    only_cause(ee.verify(usual, export, instances=[photos]), "preprocessing", "other pixels: orientation.")
    report = ee.verify(network, export, instances=[photos], loader=tf_loader)
    only_cause(report, "preprocessing", "other pixels: orientation.", 'like="tf", exif=True')


def test_other_weights_are_not_taken_for_preprocessing(ours, photos, tmp_path):
    export = handwritten(tmp_path / "a", KERNEL * 255)
    only_cause(ee.verify(ours[0], export, instances=[photos], loader=tf_loader), "weights", "kernel")


@pytest.mark.long
def test_the_serving_input_fn_gives_a_model_its_pixels(ours, photos, tmp_path):
    network, input_fn, _, export = ours
    files = [path.read_bytes() for path in sorted(photos.iterdir())]
    for wrap in (bytes, lambda file: {"b64": base64.b64encode(file).decode()}):
        instances = [{"image_bytes": wrap(file)} for file in files]
        clean(ee.verify(network, export, instances=instances, serving_input_fn=input_fn))
    planted = handwritten(tmp_path / "a", **PLANTED["range"])
    report = ee.verify(network, planted, instances=files[:1], serving_input_fn=input_fn, only="y")
    only_cause(report, "preprocessing", "other pixels: range.", 'scale="0..255"')
    with pytest.raises(ee.ConfigError, match="--loader"):
        ee.verify(network, export, instances=files)


def test_an_export_that_takes_pixels_is_verified_against_one_that_takes_files(usual, photos, tmp_path):
    old = graphs.elementwise(tmp_path / "old", lambda x: model(x)["y"], "float32", *SIZE, 3)
    clean(ee.verify(old, usual, instances=[photos], loader=tf_loader))
    clean(ee.verify(usual, old, instances=[photos], loader=tf_loader))


def pillow(path):
    return PIL.ImageOps.exif_transpose(PIL.Image.open(path))


@pytest.mark.parametrize(
    ("loader", "options"),
    [
        (lambda path: np.array(tf_keras.utils.load_img(path, target_size=SIZE))[None] / 255, 'like="keras"'),
        (lambda path: cv2.resize(cv2.imread(path), SIZE[::-1]), 'like="opencv", scale="0..255"'),
        (
            lambda path: np.array(PIL.ImageOps.fit(pillow(path), SIZE[::-1], PIL.Image.LANCZOS)) / 127.5 - 1,
            'like="pillow", method="lanczos", fit="crop", scale="-1..1", exif=True',
        ),
    ],
)
def test_the_printed_line_reproduces_the_loader(usual, photos, loader, options):
    report = ee.verify(model, usual, instances=[photos], loader=loader)
    text = only_cause(report, "preprocessing", "Pixel difference", 'answers as: ee.Image(size=(12, 16), like="tf")')
    assert report.image == f"ee.Image(size=(12, 16), {options})"
    assert report.image in text
    assert float(text.partition("on equal pixels: ")[2].split()[0]) < 1e-5
    paths = sorted(photos.iterdir())
    loaded = np.reshape([loader(str(path)) for path in paths], (-1, *SIZE, 3))
    served = eval(report.image).decode([path.read_bytes() for path in paths])
    np.testing.assert_allclose(served, loaded, atol=np.ptp(loaded) / 200)


def test_a_gray_transposed_loader_is_reproduced(usual, photos):
    def loader(path):
        return np.array(PIL.Image.open(path).convert("L").resize((16, 12))).T[..., None] / 255

    report = ee.verify(usual, usual, instances=[photos], loader=loader)
    then = "then=lambda image: tf.transpose(image, [1, 0, 2])"
    assert report.image == f'ee.Image(size=(12, 16), channels=1, like="pillow", {then})'
    assert "none was compared with the loader" in str(report)


@pytest.mark.long
def test_a_loader_that_no_options_reproduce_is_said_to_be_one(usual, photos):
    def loader(data):
        return tf.image.per_image_standardization(tf_loader(data))

    report = ee.verify(model, usual, instances=[photos], loader=loader)
    only_cause(report, "preprocessing", "No Image options reproduce the loader")


def test_the_command_takes_a_keras_file_photos_and_a_loader(ours, usual, photos, tmp_path, monkeypatch):
    (tmp_path / "my_training.py").write_text(
        "import tensorflow as tf\n"
        "print('noise')\n"
        "def load(path):\n"
        f"    return tf.image.resize(tf.io.decode_image(tf.io.read_file(path)), {SIZE}) / 255\n"
        "def broken(path):\n"
        "    raise KeyError('label')\n"
    )
    monkeypatch.chdir(tmp_path)
    keras_file = ours[2]
    try:
        good = invoke(
            "verify", keras_file, usual, "--images", *sorted(photos.iterdir()), "--loader", "my_training:load"
        )
        errors = [
            invoke("verify", keras_file, usual, "--images", photos, "--loader", loader)
            for loader in ("my_training.py:broken", "my_training:absent", "absent:load", "load")
        ]
    finally:
        sys.modules.pop("my_training", None)
    assert good.exit_code == 0, good.output
    assert 'reproduces the loader exactly: ee.Image(size=(12, 16), like="tf")' in good.stdout
    assert "3 instance(s)" in good.stdout
    assert "noise" not in good.stdout
    assert [error.exit_code for error in errors] == [1, 1, 1, 2]
    for error, words in zip(errors, ["KeyError", "has no 'absent'", "cannot be imported", "train:load"], strict=True):
        assert words in error.stderr


def test_pixels_that_do_not_fit_the_model_are_traced_to_the_loader(usual, photos):
    in_color = tf.function(model, input_signature=[tf.TensorSpec([None, *SIZE, 3])])
    with pytest.raises(ee.RequestError, match=r"The pixels are the loader's, of shape \[12, 16\]"):
        ee.verify(in_color, usual, instances=[photos], loader=lambda path: np.zeros(SIZE))

"""Each `like=` against the real loader, on real photographs."""

import io
import struct
import zlib

import cv2
import keras
import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tensorflow as tf

from estimator_export import Image
from estimator_export.inputs.image.loaders import LOADERS
from support.images import encode, exif_with, opened, photographs

SIZE = (96, 128)
PILLOW_METHODS = {name: PIL.Image.Resampling[name.upper()] for name in LOADERS["pillow"].resizers}
OPENCV_METHODS = {
    "bilinear": cv2.INTER_LINEAR,
    "nearest": cv2.INTER_NEAREST,
    "bicubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
}


def long(*values):
    return pytest.param(*values, marks=pytest.mark.long)


@pytest.fixture(scope="module")
def files():
    """The last photograph has an EXIF tag, which each loader treats in its own way."""
    return [*photographs(), encode(opened(photographs()[1]), "JPEG", exif=exif_with(6))]


def assert_like(files, loader, tolerance=0, **options):
    images = Image(SIZE, **{"scale": "0..255", **options}).decode(files).numpy()
    for index, (file, image) in enumerate(zip(files, images, strict=True)):
        expected = np.asarray(loader(file), np.float32).reshape(image.shape)
        assert np.abs(image - expected).max() <= tolerance, f"photograph {index}"


def load_img(file, **options):
    return keras.utils.img_to_array(keras.utils.load_img(io.BytesIO(file), target_size=SIZE, **options))


def imread(file):
    return cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"channels": 1, "fit": "crop"}, {"color_mode": "grayscale", "keep_aspect_ratio": True}),
        long({"method": "bilinear", "fit": "crop"}, {"interpolation": "bilinear", "keep_aspect_ratio": True}),
    ],
    ids=str,
)
def test_keras_load_img(files, ours, theirs):
    assert_like(files, lambda file: load_img(file, **theirs), like="keras", **ours)


@pytest.mark.parametrize(
    ("fit", "resize"),
    [("stretch", PIL.Image.Image.resize), long("crop", PIL.ImageOps.fit), long("pad", PIL.ImageOps.pad)],
)
def test_pillow(files, fit, resize):
    assert_like(files, lambda file: resize(opened(file).convert("RGB"), SIZE[::-1]), like="pillow", fit=fit)


def with_chunk(png, name, data):
    return png[:33] + struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data)) + png[33:]


@pytest.mark.skipif(int(PIL.__version__.partition(".")[0]) < 12, reason="older versions read fewer of these")
def test_pillow_finds_an_orientation_in_xmp_and_behind_a_prefix():
    picture = opened(photographs()[3])
    png = encode(picture)
    attribute, element = b'<x tiff:Orientation="6"/>', b"<tiff:Orientation>3</tiff:Orientation>"
    files = [
        encode(picture, "JPEG", xmp=attribute),
        encode(picture, "JPEG", xmp=element, exif=exif_with(1)),
        encode(picture, "JPEG", xmp=element, exif=exif_with(8)),
        encode(picture, "JPEG", xmp=b'<x tiff:Orientation="9"/>'),
        encode(picture, "JPEG", comment=attribute),
        with_chunk(png, b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + element),
        with_chunk(png, b"eXIf", exif_with(5).tobytes()),
        encode(picture, exif=exif_with(7)),
        encode(picture, "BMP"),
        png,
    ]
    if hasattr(tf.raw_ops, "DecodeWebP"):
        files.append(encode(picture, "WEBP", lossless=True, xmp=attribute))

    def loader(file):
        return PIL.ImageOps.exif_transpose(opened(file)).convert("RGB").resize(SIZE[::-1])

    assert_like(files, loader, like="pillow", exif=True)


def test_pillow_12_resizes_the_width_first():
    tall = opened(photographs()[0]).crop((0, 0, 140, 427))
    width_first = tall.resize((SIZE[1], tall.height)).resize(SIZE[::-1])
    assert_like([encode(tall)], lambda _: width_first, like="pillow12")


def test_opencv(files):
    assert_like(files, lambda file: cv2.resize(imread(file), SIZE[::-1]), 1, like="opencv")


def test_opencv_in_gray(files):
    def loader(file):
        return cv2.resize(cv2.cvtColor(imread(file), cv2.COLOR_BGR2GRAY), SIZE[::-1], interpolation=cv2.INTER_NEAREST)

    assert_like(files, loader, like="opencv", channels=1, method="nearest")


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [({}, {}), long({"channels": 1, "fit": "crop"}, {"color_mode": "grayscale", "crop_to_aspect_ratio": True})],
    ids=str,
)
def test_keras_image_dataset_from_directory(files, tmp_path, ours, theirs):
    for index, file in enumerate(files):
        (tmp_path / f"{index}.{opened(file).format.lower()}").write_bytes(file)
    (batch,) = keras.utils.image_dataset_from_directory(tmp_path, None, image_size=SIZE, shuffle=False, **theirs)
    assert_like(files, dict(zip(files, batch, strict=True)).get, like="tf", **ours)


def test_tensorflow_with_padding(files):
    def loader(file):
        return tf.image.resize_with_pad(tf.io.decode_image(file, 3), *SIZE) / 127.5 - 1

    assert_like(files, loader, 1e-6, like="tf", fit="pad", scale="-1..1")


@pytest.mark.parametrize("align_corners", [False, long(True)])
def test_tensorflow_1(files, align_corners):
    def loader(file):
        return tf.compat.v1.image.resize_images(tf.io.decode_jpeg(file, 3), SIZE, align_corners=align_corners)

    assert_like(files, loader, like="tf1", align_corners=align_corners)


def test_the_default_is_the_usual_recipe_turned_upright():
    def loader(file):
        pixels = tf.image.convert_image_dtype(tf.io.decode_jpeg(file, 3), tf.float32)
        turn = TURNS[opened(file).getexif().get(0x0112, 1)]
        return tf.image.resize(turn(pixels.numpy()), SIZE)

    tagged = [encode(opened(photographs()[0]), "JPEG", exif=exif_with(orientation)) for orientation in TURNS]
    assert_like(photographs() + tagged, loader, 1e-6, scale="0..1")


TURNS = {
    1: lambda pixels: pixels,
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: lambda pixels: np.rot90(pixels, -1),
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: np.rot90,
}


@pytest.mark.parametrize(("scale", "family"), [("caffe", "resnet50"), ("torch", "densenet")])
def test_scales_are_those_of_keras_applications(files, scale, family):
    preprocess = getattr(keras.applications, family).preprocess_input
    assert_like(files, lambda file: preprocess(load_img(file)), 1e-5, like="keras", scale=scale)


def test_fast_decoding_changes_only_large_jpegs_and_only_a_little(files):
    exact, fast = (Image(SIZE, fast=fast).decode(files).numpy() for fast in (False, True))
    differences = 255 * np.abs(exact - fast).mean(axis=(1, 2, 3))
    assert list(differences > 0) == [True, True, False, False, True]
    assert differences.max() < 10


@pytest.mark.parametrize(
    ("options", "saved_as"),
    [
        ({}, {"subsampling": "4:2:0", "exif": exif_with(6)}),
        ({"channels": 1}, {"subsampling": "4:4:4", "restart_marker_rows": 3}),
        ({"like": "keras"}, {"subsampling": "4:2:2"}),
        ({"like": "keras"}, {"progressive": True}),
    ],
)
def test_a_large_jpeg_gives_the_same_pixels_alone_and_in_a_batch(options, saved_as):
    size = (2051, 2049)
    file = encode(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8), "JPEG", **saved_as)
    image = Image(size, **options)
    assert np.array_equal(image.decode(file), image.decode([file, photographs()[3]])[0])


def each_resize(like, method):
    """Our resizer on a photograph at 25 pairs of sizes, in a session, whose optimizer must not change the rounding."""
    random, photograph = np.random.default_rng(0), np.asarray(opened(photographs()[0]))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        pixels = tf.compat.v1.placeholder(tf.uint8, [None, None, 3])
        size = (57, 98)
        resized = LOADERS[like].resizers[method](pixels, tf.constant(size), None)
        for height, width in [(427, 640), (1, 1), size, (114, 196), *random.integers(2, 400, (21, 2))]:
            part = photograph[-height:, -width:]
            yield part, size[::-1], session.run(resized, {pixels: part}).astype(int)


@pytest.mark.parametrize("method", PILLOW_METHODS)
def test_every_pillow_method_is_exact(method):
    for part, size, ours in each_resize("pillow", method):
        np.testing.assert_array_equal(ours, PIL.Image.fromarray(part).resize(size, PILLOW_METHODS[method]))


@pytest.mark.parametrize("method", OPENCV_METHODS)
def test_every_opencv_method_is_within_a_level(method):
    for part, size, ours in each_resize("opencv", method):
        difference = np.abs(ours - cv2.resize(part, size, interpolation=OPENCV_METHODS[method]))
        assert difference.max() <= (method != "nearest"), part.shape

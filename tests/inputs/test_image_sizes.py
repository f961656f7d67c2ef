"""Photos at their own size, and ImageNet's preparation: from `Image` to `export` and `verify`."""

import io

import cv2
import numpy as np
import PIL.Image
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export._tools import image_search
from support import graphs
from support.commands import inspected, invoke
from support.graphs import v1

MEAN, STD = (0.5, 0.4, 0.3), (0.2, 0.25, 0.3)
PHOTOS = [np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8) for size in ((60, 95), (47, 21), (20, 20))]
FILES = [tf.io.encode_png(photo).numpy() for photo in PHOTOS]

RESIZES = {
    "tf": lambda photo, size: tf.image.resize(photo, size).numpy(),
    "tf1": lambda photo, size: v1.image.resize_images(photo, size).numpy(),
    "keras": lambda photo, size: np.asarray(PIL.Image.fromarray(photo).resize(size[::-1], PIL.Image.NEAREST)),
    "pillow": lambda photo, size: np.asarray(PIL.Image.fromarray(photo).resize(size[::-1])),
    "opencv": lambda photo, size: cv2.resize(photo[..., ::-1], size[::-1]),
}


def prepared(photo, like="pillow", mean=MEAN, std=STD):
    size = [side * 32 // min(photo.shape[:2]) for side in photo.shape[:2]]
    top, left = (round((side - 25) / 2) if like == "pillow" else (side - 25) // 2 for side in size)
    return (RESIZES[like](photo, tuple(size))[top : top + 25, left : left + 25] / 255 - mean) / std


@pytest.mark.parametrize("like", RESIZES)
def test_shorter_side_mean_and_std_follow_each_loader(like):
    pixels = ee.Image((25, 25), like=like, shorter_side=32, mean=np.array(MEAN), std=STD).decode(FILES)
    one_level = 1.01 / 255 / min(STD)
    wanted = [prepared(photo, like) for photo in PHOTOS]
    np.testing.assert_allclose(pixels, wanted, atol=one_level if like == "opencv" else 1e-5)


@pytest.mark.parametrize(
    ("size", "options", "words"),
    [
        ((8, 9), {"shorter_side": 8}, "from 9"),
        ((8, 8), {"shorter_side": 9, "fit": "pad"}, "with shorter_side"),
        (None, {"fit": "crop"}, "size=None"),
        (None, {"fast": True}, "size=None"),
        ((8, 8), {"mean": (1, 2)}, "one for each channel"),
        ((8, 8), {"mean": "0.5"}, "must be a number"),
        ((8, 8), {"mean": float("nan")}, "must be a number"),
        ((8, 8), {"std": (1, 0, 1)}, "positive"),
    ],
)
def test_options_that_cannot_work_are_refused(size, options, words):
    with pytest.raises(ee.ConfigError, match=words):
        ee.Image(size, **options)


def test_a_thin_strip_is_not_enlarged():
    strip = tf.io.encode_png(np.zeros((1, 60_000, 3), np.uint8)).numpy()
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"instances\[1\].*too thin"):
        ee.Image((25, 25), like="tf", shorter_side=32, mean=MEAN, std=STD).decode([FILES[0], strip])


def test_no_size_keeps_the_pixels_and_refuses_a_batch_of_mixed_sizes(tmp_path):
    image = ee.Image(None, scale="0..255")
    np.testing.assert_array_equal(image.decode(FILES[1]), PHOTOS[1])
    assert image.decode(tf.constant([], tf.string)).shape[0] == 0
    ee.export_model(lambda pixels: tf.reduce_max(pixels, [1, 2]), tmp_path, ee.build_serving_input_fn(image))
    assert len(ee.Predictor(tmp_path).predict([FILES[0]] * 2)) == 2
    with pytest.raises(ee.RequestError, match=r"^instances\[2\].* 47 high and 21 wide, but instances\[0\] is 60 by 95"):
        ee.Predictor(tmp_path, enable_batching=True).predict([FILES[0], FILES[0], FILES[1]])
    peaks = [list(*row.values()) for row in ee.Predictor(tmp_path).predict(FILES)]  # Each has a call of its own.
    assert peaks == [photo.max((0, 1)).tolist() for photo in PHOTOS]


def exported(folder, shape, function, *flags, dtype="uint8"):
    def build():
        pixels = v1.placeholder(dtype, shape)
        return {"pixels": pixels}, {"y": function(pixels)}

    result = invoke("export", graphs.save(folder / "old", build), folder / "new", "--image", *flags)
    assert result.exit_code == 0, result.stderr
    assert "checked by its variables only" not in result.stderr
    return ee.Predictor(folder / "new")


def total(pixels):
    return tf.reduce_sum(tf.cast(pixels, tf.int32), [-1, -2, -3])


@pytest.mark.parametrize(
    "shape",
    [
        [1, None, None, 3],
        [None, None, 3],
        *(pytest.param(shape, marks=pytest.mark.long) for shape in ([None, 3, None, None], [2, None, None, 3], None)),
    ],
)
def test_one_request_mixes_sizes(tmp_path, shape):
    predictor = exported(tmp_path, shape, total, "--key=key")
    rows = predictor.predict([{"image_bytes": file, "key": str(index)} for index, file in enumerate(FILES)])
    assert rows == [{"y": photo.sum(), "key": str(index)} for index, photo in enumerate(PHOTOS)]
    assert not inspected(tmp_path / "new")
    with pytest.raises(ee.RequestError, match=r"^instances\[2\]: image_bytes"):
        predictor.predict([{"image_bytes": file, "key": ""} for file in (*FILES[:2], b"no image")])


def test_a_fixed_batch_size_takes_any_number_of_files(tmp_path):
    predictor = exported(tmp_path, [2, 2, 2, 3], lambda pixels: tf.reshape(total(pixels), [2]))
    files = [tf.io.encode_png(np.full((5, 5, 3), level, np.uint8)).numpy() for level in range(5)]
    assert predictor.predict(files) == [{"y": 12 * level} for level in range(5)]


def test_a_model_that_refuses_the_sample_photos_is_still_exported(tmp_path):
    def build():
        pixels = v1.placeholder("float32", [1, None, None, 3])
        return {"pixels": pixels}, {"y": total(tf.reshape(pixels, [1, 47, 21, 3]))}

    serving_input_fn = ee.build_serving_input_fn({"pixels": ee.Image(None, scale="0..255")})
    folder = ee.export_model(graphs.save(tmp_path / "old", build), tmp_path / "new", serving_input_fn)
    assert ee.Predictor(folder).predict([FILES[1]]) == [{"y": PHOTOS[1].sum()}]


def test_masks_of_other_sizes_are_refused_and_never_padded(tmp_path):
    predictor = exported(tmp_path, [1, None, None, 3], lambda pixels: pixels[..., 0])
    assert predictor.predict([FILES[1]] * 2) == [{"y": PHOTOS[1][..., 0].tolist()}] * 2
    with pytest.raises(
        ee.RequestError, match=r"^instances\[1\]: output y has shape 47x21, but instances\[0\] has 60x95"
    ):
        ee.Predictor(tmp_path / "new", enable_batching=True).predict(FILES)
    assert predictor.predict(FILES) == [{"y": photo[..., 0].tolist()} for photo in PHOTOS]


@pytest.mark.parametrize(
    ("like", "mean", "std", "found"),
    [
        ("pillow", MEAN, STD, {"shorter_side": 32, "mean": MEAN, "std": STD}),
        pytest.param("tf1", 0.45, 1, {"shorter_side": 32, "mean": 0.45}, marks=pytest.mark.long),
    ],
)
def test_the_search_finds_the_preparation(like, mean, std, found):
    wanted = np.stack([prepared(photo, like, mean, std) for photo in PHOTOS]).astype("float32")
    assert image_search.closest(image_search.Files(FILES), wanted).options() == {"like": like, **found}


@pytest.mark.long
def test_verify_names_a_forgotten_crop_and_prints_the_line_that_mends_it(tmp_path):
    weights = np.random.default_rng(0).normal(size=(25 * 25 * 3, 2)).astype("float32") / 50
    flags = ["--like=pillow", "--scale=0..1", "--mean=0.5,0.4,0.3", "--std=0.2,0.25,0.3"]

    def model(pixels):
        return tf.reshape(pixels, [-1, len(weights)]) @ weights

    def report(name, *more):
        exported(tmp_path / name, [None, 25, 25, 3], model, *flags, *more, dtype="float32")
        sides = tmp_path / name / "old", tmp_path / name / "new"
        return ee.verify(
            *sides, instances=FILES, loader=lambda data: prepared(np.asarray(PIL.Image.open(io.BytesIO(data))))
        )

    wrong = report("wrong")
    assert [cause.summary for cause in wrong.causes] == ["The model gets other pixels: resize."]
    assert wrong.image == f'ee.Image(size=(25, 25), like="pillow", shorter_side=32, mean={MEAN}, std={STD})'
    assert report("right", "--shorter-side=32").ok

"""What `Predictor` takes besides JSON values, and a predictor made from an Estimator."""

import gc
import tempfile

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import tensorflow as tf

import estimator_export as ee
from support import faults, graphs
from support.exports import pixels

NUMBERS = {
    "km": ee.Tensor(),
    "stops": ee.Tensor((), "int64", default=7),
    "town": ee.Tensor((), "string", default="none"),
}


@pytest.fixture(scope="module")
def of_images(tmp_path_factory):
    serving_input_fn = ee.build_serving_input_fn(ee.Image((2, 3), scale="0..255", exif=True), passthrough=["key"])
    return ee.Predictor(ee.export_model(lambda x: {"y": x}, tmp_path_factory.mktemp("images"), serving_input_fn))


def test_a_path_is_its_file_and_a_key_is_its_name(of_images, tmp_path):
    PIL.Image.fromarray(pixels(2, 3, 3)).save(path := tmp_path / "a.png")
    wanted = {"y": pixels(2, 3, 3).tolist(), "key": str(path)}
    assert of_images.predict([path, {"image_bytes": path, "key": path}]) == [wanted] * 2
    assert of_images.predict(pd.DataFrame({"image_bytes": [path], "key": [str(path)]})) == [wanted]
    with pytest.raises(ee.RequestError, match=r"instances\[1\].*absent.png"):
        of_images.predict([path, {"image_bytes": tmp_path / "absent.png", "key": ""}])


@pytest.mark.parametrize(
    ("mode", "suffix"), [("RGB", "png"), ("L", "png"), ("P", "png"), ("RGBA", "png"), ("RGB", "bmp")]
)
def test_a_pillow_image_gets_the_answer_of_its_file(of_images, tmp_path, mode, suffix):
    PIL.Image.fromarray(pixels(5, 4, 3)).convert(mode).save(path := tmp_path / f"a.{suffix}")
    with PIL.Image.open(path) as image:
        from_image, from_file = of_images.predict([image, path])
    assert from_image["y"] == from_file["y"]


def test_a_pillow_image_keeps_its_orientation(of_images, tmp_path):
    exif = PIL.Image.Exif()
    exif[0x0112] = 6
    PIL.Image.fromarray(pixels(3, 2, 3)).save(tmp_path / "a.jpg", exif=exif)
    with PIL.Image.open(tmp_path / "a.jpg") as image:
        assert of_images.predict([image])[0]["y"] == np.rot90(np.asarray(image), -1).tolist()


def test_a_palettes_indexes_do_not_pass_for_gray_levels(tmp_path):
    predictor = ee.Predictor(graphs.elementwise(tmp_path / "1", tf.identity, "uint8", 1, 1))
    white = PIL.Image.new("RGB", (1, 1), "white").quantize(2)
    with pytest.raises(ee.RequestError, match="holds indexes"):
        predictor.predict([white])
    assert predictor.predict([white.convert("L")]) == [{"y": [[255]]}]


@pytest.mark.parametrize("mode", ["I", "F"])
def test_an_image_of_wide_values_is_not_clipped(of_images, tmp_path, mode):
    of_bytes = ee.Predictor(graphs.elementwise(tmp_path / "1", tf.identity, "uint8", 2, 2, 3))
    for predictor in (of_images, of_bytes):
        with pytest.raises(ee.RequestError, match="cannot hold"):
            predictor.predict([PIL.Image.new(mode, (2, 2), 300)])


def test_the_range_of_pixels_is_not_guessed(tmp_path):
    predictor = ee.Predictor(graphs.elementwise(tmp_path / "1", tf.identity, "float32", 2, 3, 3))
    with pytest.raises(ee.RequestError, match="range.*--image"):
        predictor.predict([PIL.Image.fromarray(pixels(2, 3, 3))])


@pytest.mark.parametrize(
    "build", [ee.build_serving_input_fn, ee.build_example_serving_input_fn, ee.build_csv_serving_input_fn]
)
def test_a_data_frames_rows_go_by_column_names_and_empty_cells_get_their_defaults(tmp_path, build):
    predictor = ee.Predictor(ee.export_model(lambda features: features, tmp_path, build(NUMBERS)))
    frame = pd.DataFrame({"town": ['a, "b"', None], "stops": [None, 2], "km": [1.5, 3]}, index=[9, 4])
    assert predictor.predict(frame) == [
        {"km": 1.5, "stops": 7, "town": 'a, "b"'},
        {"km": 3, "stops": 2, "town": "none"},
    ]
    with pytest.raises(ee.RequestError, match="'miles'"):
        predictor.predict(frame.rename(columns={"km": "miles"}))
    with pytest.raises(ee.RequestError, match="several columns named 'km'"):
        predictor.predict(frame.rename(columns={"stops": "km"}))


def test_a_predictor_answers_as_its_estimator_and_leaves_no_folder(tmp_path, monkeypatch):
    model = faults.Case("tripling", tf.identity, weight=3.0).trained(tmp_path / "run")
    (tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    predictor = ee.Predictor.from_estimator(model, faults.FLOATS)
    assert predictor.predict([[1, 2, 3, 4]]) == [{"y": [3, 6, 9, 12]}]
    del predictor
    gc.collect()
    assert not list(tmp_path.glob("scratch/estimator-export-*"))


@pytest.mark.parametrize(("rows", "hints"), [(1, 1), (40, 0)])
def test_a_loop_of_small_calls_is_pointed_to_it_once(tmp_path, caplog, rows, hints):
    model = faults.VALID[0].trained(tmp_path)
    for _ in range(12):
        next(model.predict(lambda: tf.data.Dataset.from_tensors({"x": tf.ones([rows, 4])})))
    assert caplog.text.count("Predictor.from_estimator") == hints

"""Exports that keep their image decoder in LiteRT, through TensorFlow's own converter and its Select ops."""

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from support import graphs
from support.images import read

# JPEG and PNG files go through one loop, and the other formats through a second. Each loop gets two.
FILES = [read(name) for name in ("png_rgb.png", "gif_animated.gif", "jpeg_exif5_ii.jpg", "bmp_8bit_palette.bmp")]
# Whether LiteRT shares a buffer with a Select op depends on its address, which differs for each interpreter.
INTERPRETERS = 40


def four_rows(pixels):
    """Its result is in a buffer that LiteRT sizes as it runs, and a Select op hands that on."""
    top = tf.cast(pixels[0, 0, 0] * 2, tf.int32)
    return tf.ensure_shape(pixels[top : top + 4], [4, 9, 3])


def decoder(**options):
    return lambda folder: graphs.elementwise(folder / "1", ee.Image((6, 9), **options).decode, "string")


def model_of_one_image(folder):
    def build():
        pixels = graphs.v1.placeholder("float32", [1, 6, 9, 3])
        return {"pixels": pixels}, {"y": four_rows(pixels[0])}

    serving_input_fn = ee.build_serving_input_fn({"pixels": ee.Image((6, 9))})
    return ee.export_model(graphs.save(folder / "old", build), folder / "new", serving_input_fn)


@pytest.mark.parametrize(
    "export",
    [
        pytest.param(decoder(), id="decoder"),
        pytest.param(decoder(then=four_rows), id="then"),
        pytest.param(model_of_one_image, id="row by row"),
        pytest.param(decoder(like="pillow", channels=1), id="pillow", marks=pytest.mark.long),
    ],
)
def test_each_instance_keeps_its_own_answer(tmp_path, export):
    folder = str(export(tmp_path))
    converter = tf.lite.TFLiteConverter.from_saved_model(folder)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS, tf.lite.OpsSet.SELECT_TF_OPS]
    model = converter.convert()
    assert b"FlexDecodeJpeg" in model
    if not tf.__version__.startswith("2.15."):  # The interpreter in later wheels lacks the Select ops.
        return
    expected = [row["y"] for row in ee.Predictor(folder).predict(FILES)]
    runners = [tf.lite.Interpreter(model_content=model).get_signature_runner() for _ in range(INTERPRETERS)]
    for run in runners:
        [name] = run.get_input_details()
        np.testing.assert_allclose(run(**{name: np.array(FILES, object)})["y"], expected, atol=1e-6)

"""The image files that are written without a library."""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from estimator_export._base.checks import sample_images


@pytest.mark.parametrize("size", [(1, 1), (32, 32), (17, 250)])
@pytest.mark.parametrize("levels", [range(256), [0, 255], [0], [255]], ids=["any", "extreme", "black", "white"])
def test_a_blocky_jpeg_decodes_to_the_first_colour_of_each_block(size, levels):
    pixels = np.random.default_rng(0).choice(levels, (*size, 3))
    expected = pixels[::8, ::8].repeat(8, 0).repeat(8, 1)[: size[0], : size[1]]
    file = sample_images.blocky_jpeg(pixels)
    np.testing.assert_allclose(tf.io.decode_jpeg(file), expected, atol=2)
    np.testing.assert_allclose(np.asarray(Image.open(io.BytesIO(file))), expected, atol=2)

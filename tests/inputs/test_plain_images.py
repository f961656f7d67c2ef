"""The decoder's short path takes only files for which the full checks would find nothing to do."""

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export.inputs.image import decoder, exif, plain
from support.images import IMAGES, encode, read, refused

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 300, 3), np.uint8)
USUAL = [
    encode(PIXELS),
    encode(PIXELS, "JPEG"),
    encode(PIXELS[..., 0], "JPEG", optimize=True),
    encode(PIXELS, "JPEG", progressive=True),
]


def test_what_the_common_encoders_write_is_plain():
    files = tf.constant([*USUAL, tf.io.encode_jpeg(PIXELS).numpy(), tf.io.encode_png(PIXELS).numpy()])
    assert plain.matches(files, decoder.ORDINARY_PIXELS, exif.MARKS).numpy().all()
    assert [set(sides.numpy()) for sides in plain.sides(files)] == [{30}, {300}]


@pytest.mark.parametrize("most_pixels", [1, 45 * 30 - 1, 45 * 45, 30 * 300 - 1, 512 * 512, decoder.ORDINARY_PIXELS])
def test_a_plain_file_passes_the_full_checks_and_is_upright(most_pixels):
    random = np.random.default_rng(most_pixels)
    whole = [*USUAL * 10, *(path.read_bytes() for path in sorted(IMAGES.glob("[jp][pn]*.*g")))]
    files = list(whole)
    for file in whole * 8:
        at = random.integers(min(len(file), 200))
        files.append(file[:at] + random.bytes(1) + file[at + random.integers(2) :][: random.choice([None, None, -1])])
    files = tf.constant(files)
    is_plain = plain.matches(files, most_pixels, exif.MARKS).numpy()
    _, headers = tf.function(decoder.screen, autograph=False)(files, most_pixels)  # Its loop is slow when eager.
    pixels = (headers.height * headers.width).numpy()[is_plain]
    assert ((pixels > 0) & (pixels <= most_pixels)).all()
    assert (exif.orientation(files, headers.exif_at).numpy()[is_plain] == exif.UPRIGHT).all()
    assert is_plain.any() == (most_pixels >= 45 * 45)


def before_the_scan(file, segment):
    at = file.index(b"\xff\xda")
    return file[:at] + segment + file[at:]


def test_what_follows_the_size_of_a_jpeg_still_counts():
    turned = read("jpeg_exif6_ii.jpg")
    at = turned.index(b"Exif") - 4
    late_exif = before_the_scan(USUAL[1], turned[at : at + 2 + int.from_bytes(turned[at + 2 : at + 4], "big")])
    image = ee.Image((300, 30), scale="0..255")
    np.testing.assert_array_equal(
        image.decode(late_exif), np.rot90(ee.Image(None, scale="0..255").decode(USUAL[1]), -1)
    )

    huge_frame = b"\xff\xc0\x00\x0b\x08\xfd\xe8\xfd\xe8\x01\x01\x11\x00"
    with pytest.raises(tf.errors.InvalidArgumentError):
        image.decode(before_the_scan(USUAL[1], huge_frame))


def test_a_refusal_counts_the_plain_files_before_it():
    with refused(r"^instances\[3\]: image_bytes is a JPEG image that is truncated"):
        ee.Image((4, 4)).decode([*USUAL[:2], read("gif_still.gif"), USUAL[1][:-1], b""])

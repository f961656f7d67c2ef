"""Every kind of file gives Pillow's pixels, or a refusal that names the instance."""

import base64
import struct
import sys

import numpy as np
import PIL.Image
import PIL.ImageOps
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from estimator_export import Image
from support.commands import run
from support.images import HAS_WEBP, IMAGES, encode, exif_with, opened, photographs, read, refusal_in, refused
from support.paths import third_party

SIZE = (30, 45)
EXPECTED = dict(np.load(IMAGES / "expected.npz"))
UNDECODABLE = {"tiff_rgb.tif": "a TIFF image", "avif_rgb.avif": "an AVIF image", "heic_rgb.heic": "a HEIC image"}
DECODABLE = [name for name in EXPECTED if name not in UNDECODABLE and (HAS_WEBP or not name.startswith("webp"))]
GOOD = read("png_rgb.png")


def decode(files, channels=3, size=SIZE, **options):
    return Image(size, channels, like="pillow", exif=True, scale="0..255", **options).decode(files).numpy()


def by_pillow(file, size=SIZE):
    return np.asarray(PIL.ImageOps.exif_transpose(opened(file)).convert("RGB").resize(size[::-1]))


@pytest.mark.parametrize("channels", [3, 1])
def test_a_batch_of_every_kind_of_file_gives_pillows_pixels(channels):
    images = decode([read(name) for name in DECODABLE], channels)
    for name, image in zip(DECODABLE, images, strict=True):
        expected = EXPECTED[name].astype(int)
        if channels == 1:
            expected = (expected @ [[19595], [38470], [7471]] + 32768) >> 16
        assert np.abs(image - expected).max() <= (name == "jpeg_cmyk.jpg"), name


@pytest.mark.parametrize("channels", [3, 1])
def test_the_default_gives_tensorflows_own_pixels_where_those_are_sound(channels):
    images = Image(SIZE, channels, scale="0..255").decode([read(name) for name in DECODABLE]).numpy()
    for name, image in zip(DECODABLE, images, strict=True):
        if name.startswith(("jpeg", "png")) and "exif" not in name and "cmyk" not in name:
            np.testing.assert_array_equal(image, tf.io.decode_image(read(name), channels), err_msg=name)
        elif name == "gif_transparent.gif":
            assert (image.max(axis=2) == 0).sum() == 7
        elif channels == 3:
            assert np.abs(image - EXPECTED[name]).max() <= (8 if name.startswith("jpeg") else 0), name
        else:
            assert np.abs(image[..., 0] - EXPECTED[name] @ [0.299, 0.587, 0.114]).mean() < 1.5, name


def test_pngsuite():
    folder = third_party("images/pngsuite")
    expected = dict(np.load(folder / "expected.npz"))
    images = decode([(folder / name).read_bytes() for name in expected])
    for (name, pixels), image in zip(expected.items(), images, strict=True):
        np.testing.assert_array_equal(image, by_pillow(encode(pixels)), err_msg=name)


def bmp(depth, rows, width, masks=(), tail=b""):
    pixels_at = 54 + 4 * len(masks)
    info = struct.pack("<IiiHHI20x", 40, width, len(rows), 1, depth, 3 if masks else 0)
    return (
        struct.pack("<2sI4xI", b"BM", 0, pixels_at)
        + info
        + struct.pack(f"<{len(masks)}I", *masks)
        + rows.tobytes()
        + tail
    )


def rarer_files():
    random = np.random.default_rng(0)
    noise = random.integers(0, 256, (30, 180), np.uint8)
    jpeg, gif = read("jpeg_exif6_ii.jpg"), read("gif_still.gif")
    picture = PIL.Image.fromarray(EXPECTED["png_rgb.png"])
    turned = encode(picture, exif=exif_with(8))
    exif_at = turned.index(b"eXIf") - 4
    exif_end = exif_at + 12 + int.from_bytes(turned[exif_at : exif_at + 4], "big")
    four_bits = bytearray(encode(picture.resize((24, 30)).quantize(16), "BMP"))
    struct.pack_into("<iiHH", four_bits, 18, 47, 30, 1, 4)
    struct.pack_into("<I", four_bits, 46, 16)
    long_orientation = b"Exif\0\0MM\0*" + struct.pack(">IHHHII4x", 8, 1, 0x0112, 4, 1, 6)
    return {
        "BMP of 16 bits": bmp(16, noise[:, :92], 45),
        "BMP of 5, 6 and 5 bits": bmp(16, noise[:, :92], 45, (0xF800, 0x07E0, 0x001F)),
        "BMP with other masks": bmp(32, noise, 45, (0xFF000000, 0xFF0000, 0xFF00)),
        "BMP with bytes after its pixels": bmp(24, noise[:, :136], 45, tail=b"\0\0"),
        "BMP of 4 bits": bytes(four_bits),
        "JPEG with stray and fill bytes": jpeg.replace(b"\xff\xdb", b"\0\1\2\xff\xff\xff\xdb", 1),
        "JPEG with a long tail": jpeg + bytes(100_000),
        "JPEG with the orientation as a long": encode(picture, "JPEG", exif=long_orientation),
        "JPEG with an orientation out of range": encode(picture, "JPEG", exif=exif_with(9)),
        "JPEG with a large color profile": encode(picture, "JPEG", icc_profile=bytes(200_000), exif=exif_with(3)),
        "PNG with EXIF after its pixels": turned[:exif_at]
        + turned[exif_end:-12]
        + turned[exif_at:exif_end]
        + turned[-12:],
        "PNG with bytes after its end": GOOD + b"\n",
        "GIF with a long comment": encode(opened(gif), "GIF", comment=b"x" * 20_000),
        "GIF without a trailer": gif[:-1],
        "GIF of a photograph": encode(opened(photographs()[0]), "GIF"),
    }


def test_rarer_layouts_give_pillows_pixels():
    files = rarer_files()
    for (name, file), image in zip(files.items(), decode(list(files.values())), strict=True):
        np.testing.assert_array_equal(image, by_pillow(file), err_msg=name)


def test_a_first_gif_frame_smaller_than_the_screen_keeps_its_place():
    patch = np.full((10, 20, 3), 200, np.uint8)
    file = bytearray(encode(patch, "GIF"))
    struct.pack_into("<HH", file, 6, 45, 30)
    struct.pack_into("<HH", file, file.index(struct.pack("<cHHHH", b",", 0, 0, 20, 10)) + 1, 7, 5)
    np.testing.assert_array_equal(decode(bytes(file)), np.pad(patch, [(5, 15), (7, 18), (0, 0)]))


@pytest.mark.parametrize("kind", ["gif", "webp"][: 1 + HAS_WEBP])
def test_an_animation_gives_its_first_frame(kind):
    file = read(f"bad/many_frames_2000x1500x50_{kind}.{kind}")
    np.testing.assert_array_equal(decode(file), by_pillow(file))


def complaint_about(name):
    if name.startswith(("blank", "declared")):
        return r"is a \w+ image that is (12000|60000) wide and \1 high, over the limit of 120000000 pixels"
    if name.startswith(("truncated", "header_only")):
        return r"is a \w+ image that is truncated"
    starts = {"empty": "is empty", "text": "is plain text", "html": "is HTML", "svg": "is an SVG", "raw": "raw pixels"}
    return next((words for start, words in starts.items() if name.startswith(start)), "still base64")


BAD = sorted(path.name for path in (IMAGES / "bad").iterdir() if not path.name.startswith(("many", "bad_checksum")))


@pytest.mark.parametrize("name", BAD)
def test_a_bad_file_is_refused_by_index(name):
    with refused(rf"^instances\[2\]: image_bytes .*{complaint_about(name)}"):
        decode([GOOD, read("gif_still.gif"), read(f"bad/{name}"), GOOD, b""])


OTHER_BYTES = {
    **{words: read(name) for name, words in UNDECODABLE.items()},
    "a URL": b"https://example.com/cat.jpg",
    "a file name": b"photos/cat 1.JPG",
    "a PDF document": b"%PDF-1.7\n",
    "JSON text": b'{"b64": "abc"}',
    "a JPEG XL image": b"\xff\x0a\xfa\x1f",
    "read as text": GOOD.decode("latin-1").encode(),
    "still base64": base64.encodebytes(GOOD),
    "raw pixels": np.linspace(0, 1, 300, dtype=np.float32).tobytes(),
    "compressed or has a rare layout": read("bmp_8bit_gray.bmp")[:30] + b"\1" + read("bmp_8bit_gray.bmp")[31:],
    "more than 8 bits": read("jpeg_gray.jpg").replace(b"\xff\xc0\x00\x0b\x08", b"\xff\xc1\x00\x0b\x0c"),
    "more than 4096 segments": b"\xff\xd8" + b"\xff\xfe\x00\x02" * 100_000 + read("jpeg_gray.jpg")[2:],
    "more than 256 extensions": b"GIF89a\1\0\1\0\0\0\0" + b"!\xfe\0" * 100_000,
    "65535 pixels a side": encode(np.zeros((1, 70_000), np.uint8)),
    "damaged header": GOOD.replace(b"IHDR", b"CgBI"),
    "PNG image that has a damaged": GOOD.replace(b"\r\n", b"\n\n", 1),
    "PNG image that has a damaged header": GOOD.replace(b"\r\n", b"\n"),
}


@pytest.mark.parametrize("words", OTHER_BYTES)
def test_a_refusal_says_what_the_bytes_are(words):
    with refused(rf"^instances\[1\]: image_bytes [^\\]*{words}[^\\]*$"):
        decode([GOOD, OTHER_BYTES[words]])


def test_damage_inside_the_pixels_is_the_decoders_own_error():
    with pytest.raises(tf.errors.InvalidArgumentError, match="Invalid PNG"):
        decode(read("bad/bad_checksum_png.png"))


@pytest.mark.skipif(HAS_WEBP, reason="this TensorFlow decodes WebP")
def test_webp_is_an_error_where_the_runtime_lacks_it():
    with pytest.raises(tf.errors.InvalidArgumentError, match="Unknown image file format"):
        decode(read("webp_lossy.webp"))


def test_the_pixel_limit_is_exact_in_every_format():
    files = [read(name) for name in ("jpeg_gray.jpg", "png_rgb.png", "gif_still.gif", "bmp_24bit_top_down.bmp")]
    webps = [read(name) for name in ("webp_lossy.webp", "webp_lossless.webp", "webp_animated.webp")]
    assert len(decode(files + webps * HAS_WEBP, max_pixels=45 * 30)) >= 4
    for file in files + webps:
        with refused("45 wide and 30 high, over the limit of 1349 pixels"):
            decode(file, max_pixels=45 * 30 - 1)


@st.composite
def damaged_files(draw):
    file = bytearray(read(draw(st.sampled_from(DECODABLE))))
    for _ in range(draw(st.integers(0, 3))):
        at = draw(st.integers(0, 80) | st.integers(0, len(file)))
        file[at : at + draw(st.integers(0, 4))] = draw(st.binary(max_size=4))
    return bytes(file[: draw(st.none() | st.integers(0, len(file)))])


@settings(max_examples=300)
@given(st.binary(max_size=200) | damaged_files() | damaged_files())
def test_any_bytes_give_an_image_or_a_clean_refusal(file):
    try:
        images, error = decode([GOOD, file], max_pixels=45 * 30), None
    except tf.errors.InvalidArgumentError as caught:
        error = caught
    if error is None:
        assert 0 <= images.min() <= images.max() <= 255
        np.testing.assert_array_equal(images[0], EXPECTED["png_rgb.png"])
    elif message := refusal_in(error):
        assert message.startswith("instances[1]: image_bytes ")
    else:  # Only a stock decoder may fail in its own words, never one of the ops that read headers.
        assert any(f"Decode{kind}" in error.message for kind in ("Jpeg", "Gif", "Image")), error.message


@pytest.mark.long
def test_no_bad_file_costs_much_memory():
    script = f"""
import pathlib, resource, tensorflow as tf, estimator_export as ee
image = ee.Image((30, 45), like="pillow", exif=True)
image.decode(pathlib.Path({str(IMAGES / "gif_still.gif")!r}).read_bytes())
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for path in pathlib.Path({str(IMAGES / "bad")!r}).iterdir():
    try:
        image.decode([path.read_bytes()] * 4)
    except tf.errors.InvalidArgumentError:
        pass
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
"""
    assert int(run(sys.executable, "-c", script).stdout) < 200_000  # KB

"""Decoding with Pillow, and the resizing of TensorFlow, Pillow and OpenCV. Pixels are `[height, width, channels]`.

A function whose name ends in `_taps` gives, for each new position on one axis, the old ones and their weights.
"""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
from PIL import Image, ImageOps


def decode_image(
    file: Any,
    channels: int = 3,
    *,
    like_tensorflow: bool = True,
    upright: bool = False,
    gray: tuple[int, int, int] = (19595, 38470, 7471),
) -> np.ndarray:
    """A file's levels, from 0 to 255. `gray` has the weights of red, green and blue, in 65536ths."""
    picture: Any = Image.open(
        io.BytesIO(np.asarray(file, object).item()), formats=["JPEG", "PNG", "GIF", "BMP", "WEBP"]
    )
    kind = picture.format
    if like_tensorflow and channels == 1:
        picture.draft("L", None)  # A JPEG file stores its gray.
    picture = ImageOps.exif_transpose(picture) if upright else picture
    if picture.mode.startswith("I"):
        picture = Image.fromarray((np.asarray(picture) >> 8).astype("uint8"))
    channels = channels or {"1": 1, "L": 1, "RGBA": 4}.get(picture.mode, 3)
    pixels = np.asarray(picture.convert("RGBA"))
    if like_tensorflow and kind == "GIF":
        pixels = pixels * (pixels[..., 3:] > 0)
    if channels != 1:
        return pixels[..., :channels]
    if like_tensorflow and kind == "PNG":
        return (pixels[..., :3] @ np.array([[9797], [19234], [3737]]) >> 15).astype("uint8")
    return (pixels[..., :3] @ np.reshape(gray, (3, 1)) + 2**15 >> 16).astype("uint8")


def resample(pixels: np.ndarray, size: Any, find_taps: Callable[..., Any], **options: Any) -> np.ndarray:
    """Resizes a picture or a batch of them, one axis after the other. The edges are repeated."""
    for axis, new in zip((-3, -2), size, strict=True):
        rows = np.moveaxis(pixels, axis, -1)
        taps, weights = find_taps(rows.shape[-1], int(new), **options)
        nearby = rows[..., np.clip(taps, 0, rows.shape[-1] - 1).astype(int)]
        pixels = np.moveaxis((nearby * weights.astype("float32")).sum(-1), -1, axis)
    return pixels.astype("float32")


def positions(old: int, new: int, grid: str) -> tuple[np.ndarray, np.float32]:
    """Where TensorFlow reads each new pixel, and the step. TensorFlow 1's grids are "start" and "corners"."""
    step = np.float32((old - 1) / (new - 1) if grid == "corners" and new > 1 else old / new)
    counted = np.arange(new, dtype="float32")[:, np.newaxis]
    return ((counted + 0.5) * step - 0.5 if grid == "centers" else counted * step), step


def bilinear_taps(old: int, new: int, grid: str = "centers") -> tuple[np.ndarray, np.ndarray]:
    centers, _ = positions(old, new, grid)
    taps = np.floor(centers) + np.arange(2)
    return taps, 1 - abs(taps - centers)


def nearest_taps(old: int, new: int, grid: str = "centers") -> tuple[np.ndarray, np.ndarray]:
    starts, step = positions(old, new, "corners" if grid == "corners" else "start")
    if grid == "centers":
        starts = (np.arange(new, dtype="float32")[:, np.newaxis] + 0.5) * step
    return np.floor(starts + 0.5 if grid == "corners" else starts), np.ones((new, 1))


def cubic(distance: np.ndarray, a: float) -> np.ndarray:
    x = abs(distance)
    return np.where(x < 1, ((a + 2) * x - (a + 3)) * x * x + 1, (((x - 5) * x + 8) * x - 4) * a)


def bicubic_taps(old: int, new: int, grid: str = "centers") -> tuple[np.ndarray, np.ndarray]:
    centers, _ = positions(old, new, grid)
    taps = np.floor(centers) + np.arange(-1, 3)
    distances = np.arange(-1, 3) - np.rint((centers - np.floor(centers)) * 1024) / 1024  # TensorFlow has a table.
    if grid != "centers":
        return taps, cubic(distances, -0.75)
    weights = cubic(distances, -0.5) * ((taps >= 0) & (taps < old))
    return taps, weights / weights.sum(1, keepdims=True)


def area_taps(old: int, new: int, grid: str = "start") -> tuple[np.ndarray, np.ndarray]:
    starts, step = positions(old, new, "corners" if grid == "corners" else "start")
    taps = np.floor(starts) + np.arange(np.ceil(step) + 1)
    return taps, np.maximum(np.minimum(taps + 1, starts + step) - np.maximum(taps, starts), 0) / step


def kernel_taps(old: int, new: int, kernel: str, antialias: bool = False) -> tuple[np.ndarray, np.ndarray]:
    centers, step = positions(old, new, "centers")
    radius = {"lanczos3": 3, "lanczos5": 5, "gaussian": 1.5, "triangle": 1}.get(kernel, 2)
    stretch = max(float(step), 1) if antialias else 1
    taps = np.ceil(centers - radius * stretch) + np.arange(2 * np.ceil(radius * stretch) + 1)
    x = abs(taps - centers) / stretch
    if kernel == "mitchellcubic":
        weights = np.where(x < 1, (21 * x - 36) * x * x + 16, ((-7 * x + 36) * x - 60) * x + 32)
    else:
        curves = {"gaussian": np.exp(-2 * x * x), "triangle": 1 - x, "keyscubic": cubic(x, -0.5)}
        weights = curves.get(kernel, np.sinc(x) * np.sinc(x / radius))
    weights = weights * ((x < radius) & (taps >= 0) & (taps < old))
    return taps, weights / weights.sum(1, keepdims=True)


def opencv_nearest_taps(old: int, new: int) -> tuple[np.ndarray, np.ndarray]:
    return np.floor(np.arange(new)[:, np.newaxis] * (1 / (new / old))), np.ones((new, 1))


def opencv_bicubic_taps(old: int, new: int) -> tuple[np.ndarray, np.ndarray]:
    centers = (np.arange(new)[:, np.newaxis] + 0.5) / (new / old) - 0.5
    taps = np.floor(centers) + np.arange(-1, 3)
    return taps, cubic(taps - centers, -0.75)


def opencv_growing_taps(old: int, new: int) -> tuple[np.ndarray, np.ndarray]:
    counted = np.arange(new)[:, np.newaxis]
    first = np.floor(counted * (1 / (new / old)))
    share = np.maximum((counted + 1 - (first + 1) * (new / old)).astype("float32"), 0) % 1
    return np.hstack([first, first + 1]), np.hstack([1 - share, share])


def opencv_area(pixels: np.ndarray, size: Any) -> np.ndarray:
    """OpenCV averages areas only if neither side grows."""
    shrinks = pixels.shape[0] >= size[0] and pixels.shape[1] >= size[1]
    return resample(pixels, size, area_taps if shrinks else opencv_growing_taps)


def whole_levels(pixels: np.ndarray) -> np.ndarray:
    return np.clip(np.floor(pixels + 0.5), 0, 255)


def pillow_resize(
    pixels: np.ndarray, size: Any, method: str, *, crop: str = "", width_first: bool = False
) -> np.ndarray:
    """Pillow rounds after each axis, and its releases differ in their order, so each axis has a call of its own.

    With `crop`, it reads the center as `ImageOps.fit` ("exact") or Keras's `load_img` ("whole") does.
    """
    (height, width), old = map(int, size), np.array(pixels.shape[:2])
    kept, start = old, np.zeros(2)
    if crop == "exact":
        kept = np.minimum([old[1] / (width / height), old[0] * (width / height)], old)
        start = (old - kept) * 0.5
    elif crop:
        start, kept = centered_box(pixels, size)
    (top, left), (bottom, right) = start.tolist(), (start + kept).tolist()
    picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    how = Image.Resampling[method.upper()]
    if width_first or old[0] - height <= max(2 * (old[1] - width), 0):
        picture = picture.resize((width, picture.height), how, (left, 0, right, picture.height))
        return np.atleast_3d(np.asarray(picture.resize((width, height), how, (0, top, width, bottom))))
    picture = picture.resize((picture.width, height), how, (0, top, picture.width, bottom))
    return np.atleast_3d(np.asarray(picture.resize((width, height), how, (left, 0, right, height))))


def centered_box(pixels: np.ndarray, size: Any) -> tuple[np.ndarray, np.ndarray]:
    """The corner and the size of the largest centered part with the aspect ratio of `size`."""
    old = np.array(pixels.shape[:2])
    kept = np.clip(old[::-1] * size // np.array(size)[::-1], 1, old)
    return (old - kept) // 2, kept


def crop_to_aspect(pixels: np.ndarray, size: Any) -> np.ndarray:
    (top, left), (height, width) = centered_box(pixels, size)
    return pixels[top : top + height, left : left + width]


def with_shorter_side(pixels: np.ndarray, length: int) -> np.ndarray:
    height, width = pixels.shape[:2]
    if max(height, width) > 100 * min(height, width):
        raise ValueError("the picture is too thin to enlarge")
    return np.array([height, width]) * length // min(height, width)


def center(pixels: np.ndarray, size: Any, *, rounds: bool = False) -> np.ndarray:
    spare = np.array(pixels.shape[:2]) - size
    top, left = np.round(spare / 2).astype(int) if rounds else spare // 2
    return pixels[top : top + size[0], left : left + size[1]]


def placement(pixels: np.ndarray, size: Any, *, rounds: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """A picture's size and offset within margins, as in `ImageOps.pad` with `rounds`, or else in `resize_with_pad`."""
    if rounds:
        old, frame = np.array(pixels.shape[:2]), np.array(size)
        inner = np.clip(np.round(old / old[::-1] * frame[::-1]), 1, frame)
        return inner.astype(int), np.round((frame - inner) * 0.5).astype(int)
    old, frame = np.array(pixels.shape[:2], "float32"), np.array(size, "float32")
    inner = old / (old / frame).max()
    return np.maximum(inner.astype(int), 1), np.maximum(((frame - inner) / 2).astype(int), 0)


def with_margins(pixels: np.ndarray, size: Any, offset: np.ndarray) -> np.ndarray:
    after = size - offset - pixels.shape[:2]
    return np.pad(pixels, [(offset[0], after[0]), (offset[1], after[1]), (0, 0)])

"""How a graph turns an image file into pixels, by its stored description or else by a search. Files confirm either."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.checks import sample_images
from estimator_export._base.wire import binary
from estimator_export._base.wire.signature import Content
from estimator_export._tools import image_search
from estimator_export._tools.image_search import Files, Recipe
from estimator_export.inputs.image import fit
from estimator_export.inputs.image.loaders import LOADERS

_EXACT = 0.01
"""In levels of 255."""
_SMALLEST_SIDE = 16
_PROPORTIONS = ((2.3, 1.5), (0.6, 0.8), (1.4, 2.7))
"""Of the files that are sent, to the model's longer side: tall, small and wide."""
_DECODERS = {"opencv": "OpenCV"}
_LIBRARIES = {"tf": "tf.image.resize", "tf1": "tf.compat.v1.image.resize", "opencv": "cv2.resize"}


def describe(prepare: Callable[[bytes], np.ndarray], content: Content, shape: tf.TensorShape) -> dict[str, object]:
    """The steps from a file to one row of an input, as data for JSON.

    Args:
        prepare: Gives the row for a file, as the request carries it.
        shape: The input's, as far as it is declared.
    """

    def send(sizes: list[tuple[int, int]]) -> dict[bytes, np.ndarray]:
        rows = {}
        for file in sample_images.photos(sizes, tf.io.encode_jpeg):
            with contextlib.suppress(tf.errors.OpError):  # Not every graph takes every format and size.
                rows[file] = prepare(binary.url_safe(file).encode() if content.base64 else file)
        return rows

    side = max(filter(None, [_SMALLEST_SIDE, *(shape.as_list()[-3:] if shape.rank else ())]))
    sent = send([(int(side * down) + 1, int(side * across) + 1) for down, across in _PROPORTIONS])
    resizes = len({row.shape for row in sent.values()}) == 1 and len(sent) > 1
    if not resizes:
        sent = send([content.image_size or (side, side + 1)] * len(_PROPORTIONS))
    files, rows = list(sent), list(sent.values())
    found = Files(files)
    stored = image_search.stored_recipes(content, rows[0].shape) if rows else []
    if not rows or not (recipe := image_search.closest(found, np.stack(rows).astype(np.float32), stored)):
        return {"kind": "image", "exact": False}
    if not resizes and recipe.size != (content.image_size or (side, side + 1)):  # Its size follows the file's.
        return {"kind": "image", "exact": False}
    mean, std = (part.tolist() for part in recipe.normalization())
    off = float(found.levels_off(recipe, np.stack(rows)).max())
    size = list(recipe.size) if resizes or content.image_size else None
    return {
        "kind": "image",
        "decoder": "TensorFlow" if LOADERS[recipe.like].native else _DECODERS.get(recipe.like, "Pillow"),
        "channels": "gray" if recipe.channels == 1 else "bgr" if recipe.bgr else "rgb",
        "turn_upright_by_exif": bool(recipe.exif),
        "size": size,
        "resize": _resize(recipe) if resizes else None,
        "mean": mean,
        "std": std,
        "value": "(level - mean) / std, for levels from 0 to 255",
        "then": recipe.then or None,
        "Image": {"size": size, "channels": recipe.channels, **recipe.options()},
        "exact": off < _EXACT,
        "largest_difference_in_levels": round(off, 3),
    }


def _resize(recipe: Recipe) -> dict[str, Any]:
    is_tensorflow = LOADERS[recipe.like].native
    return {
        "function": _LIBRARIES.get(recipe.like, "PIL.Image.Image.resize"),
        "method": recipe.method,
        "align_corners": recipe.align_corners,
        "fit": recipe.fit,
        "rounds_to_whole_levels": not is_tensorflow,
    } | (_center_crop(recipe) if recipe.shorter_side else {})


def _center_crop(recipe: Recipe) -> dict[str, Any]:
    rounds = LOADERS[recipe.like].margin is fit.rounded_margin
    return {
        "fit": "shorter_side",
        "shorter_side": recipe.shorter_side,
        "longer_side": "rounded down",
        "margin": "rounded half to even" if rounds else "rounded down",
    }

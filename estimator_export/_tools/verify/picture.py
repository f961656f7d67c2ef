"""Two preparations of the same files and their difference, side by side."""

import os

import numpy as np

from estimator_export._base.checks.sample_images import png
from estimator_export._base.files import writing
from estimator_export._base.runtime.locate import PathLike
from estimator_export._tools.image_search import Recipe
from estimator_export.errors import ConfigError

_LEAST_SIDE = 128
_GAP = 8
_WHITE = 255


def write(path: PathLike, first: np.ndarray, second: np.ndarray, recipe: Recipe) -> float:
    """Writes a PNG file with a row for each image. Gives the difference, in levels, that is shown as white.

    Both batches are turned back into levels as `recipe` says, so another range looks too dark or too bright.
    """
    left, middle = recipe.as_levels(first), recipe.as_levels(second)
    apart = np.abs(left - middle)
    largest = float(apart.max())
    panels = np.stack([left, middle, apart * _WHITE / max(largest, 1e-9)], axis=1)
    zoom = max(1, _LEAST_SIDE // max(recipe.size))
    panels = panels.repeat(zoom, axis=2).repeat(zoom, axis=3)
    panels = np.pad(panels, [(0, 0), (0, 0), (0, _GAP), (0, _GAP), (0, 0)], constant_values=_WHITE)
    sheet = np.concatenate([np.concatenate(row, axis=1) for row in panels])[:-_GAP, :-_GAP]
    try:
        writing.write_whole({os.fsdecode(path): png(sheet)})
    except OSError as error:
        raise ConfigError(f"The picture cannot be written: {error}") from error
    return largest

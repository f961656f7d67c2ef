"""The space of `Image` options, and a quick way to try many of them on a few files."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.wire.signature import Content
from estimator_export.errors import ConfigError, RequestError
from estimator_export.inputs.image import binary, color, exif
from estimator_export.inputs.image.decoder import Decoder, screen
from estimator_export.inputs.image.description import FITS, Image, pipeline_of
from estimator_export.inputs.image.loaders import LOADERS
from estimator_export.inputs.image.pipeline import Pipeline
from estimator_export.inputs.tracing import Traced

_LIKES = ("tf", "pillow", "keras", "opencv", "tf1")
_KEPT = 128
_ONE_LEVEL = 1 / 255
_MOST_DIGITS = 6
_MOST_PIXELS = 10_000
_TRANSPOSED = "tf.transpose(image, [1, 0, 2])"
_CHANNELS_FIRST = "tf.transpose(image, [2, 0, 1])"
_LAYOUTS = {
    "": lambda pixels: pixels,
    _TRANSPOSED: lambda pixels: pixels.transpose(0, 2, 1, 3),
    _CHANNELS_FIRST: lambda pixels: pixels.transpose(0, 3, 1, 2),
    "image[..., 0]": lambda pixels: pixels[..., 0],
}


@dataclasses.dataclass(frozen=True)
class Recipe(Pipeline):
    """An `Image`'s steps, in a layout. `exif` is `None` where the files do not show it.

    Attributes:
        then: The source text of a function that gives the layout.
    """

    size: tuple[int, int]
    like: str
    exif: bool | None  # type: ignore[assignment]
    then: str = ""

    @classmethod
    def of(cls, image: Image, then: str = "") -> "Recipe":
        """Only what decides the pixels of a file that is decoded in full is kept."""
        steps = dataclasses.asdict(pipeline_of(image))
        usual: dict[str, Any] = {"field": "", "max_pixels": Image.max_pixels, "fast": False, "like": image.like or "tf"}
        return cls(**steps | usual, then=then)

    def options(self) -> dict[str, Any]:
        """Those that do not follow from `like`."""
        loader = LOADERS[self.like]
        order = "bgr" if self.bgr else "rgb"
        usual = {"method": loader.method, "align_corners": False, "fit": "stretch", "scale": "0..1"}
        usual |= {"shorter_side": None, "mean": None, "std": None}
        options = {name: getattr(self, name) for name, value in usual.items() if getattr(self, name) != value}
        if self.exif not in (None, loader.exif):
            options["exif"] = self.exif
        if self.channels == 3 and self.scale != "caffe" and order != loader.channel_order:
            options["channel_order"] = order
        return {"like": self.like, **options}

    def __str__(self) -> str:
        words = [f"size={self.size}", *(["channels=1"] if self.channels == 1 else [])]
        words += [f"{name}={value!r}".replace("'", '"') for name, value in self.options().items()]
        return f"ee.Image({', '.join(words)}{f', then=lambda image: {self.then}' if self.then else ''})"

    def colors(self) -> Iterator["Recipe"]:
        """This recipe in each range and channel order, its own first."""
        yield self
        for scale, bgr in itertools.product(color.SCALES, (False, True)):
            if (scale != "caffe" or bgr) and (self.channels == 3 or not (bgr or scale == "torch")):
                yield dataclasses.replace(self, scale=scale, bgr=bgr, mean=None, std=None)
                if self.mean or self.std:
                    yield dataclasses.replace(self, scale=scale, bgr=bgr)

    def normalization(self) -> tuple[np.ndarray, np.ndarray]:
        """All the steps after resizing as one: a value is `(level - mean) / std`, in the model's channel order."""
        order = slice(None, None, -1 if self.bgr else 1)
        center, spread = (np.broadcast_to(part, self.channels)[order] for part in color.SCALES[self.scale])
        return center + spread * np.array(self.mean or 0), spread * np.array(self.std or 1)

    def resizes(self) -> Iterator["Recipe"]:
        """This recipe with each library's decoder and interpolations, the libraries' defaults first."""
        methods = [(like, method) for like in _LIKES for method in LOADERS[like].resizers]
        for like, method in sorted(methods, key=lambda pair: pair[1] != LOADERS[pair[0]].method):
            for corners in (False, True) if like == "tf1" else (False,):
                yield dataclasses.replace(self, like=like, method=method, align_corners=corners)

    def finish(self, levels: np.ndarray) -> np.ndarray:
        """A batch of resized RGB or gray levels, as the model gets them."""
        rows = levels.reshape(-1, *levels.shape[2:])
        return _LAYOUTS[self.then](
            color.normalize(rows, self.scale, self.bgr, self.mean, self.std).numpy().reshape(levels.shape)
        )

    def as_levels(self, pixels: np.ndarray) -> np.ndarray:
        """The inverse of `finish`."""
        channels_last = pixels.transpose(0, 2, 3, 1) if self.then == _CHANNELS_FIRST else pixels
        if self.then == _TRANSPOSED:
            channels_last = pixels.transpose(0, 2, 1, 3)
        mean, std = self.normalization()
        levels = channels_last.reshape(len(pixels), *self.size, self.channels) * std + mean
        return levels[..., :: -1 if self.bgr else 1]


def for_shape(shape: tuple[int, ...]) -> list[Recipe]:
    """A recipe for each way in which an array of this shape can be an image."""
    plain, transposed, channels_first, squeezed = _LAYOUTS
    layouts = [(shape, 1, squeezed)] if len(shape) == 2 else []
    if len(shape) == 3:
        layouts = [
            (shape[:2], shape[2], plain),
            ((shape[1], shape[0]), shape[2], transposed),
            (shape[1:], shape[0], channels_first),
        ]
    images = [(Image(size, channels), then) for size, channels, then in layouts if channels in (1, 3) and all(size)]
    return [dataclasses.replace(Recipe.of(image, then), exif=None) for image, then in images]


class Files:
    """Image files, decoded once for each decoder.

    Tracing a whole `Image` takes about a second, so the search runs its two steps eagerly, in milliseconds.
    """

    def __init__(self, files: Sequence[bytes]) -> None:
        self._files = files
        self._read = functools.cache(self._decoded)
        self._resize = functools.lru_cache(_KEPT)(self._resized)

    @property
    def turned(self) -> list[bool]:
        """Whether each file has an orientation that changes it."""
        return [int(orientation) != exif.UPRIGHT for _, orientation in self._decode("pillow", 3)]

    @property
    def exif_choices(self) -> tuple[bool | None, ...]:
        return (True, False) if any(self.turned) else (None,)

    def decoded(self, like: str = "pillow", channels: int = 3, *, upright: bool | None = False) -> list[tf.Tensor]:
        """Each file's pixels at its own size."""
        decoded = self._decode(like, channels)
        return [_turner(channels)(pixels, orientation) if upright else pixels for pixels, orientation in decoded]

    def levels(self, recipe: Recipe) -> np.ndarray:
        """The resized pixels, from 0 to 255."""
        return self._resize(dataclasses.replace(recipe, then="", scale="0..255", bgr=False, mean=None, std=None))

    def pixels(self, recipe: Recipe) -> np.ndarray:
        return recipe.finish(self.levels(recipe))

    def levels_off(self, recipe: Recipe, pixels: np.ndarray) -> np.ndarray:
        """How far a recipe's pixels are from some others, in levels of 255."""
        return np.abs(self.pixels(recipe) - pixels) * np.mean(recipe.normalization()[1])

    def _decode(self, like: str, channels: int) -> list[tuple[tf.Tensor, tf.Tensor]]:
        return self._read(_reader(LOADERS[like].decoder(channels), LOADERS[like].orientation))

    def _decoded(self, read: Traced) -> list[tuple[tf.Tensor, tf.Tensor]]:
        results = [read(tf.constant(file)) for file in self._files]
        if complaint := next((words for *_, text in results if (words := text.numpy().decode())), None):
            raise RequestError(f"One of the files {complaint}")
        return [(pixels, orientation) for pixels, orientation, _ in results]

    def _resized(self, recipe: Recipe) -> np.ndarray:
        return resized(self.decoded(recipe.like, recipe.channels, upright=recipe.exif), recipe)


@functools.cache
def _reader(decoder: Decoder, orientation: Callable[..., tf.Tensor]) -> Traced:
    def read(file: tf.Tensor) -> tuple[tf.Tensor, ...]:
        _, headers = screen(file[tf.newaxis], Image.max_pixels)
        pixels, complaint = decoder.unusual(file, headers.row(0), Image.max_pixels)
        return pixels, orientation(file[tf.newaxis], headers.exif_at)[0], complaint

    return Traced(read, binary.FILE)


@functools.cache
def _turner(channels: int) -> Traced:
    return Traced(exif.turn_upright, tf.TensorSpec([None, None, channels], tf.uint8), tf.TensorSpec((), tf.int32))


def resized(images: Sequence[tf.Tensor], recipe: Recipe) -> np.ndarray:
    """Decoded images at a recipe's size."""
    return np.stack([np.asarray(recipe.resize(image), np.float32) for image in images])


def stored_recipes(content: Content, shape: tuple[int, ...]) -> list[Recipe]:
    """The description that an export stores for an input, in each layout that gives an array of this shape."""
    try:
        stored = Recipe.of(Image(**content.image)) if content.image else None
    except (ConfigError, TypeError):  # A later release wrote an option that this one lacks.
        return []
    if stored is None:
        return []
    fitting = (
        one for one in for_shape(shape) if (one.size, one.channels) == (stored.size or one.size, stored.channels)
    )
    return [dataclasses.replace(stored, size=one.size, then=one.then) for one in fitting]


def closest(files: Files, wanted: np.ndarray, stored: Sequence[Recipe] = ()) -> Recipe | None:
    """The `stored` recipe that gives `wanted`. Failing that the nearest of all, and among equals the shortest."""

    @functools.cache
    def cost(recipe: Recipe) -> tuple[float, int]:
        distance = float(np.abs(files.pixels(recipe) - wanted).mean() / max(np.ptp(wanted), 1e-9))
        return round(distance, 6), len(recipe.options()) + bool(recipe.then)

    def framings(recipes: Sequence[Recipe]) -> Iterator[Recipe]:
        for recipe, fit, upright in itertools.product(recipes, FITS, files.exif_choices):
            yield from dataclasses.replace(recipe, fit=fit, exif=upright).colors()

    if known := next((recipe for recipe in stored if not cost(recipe)[0]), None):
        return known
    if not (starts := for_shape(wanted.shape[1:])):
        return None
    best = min(framings(starts), key=cost)
    for _ in range(2):  # A better resize can change which framing is best, and the other way round.
        if not cost(best)[0]:
            break
        exact = next((recipe for recipe in best.resizes() if not cost(recipe)[0]), None)
        best = exact or min(framings([min(best.resizes(), key=cost)]), key=cost)
    if not cost(best)[0]:
        return best
    # Free numbers always fit a little better, so they count only where they explain the pixels.
    other = min(_spellings(files, _closest_in_any_range(files, wanted, starts), wanted), key=cost)
    return other if cost(other)[0] < min(cost(best)[0] / 2, _ONE_LEVEL) else best


def _closest_in_any_range(files: Files, wanted: np.ndarray, starts: Sequence[Recipe]) -> Recipe:
    """The framing, resize and channel order whose levels go with `wanted` most closely, whatever their range."""

    @functools.cache
    def cost(recipe: Recipe) -> float:
        return round(_line(files, recipe, wanted)[2], 9)

    def variants(recipes: Sequence[Recipe]) -> Iterator[Recipe]:
        for recipe, upright, bgr in itertools.product(recipes, files.exif_choices, (False, True)):
            yield dataclasses.replace(recipe, exif=upright, bgr=bgr and recipe.channels == 3)

    framed = [dataclasses.replace(start, fit=fit) for start in starts for fit in FITS]
    least = max(starts[0].size)
    # A quick resize is enough to tell the sides apart. Libraries differ in where they put an odd margin.
    for side, like, start in itertools.product(range(least, 3 * least // 2 + 2), ("tf", "pillow"), starts):
        if side >= max(start.size):
            framed.append(dataclasses.replace(start, shorter_side=side, like=like, method="nearest"))
    ranked = sorted(variants(framed), key=cost)
    likeliest = list(dict.fromkeys(dataclasses.replace(one, like="tf", method="nearest") for one in ranked))[:3]
    resizes = (other for recipe in likeliest for other in recipe.resizes())
    return min(variants([min(resizes, key=cost)]), key=cost)


def _line(files: Files, recipe: Recipe, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """For each channel, the mean and std in levels that come closest to `wanted`; and the share left unexplained."""
    levels = files.levels(recipe)[..., :: -1 if recipe.bgr else 1]
    pairs = _LAYOUTS[recipe.then](levels), wanted
    axis = 1 if recipe.then == _CHANNELS_FIRST else -1
    x, y = (np.moveaxis(one, axis, -1).reshape(-1, recipe.channels) for one in pairs)
    stride = len(x) // _MOST_PIXELS
    if stride % 2 == 0:  # An even one may meet the same few columns in every row.
        stride += 1
    x, y = x[::stride].astype(np.float64), y[::stride].astype(np.float64)
    covariance = ((x - x.mean(0)) * (y - y.mean(0))).mean(0)
    slope = np.maximum(covariance / np.maximum(x.var(0), 1e-12), 1e-12)
    unexplained = 1 - (slope * covariance).sum() / max(y.var(0).sum(), 1e-12)
    return x.mean(0) - y.mean(0) / slope, 1 / slope, float(unexplained)


def _spellings(files: Files, recipe: Recipe, wanted: np.ndarray) -> Iterator[Recipe]:
    """A recipe in each named range, and then with its own mean and std, the shorter numbers first."""
    yield from recipe.colors()
    mean, std, _ = _line(files, recipe, wanted)

    def written(values: np.ndarray, digits: int, neutral: float) -> color.PerChannel | None:
        first, *others = rounded = [round(float(value), digits) + 0.0 for value in values]
        if any(other != first for other in others):
            return tuple(rounded)
        return None if first == neutral else first

    for digits, (scale, unit) in itertools.product(range(_MOST_DIGITS + 1), (("0..1", 255), ("0..255", 1))):
        if np.round(std / unit, digits).min() > 0:
            yield dataclasses.replace(
                recipe, scale=scale, mean=written(mean / unit, digits, 0), std=written(std / unit, digits, 1)
            )


def with_margins(levels: np.ndarray, recipe: Recipe) -> np.ndarray:
    """A batch of the pictures that a recipe crops to these levels, without resizing them."""
    if not recipe.shorter_side:
        return levels
    spare = recipe.shorter_side - np.array(recipe.size, np.int32)
    before = np.asarray(LOADERS[recipe.like].margin(spare))
    return np.pad(levels, [(0, 0), *zip(before, spare - before, strict=True), (0, 0)], "edge")

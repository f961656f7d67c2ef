"""Image preprocessing that differs, where one side's model can be fed pixels of our choosing.

A lossless file of the model's own size passes through any decoder and resize unchanged. It shows the other side's
range and channel order, and whether the two models agree on equal pixels. The real files then show the rest.
"""

import dataclasses
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from estimator_export._base.checks import sample_images
from estimator_export._base.checks.compare import Answers
from estimator_export._tools import image_search
from estimator_export._tools.image_search import Files, Recipe
from estimator_export._tools.verify import picture
from estimator_export._tools.verify.cases import Case
from estimator_export._tools.verify.causes import image_probes, numbers
from estimator_export._tools.verify.comparison import Comparison
from estimator_export._tools.verify.loader import UserLoader
from estimator_export._tools.verify.pairing import Outcome
from estimator_export._tools.verify.report import Report
from estimator_export.errors import Error
from estimator_export.inputs.image.description import FITS

_FILES = 4
_EXACT = 0.02
"""A share of the tolerance within which a recipe is taken to be the one, and the search ends."""
_ONE_LEVEL = 1.01
_USUAL_CROP = 224 / 256


@dataclasses.dataclass(frozen=True)
class _Fit:
    """A loader's pixels for some files, and the recipe that is closest to them."""

    files: Files
    pixels: np.ndarray
    recipe: Recipe

    @property
    def levels_off(self) -> np.ndarray:
        return self.files.levels_off(self.recipe, self.pixels)

    @property
    def reproduces(self) -> bool:
        return bool(self.levels_off.max() <= _ONE_LEVEL)

    def words(self, what: str) -> str:
        off = self.levels_off
        left = "exactly" if off.max() < 0.01 else f"within {off.max():.3g} levels of 255 (mean {off.mean():.2g})"
        if self.reproduces:
            return f"This reproduces {what} {left}: {self.recipe}"
        return f"No Image options reproduce {what}. The closest is {left}: {self.recipe}"


def describe_loader(report: Report, loader: UserLoader, cases: Sequence[Case]) -> None:
    """Adds the line that reproduces the loader to a report."""
    try:
        fit = _fit(loader, cases[:_FILES])
    except Error as error:
        report.note(f"The Image options were not searched. {error}")
        return
    if fit is None:
        report.note("The loader does not give images of one size, so no Image options reproduce it.")
    else:
        report.image = str(fit.recipe)
        report.note(fit.words("the loader"))
        _note_untested(report, fit.files)


def check(comparison: Comparison) -> bool:
    """Whether the two sides make different pixels of the same files."""
    comparison = comparison.narrowed(_FILES)
    try:
        return _with_pixels(comparison) or image_probes.check(comparison)
    except Error as error:
        comparison.report.note(f"Preprocessing was not ruled out, as a test image was refused. {error}")
        return False


def _with_pixels(comparison: Comparison) -> bool:
    forward = comparison.reference.loader is not None and comparison.target.takes_files
    model, served = (comparison.reference, comparison.target) if forward else (comparison.target, comparison.reference)
    if model.loader is None or not served.takes_files or (fit := _fit(model.loader, comparison.cases)) is None:
        return False
    files, ours = fit.files, fit.recipe

    def against(answers: Answers, pixels: np.ndarray) -> Outcome:
        own = model.answers(comparison.cases, pixels=pixels)
        return comparison.compare(own, answers) if forward else comparison.compare(answers, own)

    levels = np.clip(np.round(files.levels(ours)), 0, 255)
    contents = (info.content for info in served.signature.inputs.values())
    stored = [one for content in contents for one in image_search.stored_recipes(content, fit.pixels.shape[1:])]
    stored = [recipe for recipe in stored if recipe.then == ours.then]

    def on_lossless_files(side: int | None) -> tuple[Recipe, Outcome]:
        framed = dataclasses.replace(ours, shorter_side=side, fit="stretch" if side else ours.fit)
        pairs = zip(comparison.cases, image_search.with_margins(levels, framed), strict=True)
        plain = served.answers([case.with_file(sample_images.png(image)) for case, image in pairs])
        return _best([*stored, *framed.colors()], lambda recipe: against(plain, recipe.finish(levels)))

    for side in dict.fromkeys(
        [*(one.shorter_side for one in stored), ours.shorter_side, None, int(max(ours.size) / _USUAL_CROP)]
    ):
        colored, on_equal_pixels = on_lossless_files(side)
        if on_equal_pixels.ok:
            break
    else:
        return False
    real = comparison.got if forward else comparison.expected
    theirs, outcome = _best(
        itertools.chain(stored, _geometries(colored, files)), lambda recipe: against(real, files.pixels(recipe))
    )
    ranges = {(recipe.scale, recipe.mean, recipe.std) for recipe in (colored, ours)}
    aspects = numbers.color_aspects(len(ranges) > 1, colored.bgr != ours.bgr)
    is_users_loader = model.loader is model.context.loader
    what = "the loader" if is_users_loader else "the serving_input_fn"
    evidence = [f"Model difference, on equal pixels: {on_equal_pixels.largest:.3g}"]
    if outcome.ok:
        pixels = files.pixels(theirs)
        apart = np.abs(pixels - fit.pixels)
        aspects += _geometric_aspects(files, ours, theirs)
        evidence[:0] = [
            f"Pixel difference: largest {apart.max():.3g}, mean {apart.mean():.3g}, where {what} gives "
            f"{_span(fit.pixels)} and {served.name} {_span(pixels)}"
        ]
        evidence.append(f"{served.name} answers as: {theirs}")
    else:
        pairs = zip(comparison.cases, files.decoded(), strict=True)
        lossless = served.answers([case.with_file(sample_images.png(image)) for case, image in pairs])
        resized = image_search.resized(files.decoded(channels=ours.channels), colored)
        aspects.append("decoder" if against(lossless, colored.finish(resized)).ok else "resize")
        evidence.append(f"No Image options give the answers of {served.name} to the real files.")
    if not fit.reproduces and fit.levels_off.mean() > 1:  # The closest recipe is then no guide to what differs.
        aspects = [f"a step of {what} that Image does not have"]
    if is_users_loader:
        comparison.report.image = str(ours)
        _note_untested(comparison.report, files)
    if (path := model.context.picture) and not comparison.report.picture:
        white = picture.write(path, fit.pixels, files.pixels(theirs), ours)
        comparison.report.picture = os.fsdecode(path)
        guessed = "" if outcome.ok else "the nearest guess at "
        evidence.append(
            f"{os.fsdecode(path)} shows the pixels of {what}, {guessed}those of {served.name}, and their difference, "
            f"with white for {white:.3g} levels."
        )
    summary = f"The model gets other pixels: {', '.join(aspects or ['rounding'])}."
    return comparison.blame("preprocessing", summary, *evidence, fit.words(what))


def _fit(loader: UserLoader, cases: Sequence[Case]) -> _Fit | None:
    loaded = [loader(case) for case in cases]
    if len({array.shape for array in loaded}) > 1:
        return None
    files, pixels = Files([case.file or b"" for case in cases]), np.stack(loaded).astype(np.float32)
    recipe = image_search.closest(files, pixels)
    return None if recipe is None else _Fit(files, pixels, recipe)


def _best(candidates: Iterable[Recipe], attempt: Callable[[Recipe], Outcome]) -> tuple[Recipe, Outcome]:
    tried = []
    for recipe in dict.fromkeys(candidates):
        tried.append((recipe, outcome := attempt(recipe)))
        if outcome.worst <= _EXACT:
            break
    return min(tried, key=lambda pair: pair[1].worst)


def _geometries(start: Recipe, files: Files) -> Iterator[Recipe]:
    """Every decoder, resize and framing, the likely ones first."""
    yield start
    for recipe, upright in itertools.product(start.resizes() if start.shorter_side else (), files.exif_choices):
        yield dataclasses.replace(recipe, exif=upright)
    for fit, recipe, upright in itertools.product((start.fit, *FITS), start.resizes(), files.exif_choices):
        yield dataclasses.replace(recipe, fit=fit, exif=upright, shorter_side=None)


def _geometric_aspects(files: Files, ours: Recipe, theirs: Recipe) -> list[str]:
    """The steps in which two recipes really give other pixels for these files."""
    decoded = [files.decoded(recipe.like, recipe.channels, upright=ours.exif) for recipe in (ours, theirs)]
    apart = np.abs(image_search.resized(decoded[0], ours) - image_search.resized(decoded[0], theirs)).max()
    found = {
        "orientation": ours.exif != theirs.exif and any(files.turned),
        "decoder": not all(np.array_equal(*pair) for pair in zip(*decoded, strict=True)),
        "resize": apart > _ONE_LEVEL,
    }
    return [name for name, differs in found.items() if differs]


def _note_untested(report: Report, files: Files) -> None:
    if not any(files.turned):
        report.note("None of the files searched has an EXIF orientation, so the line's exif option is a guess.")


def _span(pixels: np.ndarray) -> str:
    return f"{pixels.min():.3g}..{pixels.max():.3g}"

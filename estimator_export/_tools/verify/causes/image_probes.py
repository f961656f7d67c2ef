"""Image preprocessing that differs between two sides that can only be sent files.

A picture of one color is the same after any decoder, turn and resize, so it shows the range and the channel order.
A lossless copy without EXIF data leaves only the resize.
"""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from estimator_export._base.checks import sample_images
from estimator_export._base.checks.compare import Answers
from estimator_export._tools.image_search import Files
from estimator_export._tools.verify.caller import Caller
from estimator_export._tools.verify.causes.numbers import color_aspects
from estimator_export._tools.verify.comparison import Comparison
from estimator_export.inputs.image.color import SCALES

_PLAIN_SCALES = ("0..1", "0..255", "-1..1")
_SHARES = np.array([[1, 0.6, 0], [0, 0, 0.8], [0.2, 1, 0.4]])
"""Three colors, of which none reads the same in reverse."""


def check(comparison: Comparison) -> bool:
    """Sends both sides pictures in which one step after another cannot matter."""
    files = Files([case.file or b"" for case in comparison.cases])
    stored = files.decoded()

    def solids(caller: Caller, colors: np.ndarray) -> Answers:
        pictures = (np.broadcast_to(color, stored[0].shape) for color in colors)
        return caller.answers([comparison.cases[0].with_file(sample_images.png(picture)) for picture in pictures])

    for old, new, colors, others in _colors():
        expected = solids(comparison.reference, colors)
        if comparison.compare(expected, {name: [rows[0]] * len(rows) for name, rows in expected.items()}).ok:
            continue  # The model does not tell these colors apart.
        for flip in (False, True):
            outcome = comparison.compare(expected, solids(comparison.target, others[:, ::-1] if flip else others))
            if not outcome.ok:
                continue
            same_model = f"Model difference, on pictures of one color: {outcome.largest:.3g}"
            if old == new and not flip:
                aspect, evidence = _geometry(comparison, files, stored)
                return comparison.blame(
                    "preprocessing", f"The model gets other pixels: {aspect}.", evidence, same_model
                )
            return comparison.blame(
                "preprocessing",
                f"The model gets other pixels: {', '.join(color_aspects(old != new, flip))}.",
                f"It scales pixels to {new}, and the reference to {old}." if old != new else "",
                "It agrees when red and blue change places: one side has RGB, the other BGR." if flip else "",
                same_model,
            )
    return comparison.rule_out("preprocessing", "no usual range or channel order agrees, even on pictures of one color")


def _colors() -> Iterator[tuple[str, str, np.ndarray, np.ndarray]]:
    """For each pair of scales, colors for either side that give the model the same values."""
    yield "", "", _SHARES * 255, _SHARES * 255
    for old, new in itertools.permutations(_PLAIN_SCALES, 2):
        (old_mean, old_spread), (new_mean, new_spread) = (np.array(SCALES[scale]) for scale in (old, new))
        others = (np.arange(256) - old_mean) / old_spread * new_spread + new_mean
        usable = np.flatnonzero((np.abs(others - others.round()) < 1e-6) & (others > -0.5) & (others < 255.5))
        chosen = usable[np.round(_SHARES * (len(usable) - 1)).astype(int)]
        yield old, new, chosen, others[chosen]


def _geometry(comparison: Comparison, files: Files, stored: Sequence[np.ndarray]) -> tuple[str, str]:
    def copies(caller: Caller, images: Sequence[np.ndarray]) -> Answers:
        pairs = zip(comparison.cases, images, strict=True)
        return caller.answers([case.with_file(sample_images.png(image)) for case, image in pairs])

    sides = (comparison.reference, comparison.expected), (comparison.target, comparison.got)
    lossless = [copies(caller, stored) for caller, _ in sides]
    aspects, evidence = [], []
    if any(files.turned):
        upright = files.decoded(upright=True)
        turns = [
            comparison.compare(real, copies(caller, upright)).worst < comparison.compare(real, unturned).worst
            for (caller, real), unturned in zip(sides, lossless, strict=True)
        ]
        if turns[0] != turns[1]:
            aspects.append("orientation")
            evidence.append(f"Only {sides[turns.index(True)][0].name} turns photos upright by their EXIF tag.")
    if not (outcome := comparison.compare(*lossless)).ok:
        aspects.append("resize")
        evidence.append(f"On lossless copies without EXIF data, the answers still differ by {outcome.largest:.3g}.")
    elif not aspects:
        aspects.append("decoder")
        evidence.append("They agree on lossless copies of the files. JPEG decoders differ in their DCT method.")
    return ", ".join(aspects), " ".join(evidence)

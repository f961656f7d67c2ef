"""The values that samples are drawn from, beside those that a model itself knows."""

import io
import wave
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

T = TypeVar("T")

DIGITS = ["0", "1"]
UNKNOWN_WORDS = ["unseen", "Unseen ", "été", *DIGITS]
TEXTS = [*UNKNOWN_WORDS, "", "?", "[UNK]", "-1", "3.5", " ÉTÉ à 東京", "a,b;c|d", 'it\'s "so"!', "x\ty\r\nz  w\n"]
CELLS = [*DIGITS, "", "2", "7", "-3", " 4", "2.0", "1e2", "0.25", "true", "?", "unseen", 'a, "b"', "été"]
"""For text that may be read as a number."""
INTEGERS = [-1, 0, 1, 2, 3, 5, 6, 7, 11, 120]
"""They fit every signed type, and do no harm as sizes."""
IDS = [*INTEGERS, -5, 1000003, 2**40 + 1]
FLOATS = [0.0, 1.0, -1.0, 0.5, 2.25, 7.5, 13.0, 40.0]
PAST_A_BOUNDARY = 0.37
"""Two graphs may round a computed number differently, so it is kept this far from the boundary of a bucket."""
_SOME = 32


def some(values: Sequence[T]) -> list[T]:
    """The first and the last of a vocabulary or of some boundaries, and a few between."""
    return [*values[:: len(values) // _SOME + 1], *values[-1:]]


def wav(levels: np.ndarray, rate: int) -> bytes:
    """A WAV file of `[samples, channels]` levels between -1 and 1."""
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((levels.shape[1], 2, rate, 0, "NONE", ""))
        sound.writeframes((levels * 2**15).astype("<i2").tobytes())
    return file.getvalue()


def sounds() -> list[bytes]:
    """WAV files of a rising tone with some noise, in several rates, lengths and numbers of channels."""
    random, files = np.random.default_rng(0), []
    for rate, count, channels in ((16_000, 16_000, 1), (16_000, 9_000, 1), (22_050, 30_000, 2)):
        tone = np.sin(np.linspace(0, 60, count) ** 2)[:, np.newaxis]
        files.append(wav(tone / 4 + random.normal(0, 0.015, (count, channels)), rate))
    return files

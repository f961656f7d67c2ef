"""Writes synthetic pixels as image files, with neither TensorFlow nor Pillow."""

import struct
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

from estimator_export._base.wire.signature import Content

_BLOCK = 8
_UPSIDE_DOWN = 3
_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])


def file_for(content: Content, pixels: np.ndarray) -> bytes:
    """RGB levels, as a file that an input can read."""
    return blocky_jpeg(pixels) if content.jpeg_only else png(pixels)


def png(pixels: np.ndarray) -> bytes:
    """Gray or RGB levels, rounded, as a file that every decoder reads alike."""

    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    levels = np.clip(np.round(np.asarray(pixels, np.float32)), 0, 255).astype(np.uint8)
    height, width, channels = levels.shape
    header = struct.pack(">IIBBBBB", width, height, 8, 0 if channels == 1 else 2, 0, 0, 0)
    lines = b"".join(b"\0" + line.tobytes() for line in levels)  # Each starts with its filter, none.
    body = zlib.compress(lines)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", body) + chunk(b"IEND", b"")


def blocky_jpeg(pixels: np.ndarray) -> bytes:
    """A baseline JPEG in which each block of 8x8 pixels has the colour of its first."""

    def segment(marker: int, body: bytes) -> bytes:
        return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body

    def huffman_table(kind: int, code_length: int, symbols: range) -> bytes:
        counts = [len(symbols) if length == code_length else 0 for length in range(1, 17)]
        return segment(0xC4, bytes([kind, *counts, *symbols]))

    height, width, _ = pixels.shape
    levels = pixels[::_BLOCK, ::_BLOCK].reshape(-1, 3) @ _TO_YCBCR.T - [128, 0, 0]
    return b"".join(
        [
            b"\xff\xd8",
            segment(0xE0, b"JFIF\0" + struct.pack(">BBBHHBB", 1, 1, 0, 1, 1, 0, 0)),
            segment(0xDB, bytes([0, *[_BLOCK] * 64])),  # With this divisor, a flat block's coefficient is its level.
            segment(0xC0, struct.pack(">BHHB", 8, height, width, 3) + bytes([1, 0x11, 0, 2, 0x11, 0, 3, 0x11, 0])),
            huffman_table(0x00, 4, range(12)),  # The bit length of a step in level is its own code.
            huffman_table(0x10, 1, range(1)),  # "0" ends a block.
            segment(0xDA, bytes([3, 1, 0, 2, 0, 3, 0, 0, 63, 0])),
            _scan(levels.round().astype(int)),
            b"\xff\xd9",
        ]
    )


def _scan(levels: np.ndarray) -> bytes:
    """Each channel of each block, as its step from the block before."""
    bits = ""
    for step in np.diff(levels, axis=0, prepend=0).ravel().tolist():
        length = abs(step).bit_length()
        value = step if step > 0 else step + 2**length - 1
        digits = f"{value:0{length}b}" if length else ""
        bits += f"{length:04b}{digits}0"
    bits += "1" * (-len(bits) % 8)
    return int(bits, 2).to_bytes(len(bits) // 8, "big").replace(b"\xff", b"\xff\0")


def patches(random: np.random.Generator, size: tuple[int, int]) -> np.ndarray:
    """RGB levels that blend smoothly between a few random colors."""
    grid = random.uniform(0, 255, (6, 8, 3))
    for axis, length in enumerate(size):
        known = np.arange(grid.shape[axis])
        weights = np.maximum(1 - np.abs(np.linspace(0, known[-1], length)[:, None] - known), 0)
        grid = np.moveaxis(np.tensordot(weights, grid, (1, axis)), 0, axis)
    return grid


def photos(sizes: list[tuple[int, int]], encode_jpeg: Callable[[np.ndarray], Any]) -> list[bytes]:
    """A PNG file, and two JPEG files of which the last asks to be turned. `encode_jpeg` is TensorFlow's."""
    random = np.random.default_rng(0)

    def picture(size: tuple[int, int]) -> np.ndarray:
        """Patches of color, which show the framing under any interpolation, and noise, which shows that too."""
        colors = patches(random, size) * 200 / 255
        return (colors + random.uniform(0, 55, colors.shape)).astype(np.uint8)

    lossless, plain, turned = map(picture, sizes)
    plain, turned = (encode_jpeg(photo).numpy() for photo in (plain, turned))
    return [png(lossless), plain, _with_orientation(turned, _UPSIDE_DOWN)]


def _with_orientation(jpeg: bytes, orientation: int) -> bytes:
    """Adds an EXIF segment whose one directory has one entry."""
    exif = b"Exif\0\0MM" + struct.pack(">HIHHHIHHI", 42, 8, 1, 0x0112, 3, 1, orientation, 0, 0)
    return jpeg[:2] + struct.pack(">HH", 0xFFE1, len(exif) + 2) + exif + jpeg[2:]

"""The `gc` module: filters that choose which exports to keep. Each takes and gives a list of `Path`s."""

import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from estimator_export._base.files import uris
from estimator_export._base.runtime.locate import PathLike


class Path(NamedTuple):
    """An export's folder, and its version once a parser has read it."""

    path: str
    export_version: Any


Filter = Callable[[Sequence[Path]], list[Path]]


def get_paths(base_dir: PathLike, parser: Callable[[Path], Path | None]) -> list[Path]:
    """What `parser` makes of each entry of a folder, unless it gives `None`."""
    folder = os.fsdecode(base_dir)
    tf.io.gfile.stat(folder)  # Old code catches its NotFoundError.
    entries = [Path(tf.io.gfile.join(folder, name), None) for name in uris.names(folder)]
    return sorted(filter(None, map(parser, entries)))


def largest_export_versions(n: int) -> Filter:
    """Keeps the `n` highest versions."""
    return lambda paths: sorted(_by_version(paths)[::-1][:n])


def one_of_every_n_export_versions(n: int) -> Filter:
    """Keeps the highest version up to `n`, the highest above that up to `2 * n`, and so on."""

    def keep(paths: Sequence[Path]) -> list[Path]:
        highest = {max(path.export_version - 1, 0) // n: path for path in _by_version(paths)}
        return sorted(highest.values())

    return keep


def mod_export_version(n: int) -> Filter:
    """Keeps the multiples of `n`."""
    return lambda paths: sorted(path for path in _by_version(paths) if path.export_version % n == 0)


def union(lf: Filter, rf: Filter) -> Filter:
    """Keeps what either filter keeps."""
    return lambda paths: sorted({*lf(paths), *rf(paths)})


def negation(f: Filter) -> Filter:
    """Keeps what a filter drops."""
    return lambda paths: sorted(set(paths).difference(f(paths)))


def _by_version(paths: Sequence[Path]) -> list[Path]:
    return sorted((path for path in paths if path.export_version is not None), key=lambda path: path.export_version)

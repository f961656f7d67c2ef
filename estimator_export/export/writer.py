"""Version folders that appear, and disappear, in one step."""

import contextlib
import dataclasses
import logging
import os
import re
import secrets
import time
from collections.abc import Iterator, Mapping

import tensorflow as tf

from estimator_export.errors import ExportError

AnyPath = str | bytes | os.PathLike

_log = logging.getLogger(__name__)
_gfile = tf.io.gfile
_TIMESTAMP = re.compile(r"[0-9]{10}")
_STAGING = re.compile(r"temp-([0-9]{10})-[0-9a-f]{8}")
_ABANDONED_AFTER_SECS = 24 * 60 * 60


@dataclasses.dataclass
class Version:
    """An export being written.

    Attributes:
        staging: the empty folder to write into.
        path: the version folder, known once the `new_version` block has ended.
    """

    staging: str
    path: str = ""


@contextlib.contextmanager
def new_version(export_dir_base: AnyPath) -> Iterator[Version]:
    """Gives a staging folder, which becomes `<base>/<unix seconds>` if the block succeeds and is removed if not.

    Where that second is taken or a later one exists, the next free number is used, so the newest export always has
    the highest number.
    """
    base = os.fsdecode(export_dir_base)
    if not base or (_gfile.exists(base) and not _gfile.isdir(base)):
        raise ExportError(f"export_dir_base must be a folder to hold the versions, got {base!r}.")
    _remove_abandoned(base)
    version = Version(_staging_path(base))
    _gfile.makedirs(version.staging)
    try:
        yield version
        version.path = _publish(version.staging, base)
    finally:
        _remove(version.staging)


def copy_extra_assets(folder: str, assets_extra: Mapping[str, AnyPath] | None) -> None:
    """Copies `{name in the export: source file}` into the export's `assets.extra`."""
    for name, source in (assets_extra or {}).items():
        name, source = os.fsdecode(name), os.fsdecode(source)
        parts = re.split(r"[/\\]", name)
        if not parts[0] or ".." in parts:
            raise ExportError(f"assets_extra: each key must be a path inside assets.extra, got {name!r}.")
        if not _gfile.exists(source) or _gfile.isdir(source):
            raise ExportError(f"assets_extra[{name!r}] must be an existing file, got {source!r}.")
        _gfile.makedirs(_gfile.join(folder, "assets.extra", *parts[:-1]))
        _gfile.copy(source, _gfile.join(folder, "assets.extra", *parts))


def timestamped_versions(export_dir_base: AnyPath) -> list[str]:
    """The folders with a ten-digit name, oldest first. Versions that someone named by hand are not among them."""
    base = os.fsdecode(export_dir_base)
    return [_gfile.join(base, name) for name in _names(base) if _TIMESTAMP.fullmatch(name)]


def keep_newest(export_dir_base: AnyPath, count: int) -> None:
    """Deletes all but the newest `count` timestamped versions."""
    base = os.fsdecode(export_dir_base)
    for path in timestamped_versions(base)[:-count]:
        doomed = _staging_path(base)  # Renamed first, so that a crash cannot leave half a version.
        with contextlib.suppress(tf.errors.NotFoundError):
            _gfile.rename(path, doomed)
        _remove(doomed)


def _publish(staging: str, base: str) -> str:
    while True:
        names = _names(base)
        number = max([int(time.time()), *(int(name) + 1 for name in names if _TIMESTAMP.fullmatch(name))])
        path = _gfile.join(base, str(number))
        try:
            _gfile.rename(staging, path)
        except tf.errors.OpError:
            if str(number) in names or not _gfile.exists(path):
                raise
            continue  # Another process took the number first.
        if higher := [name for name in names if name.isdecimal() and int(name) > number]:
            _log.warning("%s will not be served by default: version %s beside it has a higher number.", path, higher[0])
        return path


def _staging_path(base: str) -> str:
    return _gfile.join(base, f"temp-{int(time.time())}-{secrets.token_hex(4)}")


def _remove_abandoned(base: str) -> None:
    """Clears what killed processes left, once it is too old to be another process's work in progress."""
    for name in _names(base):
        if (match := _STAGING.fullmatch(name)) and int(match[1]) < time.time() - _ABANDONED_AFTER_SECS:
            _remove(_gfile.join(base, name))


def _remove(folder: str) -> None:
    with contextlib.suppress(tf.errors.NotFoundError):
        _gfile.rmtree(folder)


def _names(base: str) -> list[str]:
    return sorted(name.rstrip("/") for name in _gfile.listdir(base)) if _gfile.isdir(base) else []

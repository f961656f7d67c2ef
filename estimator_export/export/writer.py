"""Version folders that appear, and disappear, in one step."""

import contextlib
import dataclasses
import logging
import os
import re
import secrets
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import tensorflow as tf

from estimator_export._base.files import uris
from estimator_export._base.files.paths import expand_home, is_uri, without_file_scheme
from estimator_export._base.graph import asset_sizes
from estimator_export._base.graph.building import graph_file
from estimator_export._base.runtime.locate import (
    FAULTS_FILE,
    GRAPH_FILES,
    REJECTED_PREFIX,
    PathLike,
    is_marked_faulty,
    version_number,
)
from estimator_export.errors import ExportError, RejectedExportError

_log = logging.getLogger(__name__)
_gfile = tf.io.gfile
_TIMESTAMP = re.compile(r"[0-9]{10}")
_STAGING = re.compile(r"temp-([0-9]{10})-[0-9a-f]{8}")
_PENDING = "pending-"
_NUMBERED = "numbered_automatically.txt"
"""In `assets.extra` of a version whose name has over ten digits, and so would pass for one that was named by hand."""
_REJECTED_TO_KEEP = 3
_MOST_ATTEMPTS = 100
_ABANDONED_AFTER_SECS = 24 * 60 * 60


@dataclasses.dataclass
class Version:
    """An export being written.

    Attributes:
        staging: the empty folder to write into. It is on this machine, where the export can be loaded and checked.
        path: the version folder, known once the `new_version` block has ended.
        faults: why it must get no version number, if the block finds that.
    """

    staging: str
    path: str = ""
    faults: Sequence[str] = ()


@contextlib.contextmanager
def new_version(export_dir_base: PathLike) -> Iterator[Version]:
    """Gives a staging folder, which becomes `<base>/<unix seconds>` if the block succeeds and is removed if not.

    Where that second is taken or a later one exists, the next free number is used, so the newest export always has
    the highest number.

    Raises:
        RejectedExportError: The block gave the version `faults`. It is kept, with them, under a name that is no number.
    """
    base = _as_text(export_dir_base)
    with _explained(base):
        if not base or (_gfile.exists(base) and not _gfile.isdir(base)):
            raise ExportError(f"export_dir_base must be a folder to hold the versions, got {base!r}.")
        if any(_gfile.exists(_gfile.join(base, name)) for name in GRAPH_FILES):
            raise ExportError(
                f"{base} is itself a SavedModel, which would go on answering in place of a version inside it. Export "
                "to the folder that holds the versions, or to a new one."
            )
        _remove_abandoned(base)
        staging = _staging_path(base)
        _gfile.makedirs(staging)
    with contextlib.ExitStack() as stack:
        stack.callback(_remove, staging)
        version = Version(stack.enter_context(tempfile.TemporaryDirectory()) if is_uri(base) else staging)
        yield version
        with _explained(base):
            if version.faults:
                raise _set_aside(version, base)
            if sizes := asset_sizes.measure(Path(version.staging)):
                graph_file.edit(Path(version.staging), lambda meta_graph: asset_sizes.record(meta_graph, sizes))
            if not _TIMESTAMP.fullmatch(_next_number(base)):
                _write_extra(version.staging, _NUMBERED, "This version counts towards exports_to_keep.")
            if is_uri(base):
                _upload(version.staging, staging)
            version.path = _publish(staging, base)


def copy_extra_assets(folder: str, assets_extra: Mapping[str, PathLike] | None) -> None:
    """Copies `{name in the export: source file}` into the export's `assets.extra`."""
    for name, source in (assets_extra or {}).items():
        name, source = os.fsdecode(name), _as_text(source)
        parts = re.split(r"[/\\]", name)
        if not parts[0] or ".." in parts:
            raise ExportError(f"assets_extra: each key must be a path inside assets.extra, got {name!r}.")
        if name == FAULTS_FILE:
            raise ExportError(f"assets_extra: the name {name!r} marks a version that readers skip. Choose another.")
        if not _gfile.exists(source) or _gfile.isdir(source):
            raise ExportError(f"assets_extra[{name!r}] must be an existing file, got {source!r}.")
        _gfile.makedirs(_gfile.join(folder, "assets.extra", *parts[:-1]))
        _gfile.copy(source, _gfile.join(folder, "assets.extra", *parts))


def timestamped_versions(export_dir_base: PathLike) -> list[str]:
    """The versions that an export numbered, oldest first. Those that someone named by hand are not among them."""
    base = _as_text(export_dir_base)

    def is_ours(name: str) -> bool:
        if len(name) > 10 and version_number(name):
            return _gfile.exists(_gfile.join(base, name, "assets.extra", _NUMBERED))
        return bool(_TIMESTAMP.fullmatch(name))

    return [_gfile.join(base, name) for name in sorted(filter(is_ours, uris.names(base)), key=int)]


def keep_newest(export_dir_base: PathLike, count: int) -> None:
    """Deletes all but the newest `count` timestamped versions. Those that are marked as faulty do not count."""
    base = _as_text(export_dir_base)
    valid = 0
    for path in reversed(timestamped_versions(base)):
        if valid < count:
            valid += not is_marked_faulty(path)
        else:
            doomed = _staging_path(base)  # Renamed first, so that a crash cannot leave half a version.
            with contextlib.suppress(tf.errors.OpError):
                _gfile.rename(path, doomed)
            _remove(doomed)
            _remove(path)  # What a rename that failed has left.


def _as_text(path: PathLike) -> str:
    return expand_home(os.fsdecode(path))


def _write_extra(folder: str, name: str, text: str) -> None:
    Path(folder, "assets.extra").mkdir(exist_ok=True)
    Path(folder, "assets.extra", name).write_text(f"{text}\n", encoding="utf-8")


def _set_aside(version: Version, base: str) -> RejectedExportError:
    """Keeps a faulty export where no server looks, and gives the error that says so."""
    reasons = "\n".join(version.faults)
    _write_extra(version.staging, FAULTS_FILE, reasons)
    earlier = [name for name in uris.names(base) if name.startswith(REJECTED_PREFIX)]
    for name in earlier[: 1 - _REJECTED_TO_KEEP]:
        _remove(_gfile.join(base, name))
    path = _gfile.join(base, f"{REJECTED_PREFIX}{time.time_ns()}")
    if is_uri(base):
        _upload(version.staging, path)
    else:
        _gfile.rename(version.staging, path)
    error = RejectedExportError(f"The export was rejected, and has no version number. It is in {path}.\n{reasons}")
    error.export_dir_base = base
    return error


def _next_number(base: str) -> str:
    return str(max([int(time.time()), *((version_number(name) or 0) + 1 for name in uris.names(base))]))


@contextlib.contextmanager
def _explained(base: str) -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise ExportError(f"The export cannot be written to {base}: {error.message}") from error
    except OSError as error:
        raise ExportError(f"The export cannot be written to {base}: {error.strerror}.") from error


def _upload(folder: str, destination: str) -> None:
    """Where a rename is not one step, the graph gets its name last, so that no server loads it without its weights."""
    for name in () if _is_on_disk(destination) else GRAPH_FILES:
        if Path(folder, name).exists():
            Path(folder, name).rename(Path(folder, _PENDING + name))
    for parent, _, names in os.walk(folder):
        target = _gfile.join(destination, *Path(parent).relative_to(folder).parts)
        _gfile.makedirs(target)
        for name in names:
            _gfile.copy(str(Path(parent, name)), _gfile.join(target, name))


def _publish(staging: str, base: str) -> str:
    """Renames the staging folder. A bucket does that object by object, so a failure may leave half a version."""
    files = _files(staging)
    for _ in range(_MOST_ATTEMPTS):
        path = _gfile.join(base, _next_number(base))
        try:
            _gfile.rename(staging, path)
            for name in _files(staging):  # ram:// renames the folder alone, and leaves its files behind.
                _gfile.makedirs(_gfile.join(path, name).rpartition("/")[0])
                _gfile.rename(_gfile.join(staging, name), _gfile.join(path, name))
            for name in (name for name in GRAPH_FILES if _PENDING + name in files):
                _gfile.rename(_gfile.join(path, _PENDING + name), _gfile.join(path, name))
        except tf.errors.OpError as error:
            is_untouched, exists = _files(staging) == files, isinstance(error, tf.errors.AlreadyExistsError)
            not_empty = _is_on_disk(path) and isinstance(error, tf.errors.FailedPreconditionError)
            if is_untouched and (exists or not_empty) and uris.names(path):
                continue  # Another process took the number first.
            if not is_untouched or (not exists and _files(path) < files):  # A whole version there is another's.
                _remove(path)
            raise
        return path
    raise ExportError(f"The export cannot be written to {base}: each version number was taken before it could be used.")


def _is_on_disk(path: str) -> bool:
    return not is_uri(without_file_scheme(path))


def _files(folder: str) -> set[str]:
    return set(uris.files(folder))


def _remove(folder: str) -> None:
    try:
        _gfile.rmtree(folder)
    except tf.errors.NotFoundError:
        pass
    except tf.errors.OpError as error:
        _log.warning("%s is left over and could not be removed. Delete it: %s", folder, error.message)


def _staging_path(base: str) -> str:
    return _gfile.join(base, f"temp-{int(time.time())}-{secrets.token_hex(4)}")


def _remove_abandoned(base: str) -> None:
    """Clears what killed processes left, once it is too old to be another process's work in progress."""
    for name in uris.names(base):
        if (match := _STAGING.fullmatch(name)) and int(match[1]) < time.time() - _ABANDONED_AFTER_SECS:
            _remove(_gfile.join(base, name))

"""The few file operations of a job. A URI goes through Beam's file systems; a path on this machine needs no Beam."""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from estimator_export.errors import ConfigError
from estimator_export.wire.files import paths


class Entry(NamedTuple):
    """A file, with what shows that it has changed."""

    path: str
    size: int
    modified: float


def join(folder: str, name: str) -> str:
    """A path inside a folder."""
    return f"{folder.rstrip('/')}/{name}"


def name_of(path: str) -> str:
    """The last part of a path."""
    return os.path.basename(path)  # noqa: PTH119


def _beam() -> Any:
    from apache_beam.io.filesystems import FileSystems

    return FileSystems


def _match(pattern: str) -> list[Entry]:
    found = _beam().match([pattern])[0].metadata_list
    return sorted(Entry(file.path, file.size_in_bytes, file.last_updated_in_seconds) for file in found)


def _entry(path: str) -> Entry:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:  # Such as a broken link. Reading it will say so.
        return Entry(path, 0, 0)
    if not stat.S_ISREG(status.st_mode):
        raise ConfigError(f"{path} is a pipe or a device, and a job reads its input more than once. Save it to a file.")
    return Entry(path, status.st_size, status.st_mtime)


def expand(pattern: str) -> Iterator[Entry | str]:
    """The files (as entries) and folders (as paths) that a path or a glob names, in sorted order."""
    if paths.is_uri(pattern):
        found = [] if pattern.endswith("/") else _match(pattern)
        yield from found
        if not found:
            yield pattern
        return
    for path in paths.matches(pattern):
        yield path if os.path.isdir(path) else _entry(path)  # noqa: PTH112


def walk(folder: str) -> Iterator[Entry]:
    """The files at any depth of a folder that are not hidden, in the order of `local predict --images`."""
    if paths.is_uri(folder):
        start = len(folder.rstrip("/"))
        yield from (entry for entry in _match(join(folder, "**")) if "/." not in entry.path[start:])
    else:
        yield from map(_entry, paths.walk(folder))


def names_in(folder: str) -> list[str]:
    """The names directly in a folder."""
    if paths.is_uri(folder):
        return [name_of(entry.path) for entry in _match(join(folder, "*"))]
    return sorted(child.name for child in Path(folder).iterdir())


def exists(path: str) -> bool:
    """Whether a file is there."""
    return _beam().exists(path) if paths.is_uri(path) else Path(path).exists()


def open_file(path: str) -> IO[bytes]:
    """Opens a file's bytes as they are stored."""
    return _beam().open(path, compression_type="uncompressed") if paths.is_uri(path) else open(path, "rb")  # noqa: PTH123


def write(path: str, data: bytes) -> None:
    """Puts a whole file in place at once."""
    if paths.is_uri(path):  # An object appears only when it is closed.
        with _beam().create(path, compression_type="uncompressed") as stream:
            stream.write(data)
        return
    draft = Path(f"{path}.draft")
    draft.parent.mkdir(parents=True, exist_ok=True)
    with draft.open("wb") as stream:
        stream.write(data)
        sync(stream)
    draft.replace(path)


def sync(stream: IO[bytes]) -> None:
    """Makes what was written outlast a power cut."""
    stream.flush()
    os.fsync(stream.fileno())


def rename(source: str, target: str) -> None:
    """Moves a file."""
    if paths.is_uri(source):
        _beam().rename([source], [target])
    else:
        Path(source).replace(target)


def remove(path: str) -> None:
    """Deletes a file."""
    if paths.is_uri(path):
        _beam().delete([path])
    else:
        Path(path).unlink()


def remove_folder(folder: str) -> None:
    """Deletes a folder of files, if it is there."""
    if paths.is_uri(folder):
        for name in names_in(folder):
            remove(join(folder, name))
    else:
        with contextlib.suppress(FileNotFoundError):
            shutil.rmtree(folder)

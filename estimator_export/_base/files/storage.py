"""The file operations of a batch job. A URI goes through Beam's file systems, and a path on this machine needs no Beam.

Everything else reads URIs with `uris`, through TensorFlow's. Only Beam's reach S3, Azure and HDFS.
"""

import contextlib
import os
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from estimator_export._base.files import buckets, paths, writing
from estimator_export._base.files.buckets import Entry, Folder, file_systems
from estimator_export.errors import ConfigError


def join(folder: str, name: str) -> str:
    """A path inside a folder."""
    return f"{folder.rstrip('/')}/{name}"


def name_of(path: str) -> str:
    """The last part of a path."""
    return os.path.basename(path)  # noqa: PTH119


def _entry(path: str) -> Entry:
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:  # Such as a broken link. Reading it will say so.
        return Entry(path, 0, 0)
    if not stat.S_ISREG(status.st_mode):
        raise ConfigError(f"{path} is a pipe or a device, and a job reads its input more than once. Save it to a file.")
    return Entry(path, status.st_size, status.st_mtime)


def expand(pattern: str) -> Iterator[Entry | Folder]:
    """The files and folders that a path or a glob names, in sorted order."""
    if paths.is_uri(pattern):
        yield from buckets.expand(pattern)
        return
    for path in paths.matches(pattern):
        yield Folder(path, map(_entry, paths.walk(path))) if os.path.isdir(path) else _entry(path)  # noqa: PTH112


def has_changed(listed: Entry) -> bool:
    """Whether a file is gone, or no longer as it was listed."""
    if not paths.is_uri(listed.path):
        return _entry(listed.path) != listed
    if not exists(listed.path):
        return True
    now = buckets.entry(listed.path)
    # A store may list a time with its fraction, and give whole seconds for one object.
    return now.size != listed.size or now.modified not in (listed.modified, int(listed.modified))


def names_in(folder: str) -> list[str]:
    """The names directly in a folder."""
    if paths.is_uri(folder):
        prefix = join(folder, "")
        names = (entry.path.removeprefix(prefix) for entry in buckets.starting_with(prefix))
        return [name for name in names if name and "/" not in name]
    return sorted(child.name for child in Path(folder).iterdir())


def exists(path: str) -> bool:
    """Whether a file is there."""
    return file_systems().exists(path) if paths.is_uri(path) else Path(path).exists()


def open_file(path: str) -> IO[bytes]:
    """Opens a file's bytes as they are stored."""
    if paths.is_uri(path):
        return file_systems().open(path, compression_type="uncompressed")
    return Path(path).open("rb")


def write(path: str, data: bytes) -> None:
    """Puts a whole file in place at once."""
    if paths.is_uri(path):  # An object appears only when it is closed.
        if path.startswith(buckets.HDFS) and exists(path):  # There, Beam does not write over a file.
            remove(path)
        with file_systems().create(path, compression_type="uncompressed") as stream:
            stream.write(data)
        return
    writing.write_whole({path: data})


def rename(source: str, target: str) -> None:
    """Moves a file."""
    if paths.is_uri(source):
        file_systems().rename([source], [target])
    else:
        Path(source).replace(target)


def remove(path: str) -> None:
    """Deletes a file."""
    if paths.is_uri(path):
        file_systems().delete([path])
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

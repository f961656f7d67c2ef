"""A model that is packed as `model.tar.gz`."""

import gzip
import tarfile
import zlib
from pathlib import Path

from estimator_export._base.files import paths
from estimator_export.errors import ModelError

MOST_BYTES = 4 * 2**30
MOST_MEMBERS = 100_000
_SUFFIXES = (".tar.gz", ".tgz", ".tar")
GZIP_START = b"\x1f\x8b"
_LONGEST_READ = 2**20
_YOURSELF = "If you trust it, unpack it with tar, and name the export's folder."


def is_archive(path: str) -> bool:
    """Whether a path or a URI names a tar file. On this machine, so does any file that starts as gzip data does."""
    if paths.is_uri(path):
        return path.lower().endswith(_SUFFIXES)
    file = Path(paths.expand_home(path))
    return file.is_file() and (file.name.lower().endswith(_SUFFIXES) or _is_gzipped(file))


def unpack(archive: Path, folder: Path, name: str) -> None:
    """Writes an archive's files and folders into an empty folder.

    Args:
        name: What messages call the archive.

    Raises:
        ModelError: It is damaged or too large, or holds something else, such as a link or a path that leads out.
    """
    if not hasattr(tarfile, "data_filter"):
        raise ModelError(f"{name} is an archive, which Python unpacks safely from 3.10.12 and 3.11.4 on. {_YOURSELF}")
    try:
        with (
            _Inflater(archive) if _is_gzipped(archive) else archive.open("rb") as stream,
            tarfile.open(fileobj=stream, mode="r:") as tar,
        ):
            size = 0
            for count, member in enumerate(tar, 1):
                size += member.size
                _check(member, count, max(size, member.offset_data), name)
                tar.extract(member, folder, set_attrs=False, filter="data")
            while stream.read(_LONGEST_READ):  # gzip's checksum comes last.
                _check_size(stream.tell(), name)
    except tarfile.FilterError as error:
        reason = f"holds {error.tarinfo.name!r:.200}, a path that leads out of its folder"
        raise ModelError(f"{name} {reason}, so it is not unpacked.") from error
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, RecursionError) as error:
        raise ModelError(f"{name} is not a whole tar archive ({error!s:.100}). Copy or pack it again.") from error


class _Inflater(gzip.GzipFile):
    """Refuses a header of any length, which `tarfile` would read into memory. Files are read in small pieces."""

    def read(self, size: int | None = -1) -> bytes:
        if size is None or not 0 <= size <= _LONGEST_READ:
            raise tarfile.ReadError("a header is too long")
        return super().read(size)


def _check(member: tarfile.TarInfo, count: int, size: int, name: str) -> None:
    if not (member.isfile() or member.isdir()) or member.size < 0:
        raise ModelError(
            f"{name} holds {member.name!r:.200}, which is a link or a device, so it is not unpacked. "
            "Pack it again with: tar --dereference --hard-dereference"
        )
    if count > MOST_MEMBERS:
        raise ModelError(f"{name} holds more than the limit of {MOST_MEMBERS:,} files. {_YOURSELF}")
    _check_size(size, name)


def _check_size(size: int, name: str) -> None:
    if size > MOST_BYTES:
        raise ModelError(f"{name} is larger, once unpacked, than the limit of {MOST_BYTES >> 30} GiB. {_YOURSELF}")


def _is_gzipped(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(len(GZIP_START)) == GZIP_START

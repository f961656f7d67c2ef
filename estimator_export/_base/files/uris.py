"""Files at a URI, read through TensorFlow's file systems. A path on this machine needs no TensorFlow."""

import atexit
import contextlib
import contextvars
import errno
import shutil
import tempfile
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, Protocol

from estimator_export._base.files import paths
from estimator_export.errors import first_line

_NOT_FOUND, _PERMISSION_DENIED, _UNIMPLEMENTED, _UNAUTHENTICATED = 5, 7, 12, 16

_cleanup: contextvars.ContextVar[contextlib.ExitStack | None] = contextvars.ContextVar("cleanup", default=None)


class Reader(Protocol):
    """The part of `tf.io.gfile` that reads."""

    def stat(self, path: str, /) -> Any: ...

    def exists(self, path: str, /) -> bool: ...

    def listdir(self, path: str, /) -> list[str]: ...

    def copy(self, source: str, target: str, /) -> None: ...


_reader: Reader | None = None


def read_with(reader: Reader) -> None:
    """From now on, this process reads URIs without TensorFlow's Python package. `reader` raises a `failure`."""
    global _reader
    _reader = reader


def reading(uri: str) -> contextlib.AbstractContextManager[Reader]:
    """As `file_system`, for a block that writes nothing to a URI."""
    return contextlib.nullcontext(_reader) if _reader else file_system(uri)


@contextlib.contextmanager
def file_system(uri: str) -> Iterator[Any]:
    """Gives `tf.io.gfile`, whose failures inside the block become an `OSError` that names `uri` and the cause."""
    import tensorflow as tf

    try:
        yield tf.io.gfile
    except tf.errors.OpError as error:
        raise failure(error.error_code, error.message, uri) from error


def failure(code: int, message: str, uri: str) -> OSError:
    """The error for one of TensorFlow's status codes."""
    if code == _NOT_FOUND:
        return FileNotFoundError(errno.ENOENT, "It does not exist", uri)
    if code in (_PERMISSION_DENIED, _UNAUTHENTICATED):
        return PermissionError(errno.EACCES, "Access is denied. Check your credentials, and that they may read it", uri)
    if code == _UNIMPLEMENTED:
        reason = (
            f"TensorFlow has no file system for the scheme {uri.partition(':')[0]!r}. Copy it to this machine, or "
            "import a package that adds one (--import tensorflow_io)"
        )
        return OSError(errno.EPROTONOSUPPORT, reason, uri)
    return OSError(errno.EIO, f"It cannot be read: {first_line(message)}", uri)


@contextlib.contextmanager
def temporary_copies() -> Iterator[contextlib.ExitStack]:
    """Deletes the copies that are made in the block at its end. To keep them longer, `pop_all()` and close that."""
    with contextlib.ExitStack() as cleanup:
        token = _cleanup.set(cleanup)
        try:
            yield cleanup
        finally:
            _cleanup.reset(token)


def scratch_folder() -> Path:
    """A new folder for copies. Outside `temporary_copies`, it lasts until exit."""
    scratch = Path(tempfile.mkdtemp(prefix="estimator-export-"))
    cleanup = _cleanup.get()
    register = cleanup.callback if cleanup else atexit.register
    register(shutil.rmtree, scratch, ignore_errors=True)
    return scratch


def local_file(path: str) -> str:
    """A path as it is or, for a URI, that of a copy."""
    if not paths.is_uri(path):
        return path
    with reading(path) as gfile:
        if gfile.stat(path).is_directory:
            raise IsADirectoryError(errno.EISDIR, "It is a folder, not a file", path)
        copy = str(scratch_folder() / path.rpartition("/")[2])
        gfile.copy(path, copy)
    return copy


def names(folder: str) -> list[str]:
    """The files and folders directly in a folder, sorted. One that is absent, or is a file, has none."""
    with contextlib.suppress(FileNotFoundError), reading(folder) as gfile:
        return sorted({name.rstrip("/") for name in gfile.listdir(folder)} - {""})
    with contextlib.suppress(FileNotFoundError), reading(folder) as gfile:
        gfile.stat(folder)  # `listdir` takes any fault for absence. This raises the true one.
    return []


def files(folder: str, only: Collection[str] | None = None) -> Iterator[str]:
    """The files at any depth of a folder, by their paths within it. Unlike `gfile.walk`, it hides no fault.

    Args:
        only: The names to take among those directly in the folder.
    """
    for name in (name for name in names(folder) if only is None or name in only):
        path = f"{folder}/{name}"
        with reading(path) as gfile:
            is_folder = gfile.stat(path).is_directory
        if is_folder:
            yield from (f"{name}/{inner}" for inner in files(path))
        else:
            yield name


def size_and_time(file: str) -> tuple[int, int]:
    """A file's length, and when it was last written. On this machine, a copy that keeps the old time counts too."""
    if not paths.is_uri(file):
        facts = Path(file).stat()
        return facts.st_size, facts.st_ctime_ns
    with reading(file) as gfile:
        facts = gfile.stat(file)
    return facts.length, facts.mtime_nsec


def copy_files(folder: str, within: Iterable[str], target: Path) -> None:
    """Copies files of a folder to the same paths in one on this machine."""
    for path in within:
        source = f"{folder}/{path}"
        if ".." in path.split("/"):  # In a bucket that is a name like any other.
            raise OSError(errno.EINVAL, "It has '..' in its name, so it cannot be copied", source)
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        if paths.is_uri(source):
            with reading(source) as gfile:
                gfile.copy(source, str(target / path))
        else:
            shutil.copyfile(source, target / path)

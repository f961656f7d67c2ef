"""Writing files that no reader finds half-written, and keeping a second writer out of a folder."""

import contextlib
import errno
import os
import secrets
import shutil
import signal
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from estimator_export._base.files import paths, uris
from estimator_export.errors import ConfigError

LOCK_FILE = ".writing.lock"
_MOUNTS = Path("/proc/self/mountinfo")
_SHARES = ("nfs", "cifs", "smb")
_held: set[int] = set()


def write_whole(files: Mapping[str, bytes]) -> None:
    """Puts each file in place at once, in order. A failure or a kill never leaves an old one beside a new one.

    Raises:
        OSError: A file cannot be written.
    """
    files = {paths.without_file_scheme(path): data for path, data in files.items()}
    first = next(iter(files))
    drafts = {path: f"{path}.temp-{secrets.token_hex(4)}" for path in files}
    with contextlib.ExitStack() as stack:
        gfile = stack.enter_context(uris.file_system(first)) if paths.is_uri(first) else None
        for path, data in files.items():
            if gfile.isdir(path) if gfile else Path(path).is_dir():
                raise IsADirectoryError(errno.EISDIR, "It is a folder", path)
            if gfile:
                gfile.makedirs(path.rpartition("/")[0])
            else:
                Path(path).parent.mkdir(parents=True, exist_ok=True)
            stack.callback(_remove, drafts[path], gfile)
            with gfile.GFile(drafts[path], "wb") if gfile else Path(drafts[path]).open("wb") as stream:
                stream.write(data)
                if not gfile:
                    sync(stream)
        put_in_place(drafts, gfile)


def put_in_place(drafts: Mapping[str, str], gfile: Any = None) -> None:
    """Renames files or folders, `{target: draft}`, in order. The last target exists only if all the others do.

    Args:
        gfile: The file system, if they are at a URI.
    """
    _, *others = drafts
    for path in reversed(others):
        _remove(path, gfile)
    for path, draft in drafts.items():
        if gfile:
            gfile.rename(draft, path, overwrite=True)
        else:
            os.replace(draft, path)  # noqa: PTH105


def _remove(path: str, gfile: Any) -> None:
    if gfile:
        if gfile.exists(path):
            gfile.remove(path)
    elif Path(path).is_dir() and not Path(path).is_symlink():
        shutil.rmtree(path)
    else:
        Path(path).unlink(missing_ok=True)


def sync(stream: IO[bytes]) -> None:
    """Makes what was written outlast a power cut."""
    stream.flush()
    os.fsync(stream.fileno())


@contextlib.contextmanager
def locked(folder: str, refusal: str) -> Iterator[bool]:
    """Holds a folder until the block or the process ends. Gives false where it has no locks, as in a bucket.

    Raises:
        ConfigError: Another holds it. `refusal` is the message.
    """
    folder = paths.without_file_scheme(folder)
    if paths.is_uri(folder):
        yield False
        return
    Path(folder).mkdir(parents=True, exist_ok=True)
    path = Path(folder, LOCK_FILE).absolute()
    if sys.platform == "win32" or (handle := _acquire(path, refusal)) is None:
        yield False
        return
    _held.add(handle)
    try:
        yield True
    finally:
        if handle in _held:  # In a forked child it is closed, and the file is the parent's.
            _held.remove(handle)
            path.unlink(missing_ok=True)
            os.close(handle)


def _acquire(path: Path, refusal: str) -> int | None:
    import fcntl

    while True:
        handle = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(handle)
            if isinstance(error, BlockingIOError):
                raise ConfigError(refusal) from None
            path.unlink(missing_ok=True)  # Some network file systems have no locks.
            return None
        with contextlib.suppress(FileNotFoundError):  # A holder that ended just now has removed the file we opened.
            if os.path.samestat(os.fstat(handle), path.stat()):
                return handle
        os.close(handle)


def _forget_locks() -> None:
    """A forked child shares its parent's locks, and would keep them after the parent is killed."""
    while _held:
        os.close(_held.pop())


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_forget_locks)


def is_being_written(file: Path) -> bool:
    """Whether some process of this machine has a file open for writing. Only Linux tells, to its owner and to root."""
    if sys.platform != "linux" or _is_on_a_share(file):
        return False
    import fcntl

    with file.open("rb") as stream:  # Closing it ends the lease.
        try:
            # A writer that comes during the lease has a signal sent to us. The default one would end the process.
            fcntl.fcntl(stream, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(stream, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError as error:
            return error.errno == errno.EAGAIN
    return False


def _is_on_a_share(file: Path) -> bool:
    """NFS and SMB refuse a lease that their server has not granted, with the error that elsewhere means a writer."""
    number = file.stat().st_dev
    device = f"{os.major(number)}:{os.minor(number)}"
    mounts = (line.split() for line in _MOUNTS.read_text(errors="replace").splitlines()) if _MOUNTS.exists() else ()
    return any(cells[2] == device and cells[cells.index("-") + 1].startswith(_SHARES) for cells in mounts)

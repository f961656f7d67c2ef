"""The files that a path, a glob or a folder names."""

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path

_URI = re.compile(r"[a-z][a-z0-9]+://")


def is_uri(path: object) -> bool:
    """Whether a path has a scheme, and so is not a plain one on this machine."""
    return bool(_URI.match(str(path)))


def without_file_scheme(path: str) -> str:
    """The plain path for a `file://` one. As in TensorFlow, what follows is the path as it is, with no escapes."""
    return path.removeprefix("file://")


def expand_home(path: str) -> str:
    """Replaces a leading `~`. One that names no user stays, where `Path.expanduser` would raise."""
    return os.path.expanduser(path)  # noqa: PTH111


def matches(pattern: str) -> list[str]:
    """The path itself if it exists, whatever characters it has, or else what it matches as a glob, sorted."""
    pattern = expand_home(pattern)
    if os.path.exists(pattern):  # noqa: PTH110
        return [pattern]
    found = glob.glob(pattern, recursive=True)  # noqa: PTH207
    # For `a/**`, some versions of Python give `a/` although there is no such folder.
    return sorted(path for path in found if not path.endswith("/") or Path(path).is_dir())


def walk(folder: str, _above: tuple[Path, ...] = ()) -> Iterator[str]:
    """The files at any depth of a folder, sorted. Hidden ones, such as the `._a.jpg` of macOS, are left out."""
    here = Path(folder)
    if here.resolve() in _above:  # A link to a folder that holds it.
        return
    prefix = str(here / "_")[:-1]
    with os.scandir(here) as children:
        visible = sorted((child.name, child.is_dir()) for child in children if not child.name.startswith("."))
    for name, is_folder in visible:
        if is_folder:
            yield from walk(prefix + name, (*_above, here.resolve()))
        else:
            yield prefix + name

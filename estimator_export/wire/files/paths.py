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


def expand_home(path: str) -> str:
    """Replaces a leading `~`. One that names no user stays, where `Path.expanduser` would raise."""
    return os.path.expanduser(path)  # noqa: PTH111


def matches(pattern: str) -> list[str]:
    """The path itself if it exists, whatever characters it has, or else what it matches as a glob, sorted."""
    pattern = expand_home(pattern)
    return [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH110, PTH207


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

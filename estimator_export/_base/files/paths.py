"""The files that a path, a glob or a folder names."""

import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

_URI = re.compile(r"[a-z][a-z0-9]+://")
_MARKER = re.compile(r"(_SUCCESS|_(started|committed)_\d+|Thumbs\.db|desktop\.ini|Icon\r)?")
_README = re.compile(r"(readme|licen[cs]e|notice|copying|changelog)(\.(md|rst))?", re.IGNORECASE)
_NOTE_EXTENSIONS = frozenset(
    {".txt", ".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".xml", ".yaml", ".yml", ".toml", ".pbtxt", ".xlsx"}
    | {".md", ".rst", ".html", ".log", ".py", ".ipynb", ".sh", ".xmp", ".crc", ".md5", ".sha256"}
)


def is_uri(path: object) -> bool:
    """Whether a path has a scheme, and so is not a plain one on this machine."""
    return bool(_URI.match(str(path)))


def without_file_scheme(path: str) -> str:
    """The plain path for a `file://` one. As in TensorFlow, what follows is the path as it is, with no escapes."""
    return path.removeprefix("file://")


def expand_home(path: str) -> str:
    """Replaces a leading `~`. One that names no user stays, where `Path.expanduser` would raise."""
    return os.path.expanduser(path)  # noqa: PTH111


def is_marker(name: str) -> bool:
    """Whether a file is one that a system or a job leaves in any folder."""
    return bool(_MARKER.fullmatch(name))


def is_readme(name: str) -> bool:
    """Whether a file describes its folder."""
    return bool(_README.fullmatch(name))


def is_note(name: str) -> bool:
    """Whether a name is that of labels or notes, and so not of an image or a TFRecord file."""
    return is_readme(name) or Path(name.removesuffix(".gz")).suffix.lower() in _NOTE_EXTENSIONS


def matches(pattern: str) -> list[str]:
    """The path itself if it exists, whatever characters it has, or else what it matches as a glob, sorted."""
    pattern = expand_home(pattern)
    if os.path.exists(pattern):  # noqa: PTH110
        return [pattern]
    _check_readable(pattern)
    found = glob.glob(pattern, recursive=True)  # noqa: PTH207
    # For `a/**`, some versions of Python give `a/` although there is no such folder.
    return sorted(path for path in found if not path.endswith("/") or Path(path).is_dir())


def _check_readable(pattern: str) -> None:
    """Raises for a folder that a glob has to search and cannot, which `glob` takes for an empty one."""
    names = pattern.split("/")
    for depth, name in enumerate(names):
        if glob.has_magic(name):
            searched = names[: depth + 1] if name == "**" else names[:depth]
            for folder in glob.iglob("/".join([*searched, ""]), recursive=True):  # noqa: PTH207
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    os.scandir(folder).close()


def copies_in(folder: str, path: str) -> list[str]:
    """Where a folder that has moved may hold what was stored as `path`, on any system. The longest match is first."""
    names = [name for name in re.split(r"[/\\]", path) if name not in ("", ".")]
    tails = (names[start:] for start in range(len(names)))
    return ["/".join([folder.removesuffix("/"), *tail]) for tail in tails if ".." not in tail]


def walk(folder: str, *, hidden: bool = False, check: Callable[[Path], object] = lambda _: None) -> Iterator[str]:
    """The files at any depth of a folder, sorted.

    Args:
        hidden: Whether to give those whose names start with a dot, such as the `._a.jpg` of macOS.
        check: Is called for each folder before that is read.
    """

    def below(here: Path, above: tuple[Path, ...]) -> Iterator[str]:
        if here.resolve() in above:  # A link to a folder that holds it.
            return
        check(here)
        prefix = str(here / "_")[:-1]
        with os.scandir(here) as children:
            found = sorted((one.name, one.is_dir()) for one in children if hidden or not one.name.startswith("."))
        for name, is_folder in found:
            if is_folder:
                yield from below(here / name, (*above, here.resolve()))
            else:
                yield prefix + name

    return below(Path(folder), ())


def files_at(path: Path, check: Callable[[Path], object] = lambda _: None) -> Iterator[Path]:
    """A file itself, or all the files that `walk` finds in a folder, hidden ones too. What is absent has none."""
    return filter(Path.is_file, map(Path, walk(str(path), hidden=True, check=check)) if path.is_dir() else [path])

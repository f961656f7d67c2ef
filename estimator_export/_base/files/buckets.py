"""Paths, globs and folders on an object store, with the meaning that they have on disk.

A store has only objects with long names, and Beam's globs have rules of their own. So Beam lists everything under a
prefix, and the matching is done here, on the folders that the names imply.
"""

import dataclasses
import fnmatch
import importlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from estimator_export.errors import ConfigError, MissingExtraError

HDFS = "hdfs://"

_WILDCARD = re.compile(r"[*?\[]")
_STORES = {
    "gs": ("gcp", "google.cloud.storage"),
    "s3": ("aws", "boto3"),
    "azfs": ("azure", "azure.storage.blob"),
    "hdfs": ("hadoop", "hdfs"),
}
"""For each scheme, Beam's extra and the client library that it brings."""


class Entry(NamedTuple):
    """A file, with what shows that it has changed."""

    path: str
    size: int
    modified: float


class Folder(NamedTuple):
    """A folder, with the files at any depth of it that are not hidden, in the order of `local predict --images`."""

    path: str
    files: Iterable[Entry]


@dataclasses.dataclass
class _Node:
    """One name. Unlike on disk, it can be both a file's and a folder's."""

    path: str
    objects: list[Entry] = dataclasses.field(default_factory=list)
    children: dict[str, "_Node"] = dataclasses.field(default_factory=dict)
    is_folder: bool = False

    @property
    def files(self) -> list[Entry]:
        """Some tools mark a folder with an empty object of its name."""
        return [entry for entry in self.objects if entry.size or not self.is_folder]

    def with_slash(self) -> "_Node":
        """The folder alone, which sorts under that spelling."""
        return dataclasses.replace(self, path=f"{self.path.removesuffix('/')}/", objects=[])

    def visible(self) -> list["_Node"]:
        return [self.children[name] for name in sorted(self.children) if not name.startswith(".")]

    def walk(self) -> Iterator[Entry]:
        for child in self.visible():
            yield from child.files
            yield from child.walk()


def file_systems() -> Any:
    """Beam's `FileSystems`."""
    from apache_beam.io.filesystems import FileSystems

    return FileSystems


def check_scheme(uri: str) -> None:
    """Refuses a URI that Beam cannot reach with what is installed."""
    from apache_beam.io.filesystem import FileSystem

    file_systems()  # Importing it registers Beam's own.
    scheme = uri.partition("://")[0]
    if scheme in _STORES:
        extra, client = _STORES[scheme]
        try:
            importlib.import_module(client)
        except ImportError as error:
            raise MissingExtraError(f"{uri} needs {client}. Run: pip install 'apache-beam[{extra}]'") from error
    if scheme not in {system.scheme() for system in FileSystem.get_all_subclasses()}:
        commands = "".join(f"\n  {name}://  pip install 'apache-beam[{extra}]'" for name, (extra, _) in _STORES.items())
        raise ConfigError(
            f"{uri}: Beam has no file system for {scheme}://. Name the module that defines one with --import, or use "
            f"one of Beam's own:{commands}"
        )


def entry(path: str) -> Entry:
    """The object of exactly this name."""
    found = file_systems().get_filesystem(path).metadata(path)
    return Entry(path, found.size_in_bytes, found.last_updated_in_seconds)


def starting_with(prefix: str) -> list[Entry]:
    """The objects whose names start so, whatever characters they have."""
    return [found for found in _listing(prefix) if found.path.startswith(prefix)]


def expand(pattern: str) -> Iterator[Entry | Folder]:
    """What has this very name, or else what it matches as a glob, in sorted order."""
    store, _, rest = pattern.partition("://")
    names = [name for name in rest.split("/") if name not in ("", ".")]
    only_folders = pattern.endswith("/")
    if _WILDCARD.search(pattern):
        root = _tree(store, _listing(pattern))
        nodes = _literal(root, names) or _glob(root, names)
    else:
        # Listing by the bare name would also go through every neighbour whose name starts with it.
        objects = _listing(f"{pattern.removesuffix('/')}/")
        if (len(names) > 1 or pattern.startswith(HDFS)) and not only_folders and file_systems().exists(pattern):
            objects.append(entry(pattern))
        nodes = _literal(_tree(store, objects), names)
    if only_folders:
        nodes = [node.with_slash() for node in nodes]
    for node in sorted(nodes, key=lambda node: node.path):
        yield from node.files
        if node.is_folder:
            yield Folder(node.path, node.walk())


def _listing(pattern: str) -> list[Entry]:
    """Every object that starts as a pattern does before its first wildcard."""
    prefix = _WILDCARD.split(pattern)[0]
    if prefix.startswith(HDFS):
        folder = prefix[: prefix.rindex("/") + 1]
        return sorted(_below(folder, prefix) or []) if file_systems().exists(folder) else []
    found = file_systems().match([f"{prefix}**"])[0].metadata_list
    return sorted(Entry(file.path, file.size_in_bytes, file.last_updated_in_seconds) for file in found)


def _below(folder: str, prefix: str) -> list[Entry] | None:
    """As a store would list an HDFS folder, or `None` for a file. Beam lists one level, with folders as empty files."""
    try:
        children = list(file_systems().get_filesystem(folder)._list(folder))  # `match` takes a name for a pattern.
    except OSError as error:
        if "is not a directory" in str(error):  # Any other fault would hide the folder's files.
            return None
        raise
    found = [Entry(folder, 0, 0)]
    for child in children:
        if child.path.startswith(prefix):
            inner = None if child.size_in_bytes else _below(f"{child.path}/", prefix)
            found += inner or [Entry(child.path, child.size_in_bytes, child.last_updated_in_seconds)]
    return found


def _tree(store: str, objects: Iterable[Entry]) -> _Node:
    root = _Node(f"{store}:/")
    for found in objects:
        node = root
        for name in filter(None, found.path.partition("://")[2].split("/")):
            node.is_folder = True
            if name not in node.children:
                node.children[name] = _Node(f"{node.path}/{name}")
            node = node.children[name]
        if found.path.endswith("/"):  # A console's "create folder" stores this.
            node.is_folder = True
        else:
            node.objects.append(found)
    return root


def _literal(node: _Node, names: Sequence[str]) -> list[_Node]:
    for name in names:
        if name not in node.children:
            return []
        node = node.children[name]
    return [node]


def _with_descendants(node: _Node) -> list[_Node]:
    return [node, *(found for child in node.visible() for found in _with_descendants(child))]


def _glob(node: _Node, names: Sequence[str]) -> list[_Node]:
    """As `glob.glob(recursive=True)`: `**` is any number of folders, and no wildcard matches a leading dot."""
    if not names:
        return [node]
    if not node.is_folder:
        return []
    name, rest = names[0], names[1:]
    if name == "**":
        found = _glob(node, rest) if rest else [node.with_slash()]
        for child in node.visible():
            found += _glob(child, names) if rest else _with_descendants(child)
        return found
    matches = [
        child
        for own, child in node.children.items()
        if fnmatch.fnmatchcase(own, name) and (name.startswith(".") or not own.startswith("."))
    ]
    return [found for child in matches for found in _glob(child, rest)]

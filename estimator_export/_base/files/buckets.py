"""Paths, globs and folders on an object store, with the meaning that they have on disk.

A store has only objects with long names, and Beam's globs have rules of their own. So Beam lists everything under a
prefix, and wcmatch matches the names and the folders that they imply.
"""

import importlib
import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from estimator_export.errors import ConfigError, MissingExtraError, needs_extra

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


def file_systems() -> Any:
    """Beam's `FileSystems`."""
    from apache_beam.io.filesystems import FileSystems

    return FileSystems


def configure(uris: Iterable[str], flags: Iterable[str]) -> None:
    """Readies Beam's file systems. Their options, such as a store's address, must be set before anything is listed."""
    from apache_beam.options.pipeline_options import PipelineOptions

    file_systems().set_options(PipelineOptions(list(flags)))  # Importing it also registers Beam's own.
    for uri in uris:
        _check_scheme(uri)


def _check_scheme(uri: str) -> None:
    """Refuses a URI that Beam cannot reach with what is installed."""
    from apache_beam.io.filesystem import FileSystem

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
    store = pattern.partition("://")[0]
    wanted = "/".join(name for name in _names_in(pattern) if name != ".")
    only_folders = pattern.endswith("/")
    if _WILDCARD.search(pattern):
        objects = _listing(pattern)
    else:
        # Listing by the bare name would also go through every neighbour whose name starts with it.
        objects = _listing(f"{pattern.removesuffix('/')}/")
        if ("/" in wanted or pattern.startswith(HDFS)) and not only_folders and file_systems().exists(pattern):
            objects.append(entry(pattern))
    files, folders = _implied_tree(objects)
    names = [wanted] if wanted in files or wanted in folders else _glob(wanted, files, folders)
    for name in sorted(f"{name.removesuffix('/')}/" if only_folders else name for name in names):
        yield from files.get(name, ())
        if (folder := name.removesuffix("/")) in folders:
            yield Folder(f"{store}://{name}", folders[folder])


def _implied_tree(objects: Iterable[Entry]) -> tuple[dict[str, list[Entry]], dict[str, list[Entry]]]:
    """The objects under each name, and the visible files at any depth of each folder. A name can be both."""
    split = sorted((_names_in(found.path), found) for found in objects)
    folders: dict[str, list[Entry]] = {}
    for names, found in split:
        is_folder = found.path.endswith("/")  # A console's "create folder" stores such a name.
        deepest = len(names) if is_folder else len(names) - 1
        folders |= {"/".join(names[:depth]): [] for depth in range(1, deepest + 1)}
    files: dict[str, list[Entry]] = {}
    for names, found in split:
        name = "/".join(names)
        if found.path.endswith("/") or (name in folders and not found.size):  # Other tools mark a folder so.
            continue
        files.setdefault(name, []).append(found)
        for depth in range(len(names) - 1, 0, -1):
            if names[depth].startswith("."):
                break
            folders["/".join(names[:depth])].append(found)
    return files, folders


def _names_in(uri: str) -> list[str]:
    """The bucket, and each name below it."""
    return [name for name in uri.partition("://")[2].split("/") if name]


def _glob(pattern: str, files: Iterable[str], folders: Iterable[str]) -> set[str]:
    """As `glob.glob(recursive=True)`: `**` is any number of folders, and no wildcard matches a leading dot."""
    with needs_extra("beam", "A glob at a URI"):
        from wcmatch import glob

    flags = glob.GLOBSTAR | glob.FORCEUNIX
    escaped = pattern.replace("\\", "\\\\").replace("[^", "[\\^")
    matches = set(glob.globfilter([*files, *folders], escaped, flags=flags))
    if pattern.endswith("/**"):  # That also matches no name at all.
        matches |= {f"{name}/" for name in glob.globfilter(list(folders), escaped.removesuffix("/**"), flags=flags)}
    return matches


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

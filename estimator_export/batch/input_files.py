"""From `--input-paths` to the job's files, each with its format."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from estimator_export._base.files import paths, storage
from estimator_export._base.files.buckets import Entry, Folder
from estimator_export._base.wire.readers import image_files
from estimator_export._base.wire.signature import show_names
from estimator_export.errors import ConfigError

_log = logging.getLogger(__name__)

_FORMATS = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "json"),
    **dict.fromkeys((".csv", ".tsv"), "lines"),
    ".txt": "text",
    **dict.fromkeys((".tfrecord", ".tfrecords", ".tfrec", ".tfr", ".record", ".records"), "tf-record"),
    **dict.fromkeys(image_files.EXTENSIONS, "image"),
}
_ALIASES = {"csv": "lines", "tf-record-gzip": "tf-record"}
_LINE_FORMATS = {"json", "lines", "text"}
_EXTENSION = re.compile(r"(\.[a-z]+)(?:-\d+(?:-of-\d+)?)?(?:\.gz(?:ip)?(?:-\d+-of-\d+)?)?$")
_GZIP = re.compile(r"\.gz(?:ip)?(?:-\d+-of-\d+)?$", re.IGNORECASE)


class InputFile(NamedTuple):
    """One input file."""

    path: str
    size: int
    modified: float
    format: str
    """`json`, `lines`, `tf-record`, `image`, or `text`, which is one of the first two."""
    gzip: bool

    @property
    def entry(self) -> Entry:
        return Entry(self.path, self.size, self.modified)


def find(
    patterns: Iterable[str],
    data_format: str | None,
    is_output: Callable[[str], bool],
    holds_instances: Callable[[InputFile], bool],
) -> list[InputFile]:
    """Each file that some paths, globs and folders name, once, in order, but for the job's own earlier output.

    Args:
        holds_instances: whether the model could take the lines of a file that a folder's choice would leave out.
    """
    wanted = _ALIASES.get(data_format or "", data_format)
    sources: dict[str, InputFile] = {}
    entries = [entry for pattern in patterns for entry in _files(pattern, wanted, holds_instances)]
    for entry in _without_output(entries, is_output):
        named = _format_of(entry.path)
        name_decides = not wanted or (wanted == "text" and named in _LINE_FORMATS)
        chosen = named if name_decides else wanted
        if not chosen:
            raise ConfigError(
                f"{entry.path}: the name does not show the file's format. "
                "Give --data-format json, lines, csv, tf-record, tf-record-gzip or image."
            )
        gzip = data_format == "tf-record-gzip" or bool(_GZIP.search(entry.path))
        # In a bucket, `a//b` and `a/b` are two objects.
        same = entry.path if paths.is_uri(entry.path) else os.path.abspath(entry.path)  # noqa: PTH100
        sources.setdefault(same, InputFile(*entry, chosen, gzip))
    return list(sources.values())


def _without_output(entries: list[Entry], is_output: Callable[[str], bool]) -> list[Entry]:
    """The output folder may lie among the inputs, where a second run would predict the rows of the first."""
    others = [entry for entry in entries if not is_output(entry.path)]
    if 0 < len(others) < len(entries):  # With nothing else to read, they were meant.
        _log.warning("Left out %d input file(s) that are earlier output in --output-path.", len(entries) - len(others))
    return others or entries


def _format_of(path: str) -> str | None:
    """The format that a name such as `a.png`, `a.jsonl.gz` or `a.tfrecord-00000-of-00010` shows."""
    extension = _EXTENSION.search(storage.name_of(path).lower())
    return _FORMATS.get(extension[1]) if extension else None


def _files(pattern: str, wanted: str | None, holds_instances: Callable[[InputFile], bool]) -> Iterator[Entry]:
    count = 0
    for match in storage.expand(pattern):
        found = _in_folder(match, wanted, holds_instances) if isinstance(match, Folder) else [match]
        count += len(found)
        yield from found
    if not count:
        raise ConfigError(
            f"{pattern}: no such file, and no folder with {wanted or 'input'} files. "
            "Files whose names have no known extension need --data-format."
        )


def _in_folder(folder: Folder, wanted: str | None, holds_instances: Callable[[InputFile], bool]) -> list[Entry]:
    """The data in a folder. A file is left out only if `wanted` rules it out, or if it cannot be data."""
    files = [entry for entry in folder.files if not paths.is_marker(storage.name_of(entry.path))]
    groups: dict[str | None, list[Entry]] = {}
    formats = {wanted} if wanted else {_format_of(entry.path) for entry in files}
    beside_binary = "image" in formats or "tf-record" in formats
    for entry in files:
        name, named = storage.name_of(entry.path), _format_of(entry.path)
        if wanted and named:
            if named == wanted or ({wanted, named} <= _LINE_FORMATS and "text" in (wanted, named)):
                groups.setdefault(wanted, []).append(entry)
        elif not (paths.is_readme(name) or (beside_binary and _is_labels(entry, holds_instances))):
            groups.setdefault(named, []).append(entry)
    if len(groups) > 1:
        raise ConfigError(
            f"{folder.path} holds files of several formats, such as "
            f"{show_names(group[0].path for group in groups.values())}, and any of them could be data. "
            f"Choose with a glob{'' if None in groups else ' or --data-format'}."
        )
    if None in groups and not wanted:
        raise ConfigError(f"{groups[None][0].path}: files whose names have no known extension need --data-format.")
    chosen = next(iter(groups.values()), [])
    if others := sorted(set(files) - set(chosen)):
        _log.warning("%s: left out %d file(s) of another format, such as %s.", folder.path, len(others), others[0].path)
    return chosen


def _is_labels(entry: Entry, holds_instances: Callable[[InputFile], bool]) -> bool:
    """Whether a file beside images or TFRecord files holds labels or notes, which the model could not take."""
    named = _format_of(entry.path)
    if named not in _LINE_FORMATS:
        return not named and paths.is_note(storage.name_of(entry.path))
    return not holds_instances(InputFile(*entry, named, bool(_GZIP.search(entry.path))))

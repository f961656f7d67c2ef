"""From `--input-paths` to the job's files, each with its format."""

import logging
import os
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from estimator_export.batch import storage
from estimator_export.batch.buckets import Entry, Folder
from estimator_export.errors import ConfigError
from estimator_export.wire.files import image_files
from estimator_export.wire.signature import show_names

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
_SHARD = re.compile(r"[^.]*\d(\.gz(ip)?)?")
"""A name such as `part-00000`, which shows no format."""
_FILES_TO_OPEN = 10
_SIDE_FILES = 3
"""How many lists of labels and notes may lie beside the data, however few its files are."""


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
    start = os.getcwd()  # noqa: PTH109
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
        same = os.path.normpath(os.path.join(start, entry.path))  # noqa: PTH118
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
    """The data in a folder, without the labels, notes and markers that lie beside it."""
    groups: dict[str | None, list[Entry]] = {}
    for entry in folder.files:
        if storage.name_of(entry.path) not in ("_SUCCESS", "Thumbs.db", "desktop.ini", ""):
            named = _format_of(entry.path)
            fits = wanted in _LINE_FORMATS and named in _LINE_FORMATS and "text" in (wanted, named)
            groups.setdefault(wanted if fits else named, []).append(entry)
    if wanted:
        chosen = groups.get(wanted) or groups.get(None, [])
    else:
        known = [name for name in groups if name]
        candidates = [name for name in known if name not in _LINE_FORMATS] or known
        if len(candidates) > 1:
            raise _mixed(folder, [groups[name][0] for name in candidates])
        chosen = groups[candidates[0]] if candidates else []
    if chosen and (others := [entry for group in groups.values() if group is not chosen for entry in group]):
        shards = [entry for entry in others if _SHARD.fullmatch(storage.name_of(entry.path))]
        if len(shards) >= len(chosen):
            raise ConfigError(
                f"{folder.path} holds both {show_names([chosen[0].path, shards[0].path])}, and either kind could be "
                "the data. Choose with a glob."
            )
        if not wanted and (rival := _rival(chosen, others, holds_instances)):
            raise _mixed(folder, [chosen[0], rival])
        _log.warning("%s: left out %d file(s) of another format, such as %s.", folder.path, len(others), others[0].path)
    return chosen


def _rival(chosen: list[Entry], others: list[Entry], holds_instances: Callable[[InputFile], bool]) -> Entry | None:
    """A file of lines that may be the data, in which case the images or TFRecord files beside it are the strays."""
    files = [
        InputFile(*entry, named, bool(_GZIP.search(entry.path)))
        for entry in others
        if (named := _format_of(entry.path))
    ]
    files.sort(key=lambda file: -file.size)
    described = {_stem(entry.path) for entry in chosen}  # `a.json` beside `a.png` holds its labels.
    unrelated = [file for file in files if _stem(file.path) not in described]
    if len(unrelated) > max(len(chosen), _SIDE_FILES):
        return unrelated[0].entry
    return next((file.entry for file in files[:_FILES_TO_OPEN] if holds_instances(file)), None)


def _stem(path: str) -> str:
    return storage.name_of(path).partition(".")[0]


def _mixed(folder: Folder, examples: list[Entry]) -> ConfigError:
    names = show_names(entry.path for entry in examples)
    return ConfigError(
        f"{folder.path} holds files of several formats, such as {names}. Choose with a glob or --data-format."
    )

"""Image and WAV files, folders and globs as instances of a signature."""

import dataclasses
import logging
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import numpy as np

from estimator_export._base.files import paths
from estimator_export._base.wire import arrays, examples, mismatch
from estimator_export._base.wire.readers.instance_files import Record
from estimator_export._base.wire.signature import Shape, Signature, TensorInfo, show_names
from estimator_export.errors import RequestError

EXTENSIONS = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".gif", ".bmp", ".webp", ".tif", ".tiff", ".heic", ".heif", ".avif"}
    | {".wav"}
)
"""What counts as a file to decode inside a folder. Formats that cannot be decoded are here so that they fail aloud."""

_log = logging.getLogger(__name__)

_KEY = re.compile(r"((instance|image|img|file|example|row)_?)?(keys?|id|name|path)", re.IGNORECASE)


def find(patterns: Iterable[str]) -> Iterator[str]:
    """Files as they are, folders searched for images at any depth, and globs expanded, each in sorted order."""
    for pattern in patterns:
        matches = paths.matches(pattern)
        folders = {match: list(paths.walk(match)) for match in matches if Path(match).is_dir()}
        inside = {file for files in folders.values() for file in files}
        found: dict[Path, str] = {}
        skipped = []
        for file in (file for match in matches for file in folders.get(match, [match])):
            path = Path(file)
            if str(path) not in inside or path.suffix.lower() in EXTENSIONS:
                found.setdefault(path, file)
            elif paths.is_note(path.name):
                skipped.append(str(path))
            elif not paths.is_marker(path.name):
                raise RequestError(
                    f"{path}: the name does not show whether this is an image. Choose the files with a glob, such "
                    f"as '{path.parent / '*.jpg'}', or '{path.parent / '*'}' for all."
                )
        if not found:
            raise RequestError(f"{pattern}: {'the folder holds no image files' if matches else 'no such file'}.")
        if skipped:
            _log.warning("Skipped %d file(s) of labels or notes, such as %r.", len(set(skipped)), skipped[0])
        yield from found.values()


@dataclasses.dataclass(frozen=True)
class Layout:
    """Where a file's bytes and its name go in an instance."""

    image: str
    key: str | None
    example_input: str | None = None
    """The input that takes a `tf.Example`, when `image` is a feature of that record."""
    key_in_example: bool = False
    depth: int = 0
    """The axes of size 1 that the input declares after the batch axis."""
    is_clip: bool = False
    """Whether an instance is several files, its frames."""
    in_steps: bool = False
    """Whether those are the steps of a `tf.SequenceExample`."""

    def instance(self, data: bytes | list[bytes], name: str) -> dict[str, object]:
        """One instance, with raw bytes in it."""
        key = {self.key: os.fsencode(name).decode(errors="backslashreplace")} if self.key else {}
        value: object = data
        if self.example_input:
            features = {self.image: data, **(key if self.key_in_example else {})}
            steps = {}
            if self.in_steps:
                steps[self.image] = [np.array([frame], object) for frame in features.pop(self.image)]
            values = {name: arrays.from_json(one, "string") for name, one in features.items()}
            value = examples.from_arrays(values, steps)
        for _ in range(self.depth):
            value = [value]
        return {self.example_input or self.image: value, **({} if self.key_in_example else key)}


def layout(signature: Signature, *, field: str | None = None, example: bool = False) -> Layout:
    """Works out which input takes the image and which its name.

    Args:
        signature: what the instances are for.
        field: the input or `tf.Example` feature that takes the image, where the graph does not show it.
        example: wrap the image in a `tf.Example` even if the graph does not show that it parses one.
    """
    inputs = _strings(signature.inputs)
    if not inputs:
        raise mismatch.as_error("An image file", signature, mismatch.explain(signature, {"image_bytes": b""}))
    only_place_is_a_record = len(_of_kind(inputs, "example")) == 1 and not _of_kind(inputs, "image")
    if example or (only_place_is_a_record and field not in inputs):
        return _layout_in_example(signature, inputs, field)
    if field is not None and field not in inputs:
        raise RequestError(f"Signature {signature.key!r} has no string input {field!r}; it has {show_names(inputs)}.")
    image = field or _only(inputs, "image", "inputs", signature)
    info, key = inputs[image], _key(inputs, image, signature)
    if info.content.kind == "series" or (info.holds_files and _is_list((info.shape or ())[1:])):
        return Layout(image, key, is_clip=True)
    return Layout(image, key, depth=_depth(info))


def _layout_in_example(signature: Signature, inputs: Mapping[str, TensorInfo], field: str | None) -> Layout:
    record = _only(inputs, "example", "inputs", signature)
    features = _strings(inputs[record].content.fields)
    image = field or _only(features, "image", "tf.Example features", signature)
    outer, inner = _key(inputs, record, signature), _key(features, image, signature)
    in_steps = image in inputs[record].content.lists
    shape = features[image].shape if image in features else None
    is_clip = in_steps or bool(shape and shape[0] not in (None, 1))
    return Layout(image, outer or inner, record, not outer, _depth(inputs[record]), is_clip, in_steps)


def records(
    signature: Signature, files: Iterable[str], *, field: str | None = None, example: bool = False
) -> Iterator[Record]:
    """An instance for each file, with its path as the key where the signature has one. See `layout`.

    Where an instance is a clip, it is made of the files of one folder, in the order of the numbers in their names.
    """
    where = layout(signature, field=field, example=example)
    if where.is_clip:
        clips: dict[str, list[str]] = {}
        for path in files:
            clips.setdefault(str(Path(path).parent), []).append(path)
        return (Record(folder, where.instance(_frames(frames), folder)) for folder, frames in clips.items())
    return (Record(path, where.instance(Path(path).read_bytes(), path)) for path in files)


def _frames(files: list[str]) -> list[bytes]:
    def by_number(path: str) -> list[int | str]:
        return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", Path(path).name))]

    return [Path(path).read_bytes() for path in sorted(files, key=by_number)]


def _is_list(shape: Shape) -> bool:
    return len(shape) == 1 and shape != (1,)


def _strings(infos: Mapping[str, TensorInfo]) -> dict[str, TensorInfo]:
    return {name: info for name, info in infos.items() if info.dtype == "string"}


def _of_kind(infos: Mapping[str, TensorInfo], kind: str) -> list[str]:
    if kind == "image":
        return [name for name, info in infos.items() if info.holds_files]
    return [name for name, info in infos.items() if info.content.kind == kind]


def _not_keys(infos: Mapping[str, TensorInfo]) -> list[str]:
    return [name for name in infos if name.endswith("_bytes")] or [name for name in infos if not _KEY.fullmatch(name)]


def _depth(info: TensorInfo) -> int:
    return max(0, len(info.shape or ()) - 1)


def _only(infos: Mapping[str, TensorInfo], kind: str, what: str, signature: Signature) -> str:
    """The one string that the graph decodes as `kind`, or else the one whose name allows it."""
    names = _of_kind(infos, kind) or _not_keys(infos)
    if len(names) != 1:
        raise RequestError(
            f"Signature {signature.key!r} needs one place for the file, but its {what} that could take one are: "
            f"{show_names(names)}. Write the instances with `estimator-export request MODEL FILE... --field NAME`."
        )
    return names[0]


def _key(infos: Mapping[str, TensorInfo], image: str, signature: Signature) -> str | None:
    """The string called `key`, or else one that is named like a key and comes back as an output.

    Coming back is not enough, since a real feature may be forwarded too, and a path is no value for one.
    """
    others = [
        name for name, info in infos.items() if name != image and info.content.kind == "other" and not _depth(info)
    ]
    keys = [name for name in others if name.lower() == "key" or (name in signature.outputs and _KEY.fullmatch(name))]
    return min(keys, key=lambda name: name.lower() != "key", default=None)

"""The user's instances and image files in one form, which each side is then fed from."""

import dataclasses
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from estimator_export._base.wire import arrays, binary, file_kinds, mismatch
from estimator_export._base.wire.readers import image_files
from estimator_export._base.wire.readers.instance_files import Record
from estimator_export.errors import Instance, RequestError

BARE = ""
"""The field of an instance that is a bare value or a file."""


@dataclasses.dataclass(frozen=True)
class Case:
    """One instance. Its image, if it has exactly one, is kept apart, as sides may want that in different forms."""

    location: str
    fields: Mapping[str, Any]
    file: bytes | None = None
    file_field: str = BARE
    path: str | None = None

    def with_file(self, file: bytes) -> "Case":
        return dataclasses.replace(self, file=file, path=None)


def from_instances(instances: object) -> list[Case]:
    """Instances as a request has them, or records of them. A `Path` stands for the image files there."""
    if hasattr(instances, "columns"):
        raise RequestError('instances must be a list, got a table. Give its rows, as in frame.to_dict("records").')
    if isinstance(instances, str | bytes | Mapping) or not isinstance(instances, Iterable):
        raise RequestError(
            f"instances must be a list, got {arrays.describe(instances)}. Write [instance] for one, and "
            "[pathlib.Path(...)] for image files or a folder of them."
        )
    cases = []
    for index, item in enumerate(instances):
        location, instance = item if isinstance(item, Record) else (str(Instance(index)), item)
        if isinstance(instance, os.PathLike):
            paths = image_files.find([os.fspath(instance)])
            cases += [Case(path, {}, Path(path).read_bytes(), path=path) for path in paths]
        else:
            cases.append(_case(location, instance))
    if not cases:
        raise RequestError("There are no instances, so nothing can be compared. Give a few real ones.")
    if len({case.file is None for case in cases}) > 1:  # The sides then get them as they are, and refuse what is bad.
        return [_whole(case) for case in cases]
    return cases


def _case(location: str, instance: Any) -> Case:
    named = instance if mismatch.is_named(instance) else {BARE: instance}
    fields = {name: np.asarray(value) if hasattr(value, "numpy") else value for name, value in named.items()}
    images = {name: file for name, value in fields.items() if (file := _image(value))}
    if len(images) != 1:
        return Case(location, fields)
    ((name, file),) = images.items()
    return Case(location, {key: value for key, value in fields.items() if key != name}, file, name)


def _whole(case: Case) -> Case:
    return case if case.file is None else Case(case.location, {**case.fields, case.file_field: case.file})


def _image(value: object) -> bytes | None:
    if not (binary.is_wrapper(value) or isinstance(value, bytes | bytearray)):
        return None
    try:
        data = arrays.from_json(value, "string").item()
    except RequestError:
        return None
    return data if file_kinds.image_format(data) else None

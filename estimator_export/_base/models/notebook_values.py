"""What a notebook has at hand, as instances: paths, Pillow images and the rows of a DataFrame."""

import io
import os
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from estimator_export._base.wire import arrays, csv_lines, mismatch
from estimator_export._base.wire.readers import image_files
from estimator_export._base.wire.signature import Signature, TensorInfo, show_names
from estimator_export.errors import Instance, RequestError

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


def to_instances(signature: Signature, given: object) -> list[object]:
    """A list of instances that hold only JSON values, bytes and arrays."""
    if hasattr(given, "columns"):
        given = _rows(signature, given)
    if isinstance(given, str | bytes | Mapping) or not isinstance(given, Iterable):
        raise RequestError(f"Expected a list of instances, got {arrays.describe(given)}. Write [instance] for one.")
    places = {name: field for info in signature.record_inputs.values() for name, field in info.content.fields.items()}
    places |= signature.inputs
    instances = []
    for index, instance in enumerate(given):
        try:
            instances.append(_instance(signature, places, instance))
        except (RequestError, OSError) as error:
            raise RequestError(Instance(index), f": {error}") from error
    return instances


def _instance(signature: Signature, places: Mapping[str, TensorInfo], instance: Any) -> object:
    if mismatch.is_named(instance):
        return {
            name: _value(name, places[name], value) if name in places else value for name, value in instance.items()
        }
    if not signature.needed:
        return instance
    (name, info), *others = signature.needed.items()
    takes_paths = not others and info.content.reader == "ReadFile"
    if isinstance(instance, os.PathLike) and not takes_paths:
        path = os.fspath(instance)
        records = list(image_files.records(signature, image_files.find([path])))
        if len(records) != 1:
            raise RequestError(f"{path} holds {len(records)} instances. Give one path for each.")
        return records[0].instance
    if (others or signature.record_inputs) and _is_picture(instance):
        layout = image_files.layout(signature)
        return layout.instance(_png(places[layout.image], instance), "")
    return instance if others else _value(name, info, instance)


def _value(name: str, info: TensorInfo, value: Any) -> object:
    if isinstance(value, list | tuple) and info.dtype == "string":
        return [_value(name, info, item) for item in value]
    if isinstance(value, os.PathLike):
        is_plain = info.dtype == "string" and info.content.kind == "other" and not info.content.reader
        takes_text = info.content.reader == "ReadFile" or (is_plain and not name.endswith("_bytes"))
        return os.fspath(value) if takes_text else Path(value).read_bytes()
    if not _is_picture(value):
        return value
    if info.dtype == "uint8":
        _refuse_wide_values(value)
        if (info.shape or ())[-1:] == (3,):
            return np.asarray(value.convert("RGB"))
        if value.mode in ("P", "PA", "1"):
            raise RequestError(
                f"an image of mode {value.mode!r} holds indexes, not levels. Give image.convert('L') for its gray "
                "levels, or np.asarray(image) for the indexes."
            )
        return np.asarray(value)
    return _png(info, value)


def _is_picture(value: object) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(value, pillow.Image)


def _refuse_wide_values(image: Any) -> None:
    """Pillow would clip them."""
    if image.mode.startswith(("I", "F")):
        raise RequestError(
            f"an image of mode {image.mode!r} has values that a byte cannot hold. Scale it as in training, and convert "
            "it to mode 'L'."
        )


def _png(info: TensorInfo, image: Any) -> bytes:
    """A Pillow image as a file with the same pixels and the same EXIF orientation."""
    if info.dtype != "string":
        raise RequestError(
            f"the model takes {info.dtype} numbers, and an image does not show their range or size. Give an array that "
            "is prepared as in training, or add an image input: estimator-export export MODEL NEW_DIR --image"
        )
    if info.content.jpeg_only:
        raise RequestError(
            "the model reads only JPEG files, which would change an image's pixels. Give the file's Path."
        )
    if image.mode not in _PNG_MODES:
        _refuse_wide_values(image)
    file = io.BytesIO()
    lossless = image if image.mode in _PNG_MODES else image.convert("RGB")
    lossless.save(file, "PNG", compress_level=1, exif=image.getexif())
    return file.getvalue()


def _rows(signature: Signature, frame: Any) -> list[object]:
    """A DataFrame's rows. An empty cell leaves out a value that has a default."""
    if not hasattr(frame, "isna"):
        raise RequestError(
            "Expected a list of instances or a pandas DataFrame, got another table. Give its rows as dicts."
        )
    if repeated := frame.columns[frame.columns.duplicated()].tolist():
        raise RequestError(f"The DataFrame has several columns named {show_names(repeated)}.")
    places = [signature.inputs, *(info.content.fields for info in signature.record_inputs.values())]
    optional = {name for infos in places for name, info in infos.items() if info.optional}
    columns = next((info.content.columns for info in signature.needed.values() if len(signature.needed) == 1), ())
    is_csv = bool(columns) and not signature.inputs.keys() & set(frame.columns)
    rows = [
        {name: value for name, value in row.items() if not (is_empty[name] and (is_csv or name in optional))}
        for row, is_empty in zip(frame.to_dict("records"), frame.isna().to_dict("records"), strict=True)
    ]
    if not is_csv:
        return list(rows)
    names = {str(name).lower(): name for name in frame.columns}
    if len(names) != len(frame.columns) or names.keys() != set(columns):
        raise RequestError(f"The model's CSV columns are {show_names(columns)}, got {show_names(frame.columns)}.")
    (info,) = signature.needed.values()
    return [_line([row.get(names[column], "") for column in columns], info.content.delimiter) for row in rows]


def _line(cells: list[object], delimiter: str) -> str:
    # pandas holds a column of integers as floats once a cell is empty.
    plain = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells]
    return csv_lines.join(plain, delimiter)

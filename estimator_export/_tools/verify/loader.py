"""The user's training loader: one image file to the array that the model takes."""

import inspect
import re
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from estimator_export._base.wire import file_kinds
from estimator_export._tools.verify.cases import Case
from estimator_export.errors import ConfigError, ConfigTypeError, Error, first_line

_TAKES_BYTES = re.compile(r"byte|data|content|raw|buffer|blob|encoded", re.IGNORECASE)


class UserLoader:
    """Calls a function with a file's path or, if it wants those, its bytes. An `Image` stands for its `decode`."""

    def __init__(self, function: Any) -> None:
        self.is_image = hasattr(function, "decode") and hasattr(function, "to_feature")
        self._function = function.decode if self.is_image else function
        if not callable(self._function):
            raise ConfigTypeError(f"loader must be a function of an image file's path, got {type(function).__name__}.")
        self._forms = ["bytes"] if self.is_image else ["path", "bytes"]
        if _TAKES_BYTES.search(_first_parameter(self._function)):
            self._forms.reverse()
        self._loaded: dict[bytes, np.ndarray] = {}

    def __call__(self, case: Case) -> np.ndarray:
        assert case.file is not None
        if case.file not in self._loaded:
            if len(self._loaded) >= 64:
                self._loaded.clear()
            self._loaded[case.file] = _pixels(self._call(case, case.file), case.location)
        return self._loaded[case.file]

    def _call(self, case: Case, file: bytes) -> object:
        failures = []
        with tempfile.TemporaryDirectory() as scratch:
            path = case.path
            if path is None and "path" in self._forms:
                path = str(Path(scratch, f"image.{(file_kinds.image_format(file) or 'img').lower()}"))
                Path(path).write_bytes(file)
            for form in self._forms:
                try:
                    result = self._function(path if form == "path" else file)
                except Error:
                    raise
                except Exception as error:
                    failures.append(error)
                else:
                    self._forms = [form]
                    return result
        reason = f"{type(failures[0]).__name__}: {first_line(failures[0])}"
        raise ConfigError(
            f"{case.location}: the loader fails on this file's {' and on its '.join(self._forms)}. {reason}"
        ) from failures[0]


def _first_parameter(function: Callable[..., object]) -> str:
    try:
        return next(iter(inspect.signature(function).parameters), "")
    except (TypeError, ValueError):
        return ""


def _pixels(result: object, location: str) -> np.ndarray:
    if isinstance(result, tuple) and result:  # The image and its label.
        result = result[0]
    array = np.asarray(result)
    if array.ndim == 4 and len(array) == 1:
        array = array[0]
    if array.dtype.kind not in "iuf" or not array.ndim or not array.size:
        raise ConfigError(
            f"{location}: the loader must return the array that the model takes for one image, "
            f"got {type(result).__name__}."
        )
    return array

"""Whose code is importing TensorFlow, which decides whether `--tf1` gives it the 1.x API."""

import functools
import re
import site
import sysconfig
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# The package that `run -m` started is the user's, even where it is installed.
PROGRAM_PACKAGES: set[str] = set()

_FRAMEWORK = frozenset({"tensorflow", "tensorflow_estimator", "tensorboard", "keras", "tf_keras", "estimator_export"})
_ONLY_IN_1X = re.compile(
    rb"\btf\.(contrib|placeholder|get_variable|variable_scope|Session|logging|gfile|flags|app|layers|GraphKeys)\b[.(]"
)


def is_framework(scope: Mapping[str, Any]) -> bool:
    """Whether the module with these globals is TensorFlow's, Keras's or ours."""
    return _package(scope) in _FRAMEWORK


def wants_tf1(scope: Mapping[str, Any]) -> bool:
    """Whether the module with these globals is the user's own, or part of a library that only knows 1.x."""
    package, file = _package(scope), scope.get("__file__")
    if package in PROGRAM_PACKAGES or package == "__main__" or not file:
        return True
    for folder in _library_folders():
        if Path(file).is_relative_to(folder):
            return _written_for_tf1(folder / Path(file).relative_to(folder).parts[0])
    return True


def _package(scope: Mapping[str, Any]) -> str:
    return str(scope.get("__name__")).partition(".")[0]


@functools.cache
def _library_folders() -> list[Path]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("purelib")]
    return [Path(folder) for folder in folders if Path(folder).name.endswith("-packages")]


@functools.cache
def _written_for_tf1(library: Path) -> bool:
    """Whether it uses names that 2.x dropped, and shows no sign of knowing about 2.x."""
    found = False
    for file in library.rglob("*.py") if library.is_dir() else [library]:
        source = file.read_bytes()
        if b"compat.v1" in source or b"compat.v2" in source:
            return False
        found = found or bool(_ONLY_IN_1X.search(source))
    return found

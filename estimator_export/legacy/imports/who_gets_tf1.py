"""Whose code is importing TensorFlow, which decides whether `--tf1` gives it the 1.x API."""

import functools
import logging
import os
import re
import site
import sysconfig
from collections.abc import Iterable, Mapping
from pathlib import Path

from estimator_export.legacy.dotted_names import is_under

# The package that `run -m` started is the user's, even where it is installed.
PROGRAM_PACKAGES: set[str] = set()

# The packages of `enable --tf1-for`. They get the 1.x API with no `--tf1`.
ENABLED_FOR: set[str] = set()

# The variables that list the packages for which the user has chosen. Every child process inherits them.
CHOICE_VARIABLES = {True: "ESTIMATOR_EXPORT_TF1_FOR", False: "ESTIMATOR_EXPORT_TF2_FOR"}

log = logging.getLogger(__name__)

_FRAMEWORK = frozenset({"tensorflow", "tensorflow_estimator", "tensorboard", "keras", "tf_keras", "estimator_export"})
_ONLY_IN_1X = re.compile(
    rb"\btf\.(contrib|placeholder|get_variable|variable_scope|Session|logging|gfile|flags|app|layers|GraphKeys)\b[.(]"
)


def is_framework(scope: Mapping[str, object]) -> bool:
    """Whether the module with these globals is TensorFlow's, Keras's or ours."""
    return _package(scope) in _FRAMEWORK


def wants_tf1(scope: Mapping[str, object]) -> bool:
    """Whether the module with these globals is the user's own, or part of a library that only knows 1.x."""
    package, file = _package(scope), str(scope.get("__file__") or "")
    if choice := _choice_for(_module(scope)):
        return _announced(*choice, "you chose it")
    if is_enabled_for(scope):
        return _announced(package, True, "the environment is enabled with it")
    if package == "__main__" or not file:
        return True
    if package in PROGRAM_PACKAGES:
        return _announced(package, True, "it is the program")
    for folder in _library_folders():
        if Path(file).is_relative_to(folder):
            return _announced(package, *_guess(folder / Path(file).relative_to(folder).parts[0]))
    return _announced(package, True, "it is not in site-packages, so it counts as your code")


def is_enabled_for(scope: Mapping[str, object]) -> bool:
    """Whether `enable --tf1-for` covers the module with these globals."""
    return is_under(_module(scope), *ENABLED_FOR)


def choose(packages: Iterable[str], *, tf1: bool) -> None:
    """Overrides the guess for these packages or modules."""
    if names := ",".join(packages):
        os.environ[CHOICE_VARIABLES[tf1]] = ",".join([*_chosen(tf1), names])


def _chosen(tf1: bool) -> list[str]:
    return os.environ.get(CHOICE_VARIABLES[tf1], "").replace(",", " ").split()


def _choice_for(module: str) -> tuple[str, bool] | None:
    """The longest chosen name that covers a module, and whether it gets the 1.x API."""
    choices = [(name, tf1) for tf1 in CHOICE_VARIABLES for name in _chosen(tf1) if is_under(module, name)]
    return max(choices, default=None)


@functools.cache
def _announced(package: str, tf1: bool, reason: str) -> bool:
    log.info("%s gets the TensorFlow %s API: %s.", package, "1.x" if tf1 else "2.x", reason)
    return tf1


def _module(scope: Mapping[str, object]) -> str:
    spec = scope.get("__spec__")  # It has the real name of a module that runs as `__main__`.
    return str(getattr(spec, "name", scope.get("__name__")))


def _package(scope: Mapping[str, object]) -> str:
    return str(scope.get("__name__")).partition(".")[0]


@functools.cache
def _library_folders() -> list[Path]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("purelib")]
    return [Path(folder) for folder in folders if Path(folder).name.endswith("-packages")]


@functools.cache
def _guess(library: Path) -> tuple[bool, str]:
    """Whether it uses names that 2.x dropped and shows no sign of knowing about 2.x, and the evidence."""
    evidence = None
    for file in sorted(library.rglob("*.py")) if library.is_dir() else [library]:
        source, name = file.read_bytes(), file.relative_to(library.parent)
        for sign in ("compat.v1", "compat.v2"):
            if sign.encode() in source:
                return False, f"{name} mentions {sign}"
        if not evidence and (use := _ONLY_IN_1X.search(source)):
            evidence = f"{name} uses tf.{use[1].decode()}"
    return bool(evidence), evidence or "it uses no name that only 1.x has"

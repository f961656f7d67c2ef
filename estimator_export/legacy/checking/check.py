"""`run --check`: the names in a code base that would not resolve."""

import ast
import functools
import importlib
import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

from estimator_export.errors import ConfigError, Error
from estimator_export.legacy.checking import uses
from estimator_export.legacy.dotted_names import attribute_at, is_under
from estimator_export.legacy.imports import keras_paths, tf1_api
from estimator_export.legacy.imports.alias_modules import CONTRIB, EXAMPLES
from estimator_export.legacy.old_names import advice, unavailable
from estimator_export.legacy.programs import cells

_NOT_THE_USERS = frozenset({"site-packages", "dist-packages", "node_modules"})
_MAGICS_AROUND_PYTHON = (None, "time", "timeit", "capture", "prun")
_WRITTEN_MODULE = re.compile(r"""([^\s"']+\.py)["']?(\s|$)""", re.IGNORECASE)
_MAGIC_WITHOUT_PERCENT = re.compile(r"\s*(pip|conda|ls|cd|cat|rm|cp|mv|mkdir|env|run|load_ext|matplotlib) .*\s*")
_VERSION_NAME = re.compile(r"tensorflow(\.compat\.v[12])?\.(__version__|(version\.)?VERSION)")
_PRINT_STATEMENT = re.compile(rb"^([ \t]*)print +(?=[^\s=])", re.MULTILINE)
_TIME_MAGIC = re.compile(r"^([ \t]*(?:\w[\w, ]*= *)?)%time +", re.MULTILINE)
_IPYTHON_LINE = re.compile(r"^([ \t]*)(?:\w[\w, ]*= *)?(?:!(?!=)|%%?[A-Za-z]|[\w.]*\?)(?:.*\\\r?\n)*.*", re.MULTILINE)


def source_files(paths: Sequence[str]) -> list[Path]:
    """The given files, and the scripts and notebooks in the given folders, outside hidden folders and environments."""
    files = [Path(path) for path in paths if not Path(path).is_dir()]
    for path in paths:
        for folder, folders, names in os.walk(path):
            folders[:] = sorted(name for name in folders if _is_the_users(Path(folder, name)))
            files += [Path(folder, name) for name in sorted(names) if name.lower().endswith((".py", ".ipynb"))]
    if not files:
        raise ConfigError(f"There is no .py or .ipynb file in {', '.join(paths)}.")
    return files


def findings(file: Path, *, tf1: bool) -> Iterator[str]:
    """One line for each use of an unavailable name, and for code that cannot be read. Needs `install(tf1=True)`."""
    try:
        modules = _modules_in_notebook(file) if cells.is_notebook(file) else [{f"{file}": file.read_bytes()}]
    except OSError as error:
        yield f"{file}: not checked: {error.strerror}."
    except cells.NotANotebookError:
        yield f"{file}: not checked: it is not a notebook in format 4."
    else:
        for parts in modules:
            yield from _findings_in_module(parts, tf1)


def _findings_in_module(parts: dict[str, bytes], tf1: bool) -> Iterator[str]:
    locations, trees = [], []
    for location, source in parts.items():
        tree = _parsed(source)
        if isinstance(tree, SyntaxError):
            fault, tree = tree, _parsed(_PRINT_STATEMENT.sub(rb"\1_ = ", source))
            skipped = ", so its names were not checked" if isinstance(tree, SyntaxError) else ""
            yield f"{location}:{fault.lineno or 1}: not Python 3{skipped}: {fault.msg}"
        if isinstance(tree, ast.Module):
            locations.append(location)
            trees.append(tree)
    try:
        found = uses.find(trees, functools.partial(_version, tf1=tf1))
    except RecursionError:
        found = []
        yield f"{locations[0]}: not checked: its code is nested too deeply."
    for part, line, path in found:
        if problem := _problem(path, tf1):
            yield f"{locations[part]}:{line}: {problem}"


def _parsed(source: bytes) -> ast.Module | SyntaxError:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(source)
        except (RecursionError, MemoryError):  # What Python's parser raises when its stack is full.
            return SyntaxError("its code is nested too deeply")
        except (SyntaxError, ValueError) as error:
            return error if isinstance(error, SyntaxError) else SyntaxError(str(error))


def _is_the_users(folder: Path) -> bool:
    return not (folder.name.startswith(".") or folder.name in _NOT_THE_USERS or (folder / "pyvenv.cfg").exists())


def _modules_in_notebook(file: Path) -> list[dict[str, bytes]]:
    """The Python in a notebook, by cell: the notebook's own, and that of each module that it writes."""
    modules: dict[str, dict[str, bytes]] = {}
    for cell in cells.read(file):
        written = _WRITTEN_MODULE.search(cell.arguments) if cell.magic in ("writefile", "file") else None
        if written or cell.magic in _MAGICS_AROUND_PYTHON:
            parts = modules.setdefault(written[1] if written else "", {})
            source = cell.body.encode() if written else _as_python(cell.body)
            parts[f"{file}:cell {cell.number}"] = b"\n" * cell.lines_above_body + source
    return list(modules.values())


def _as_python(cell: str) -> bytes:
    """A cell with IPython's own lines replaced, and every line number kept."""
    if isinstance(_parsed(cell.encode()), SyntaxError):  # In plain Python, a line may start with `%` or `!` too.
        if _MAGIC_WITHOUT_PERCENT.fullmatch(cell):
            return b""
        if indent := re.match(r"(?:[ \t]*\n)*([ \t]+)\S", cell):  # IPython takes the first line's off every line.
            cell = re.sub(f"(?m)^{indent[1]}", "", cell)
        cell = _TIME_MAGIC.sub(r"\1", cell)
        cell = _IPYTHON_LINE.sub(lambda line: f"{line[1]}pass" + "\n" * line[0].count("\n"), cell)
    return cell.encode()


def _version(path: str, *, tf1: bool) -> str | None:
    """The version that the program would read under this name, if it is one for the version."""
    if not _VERSION_NAME.fullmatch(path):
        return None
    tensorflow = tf1_api.view() if tf1 else importlib.import_module("tensorflow")
    version = attribute_at(tensorflow, path.split(".")[1:])
    return version if isinstance(version, str) else None


@functools.cache
def _problem(path: str, tf1: bool) -> str | None:
    if tf1:
        return _lacking(path, tf1=True)
    as_it_is = _lacking(path, tf1=False)
    if not as_it_is and not is_under(path, CONTRIB, EXAMPLES):
        return None
    return _lacking(path, tf1=True) or f"{advice.short(path)} is a TensorFlow 1.x name, which needs --tf1."


def _lacking(path: str, *, tf1: bool) -> str | None:
    """Why a name does not resolve, in words that start with it. It is followed through modules only."""
    parts = path.split(".")
    found: object = None
    for count, part in enumerate(parts, 1):
        prefix = ".".join(parts[:count])
        if count > 1 and not isinstance(found, ModuleType):
            break
        try:
            found = _step(found, part, prefix, tf1)
        except (AttributeError, ImportError) as error:
            if isinstance(error, Error):
                subject, text = getattr(error, "path", None), str(error)
            else:
                subject, text = prefix, advice.for_lacking(prefix)
            return text if subject == path else f"{advice.short(path)}: {text}"
        if isinstance(found, unavailable.Unavailable):
            return advice.for_lacking(prefix)
    return None


def _step(parent: object, part: str, path: str, tf1: bool) -> object:
    if path == keras_paths.ROOT:
        return tf1_api.module_named(path) if tf1 else keras_paths.root(sys.modules["tensorflow"])
    # Submodules that are not attributes yet are imported, as is the top package.
    if parent is not None:
        try:
            return getattr(parent, part)
        except AttributeError as error:
            # A public section has all its parts. An import would replace it with a copy that lacks some.
            if isinstance(error, Error) or getattr(parent, "__name__", "").startswith("tensorflow._api."):
                raise
    return tf1_api.module_named(path) if tf1 else importlib.import_module(path)

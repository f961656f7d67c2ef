"""`run --check`: the names in a code base that would not resolve."""

import ast
import functools
import importlib
import json
import os
import re
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType

from estimator_export.errors import ConfigError, Error
from estimator_export.legacy import advice, tf1_api, uses
from estimator_export.legacy.alias_modules import CONTRIB

_NOT_THE_USERS = frozenset({"site-packages", "dist-packages", "node_modules"})
_PYTHON_CELL = re.compile(r"(?!\s*%%)|\s*%%(writefile|file|time|timeit|capture)\b")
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
    locations, trees = [], []
    try:
        parts = _cells(file) if file.suffix.lower() == ".ipynb" else {f"{file}": file.read_bytes()}
    except OSError as error:
        yield f"{file}: not checked: {error.strerror}."
        return
    except (ValueError, LookupError, TypeError):
        yield f"{file}: not checked: it is not a notebook in format 4."
        return
    for location, source in parts.items():
        tree = _parsed(source)
        if isinstance(tree, SyntaxError):
            fault, tree = tree, _parsed(_PRINT_STATEMENT.sub(rb"\1_ = ", source))
            skipped = ", so its names were not checked" if isinstance(tree, SyntaxError) else ""
            yield f"{location}:{fault.lineno or 1}: not Python 3{skipped}: {fault.msg}"
        if isinstance(tree, ast.Module):
            locations.append(location)
            trees.append(tree)
    for part, line, path in uses.find(trees):
        if problem := _problem(path, tf1):
            yield f"{locations[part]}:{line}: {problem}"


def _parsed(source: bytes) -> ast.Module | SyntaxError:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return ast.parse(source)
        except (SyntaxError, ValueError) as error:
            return error if isinstance(error, SyntaxError) else SyntaxError(str(error))


def _is_the_users(folder: Path) -> bool:
    return not (folder.name.startswith(".") or folder.name in _NOT_THE_USERS or (folder / "pyvenv.cfg").exists())


def _cells(file: Path) -> dict[str, bytes]:
    """The Python in a notebook, by cell."""
    found = {}
    for number, cell in enumerate(json.loads(file.read_bytes())["cells"], 1):
        source = "".join(cell["source"])
        if cell["cell_type"] == "code" and _PYTHON_CELL.match(source):
            found[f"{file}:cell {number}"] = _as_python(source)
    return found


def _as_python(cell: str) -> bytes:
    """A cell with IPython's own lines replaced, and every line number kept."""
    if isinstance(_parsed(cell.encode()), SyntaxError):  # In plain Python, a line may start with `%` or `!` too.
        cell = _TIME_MAGIC.sub(r"\1", cell)
        cell = _IPYTHON_LINE.sub(lambda line: f"{line[1]}pass" + "\n" * line[0].count("\n"), cell)
    return cell.encode()


@functools.cache
def _problem(path: str, tf1: bool) -> str | None:
    if tf1:
        return _lacking(path, tf1=True)
    as_it_is = _lacking(path, tf1=False)
    if not as_it_is and not f"{path}.".startswith(f"{CONTRIB}."):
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
    return None


def _step(parent: object, part: str, path: str, tf1: bool) -> object:
    # Submodules that are not attributes yet are imported, as is the top package.
    if parent is not None and not (tf1 and path == "tensorflow.python.keras"):
        try:
            return getattr(parent, part)
        except AttributeError as error:
            if isinstance(error, Error):
                raise
    return tf1_api.module_named(path) if tf1 else importlib.import_module(path)

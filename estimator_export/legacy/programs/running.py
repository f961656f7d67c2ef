"""Running a script or a module in this process as `python` would."""

import builtins
import importlib.machinery
import pkgutil
import runpy
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType, TracebackType

from estimator_export.legacy.imports import importing, refused_imports, who_gets_tf1
from estimator_export.legacy.old_names import advice


def run(target: str, args: Sequence[str], *, is_module: bool) -> int:
    """Runs the program as `__main__`, and returns the exit code unless it raises `SystemExit` itself."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    try:
        if is_module:
            who_gets_tf1.PROGRAM_PACKAGES.add(target.partition(".")[0])
            start(["-m", *args], Path.cwd())
            runpy._run_module_as_main(target)  # type: ignore[attr-defined]  # What `python -m` itself calls.
        elif pkgutil.get_importer(target):  # A folder or a zip file with a __main__.py.
            start([target, *args], Path(target).absolute(), always=True)
            runpy._run_module_as_main("__main__", alter_argv=False)  # type: ignore[attr-defined]
        else:
            start([target, *args], Path(target).resolve().parent)
            file = str(Path(target).absolute())
            vars(main).update(
                __file__=file, __cached__=None, __loader__=importlib.machinery.SourceFileLoader("__main__", file)
            )
            exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(main))
    except SystemExit as error:
        if error.code:
            print_hints(error)
        raise
    except BaseException as error:
        _report(error)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def start(argv: list[str], folder: Path, *, always: bool = False) -> None:
    """Gives the program its arguments, and its folder to import from."""
    sys.argv = argv
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = str(folder)  # In place of the folder that Python put there for our own command.
    elif always:
        sys.path.insert(0, str(folder))


def print_hints(error: BaseException) -> None:
    """Adds what we know about the error that ended the program."""
    shown = [] if isinstance(error, SystemExit) else _chain(error)  # An exit has no traceback.
    for hint in (refused_imports.report(shown), advice.for_uncaught(error)):
        if hint:
            print(hint, file=sys.stderr)


def add_hints_to_tracebacks() -> None:
    """Has `print_hints` called for an uncaught error, in a program that `run` did not start."""
    show = sys.excepthook

    def show_with_hints(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        show(kind, error, traceback)
        print_hints(error)

    sys.excepthook = show_with_hints


def _report(error: BaseException) -> None:
    for link in _chain(error):
        link.__traceback__ = _without_our_frames(link.__traceback__)
    sys.excepthook(type(error), error, error.__traceback__)
    print_hints(error)


def _chain(error: BaseException) -> list[BaseException]:
    """An error, and those that led to it."""
    chain = [error]
    while (link := chain[-1].__cause__ or chain[-1].__context__) and not any(link is seen for seen in chain):
        chain.append(link)
    return chain


def _without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    kept = []
    while traceback:
        if traceback.tb_frame.f_globals.get("__name__") not in (__name__, importing.__name__):
            kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        entry.tb_next = traceback
        traceback = entry
    return traceback

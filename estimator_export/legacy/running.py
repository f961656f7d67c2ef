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

from estimator_export.legacy import advice, importing, who_gets_tf1


def run(target: str, args: Sequence[str], *, is_module: bool) -> int:
    """Runs the program as `__main__`, and returns the exit code unless it raises `SystemExit` itself."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins, __annotations__={})
    try:
        if is_module:
            who_gets_tf1.PROGRAM_PACKAGES.add(target.partition(".")[0])
            _start(["-m", *args], Path.cwd())
            runpy._run_module_as_main(target)  # type: ignore[attr-defined]  # What `python -m` itself calls.
        elif pkgutil.get_importer(target):  # A folder or a zip file with a __main__.py.
            _start([target, *args], Path(target).absolute(), always=True)
            runpy._run_module_as_main("__main__", alter_argv=False)  # type: ignore[attr-defined]
        else:
            _start([target, *args], Path(target).resolve().parent)
            file = str(Path(target).absolute())
            vars(main).update(
                __file__=file, __cached__=None, __loader__=importlib.machinery.SourceFileLoader("__main__", file)
            )
            exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(main))
    except SystemExit:
        raise
    except BaseException as error:
        _report(error)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _start(argv: list[str], folder: Path, *, always: bool = False) -> None:
    sys.argv = argv
    if not getattr(sys.flags, "safe_path", False):
        sys.path[0] = str(folder)  # In place of the folder that Python put there for our own command.
    elif always:
        sys.path.insert(0, str(folder))


def _report(error: BaseException) -> None:
    seen: set[int] = set()
    link: BaseException | None = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        link.__traceback__ = _without_our_frames(link.__traceback__)
        link = link.__cause__ or link.__context__
    sys.excepthook(type(error), error, error.__traceback__)
    if hint := advice.for_uncaught(error):
        print(hint, file=sys.stderr)


def _without_our_frames(traceback: TracebackType | None) -> TracebackType | None:
    kept = []
    while traceback:
        if traceback.tb_frame.f_globals.get("__name__") not in (__name__, importing.__name__):
            kept.append(traceback)
        traceback = traceback.tb_next
    for entry in reversed(kept):
        entry.tb_next, traceback = traceback, entry
    return traceback

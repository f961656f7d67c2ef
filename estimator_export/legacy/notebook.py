"""Running a notebook's cells in this process, through IPython."""

import contextlib
import importlib
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from estimator_export.errors import needs_extra
from estimator_export.legacy import cells, child_processes, running

with needs_extra("notebook", "Running a notebook"):
    from IPython.core.error import UsageError
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

_STARTS_A_PROGRAM = re.compile(r"(^|[\s/;&|(])python[\d.]*[\"']?\s+(?!\s|-m\s*pip\b)[^|;]*$")


class _Shell(InteractiveShell):
    """IPython with no screen, which remembers what went wrong."""

    failure: BaseException | None = None

    def showtraceback(self, exc_tuple: Any = None, *args: Any, **kwargs: Any) -> None:
        # A magic such as `%%capture` or `%run` shows an error without raising it.
        self.failure = self.failure or (exc_tuple or sys.exc_info())[1]
        if not isinstance(self.failure, SystemExit):
            with contextlib.redirect_stdout(sys.stderr):
                super().showtraceback(exc_tuple, *args, **kwargs)

    def showsyntaxerror(self, *args: Any, **kwargs: Any) -> None:
        self.failure = self.failure or sys.exc_info()[1]
        with contextlib.redirect_stdout(sys.stderr):
            super().showsyntaxerror(*args, **kwargs)

    def system(self, cmd: str) -> None:
        """Runs a `!` line. As in Jupyter it may fail, unless it is a Python program, such as the trainer."""
        command = self.var_expand(cmd, depth=1)
        sys.stdout.flush()
        code = self.user_ns["_exit_code"] = subprocess.call(command, shell=True, executable=shutil.which("bash"))
        if code and _STARTS_A_PROGRAM.search(command):
            raise subprocess.CalledProcessError(code, command)
        if code:
            print(f"Warning: `{command}` ended with exit code {code}.", file=sys.stderr)

    def enable_gui(self, gui: str | None = None) -> None:
        """`%matplotlib` asks for an event loop, which nothing needs without a window."""

    def ask_exit(self) -> None:
        """What `exit()` calls in a cell."""
        raise SystemExit


def run(file: Path, args: Sequence[str], *, tf1: bool, force: bool) -> int:
    """Runs the code cells from the notebook's folder, up to the first that fails, and returns the exit code."""
    code_cells = [cell for cell in cells.read(file) if "skip-execution" not in cell.tags]
    folder = file.absolute().parent
    os.chdir(folder)
    running.start([file.name, *args], folder, always=True)
    sys.path.insert(1, "")  # Imports follow `%cd`.
    os.environ.setdefault("MPLBACKEND", "agg")  # A plot's window would wait to be closed.
    with tempfile.TemporaryDirectory() as scratch:
        child_processes.give_old_api(Path(scratch), tf1=tf1, force=force)
        shell = _new_shell(scratch, tf1)
        for cell in code_cells:
            failure = _run_cell(shell, cell)
            if failure and "raises-exception" not in cell.tags:
                return _report(failure, f"{file}: cell {cell.number}", cell)
    return 0


def _new_shell(scratch: str, tf1: bool) -> _Shell:
    def tensorflow_version(line: str) -> None:
        """Colab's way to choose the API."""
        if line.strip().startswith("1") and not tf1:
            raise UsageError("This notebook asks for TensorFlow 1.x. Start it with `estimator-export run --tf1`.")

    config = Config({"HistoryManager": {"enabled": False}, "InteractiveShell": {"colors": "nocolor", "xmode": "Plain"}})
    shell = _Shell.instance(config=config, ipython_dir=scratch)
    shell.register_magic_function(tensorflow_version)
    return shell


def _run_cell(shell: _Shell, cell: cells.Cell) -> BaseException | None:
    importlib.invalidate_caches()  # An earlier cell may have written a module.
    shell.failure = None
    shell.execution_count = cell.number
    result = shell.run_cell(cell.source, store_history=True)
    sys.stdout.flush()
    return shell.failure or result.error_before_exec or result.error_in_exec


def _report(failure: BaseException, location: str, cell: cells.Cell) -> int:
    if isinstance(failure, SystemExit) and not failure.code:
        print(f"{location} asked to exit, so no later cell was run.", file=sys.stderr)
        return 0
    if isinstance(failure, SystemExit):
        print(f"SystemExit: {failure.code}", file=sys.stderr)
    running.print_hints(failure)
    first_line = cell.source.strip().partition("\n")[0]
    print(f"{location} failed with {type(failure).__name__}. It starts: {first_line[:80]}", file=sys.stderr)
    return 128 + signal.SIGINT if isinstance(failure, KeyboardInterrupt) else 1

"""Running a notebook's cells in this process, through IPython."""

import contextlib
import importlib
import os
import signal
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from estimator_export.errors import needs_extra
from estimator_export.legacy.programs import cells, child_processes, running, shell_commands

with needs_extra("notebook", "Running a notebook"):
    from IPython.core.error import UsageError
    from IPython.core.interactiveshell import InteractiveShell
    from IPython.utils.text import LSString, SList
    from traitlets.config import Config


class _Shell(InteractiveShell):
    """IPython with no screen, which remembers what went wrong."""

    failure: BaseException | None = None
    failed_commands: list[shell_commands.Failure]

    def showtraceback(self, exc_tuple: Any = None, *args: Any, **kwargs: Any) -> None:
        # A magic such as `%%capture` or `%run` shows an error without raising it.
        self.failure = self.failure or (exc_tuple or sys.exc_info())[1]
        if not isinstance(self.failure, SystemExit):
            with contextlib.redirect_stdout(sys.stderr):
                super().showtraceback(exc_tuple, *args, **kwargs)

    def showsyntaxerror(self, *args: object, **kwargs: object) -> None:
        self.failure = self.failure or sys.exc_info()[1]
        with contextlib.redirect_stdout(sys.stderr):
            super().showsyntaxerror(*args, **kwargs)

    def system(self, cmd: str) -> None:
        """Runs a `!` line."""
        self._run_line(self.var_expand(cmd, depth=1))

    def getoutput(self, cmd: str, split: bool = True, depth: int = 0) -> SList | LSString:
        """Runs the command of `lines = !command`, `!!command` or `%sx`."""
        output = self._run_line(self.var_expand(cmd, depth=depth + 1), capture=True)
        return SList(output.splitlines()) if split else LSString(output)

    def _run_line(self, command: str, *, capture: bool = False) -> str:
        sys.stdout.flush()
        done = subprocess.run(
            ["bash", "-c", shell_commands.watched(command, self._command_log)],
            stdout=subprocess.PIPE if capture else None,
            stderr=subprocess.STDOUT if capture else None,
            errors="replace",
            check=False,
        )
        self.user_ns["_exit_code"] = done.returncode
        failures = shell_commands.failures(command, self._command_log, done.returncode)
        if failures and capture:
            print(done.stdout, end="", file=sys.stderr)
        self._note(failures)
        return done.stdout

    def _note(self, failures: list[shell_commands.Failure]) -> None:
        """A program that fails, such as the trainer, fails its cell. After another command the run goes on."""
        for failure in failures:
            if failure.is_program:
                raise subprocess.CalledProcessError(failure.code, failure.command)
        self.failed_commands += failures

    @property
    def _command_log(self) -> Path:
        return Path(self.ipython_dir, "failed_commands")

    def watch_bash_cells(self) -> None:
        """IPython itself looks only at the last command of a `%%bash` cell."""
        plain = self.find_cell_magic("bash")

        def bash(line: str, cell: str) -> None:
            if {"--bg", "--no-raise-error"}.intersection(line.split()):
                plain(line, cell)
                return
            try:
                plain(line, shell_commands.watched(cell, self._command_log))
            except subprocess.CalledProcessError as error:
                error.cmd = cell
                raise
            self._note(shell_commands.failures(cell, self._command_log))

        self.register_magic_function(bash, "cell")

    def enable_gui(self, gui: str | None = None) -> None:
        """`%matplotlib` asks for an event loop, which nothing needs without a window."""

    def ask_exit(self) -> None:
        """What `exit()` calls in a cell."""
        raise SystemExit


def run(file: Path, args: Sequence[str], *, tf1: bool, force: bool, allow_failed_commands: bool = False) -> int:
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
        undone = []
        code = 0
        for cell in code_cells:
            failure, location = _run_cell(shell, cell), f"{file}: cell {cell.number}"
            if "raises-exception" in cell.tags:
                continue
            undone += [f"{location}: `{one.command}` ended with exit code {one.code}." for one in shell.failed_commands]
            if failure and not _is_end_of_main(failure):
                code = _report(failure, location, cell)
                break
    if code or not undone or allow_failed_commands:
        return code
    advice = "If the notebook does not need these commands, pass --allow-failed-commands, or add `|| true` to each."
    print(*undone, advice, sep="\n", file=sys.stderr)
    return 1


def _new_shell(scratch: str, tf1: bool) -> _Shell:
    def tensorflow_version(line: str) -> None:
        """Colab's way to choose the API."""
        if line.strip().startswith("1") and not tf1:
            raise UsageError("This notebook asks for TensorFlow 1.x. Start it with `estimator-export run --tf1`.")

    config = Config({"HistoryManager": {"enabled": False}, "InteractiveShell": {"colors": "nocolor", "xmode": "Plain"}})
    shell = _Shell.instance(config=config, ipython_dir=scratch)
    shell.register_magic_function(tensorflow_version)
    shell.watch_bash_cells()
    return shell


def _run_cell(shell: _Shell, cell: cells.Cell) -> BaseException | None:
    importlib.invalidate_caches()  # An earlier cell may have written a module.
    shell.failure, shell.failed_commands = None, []
    shell.execution_count = cell.number
    result = shell.run_cell(cell.source, store_history=True)
    sys.stdout.flush()
    return shell.failure or result.error_before_exec or result.error_in_exec


def _is_end_of_main(failure: BaseException) -> bool:
    """Whether it is the exit by which `tf.app.run` says that `main` has returned, and not a wish to stop."""
    if not isinstance(failure, SystemExit) or failure.code:
        return False
    frames = [frame for frame, _ in traceback.walk_tb(failure.__traceback__)]
    return bool(frames) and frames[-1].f_globals.get("__name__") == "absl.app"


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

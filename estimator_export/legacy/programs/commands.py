"""`run NAME`: a command that a library has installed, such as `spleeter`."""

import ast
import os
import shutil
import signal
import subprocess
import sysconfig
import tempfile
from collections.abc import Sequence
from pathlib import Path

from estimator_export.legacy.imports import who_gets_tf1
from estimator_export.legacy.programs import child_processes, running

_LONGEST_START = 1024


def find(name: str) -> str | None:
    """The command of that name on `PATH`, or else in this environment, which need not be activated."""
    if Path(name).name != name:
        return None
    return shutil.which(name) or shutil.which(name, path=sysconfig.get_path("scripts"))


def run(command: str, args: Sequence[str], *, tf1: bool, force: bool) -> int:
    """Runs a Python script in this process. Any other command's Python processes get the old API as they start."""
    if _is_python(Path(command)):
        who_gets_tf1.PROGRAM_PACKAGES.update(_imported_packages(Path(command)))
        return running.run(command, args, is_module=False)
    with tempfile.TemporaryDirectory() as scratch:
        child_processes.give_old_api(Path(scratch), tf1=tf1, force=force)
        with subprocess.Popen([command, *args]) as process:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # The terminal sends Ctrl-C to the command too.
            signal.signal(signal.SIGTERM, lambda number, frame: process.terminate())
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _is_python(script: Path) -> bool:
    with script.open("rb") as stream:
        first, second = stream.readline(_LONGEST_START), stream.readline(_LONGEST_START)
    # Where the interpreter's path is long or has a space, pip writes a script that is both sh and Python.
    return first.startswith(b"#!") and (b"python" in os.path.basename(first) or second.startswith(b"'''exec'"))  # noqa: PTH119


def _imported_packages(script: Path) -> set[str]:
    """An installed command only calls into its library, so that library is the program."""
    try:
        statements = ast.parse(script.read_bytes()).body
    except SyntaxError:
        return set()  # Running it reports the fault.
    modules = [alias.name for node in statements if isinstance(node, ast.Import) for alias in node.names]
    modules += [node.module for node in statements if isinstance(node, ast.ImportFrom) and node.module]
    return {module.partition(".")[0] for module in modules}

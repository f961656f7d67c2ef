"""Giving the old API to the Python processes that a notebook or a command starts, however it starts them."""

import os
import shlex
import sys
import sysconfig
from pathlib import Path

from estimator_export.legacy import activation
from estimator_export.legacy.imports import who_gets_tf1
from estimator_export.legacy.programs import running

# Python imports this as it starts. Another environment's Python finds it too, and is left alone.
_SITECUSTOMIZE = """\
import sys

sys.path[:] = [entry for entry in sys.path if entry != {folder!r}]
if sys.prefix == {prefix!r}:
    from estimator_export.legacy.programs import child_processes

    child_processes.set_up(tf1={tf1}, force={force})

this = sys.modules.pop("sitecustomize")
try:
    import sitecustomize  # The one that this file hides.
except ImportError:
    sys.modules["sitecustomize"] = this
"""

# It names the folder again, since a cell often sets PYTHONPATH to its trainer's folder alone.
_LAUNCHER = """\
#!/bin/sh
PYTHONPATH={folder}${{PYTHONPATH:+:$PYTHONPATH}} exec {python} "$@"
"""


def give_old_api(scratch: Path, *, tf1: bool, force: bool) -> None:
    """From now on, `python` is this interpreter, and it starts with `install` done. `scratch` must outlive its use."""
    modules, commands = scratch / "modules", scratch / "bin"
    modules.mkdir()
    commands.mkdir()
    source = _SITECUSTOMIZE.format(folder=str(modules), prefix=sys.prefix, tf1=tf1, force=force)
    (modules / "sitecustomize.py").write_text(source, encoding="utf-8")
    launcher = _LAUNCHER.format(folder=shlex.quote(str(modules)), python=shlex.quote(sys.executable))
    for name in ("python", "python3"):
        (commands / name).write_bytes(os.fsencode(launcher))
        (commands / name).chmod(0o755)
    _put_first("PYTHONPATH", str(modules))
    if sys.prefix != sys.base_prefix:  # For `pip` and `estimator-export`, where the environment is not activated.
        _put_first("PATH", sysconfig.get_path("scripts"))
    _put_first("PATH", str(commands))


def set_up(*, tf1: bool, force: bool) -> None:
    """Does in a child, as it starts, what `run` does for a program."""
    if sys.argv[0] == "-m":
        program = sys.orig_argv[-len(sys.argv)].removeprefix("-m").partition(".")[0]
        who_gets_tf1.PROGRAM_PACKAGES.add(program)
    else:
        program = Path(sys.argv[0]).stem
    if program in ("estimator_export", "estimator-export"):  # Our commands have flags of their own for this.
        return
    activation.install(tf1=tf1, force=force)
    running.add_hints_to_tracebacks()


def _put_first(variable: str, folder: str) -> None:
    os.environ[variable] = os.pathsep.join(filter(None, [folder, os.environ.get(variable)]))

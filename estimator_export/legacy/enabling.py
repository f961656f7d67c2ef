"""`enable` and `disable`: the start-up files that give a whole environment what `run` gives one program."""

import importlib.util
import site
import sysconfig
from collections.abc import Sequence
from pathlib import Path

from estimator_export._base.files import writing
from estimator_export.errors import ConfigError

_MODULE = "estimator_export_startup"


def enable(tf1_for: Sequence[str]) -> Path:
    """Writes the start-up files in place of any earlier ones, and returns the one that Python reads."""
    folder = _site_packages()
    module, switch = folder / f"{_MODULE}.py", folder / f"{_MODULE}.pth"
    source = Path(__file__).with_name("startup.py").read_bytes()
    line = f"import {_MODULE}; {_MODULE}.watch({list(tf1_for)!a})\n"
    try:
        writing.write_whole({str(module): source, str(switch): line.encode()})
    except OSError as error:
        raise ConfigError(
            f"Cannot write to {folder}: {error.strerror}. The environment is as it was. "
            "Use a venv of your own, or start each program with `estimator-export run`."
        ) from error
    return switch


def disable() -> bool:
    """Removes the start-up files, and says whether the environment was enabled."""
    folder = _site_packages()
    module, switch = folder / f"{_MODULE}.py", folder / f"{_MODULE}.pth"
    was_enabled = switch.exists()
    for file in (switch, module, Path(importlib.util.cache_from_source(str(module)))):
        try:
            if file.exists():
                file.unlink()
        except OSError as error:
            raise ConfigError(
                f"Cannot remove {file}: {error.strerror}. Run this as the user who enabled it."
            ) from error
    return was_enabled


def _site_packages() -> Path:
    """The user's own folder if this package is installed there, and otherwise the environment's."""
    own = Path(site.getusersitepackages())
    if site.ENABLE_USER_SITE and Path(__file__).is_relative_to(own):
        return own
    return Path(sysconfig.get_path("purelib"))

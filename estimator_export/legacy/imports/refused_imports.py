"""The imports that we refused. A library may swallow the error, and fail much later with a bare `NameError`."""

import sys
import traceback
from collections.abc import Sequence

from estimator_export.legacy.imports import who_gets_tf1

_MACHINERY = ("estimator_export.legacy", "importlib")
_MOST_SHOWN = 10

_refused: dict[tuple[str, int, str], None] = {}  # The file, the line and our message, in order.


def noted(error: ImportError) -> ImportError:
    """Remembers a refusal and the line that asked, and returns the error."""
    for frame, line in traceback.walk_stack(sys._getframe()):
        if not str(frame.f_globals.get("__name__")).startswith(_MACHINERY):
            if not who_gets_tf1.is_framework(frame.f_globals):
                _refused[frame.f_code.co_filename, line, str(error)] = None
            break
    return error


def report(errors: Sequence[BaseException]) -> str | None:
    """The refusals that the errors which ended the program do not show. Those in its traceback's files come first."""
    files = {frame.f_code.co_filename for error in errors for frame, _ in traceback.walk_tb(error.__traceback__)}
    hidden = [(file, line, text) for file, line, text in _refused if not any(text in str(error) for error in errors)]
    if not hidden:
        return None
    hidden.sort(key=lambda refusal: refusal[0] not in files)
    lines = [f"  {file}:{line}: {text}" for file, line, text in hidden[:_MOST_SHOWN]]
    if len(hidden) > _MOST_SHOWN:
        lines.append(f"  and {len(hidden) - _MOST_SHOWN} more, which `estimator-export run --check` lists.")
    return "\n".join(["Earlier, these imports were refused and the program went on. One may be the cause:", *lines])

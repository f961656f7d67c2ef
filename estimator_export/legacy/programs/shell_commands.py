"""The commands that fail in a notebook's shell line or `%%bash` cell, whose exit code is only the last one's."""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

# ERR passes over a failure that the script tests with `if` or `||`. It also passes over all but the end of a
# pipeline, which is therefore looked at before the next command. 141 is a writer whose reader has seen enough.
_TRAPS = (
    """_ee_note() {{ printf '%s %s\\0' "$1" "$2" >> {log}; }}; """
    """_ee_pipe() {{ while [ $# -gt 2 ]; do case $1 in 0|141) ;; *) _ee_note "$1" "";; esac; shift; done; }}; """
    """trap '_ee_note $? "$BASH_COMMAND"' ERR; trap '_ee_pipe "${{PIPESTATUS[@]}}" "$_"' DEBUG EXIT; set -E; """
)
_PROGRAM = re.compile(r"(^|[\s/;&|(])(python[\d.]*|estimator-export)[\"']?\s+(?!\s|-m\s*pip\b)")
# These only look or tidy up, so no work is missing when they fail.
_INCIDENTAL = re.compile(r"\s*([ef]?grep|diff|cmp|test|\[\[?|which|ls|nvidia-smi|mkdir|rm|rmdir|p?kill)(\s|$)")


class Failure(NamedTuple):
    """A command that failed, or the script in which one did."""

    code: int
    command: str

    @property
    def is_program(self) -> bool:
        """Whether it starts one of our commands or a Python program other than pip, such as the trainer."""
        return bool(_PROGRAM.search(self.command))


def watched(script: str, log: Path) -> str:
    """A script for bash that does the same, and notes each failure in `log`."""
    log.write_bytes(b"")
    return _TRAPS.format(log=shlex.quote(str(log))) + script


def failures(script: str, log: Path, exit_code: int = 0) -> list[Failure]:
    """The failures that leave work undone, once the `watched` script has ended."""
    records = [record.partition(" ") for record in log.read_text(errors="replace").split("\0")[:-1]]
    noted = [Failure(int(code), command) for code, _, command in records]
    found = [failure for failure in noted if failure.command and not _INCIDENTAL.match(failure.command)]
    found += [Failure(code, piped) for code, command in noted if not command and (piped := _piped_work(script))]
    if exit_code and not any(failure.command and failure.code == exit_code for failure in noted):
        found.append(Failure(exit_code, script))  # As after `a && b`, `exit 1` or a syntax error.
    return list(dict.fromkeys(found))


def _piped_work(script: str) -> str:
    """The lines in which a command that does work writes to a pipe whose failure the line does not handle."""
    lines = [line for line in script.replace("\\\n", " ").splitlines() if "||" not in line]
    return "; ".join(line for line in lines if not all(map(_INCIDENTAL.match, line.split("|")[:-1])))

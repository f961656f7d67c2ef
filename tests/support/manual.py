"""The examples in a page of the manual. `python manual.py PAGE PORT PORT [--long]` runs them in this folder.

`python` blocks run in one interpreter, and the `$` lines of `console` blocks in bash. A `serve` command stays up until
the page ends, on the two given ports in place of 8500 and 8501. Comments on the lines before a block mark it:

    <!-- not run: REASON -->   It cannot run here.
    <!-- long -->              It runs only with --long.
    <!-- exits 1 -->           Its last command must exit with 1.
    <!-- output -->            It shows what the `python` block before it prints.
    <!-- any order -->         The lines of that output may come in any order.

The lines under a `$` command show its stdout. Shown output must be the real output, where `...` stands for any text
within a line, and a line of only `...` for any number of lines.
"""

import contextlib
import dataclasses
import io
import re
import subprocess
import sys
from pathlib import Path

_BLOCK = re.compile(r"^((?:<!-- [^\n]+ -->\n)*)```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)
_SERVE = "estimator-export serve"
KINDS = {"python", "console", "text"}
MARKS = {"not run", "long", "exits 1", "output", "any order"}


@dataclasses.dataclass(frozen=True)
class Block:
    kind: str
    text: str
    marks: frozenset[str]


def all_blocks(page):
    return [
        Block(kind, text, frozenset(re.findall(r"<!-- (.*?)(?::.*)? -->", comments)))
        for comments, kind, text in _BLOCK.findall(page.read_text(encoding="utf-8"))
    ]


def blocks_to_run(page, long):
    left_out = {"not run"} if long else {"not run", "long"}
    return [block for block in all_blocks(page) if not block.marks & left_out]


def shows(shown, printed):
    """Whether the output that a page shows is what was printed. Spaces at the end of a line do not count."""
    pattern = ""
    for line in shown.splitlines():
        if line == "...":
            pattern += r"(?:.*\n)*"
        else:
            pattern += ".*".join(map(re.escape, line.split("..."))) + r"\n"
    return bool(re.fullmatch(pattern, "".join(f"{line.rstrip()}\n" for line in printed.splitlines())))


def _compare(shown, printed):
    assert shows(shown, printed), f"The page shows:\n{shown}\nThe example prints:\n{printed}"


def _sorted_lines(text):
    return "\n".join(sorted(text.splitlines()))


def _start_server(command, port, running):
    if "--rest_api_port" not in command:
        command += f" --rest_api_port={port}"
    server = running.enter_context(subprocess.Popen(["bash", "-c", f"exec {command}"], stdout=subprocess.PIPE))
    running.callback(server.kill)
    first_line = server.stdout.readline().decode()
    assert first_line.startswith("Ready"), command
    return first_line


def _run_command(command, exit_code):
    argv = ["bash", "-e", "-o", "pipefail", "-c", command]
    done = subprocess.run(argv, stdout=subprocess.PIPE, encoding="utf-8", check=False)
    assert done.returncode == exit_code, f"{command}\nexit {done.returncode}\n{done.stdout}"
    return done.stdout


def _run_console(block, ports, running):
    text = re.sub(r"\b850[01]\b", lambda port: ports[port[0]], block.text)
    before, *parts = _COMMAND.split(text)
    assert not before, f"A console block begins with a `$` command, got:\n{before}"
    commands, outputs = parts[::2], parts[1::2]
    exit_codes = [0] * len(commands)
    if "exits 1" in block.marks:
        exit_codes[-1] = 1
    for command, shown, exit_code in zip(commands, outputs, exit_codes, strict=True):
        if command.startswith(_SERVE):
            printed = _start_server(command, ports["8501"], running)
        else:
            printed = _run_command(command, exit_code)
        if shown:
            _compare(shown, printed)


def run_page(page, ports, long):
    names, printed = {"__name__": "__main__"}, ""
    with contextlib.ExitStack() as running:
        for block in blocks_to_run(page, long):
            if block.kind == "python":
                with contextlib.redirect_stdout(io.StringIO()) as stdout:
                    exec(compile(block.text, page.name, "exec"), names)
                printed = stdout.getvalue()
            elif block.kind == "console":
                _run_console(block, ports, running)
            elif "any order" in block.marks:
                _compare(_sorted_lines(block.text), _sorted_lines(printed))
            elif "output" in block.marks:
                _compare(block.text, printed)


if __name__ == "__main__":
    sys.path[0] = ""  # As in an interactive interpreter.
    run_page(Path(sys.argv[1]), {"8500": sys.argv[2], "8501": sys.argv[3]}, "--long" in sys.argv)

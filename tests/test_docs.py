"""Runs every example in the README and the manual.

A page's blocks run top to bottom in one empty folder that links to `samples`: `python` blocks in one interpreter, and
the `$` lines of `console` blocks in bash. A `serve` command stays up until its page ends, on free ports in place of
8500 and 8501. A block that cannot run here has `<!-- not run: REASON -->` on the line before it. One marked
`<!-- long -->` is left to `make test-long`, which first supplies what the page calls the reader's own files.
"""

import contextlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.commands import first_on_python_path, run
from support.paths import ROOT, SAMPLES
from support.servers import free_ports

TESTS = ROOT / "tests"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), SAMPLES / "README.md"]
BLOCK = re.compile(r"^(?:<!-- (not run|long)(?:: [^\n]+)? -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page, long=False):
    wanted = ("", "long") if long else ("",)
    return [(kind, text) for mark, kind, text in BLOCK.findall(page.read_text(encoding="utf-8")) if mark in wanted]


def commands(text):
    return re.findall(r"^\$ ((?:.*\\\n)*.*)", text, re.MULTILINE)


def shell(command, running):
    if not command.startswith("estimator-export serve"):
        run("bash", "-e", "-o", "pipefail", "-c", command)
        return
    server = running.enter_context(subprocess.Popen(["bash", "-c", f"exec {command}"], stdout=subprocess.PIPE))
    running.callback(server.kill)
    assert server.stdout.readline().startswith(b"Ready")


def run_page(page, long):
    ports = dict(zip(("8500", "8501"), map(str, free_ports(2)), strict=True))
    sys.path.insert(0, "")  # As in an interactive interpreter.
    names = {"__name__": "__main__"}
    with contextlib.ExitStack() as running:
        for kind, text in blocks(page, long):
            if kind == "python":
                exec(compile(text, page.name, "exec"), names)
            elif kind == "console":
                for command in commands(re.sub(r"\b850[01]\b", lambda port: ports[port[0]], text)):
                    if command.startswith("estimator-export serve") and "--rest_api_port" not in command:
                        command += f" --rest_api_port={ports['8501']}"
                    shell(command, running)


def name(page):
    return str(page.relative_to(ROOT))


def cases():
    for page in PAGES:
        if any(kind != "text" for kind, _ in blocks(page)):
            yield pytest.param(page, False, id=name(page))
        if blocks(page, long=True) != blocks(page):
            yield pytest.param(page, True, id=f"{name(page)}-whole", marks=pytest.mark.long)


@pytest.mark.parametrize(("page", "long"), list(cases()))
def test_the_examples_run(page, long, tmp_path):
    assert {kind for kind, _ in blocks(page, long)} <= {"python", "console", "text"}
    (tmp_path / "samples").symlink_to(SAMPLES)
    if long:
        run(sys.executable, "-m", "support.readers_files", page.name, cwd=tmp_path, env=first_on_python_path(TESTS))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    run(sys.executable, __file__, page, *["--long"] * long, cwd=tmp_path, env={"PATH": path})


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


if __name__ == "__main__":
    run_page(Path(sys.argv[1]), "--long" in sys.argv)

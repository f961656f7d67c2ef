"""Runs every example in the README and the manual, and compares the output that they show.

`support/manual.py` says how. Each page runs in an empty folder that links to `samples`. A `long` run first supplies
what the page calls the reader's own files.
"""

import os
import re
import sys
from pathlib import Path

import pytest

from support import manual, warm
from support.commands import run
from support.paths import ROOT, SAMPLES
from support.servers import free_ports

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), SAMPLES / "README.md"]


def name(page):
    return str(page.relative_to(ROOT))


def cases():
    for page in PAGES:
        usual = manual.blocks_to_run(page, long=False)
        if any(block.kind != "text" for block in usual):
            yield pytest.param(page, False, id=name(page))
        if manual.blocks_to_run(page, long=True) != usual:
            yield pytest.param(page, True, id=f"{name(page)}-whole", marks=pytest.mark.long)


def run_page(page, folder, long=False, check=True):
    args = [manual.__file__, page, *free_ports(2)]
    if long:
        args.append("--long")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"cwd": folder, "env": {"PATH": path}, "check": check}
    if any("ee.install(" in block.text for block in manual.blocks_to_run(page, long)):
        return run(sys.executable, *args, **options)  # That call must come before TensorFlow is imported.
    return warm.python(*args, **options)


@pytest.mark.parametrize(("page", "long"), list(cases()))
def test_the_examples_run_and_print_what_is_shown(page, long, tmp_path):
    (tmp_path / "samples").symlink_to(SAMPLES)
    if long:
        warm.python("-m", "support.readers_files", page.name, tmp_path, cwd=ROOT / "tests")
    run_page(page, tmp_path, long)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("```console\n$ echo 1\n2\n```\n", "The example prints:\n1"),
        ("```python\nprint(1)\n```\n<!-- output -->\n```text\n2\n```\n", "The example prints:\n1"),
        ("```console\n$ false\n```\n", "exit 1"),
        ("<!-- exits 1 -->\n```console\n$ true\n```\n", "exit 0"),
    ],
)
def test_an_untrue_page_fails(tmp_path, text, words):
    (tmp_path / "page.md").write_text(text)
    done = run_page(tmp_path / "page.md", tmp_path, check=False)
    assert done.returncode == 1
    assert words in done.stderr


def test_the_wildcard_stands_for_part_of_a_line_or_for_whole_lines():
    printed = "a (1)\nb\nc"
    assert all(manual.shows(shown, printed) for shown in ["a (1)\nb\nc", "a (...)\n...", "...\nb\n...\nc"])
    assert not any(manual.shows(shown, printed) for shown in ["a (1)\nb", "b\nc", "a ...c", "a (.)\n..."])


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_no_block_escapes_by_a_misspelling(page):
    for block in manual.all_blocks(page):
        assert block.kind in manual.KINDS
        assert block.marks <= manual.MARKS


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]

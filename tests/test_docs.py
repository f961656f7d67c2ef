"""Runs every example in the README and the manual, and compares the output that they show.

`support/manual.py` says how. Each page runs in an empty folder that links to `samples`. A `long` run first supplies
what the page calls the reader's own files.
"""

import json
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from support import manual, warm
from support.commands import run
from support.paths import DATA, ROOT, SAMPLES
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


def test_the_changelogs_renaming_trains_on_as_the_old_release_did(tmp_path):
    shutil.copytree(DATA / "scoped_dnn", tmp_path / "runs/old")
    run_page(ROOT / "CHANGELOG.md", tmp_path)

    old, new = (tf.train.load_checkpoint(str(tmp_path / "runs" / job / "model.ckpt-6")) for job in ("old", "new"))
    old_names = {key: key.replace("dnn/outer/", "dnn/") for key in new.get_variable_to_shape_map()}
    assert set(old_names.values()) == set(old.get_variable_to_shape_map())
    for new_name, old_name in old_names.items():
        np.testing.assert_allclose(new.get_tensor(new_name), old.get_tensor(old_name), atol=1e-6, err_msg=new_name)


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


@pytest.mark.long
def test_the_site_takes_in_a_new_page_and_fails_on_its_broken_links(tmp_path):
    shutil.copytree(ROOT / "docs/site", tmp_path / "docs/site")
    (tmp_path / "README.md").write_text("# Start\n\n## `tf.estimator`, 1.x\n")
    (tmp_path / "sample.py").touch()
    links = ["../README.md#tfestimator-1x", "../sample.py", "missing.md", "../README.md#missing", "../missing.py"]
    (tmp_path / "docs/new.md").write_text("# New\n" + "".join(f"\n[link]({link})" for link in links))
    paths = {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
    done = run(sys.executable, "-m", "mkdocs", "build", cwd=tmp_path / "docs/site", env=paths, check=False)
    assert done.returncode == 1
    assert [link for link in links if f"'{link}'" in done.stderr] == links[2:]

    index = json.loads((tmp_path / "build/site/search/search_index.json").read_text(encoding="utf-8"))
    assert {entry["location"] for entry in index["docs"]} >= {
        "docs/new.html",
        "commands.html#estimator-export-serve",
        "commands.html#estimator-export-local-predict",
        "functions.html#estimator_export.Image",
        "functions.html#estimator_export.estimator.v1.DNNClassifier",
    }

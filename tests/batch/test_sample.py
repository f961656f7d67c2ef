"""The TFRecord and Beam sample."""

import json
import re
import runpy
import sys

import pytest

from support.batches import predict, read
from support.commands import run
from support.paths import SAMPLES
from support.servers import is_merged

SAMPLE = SAMPLES / "tfrecord_beam.py"


def check(printed, runs):
    assert len(re.findall(r"^\d/\d+\.jpg probabilities:( [01]\.\d\d){10}$", printed, re.MULTILINE)) == 5
    assert printed.count("Set aside: image_raw") == 1
    assert int(re.search(r"\((\d+) of 297\)", printed)[1]) > 250
    [folder] = runs.iterdir()
    assert is_merged(folder / "export")
    on_beam = [json.loads(line) for shard in folder.glob("rows-*") for line in shard.read_text().splitlines()]
    predict(folder / "export", folder / "digits.tfrecord", runs / "out", exit_code=1)  # One record is no image.
    assert {row["key"]: pytest.approx(row["probabilities"], abs=1e-5) for row in read(runs / "out")} == {
        row["key"]: row["probabilities"] for row in on_beam
    }


def test_the_sample_in_this_process(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(SAMPLE), "--runs", str(tmp_path)])
    runpy.run_path(str(SAMPLE), run_name="__main__")
    check(capsys.readouterr().out, tmp_path)


@pytest.mark.long
def test_the_sample_as_a_user_runs_it(tmp_path):
    check(run(sys.executable, SAMPLE, cwd=tmp_path).stdout, tmp_path / "runs")

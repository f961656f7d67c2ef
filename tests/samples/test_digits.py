import json
import re
import shlex
import sys
import types

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import estimator_export as ee
from support import converted, once, warm
from support.commands import gcloud, inspected, run
from support.paths import SAMPLES
from support.servers import is_merged


def accuracy(stdout):
    return float(re.search(r"Held-out accuracy.*: ([\d.]+)%", stdout)[1])


def run_demo(folder):
    """Runs the sample, and then the last command that it printed."""
    stdout = warm.python(SAMPLES / "digits.py", cwd=folder).stdout
    command = shlex.split(re.findall(r"^\$ (.*)", stdout, re.MULTILINE)[-1])
    (folder / "stdout").write_text(stdout)
    (folder / "answers.json").write_text(run(*command, cwd=folder).stdout)


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = once.folder(tmp_path_factory, "demo", run_demo)
    stdout = (folder / "stdout").read_text()
    newest = max(folder.glob("runs/*/model/export/exporter/*"))
    rows = json.loads((folder / "answers.json").read_text())["predictions"]
    return types.SimpleNamespace(folder=folder, stdout=stdout, export=newest, rows=rows)


def test_the_demo_reaches_95_percent_and_its_printed_command_repeats_that(demo):
    right = np.mean([row["label"] == row["key"][0] for row in demo.rows])
    assert right >= 0.95
    assert accuracy(demo.stdout) == pytest.approx(100 * right, abs=0.05)
    assert not inspected(demo.export)
    assert is_merged(demo.export)


def test_the_real_gcloud_agrees(demo):
    (instances,) = demo.folder.glob("runs/*/held_out.jsonl")
    first = demo.folder / "first.jsonl"
    first.write_text("".join(instances.read_text().splitlines(keepends=True)[:100]))
    flags = ["--model-dir", demo.export, "--json-instances", first, "--framework", "tensorflow", "--format", "json"]
    theirs = json.loads(gcloud("ai-platform", "local", "predict", *flags).stdout)["predictions"]
    assert theirs == [{**row, "score": pytest.approx(row["score"], abs=1e-6)} for row in demo.rows[:100]]


def test_tf_saved_model_load_agrees(demo):
    keys = [row["key"] for row in demo.rows]
    files = [(demo.folder / "runs/digits" / key).read_bytes() for key in keys]
    model = tf.saved_model.load(str(demo.export))
    outputs = model.signatures["serving_default"](image_bytes=tf.constant(files), key=tf.constant(keys))
    assert [label.decode() for label in outputs["label"].numpy()] == [row["label"] for row in demo.rows]


@pytest.mark.long
@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
def test_converted_and_fed_by_pillow_it_agrees(demo, tmp_path, suffix):
    file = ee.convert(demo.export, tmp_path / f"digits{suffix}")
    got = converted.predict_without_tensorflow(file, [demo.folder / "runs/digits" / row["key"] for row in demo.rows])
    labels = converted.description(file)["outputs"]["label_ids"]["labels"]
    assert [labels[at] for at in got["label_ids"]] == [row["label"] for row in demo.rows]
    assert got["score"] == pytest.approx([row["score"] for row in demo.rows], abs=1e-4)


@pytest.mark.long
def test_a_folder_of_ones_own_images(tmp_path):
    for colour in ("red", "blue"):
        (tmp_path / "my photos" / colour).mkdir(parents=True)
        (tmp_path / "my photos" / colour / "._0.png").write_text("not an image")
        for index, suffix in enumerate(["png", "JPG", "jpeg", "bmp", "gif"]):
            Image.new("RGB", (20 + index, 50), colour).save(tmp_path / "my photos" / colour / f"{index}.{suffix}")
    for _ in range(2):
        done = run(sys.executable, SAMPLES / "digits.py", "--images", "my photos", "--steps", 30, cwd=tmp_path)
        assert accuracy(done.stdout) == 100

"""A small job with `ee.Image` against the real tf.estimator with the hand-written recipe, from process start to exit.

That peer needs TensorFlow 2.15, in its own venv, so both sides run there.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import numpy as np
import PIL.Image
from sklearn.datasets import load_sample_image

from benchmarks.harness import Row
from benchmarks.processes import Run, measure

PROGRAM = Path(__file__).with_name("image_job_program.py")
ROUNDS = 7


def write_images(folder: Path) -> None:
    """256 PNG files of 100x36, cut from scikit-learn's photograph of a pavilion."""
    photograph = load_sample_image("china.jpg")
    for row, column in np.ndindex(16, 16):
        PIL.Image.fromarray(photograph[24 * row :, 32 * column :][:36, :100]).save(folder / f"{row}-{column}.png")


def run(side: str, images: str) -> Run:
    with tempfile.TemporaryDirectory() as model_dir:
        done = measure(sys.executable, PROGRAM, side, images, model_dir)
        assert len(list(Path(model_dir).glob("export/latest/*/saved_model.pb"))) == 5
    return done


def rows() -> Iterator[Row]:
    if not metadata.version("tensorflow").startswith("2.15."):
        sys.exit(subprocess.call(["make", "--silent", "on-2.15", "GOAL=bench", "ARGS=image_job"]))
    with tempfile.TemporaryDirectory() as images:
        write_images(Path(images))
        pairs = [(run("ours", images), run("peer", images)) for _ in range(ROUNDS)]
    for pair in pairs:
        np.testing.assert_allclose(*(json.loads(side.stdout)["loss"] for side in pair), rtol=1e-3)
    ours_s, peer_s = (statistics.median(run.seconds for run in side) for side in zip(*pairs, strict=True))
    ratios = [peer.seconds / ours.seconds for ours, peer in pairs]
    note = f"{ours_s:.1f} s against {peer_s:.1f} s"
    yield Row("Train, evaluate and export on images, whole process", ratios, at_least=0.9, note=note)

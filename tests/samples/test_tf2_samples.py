"""The samples of the translator. They run in this process, which has already imported TensorFlow."""

import importlib
import itertools
import random
import re
import runpy
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export._base.runtime.model import Model
from support.commands import inspected
from support.paths import SAMPLES
from support.servers import is_merged


@pytest.fixture
def own_seeds():
    """Undoes the seeds that a sample sets."""
    seeds = random.getstate(), np.random.get_state()
    yield
    random.setstate(seeds[0])
    np.random.set_state(seeds[1])
    tf.random.set_seed(None)


@pytest.fixture
def run_sample(tmp_path, monkeypatch, capsys, caplog, own_seeds):
    def run(name):
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path)])
        runpy.run_path(str(SAMPLES / name), run_name="__main__")
        assert not [record.message for record in caplog.records if record.name.startswith("estimator_export")]
        assert {inspected(graph.parent) for graph in tmp_path.rglob("saved_model.pb")} == {""}
        return capsys.readouterr().out

    return run


def best_path(logits):
    """The captcha's text and confidence, by the definition of greedy CTC decoding."""
    probabilities = tf.nn.softmax(logits).numpy()
    classes = [number for number, _ in itertools.groupby(probabilities.argmax(axis=1))]
    text = "".join(str(number) for number in classes if number < 10)
    return {"text": text, "confidence": pytest.approx(probabilities.max(axis=1).prod(), rel=1e-3, abs=0)}


@pytest.mark.usefixtures("own_seeds")
@pytest.mark.parametrize("trained", [False, pytest.param(True, marks=pytest.mark.long)])
def test_captcha(tmp_path, monkeypatch, capsys, trained):
    monkeypatch.syspath_prepend(SAMPLES)
    captcha = importlib.import_module("captcha")
    keras.utils.set_random_seed(0)
    network = captcha.build_model()
    monkeypatch.setattr(captcha, "build_model", lambda: network)  # So that the test has the model that is exported.
    flags = [] if trained else ["--steps", "2"]
    monkeypatch.setattr(sys, "argv", ["captcha.py", str(tmp_path), *flags])
    captcha.main()

    files, texts = captcha.generate(200, seed=2)
    rows = ee.Predictor(tmp_path / "export").predict([{"image_bytes": file} for file in files])
    to_logits = keras.Model(network.inputs[0], network.get_layer("logits").output)
    logits = to_logits(captcha.IMAGE.decode(files[:20]))
    assert rows[:20] == [best_path(steps) for steps in logits]
    assert captcha.outputs(tf.one_hot([[4, 4, 10, 4, 7]], 11))["text"] == "447"  # Two steps teach little but blanks.
    right = sum(row["text"] == text for row, text in zip(rows, texts, strict=True))
    assert f"Read {right} of 200" in capsys.readouterr().out
    if trained:
        assert right >= 180
    signature = Model(tmp_path / "export").signatures["serving_default"]
    assert (list(signature.inputs), list(signature.outputs)) == (["image_bytes"], ["confidence", "text"])
    assert is_merged(tmp_path / "export")
    assert not inspected(tmp_path / "export")


def test_keras_files(run_sample, tmp_path):
    verdicts = re.findall(r"A (\w+) picture is called (\w+)", run_sample("keras_files.py"))
    assert [truth == called for truth, called in verdicts] == [True] * 4
    assert {is_merged(graph.parent) for graph in tmp_path.rglob("saved_model.pb")} == {True}


def test_text_classifier(run_sample):
    assert re.findall("is about (.*?):", run_sample("text_classifier.py")) == ["billing", "lost parcel", "sign-in"]


def test_successor(run_sample):
    assert re.findall(r"(\w+) answers (\[.*?\])", run_sample("successor.py")) == [
        ("Estimator", "[6.0, 7.0]"),
        ("Keras", "[6.0, 7.0]"),
    ]

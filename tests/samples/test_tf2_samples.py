"""The samples of the translator. They run in this process, which has already imported TensorFlow."""

import random
import re
import runpy
import sys

import numpy as np
import pytest
import tensorflow as tf

from estimator_export.runtime import independence
from estimator_export.runtime.model import Model
from support.paths import SAMPLES


@pytest.fixture
def run_sample(tmp_path, monkeypatch, capsys):
    def run(name, *flags):
        monkeypatch.setattr(sys, "argv", [name, str(tmp_path), *flags])
        runpy.run_path(str(SAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    seeds = random.getstate(), np.random.get_state()
    yield run
    random.setstate(seeds[0])
    np.random.set_state(seeds[1])
    tf.random.set_seed(None)


@pytest.mark.parametrize(("flags", "least"), [(["--steps", "2"], 0), pytest.param([], 180, marks=pytest.mark.long)])
def test_captcha(run_sample, tmp_path, flags, least):
    assert int(re.search(r"Read (\d+) of 200", run_sample("captcha.py", *flags))[1]) >= least
    model = Model(tmp_path / "export")
    signature = model.signatures["serving_default"]
    assert (list(signature.inputs), list(signature.outputs)) == (["image_bytes"], ["confidence", "text"])
    assert independence.certified(model.description) == {"serving_default"}


def test_keras_files(run_sample):
    verdicts = re.findall(r"A (\w+) picture is called (\w+)", run_sample("keras_files.py"))
    assert [truth == called for truth, called in verdicts] == [True] * 4


def test_text_classifier(run_sample):
    assert re.findall("is about (.*?):", run_sample("text_classifier.py")) == ["billing", "lost parcel", "sign-in"]


def test_successor(run_sample):
    assert re.findall(r"(\w+) answers (\[.*?\])", run_sample("successor.py")) == [
        ("Estimator", "[6.0, 7.0]"),
        ("Keras", "[6.0, 7.0]"),
    ]

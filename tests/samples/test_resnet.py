import re

import numpy as np
import pytest
from huggingface_hub import errors, hf_hub_download

import estimator_export as ee
from support import converted, once, warm
from support.images import photographs
from support.paths import SAMPLES
from support.servers import is_merged

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """The folder that the sample wrote to."""
    try:
        hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except (OSError, errors.HfHubHTTPError) as error:
        pytest.skip(f"The weights cannot be had from Hugging Face: {type(error).__name__}")

    def run(folder):
        (folder / "stdout").write_text(warm.python(SAMPLES / "resnet.py", folder).stdout)

    return once.folder(tmp_path_factory, "resnet", run)


def test_a_pretrained_network_gives_the_scores_of_its_pillow_pipeline(sample):
    stdout = (sample / "stdout").read_text()
    assert float(re.search(r"pipeline's scores: (\S+)", stdout)[1]) < 1e-4
    assert 'ee.Image(size=(224, 224), like="pillow", scale="torch", shorter_side=235)' in stdout
    assert [is_merged(graph.parent) for graph in sample.rglob("saved_model.pb")] == [True]


@pytest.mark.parametrize("suffix", [".onnx", ".tflite"])
def test_converted_and_fed_by_pillow_it_gives_the_exports_scores(sample, tmp_path, suffix):
    [export] = {graph.parent for graph in sample.rglob("saved_model.pb")}
    photos = [tmp_path / f"{at}.jpg" for at in range(2)]
    for path, contents in zip(photos, photographs(), strict=False):
        path.write_bytes(contents)
    got = converted.predict_without_tensorflow(ee.convert(export, tmp_path / f"resnet{suffix}"), photos)
    expected = ee.Predictor(export).predict([path.read_bytes() for path in photos])
    np.testing.assert_allclose(got["scores"], [row["scores"] for row in expected], atol=1e-4)

import re

import pytest
from huggingface_hub import errors, hf_hub_download

from support import warm
from support.paths import SAMPLES


@pytest.mark.long
def test_a_pretrained_network_gives_the_scores_of_its_pillow_pipeline(tmp_path):
    try:
        hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    except (OSError, errors.HfHubHTTPError) as error:
        pytest.skip(f"The weights cannot be had from Hugging Face: {type(error).__name__}")
    stdout = warm.python(SAMPLES / "resnet.py", tmp_path).stdout
    assert float(re.search(r"pipeline's scores: (\S+)", stdout)[1]) < 1e-4
    assert 'ee.Image(size=(224, 224), like="pillow", scale="torch", shorter_side=235)' in stdout

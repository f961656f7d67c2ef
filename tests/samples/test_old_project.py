import sys

import pytest

from support.commands import run
from support.paths import SAMPLES
from support.servers import is_merged


@pytest.mark.long
def test_its_hand_written_decoder_is_proved_to_keep_rows_apart(tmp_path):
    run(
        sys.executable,
        "-m",
        "estimator_export",
        "run",
        "--tf1",
        SAMPLES / "old_project/train.py",
        "--job-dir",
        tmp_path,
    )
    assert is_merged(tmp_path / "export/final")

"""TensorFlow's record of a failed call is released."""

import sys

import pytest
import tensorflow as tf

from support import graphs
from support.commands import run

PROGRAM = """
import contextlib, sys
import psutil
import estimator_export as ee

predictor = ee.Predictor(sys.argv[1])

def resident_after(failures):
    for _ in range(failures):
        with contextlib.suppress(ee.RequestError):
            predictor.predict(["no number"])
    return psutil.Process().memory_info().rss

before = resident_after(200)
print(resident_after(2000) - before, predictor.predict(["7"])[0]["y"])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only the Linux wheels export the list of failed calls")
def test_failed_calls_leave_no_memory_behind(tmp_path):
    model = graphs.elementwise(tmp_path / "model", tf.strings.to_number, "string")
    growth, answer = run(sys.executable, "-c", PROGRAM, model).stdout.split()
    assert answer == "7.0"
    assert int(growth) < 2**20  # The 4,000 calls would leave at least 4 MiB.

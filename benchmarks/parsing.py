"""One image as a JSON list of floats, parsed to an array."""

import json
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Row, race
from estimator_export._base.wire import jsontext
from estimator_export._base.wire.instances import to_feeds
from estimator_export._base.wire.signature import Signature, TensorInfo


def rows() -> Iterator[Row]:
    pixels = np.random.default_rng(0).integers(0, 256, (224, 224, 3)) / np.float32(255)
    text = json.dumps(pixels.tolist())
    signature = Signature("serving_default", {"x": TensorInfo("x:0", "float32", (None, 224, 224, 3))}, {})

    def ours() -> np.ndarray:
        return to_feeds(signature, [jsontext.loads(text)])["x"]

    def peer() -> np.ndarray:
        return np.array([json.loads(text)], np.float32)

    np.testing.assert_array_equal(ours(), peer())
    yield race("Parse 224x224x3 JSON floats / json.loads and np.array", ours, peer, at_least=2, repeats=5)

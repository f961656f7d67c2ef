import json

import tensorflow as tf

from support import graphs
from support.commands import invoke


def test_inspect_says_what_was_proved_or_names_the_op_that_stopped_it(tmp_path):
    proved, stopped = graphs.elementwise(tmp_path / "1", tf.sin), graphs.elementwise(tmp_path / "2", tf.cumsum)
    assert "Batching: The graph proves that" in invoke("inspect", proved).stdout
    report = json.loads(invoke("inspect", stopped, "--format=json").stdout)
    found = report["signatures"]["serving_default"]["independent_rows"]
    assert not found["proved"]
    assert "node 'Cumsum' (Cumsum), which works across the batch axis" in found["reason"]

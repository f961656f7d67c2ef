"""Small requests that share a call are also converted together. No reply may show it."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import tensorflow as tf

from support import graphs
from support.servers import serving

ROUTES = ["/v1/models/default:predict", "/v1/projects/p/models/default:predict"]
GOOD = [[1], [2**40], [-3], [0]]
ODD = [[3.0], [3.5], [True], ["1"], [None], 4, [], [1, 2], [[1]], [2**70], [13], {"y": [1]}, {"x": [1], "y": [1]}]


def build():
    x = graphs.placeholder("int64", 1)
    with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(tf.not_equal(x, 13)), ["unlucky"])]):
        return {"x": x}, {"half": tf.cast(x, "float32") / 2, "text": tf.as_string(x), "wide": tf.tile(x, [1, 600])}


def random_request(generator):
    instances = [generator.choice(ODD if generator.random() < 0.1 else GOOD) for _ in range(generator.randint(1, 3))]
    is_named = generator.random() < 0.5
    instances = [{"x": one} if is_named != (generator.random() < 0.03) else one for one in instances]
    return generator.choice(ROUTES), json.dumps({"instances": instances})


def test_good_and_bad_requests_get_the_replies_of_a_server_that_merges_none(tmp_path):
    graphs.save(tmp_path / "model", build)
    generator = random.Random(0)
    requests = [random_request(generator) for _ in range(300)]
    with serving(tmp_path / "model", "--enable_batching=false") as apart:
        expected = [apart.call(*request) for request in requests]
    assert {status for status, _ in expected} == {200, 400}
    with serving(tmp_path / "model") as merging, ThreadPoolExecutor(24) as pool:
        assert "merges the requests" in merging.log
        runs, answered = "estimator_export_batch_size_count", "estimator_export_batch_size_sum"
        for _ in range(20):
            assert list(pool.map(lambda request: merging.call(*request), requests)) == expected
            if merging.metric(answered) - merging.metric(runs) > 30:
                break
        assert merging.metric(answered) - merging.metric(runs) > 30

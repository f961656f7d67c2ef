"""Small requests that share a call are also converted together. No reply may show it."""

import asyncio
import base64
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire import dialects, instances, rows
from estimator_export._tools.serve import merging, stacking
from estimator_export._tools.serve.budget import Budget
from estimator_export._tools.serve.scheduler import Part, Scheduler
from estimator_export._tools.serve.settings import Batching
from estimator_export._tools.serve.ticket import Ticket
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
    with serving(tmp_path / "model") as server, ThreadPoolExecutor(24) as pool:
        assert "merges the requests" in server.log
        runs, answered = "estimator_export_batch_size_count", "estimator_export_batch_size_sum"
        for _ in range(20):
            assert list(pool.map(lambda request: server.call(*request), requests)) == expected
            if server.metric(answered) - server.metric(runs) > 30:
                break
        assert server.metric(answered) - server.metric(runs) > 30


def several_inputs():
    data, count = graphs.placeholder("string"), graphs.placeholder("int32", 2)
    return {"data_bytes": data, "count": count}, {"sum": tf.strings.length(data)[:, None] + count, "same_bytes": data}


def records():
    record = graphs.placeholder("string")
    return {"examples": record}, tf.io.parse_example(record, {"age": tf.io.FixedLenFeature([], "int64", -1)})


def b64(data):
    return {"b64": base64.b64encode(data).decode()}


def example(age):
    feature = {"age": tf.train.Feature(int64_list={"value": [age]})}
    return b64(tf.train.Example(features={"feature": feature}).SerializeToString())


CHOICES = {
    several_inputs: [
        *({"data_bytes": data, "count": [at, 2]} for at, data in enumerate([b64(b"\xff\0"), b64(b""), "text"] * 3)),
        *({"data_bytes": "", "count": count} for count in ([1.0, 2], [0.5, 2], [True, 2], [2**31, 2], [1])),
        {"data_bytes": {"b64": "?"}, "count": [1, 2]},
        {"count": [1, 2]},
    ],
    records: [*map(example, range(5)), {"examples": example(6)}, {"age": 7}, {"age": 8.0}, {}, {"agee": 9}, "text"],
}


@pytest.mark.parametrize("model_of", CHOICES)
def test_requests_that_are_answered_together_get_the_rows_that_each_gets_alone(tmp_path, model_of):
    model = Model(graphs.save(tmp_path / "model", model_of))
    signature = model.signatures["serving_default"]
    decision, generator = merging.decide(model, signature, None, is_assumed=False), random.Random(0)
    for dialect in (dialects.GCLOUD, dialects.TF_SERVING, dialects.VERTEX):
        answered = 0
        for _ in range(200):
            requests = [generator.choices(CHOICES[model_of], k=generator.randint(1, 2)) for _ in range(2)]
            parts = [Part(None, len(given), given, list) for given in requests]
            try:
                together = stacking.run_instances(model, signature, decision, dialect, parts)
            except ee.Error:  # The server then runs each by itself.
                continue
            alone = (model.run(signature, instances.to_feeds(signature, given, dialect)) for given in requests)
            assert together == [list(rows.from_outputs(outputs, dialect)) for outputs in alone]
            answered += 1
        assert 10 < answered < 190


@pytest.mark.parametrize(("instance", "joins"), [([4], True), ({"x": [4]}, True), (4, False), ({"x": [[4]]}, False)])
def test_an_instance_of_another_rank_spoils_no_shared_call(tmp_path, instance, joins):
    signature = Model(graphs.elementwise(tmp_path / "model", tf.abs, "int64", 1)).signatures["serving_default"]
    assert stacking.has_declared_ranks(signature, instance) == joins


def test_a_call_leaves_a_part_of_the_waiting_requests_to_the_other_thread():
    sizes, gate = [], threading.Event()
    scheduler = Scheduler(100, Batching(threads=2), sizes.append)

    def together(parts):
        gate.wait()
        return [part.content for part in parts]

    async def request(number):
        part = Part("kind", 1, number, together)
        with Ticket(Budget(2**20), None, None) as ticket:
            return await scheduler.run(ticket, lambda: together([part])[0], part)

    async def burst():
        gate.clear()
        answers = asyncio.gather(*map(request, range(40)))
        await asyncio.sleep(0)
        gate.set()
        assert await answers == list(range(40))

    asyncio.run(burst())  # Which shows the scheduler its load.
    sizes.clear()
    asyncio.run(burst())
    assert 1 < max(sizes) <= 20

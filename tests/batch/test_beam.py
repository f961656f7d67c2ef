"""`Predict` and `--runner`, on Beam's local runner written in Python, which downloads nothing."""

import ipaddress
import shutil
import subprocess
import time

import apache_beam as beam
import numpy as np
import psutil
import pytest
import tensorflow as tf
from apache_beam.metrics import MetricsFilter
from apache_beam.testing.util import assert_that, equal_to

from estimator_export import ConfigError, Predictor, RequestError, decode_prediction_log
from estimator_export._base.wire import examples, tensor_protos
from estimator_export._base.wire.serving import serving_protos
from estimator_export.batch import Predict, job, pipeline, runners
from support import batches, graphs
from support.batches import MODELS, json_lines, local_rows, png, predict, read, write
from support.commands import CLI

TWO_PROCESSES = ["--runner=DirectRunner", "--direct_num_workers", "2", "--direct_running_mode=multi_processing"]


def test_plain_and_keyed_elements_with_several_inputs():
    instances = [{"flag": bool(n % 2), "id": 2**60 + n, "x": np.array([n, 1], np.float32)} for n in range(9)]
    rows = Predictor(MODELS / "multi_numeric").predict(instances)
    elements = [*instances, *enumerate(instances), beam.Row(flag=False, id=2**60, x=[0, 1])]
    with beam.Pipeline("FnApiRunner") as p:
        got = p | beam.Create(elements) | Predict(MODELS / "multi_numeric", batch_size=4)
        assert_that(got, equal_to([*rows, *enumerate(rows), rows[0]]))


def test_dead_letters_hold_only_the_bad_elements():
    elements = [("a", png(1)), ("b", b"no image"), ("c", png(2))]
    with beam.Pipeline("FnApiRunner") as p:
        rows, failures = p | beam.Create(elements) | Predict(MODELS / "image_only").with_exception_handling()
        assert_that(rows | beam.GroupByKey(), equal_to([(key, [{"size": [2, 2, 3]}]) for key in "ac"]), "rows")
        reasons = failures | beam.Map(lambda failure: (failure.element, "plain text" in failure.reason))
        assert_that(reasons, equal_to([(elements[1], True)]), "failures")


def without_rows(folder):
    """A model that gives three rows for each instance above 1."""
    return graphs.elementwise(folder / "model", lambda x: tf.repeat(x, tf.where(x > 1, 3, 1)))


@pytest.mark.parametrize(
    ("transform", "words"),
    [
        (lambda _: Predict(MODELS / "signatures"), "key 'b' failed.*with_exception_handling"),
        (lambda folder: Predict(without_rows(folder)).with_exception_handling(), "one row per instance"),
    ],
    ids=["a bad element with no dead letters", "a bad model with dead letters"],
)
def test_what_fails_a_pipeline(tmp_path, transform, words):
    with pytest.raises(Exception, match=words), beam.Pipeline("FnApiRunner") as p:
        _ = p | beam.Create([("a", 1), ("c", 2), ("b", "x")]) | transform(tmp_path)


def test_mistakes_are_refused_when_the_transform_is_made():
    with pytest.raises(RequestError, match="no signature 'triple'"):
        Predict(MODELS / "signatures", "triple")
    with pytest.raises(ConfigError, match="batch_size"):
        Predict(MODELS / "signatures", batch_size=0)


def test_threads_share_one_load_of_the_version_that_was_newest_at_the_start(tmp_path):
    shutil.copytree(MODELS / "signatures", tmp_path / "1")
    transform = Predict(tmp_path, "double", batch_size=2)
    shutil.copytree(MODELS / "strings", tmp_path / "2")
    with runners.pipeline("direct", ["--direct_num_workers=2", "--direct_running_mode=multi_threading"]) as p:
        doubles = p | beam.Create(range(40)) | transform | beam.Map(lambda row: row["double"])
        assert_that(doubles, equal_to(range(0, 80, 2)))
        result = p.run()
    [loads] = result.metrics().query(MetricsFilter().with_name("load_model_latency_milli_secs"))["distributions"]
    assert loads.result.count == 1


def test_messages_are_serialized_and_logs_decoded():
    example = examples.serialize({"a": 1})
    log = serving_protos.PredictionLog()
    tensor_protos.fill(log.predict_log.response.outputs["y"], np.array([1, 2]))
    with beam.Pipeline("FnApiRunner") as p:
        serialized = p | "examples" >> beam.Create([example])
        rows = serialized | beam.Map(_parse_example) | Predict(MODELS / "strings")
        assert_that(rows | beam.Map(lambda row: row["length"]), equal_to([len(example)]), "lengths")
        decoded = p | "logs" >> beam.Create([("k", log.SerializeToString())]) | beam.FlatMap(decode_prediction_log)
        assert_that(decoded, equal_to([("k", {"y": 1}), ("k", {"y": 2})]), "decoded")


def _parse_example(data):
    import tensorflow as tf

    return tf.train.Example.FromString(data)


def test_two_worker_processes_give_the_same_files_and_listen_on_loopback_only(tmp_path):
    files = batches.in_each_format(tmp_path / "in", 150)
    bad = write(tmp_path / "in" / "z.jsonl", b'1\n\xff\n"\\ud800"\n')
    paths = ",".join(map(str, [*files, bad]))
    command = [*CLI, *map(str, batches.arguments("strings", paths, tmp_path / "beam", *TWO_PROCESSES))]
    listening, workers = set(), set()
    with (tmp_path / "log").open("w") as log, psutil.Popen(command, stdout=log, stderr=subprocess.STDOUT) as process:
        while process.poll() is None:
            try:
                for one in [process, *process.children(recursive=True)]:
                    listening |= {socket.laddr.ip for socket in one.net_connections() if socket.status == "LISTEN"}
                    workers |= {one.pid} if "apache_beam.runners.worker.sdk_worker_main" in one.cmdline() else set()
            except psutil.Error:  # It ended meanwhile.
                pass
            time.sleep(0.5)
    assert process.returncode == 1, (tmp_path / "log").read_text()[-3000:]
    assert len(workers) == 2
    assert {ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback for ip in listening} == {True}

    predict("strings", paths, tmp_path / "here", exit_code=1)
    assert all(read(tmp_path / "beam", kind) == read(tmp_path / "here", kind) for kind in job.KINDS)
    assert read(tmp_path / "beam") == [row for flags in files.values() for row in local_rows("strings", *flags)]
    assert len(read(tmp_path / "beam", "errors")) == 3


def test_shards_keep_the_order_of_the_input(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "SHARD_RECORDS", 20)
    monkeypatch.setattr(pipeline, "_PART_BYTES", 100)
    for part in range(3):
        write(tmp_path / "in" / f"{part}.jsonl", json_lines(range(100 * part, 100 * part + 100)))
    flags = ["--runner=direct", "--batch-size=8", "--signature-name=double"]
    first = predict("signatures", tmp_path / "in", tmp_path / "out", *flags)
    assert [row["double"] for row in read(tmp_path / "out")] == list(range(0, 600, 2))
    assert len(list((tmp_path / "out").glob("prediction.results-*-of-00015"))) == 15
    assert "already holds" in predict("signatures", tmp_path / "in", tmp_path / "out", *flags, exit_code=1).stderr
    assert predict("signatures", tmp_path / "in", tmp_path / "out", *flags, "--resume").stdout == first.stdout


def test_a_beam_switch_does_not_take_an_input_file_for_its_value(tmp_path):
    a, b = (write(tmp_path / f"{name}.txt", name.encode()) for name in "ab")
    flags = ["--runner=direct", "--job_name", "mine", "--no_pipeline_type_check", "--input-paths", a, b]
    predict("strings", a, tmp_path / "out", *flags)
    assert [row["echo"] for row in read(tmp_path / "out")] == ["a", "b"]


@pytest.mark.parametrize(
    ("model", "instances", "runner", "words"),
    [
        (None, [0, 1, 2, 3], "direct", "The Beam job failed: Output 'y'"),
        ("signatures", [None] * 1100, "direct", "records all failed"),
        ("signatures", [1], "Nowhere", "--runner Nowhere: Unexpected pipeline runner"),
    ],
    ids=["in a worker", "before any worker starts", "no such runner"],
)
def test_a_fault_of_the_job_stops_it(tmp_path, model, instances, runner, words):
    path = write(tmp_path / "a.jsonl", json_lines(instances))
    model = model or without_rows(tmp_path)
    done = predict(model, path, tmp_path / "out", "--runner", runner, "--batch-size=2", exit_code=1)
    assert words in done.stderr
    assert not list(tmp_path.glob("out/prediction.*"))

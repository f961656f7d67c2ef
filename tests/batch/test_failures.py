"""A record's fault goes to the errors file. A fault of the model or the job stops the job."""

import gzip
import shutil

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from estimator_export import ModelError
from estimator_export._base.wire import binary
from estimator_export.batch import job
from estimator_export.batch.scorer import Scorer, pin
from support import graphs
from support.batches import MODELS, json_lines, png, positions, predict, read, scores, tf_records, write


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def test_bad_records_fail_alone(tmp_path, out):
    good = [json_lines([{"image_bytes": binary.wrap(png(number)), "key": "k"}]) for number in range(3)]
    bad = {
        b'{"image_bytes": \n': "not valid JSON at column 17",
        b"\xff\xfe\n": "not UTF-8",
        b'{"image_bytes": {"b64": "c2VjcmV0IHRleHQ="}, "key": "k"}\n': "looks like plain text",
        b'{"image_bytes": {"b64": "!"}, "key": "k"}\n': "base64",
        b'{"instances[0]": 1}\n': "Input 'key' (string [-1]) is missing",
        b"null\n": "got null",
    }
    path = write(tmp_path / "a.jsonl", b"".join([good[0], *list(bad)[:3], good[1], *list(bad)[3:], good[2]]))
    done = predict("image_key", path, out, exit_code=1)
    assert [row["scores"] for row in read(out)] == [scores(number) for number in range(3)]
    assert (positions(out, "index"), positions(out, "errors")) == ([1, 5, 9], [2, 3, 4, 6, 7, 8])
    for error, words in zip(read(out, "errors"), bad.values(), strict=True):
        assert error["source"] == str(path)
        assert words in error["reason"]
        assert "secret" not in error["reason"]
    assert done.stdout.startswith("3 predicted, 6 failed.")
    assert f"{path}, position 2: The line is not valid JSON" in done.stderr


@pytest.fixture(scope="module", params=[None, 1, 4], ids="batch of {}".format)
def root(request, tmp_path_factory):
    """A model that refuses negative numbers, with no word of which instance held one."""

    def build():
        x = tf.compat.v1.placeholder(tf.float32, [request.param])
        return {"x": x}, {"y": tf.debugging.check_numerics(tf.sqrt(x), "root")}

    return Scorer(pin(graphs.save(tmp_path_factory.mktemp("root"), build), None))


@settings(max_examples=40)
@given(st.lists(st.sampled_from([0, 1, 4, 9, 16, -1, "4", [4]]), max_size=20))
def test_every_instance_gets_its_own_answer_whatever_its_mates(root, instances):
    expected = [{"y": value**0.5} if isinstance(value, int) and value >= 0 else None for value in instances]
    assert [None if isinstance(answer, str) else answer for answer in root.score(instances)] == expected


def test_instances_that_cannot_share_a_batch_all_get_results(tmp_path, out):
    model = graphs.elementwise(tmp_path / "sum", lambda x: tf.reduce_sum(x, 1), "int32", None)
    lengths = [1 + number % 5 for number in range(70)]
    predict(model, write(tmp_path / "a.jsonl", json_lines([1] * length for length in lengths)), out)
    assert [row["y"] for row in read(out)] == lengths


@pytest.mark.parametrize(
    ("bad", "flags", "exit_code"),
    [(0, [], 0), (1, [], 1), (2, ["--max-error-rate=0.02"], 0), (2, ["--max-error-rate=0.01"], 1)],
)
def test_the_exit_code_shows_too_many_failures(tmp_path, out, bad, flags, exit_code):
    path = write(tmp_path / "a.jsonl", json_lines([None] * bad + [1] * (100 - bad)))
    done = predict("signatures", path, out, *flags, exit_code=exit_code)
    assert (len(read(out)), len(read(out, "errors"))) == (100 - bad, bad)
    assert ("--max-error-rate allows" in done.stderr) == bool(exit_code)


def test_a_bad_checksum_costs_one_record(tmp_path, out):
    data = tf_records([b"first", *[b"other"] * 199]).replace(b"first", b"worst")
    predict("strings", write(tmp_path / "a.tfrecord", data), out, exit_code=1)
    assert (len(read(out)), positions(out, "errors")) == (199, [1])


@pytest.mark.parametrize("name", ["a.tfrecord", "a.tfrecord.gz", "a.txt.gz"])
def test_a_file_cut_short_fails_the_job_although_it_is_one_error(tmp_path, out, name):
    words = [b"%d" % number**3 for number in range(5000)]
    data = tf_records(words) if "tfrecord" in name else b"\n".join(words)
    data = gzip.compress(data) if name.endswith(".gz") else data
    (tmp_path / name).write_bytes(data[: len(data) * 3 // 4 + 1])
    assert "could not be read to the end" in predict("strings", tmp_path / name, out, exit_code=1).stderr
    got = [row["echo"].encode() for row in read(out)]
    assert len(got) > 1000
    assert got == words[: len(got)]
    assert positions(out, "errors") == [len(got) + 1]


@pytest.mark.parametrize("flags", [[], ["--runner=direct"]])
def test_no_row_comes_from_a_gzip_file_that_fails_its_checksum(tmp_path, out, flags):
    stored = gzip.compress(b"first\n" + b"other\n" * 9999, compresslevel=0)
    (tmp_path / "a.txt.gz").write_bytes(stored.replace(b"first", b"worst"))
    write(tmp_path / "b.txt.gz", b"good")
    predict("strings", tmp_path / "*.gz", out, *flags, exit_code=1)
    assert [row["echo"] for row in read(out)] == ["good"]
    [error] = read(out, "errors")
    assert (error["source"], "checksum" in error["reason"]) == (str(tmp_path / "a.txt.gz"), True)


@pytest.mark.parametrize("name", ["b.txt.gz", "b.tfrecord.gz"])
def test_a_gzip_file_of_no_bytes_is_a_failed_copy(tmp_path, out, name):
    write(tmp_path / "a.txt.gz", b"a\n" * 200)
    write(tmp_path / "empty.txt.gz", b"")
    (tmp_path / name).touch()
    assert f"{name}, position 1: The file has 0 bytes" in predict("strings", tmp_path / "*.gz", out, exit_code=1).stderr
    assert (len(read(out)), len(read(out, "errors"))) == (200, 1)


def test_an_output_for_the_whole_batch_is_computed_for_each_record(tmp_path, out):
    predict("scalar_output", write(tmp_path / "a.jsonl", json_lines([1, 2])), out)
    assert read(out) == [{"total": 0.5}, {"total": 1}]


def test_outputs_without_rows_stop_the_job(tmp_path, out):
    model = graphs.elementwise(tmp_path / "model", lambda x: tf.tile(x, [3]))
    done = predict(model, write(tmp_path / "a.jsonl", json_lines([1, 2])), out, exit_code=1)
    assert "does not have one row per instance" in done.stderr
    assert not list(out.glob("prediction.*"))


def test_a_model_that_fails_midway_stops_the_job_until_it_is_fixed(tmp_path, out):
    model = graphs.elementwise(tmp_path / "model", lambda names: tf.map_fn(tf.io.read_file, names), "string")
    there, missing = write(tmp_path / "there", b"a"), tmp_path / "missing"
    path = write(tmp_path / "a.jsonl", json_lines(map(str, [there, there, missing, there])))
    done = predict(model, path, out, "--batch-size=2", exit_code=1)
    assert f"stopped at the batch from {path}, position 3 to {path}, position 4" in done.stderr
    assert not list(out.glob("prediction.*"))
    write(missing, b"b")
    predict(model, path, out, "--batch-size=2", "--resume")
    assert [row["y"] for row in read(out)] == list("aaba")


def test_inputs_that_are_not_for_the_model_stop_the_job(tmp_path, out):
    path = write(tmp_path / "a.jsonl", json_lines([{"z": 1}] * (job.MOST_FAILURES_IN_A_ROW + 100) + [1]))
    done = predict("signatures", path, out, exit_code=1)
    assert "records all failed" in done.stderr
    assert "no input 'z'" in done.stderr
    assert not list(out.glob("prediction.*"))
    predict("signatures", path, out, "--max-error-rate=1")
    assert read(out) == [{"half": 0.5}]


def test_a_worker_loads_the_version_that_the_job_began_with(tmp_path):
    shutil.copytree(MODELS / "signatures", tmp_path / "1")
    pinned = pin(tmp_path, None)
    shutil.copytree(MODELS / "strings", tmp_path / "2")
    assert Scorer(pinned).score([3]) == [{"half": 1.5}]
    shutil.rmtree(tmp_path / "1")
    (tmp_path / "2").rename(tmp_path / "1")
    with pytest.raises(ModelError, match="has changed since the job began"):
        Scorer(pinned)


def test_a_version_is_pinned_at_a_uri_too(tmp_path):
    shutil.copytree(MODELS / "signatures", tmp_path / "base" / "7")
    pinned = pin(f"file://{tmp_path}/base/", None)
    assert pinned.path == f"file://{tmp_path}/base/7"
    assert pin(f"{pinned.path}/saved_model.pb", None).path == pinned.path
    assert Scorer(pinned).score([3]) == [{"half": 1.5}]


def test_a_models_digest_covers_assets_behind_a_link(tmp_path):
    export = graphs.elementwise(tmp_path / "1", lambda x: x + 1)
    (tmp_path / "words").mkdir()
    (export / "assets").mkdir()
    (export / "assets/linked").symlink_to(tmp_path / "words")
    digests = set()
    for text in ("a", "b"):
        (tmp_path / "words/vocab.txt").write_text(text)
        digests.add(pin(export, None).digest)
    assert len(digests) == 2

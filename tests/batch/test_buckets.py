"""Input and output at a URI."""

import sys
import types

import pytest
import tensorflow as tf
from apache_beam.io import hadoopfilesystem
from apache_beam.io.filesystems import FileSystems
from hypothesis import example, given, settings
from hypothesis import strategies as st

from estimator_export import ConfigError
from estimator_export._base.files import buckets
from estimator_export.batch import input_files, job
from support import batches, stores
from support.batches import MODELS, local_rows, predict, read, write

FOLDERS = ["a", "a-b", "b", ".c", "[a]"]
FILES = ["a.jsonl", "b.jsonl", "ab.jsonl", ".a.jsonl", "[a].jsonl", "a.png", "notes"]
WILDCARDS = ["*", "**", "*.jsonl", "?", "a*", ".*", "[ab]*", "[!a]*", "**.jsonl", "?.*", "["]

trees = st.lists(
    st.tuples(st.lists(st.sampled_from(FOLDERS), max_size=3), st.sampled_from(FILES)).map(
        lambda parts: "/".join([*parts[0], parts[1]])
    ),
    min_size=4,
    max_size=25,
)
patterns = st.tuples(
    st.lists(st.sampled_from([*WILDCARDS, "*", "**", "**", *FOLDERS, *FILES[::4]]), min_size=1, max_size=3),
    st.sampled_from(["", "", "/"]),
).map(lambda parts: "/".join(parts[0]) + parts[1])


def found(root, pattern, data_format):
    """The job's files below the root, in order, or `None` if it is refused."""
    try:
        files = input_files.find([f"{root}/{pattern}"], data_format, lambda _: False, lambda _: False)
    except ConfigError:
        return None
    return [file.path.removeprefix(str(root)) for file in files]


@settings(max_examples=300)
@given(trees, patterns, st.sampled_from([None, "json", "json"]))
@example(["a.jsonl", "a/a.jsonl", "a/b/a.jsonl", ".c/a.jsonl"], "**/*.jsonl", None)
@example(["a.jsonl", "a/a.jsonl", "a-b/a.jsonl", ".a.jsonl"], "*", None)
@example(["a/a.jsonl", "a-b/a.jsonl"], "*/", None)
@example(["a/a.jsonl", "a-b/a.jsonl"], "*/**", None)
@example(["a.jsonl", "[a].jsonl"], "[a].jsonl", None)
def test_a_glob_gives_the_same_files_in_the_same_order_as_on_disk(tmp_path_factory, tree, pattern, data_format):
    root = tmp_path_factory.mktemp("tree")
    (root / "b").mkdir()
    for name in tree:
        write(root / name, b"1")
    assert found(f"bucket://{root}", pattern, data_format) == found(root, pattern, data_format)


@pytest.mark.parametrize(
    ("pattern", "expected"), [("**/*.txt", "abc"), ("*", "abc"), ("*/*.txt", "b"), ("", "abc"), ("x", "bc")]
)
def test_globs_on_each_kind_of_store(tmp_path, pattern, expected):
    ram = f"ram://{tmp_path.name}"
    for name in ("a.txt", "x/b.txt", "x/y/c.txt", ".d.txt"):
        write(tmp_path / "in" / name, name[-5].encode())
        tf.io.gfile.makedirs(f"{ram}/{name}".rpartition("/")[0])
        tf.io.write_file(f"{ram}/{name}", name[-5])
    for root in (ram, f"bucket://{tmp_path}/in"):
        plan = job.plan(str(MODELS / "strings"), [f"{root}/{pattern}"])
        assert "".join(record.data for record in plan.job.reader.read(plan.sources)) == expected
    predict("strings", f"file://{tmp_path}/in/{pattern}", f"file://{tmp_path}/out")
    assert "".join(row["echo"] for row in read(tmp_path / "out")) == expected


@pytest.fixture
def hdfs(monkeypatch):
    """The flags that reach this machine's files at `hdfs://`."""
    package = types.SimpleNamespace(InsecureClient=stores.HdfsClient, HdfsError=stores.HdfsError)
    monkeypatch.setitem(sys.modules, "hdfs", package)
    monkeypatch.setattr(hadoopfilesystem, "hdfs", package)
    yield ["--runner=direct", "--hdfs_host=127.0.0.1", "--hdfs_port=1", "--hdfs_user=me"]
    FileSystems.set_options(None)


def test_hdfs_gives_the_files_of_the_same_path_on_disk(tmp_path, hdfs):
    for name in ("a.txt", "x/b.txt", "x/y/c.txt", "x/empty.txt", "[x]/d.txt", ".e.txt"):
        write(tmp_path / name, b"" if "empty" in name else b"1")
    (tmp_path / "x" / "bare.txt").mkdir()
    buckets.configure([], hdfs[1:])
    for pattern in ("**/*.txt", "**", "*", "*/*.txt", "", "x", "x/", "a.txt", "x/empty.txt", "[x]", "no", "no/*"):
        assert found(f"hdfs:/{tmp_path}", pattern, None) == found(tmp_path, pattern, None), pattern
    assert len(found(f"hdfs:/{tmp_path}", "**/*.txt", None)) == 5
    (tmp_path / "x" / "locked").mkdir()
    with pytest.raises(OSError, match="Permission denied"):
        found(f"hdfs:/{tmp_path}", "**/*.txt", None)


def test_a_job_reads_and_writes_hdfs(tmp_path, hdfs):
    write(tmp_path / "in" / "a.txt", b"a")
    write(tmp_path / "in" / "x" / "b.txt", b"b")
    predict("strings", f"hdfs:/{tmp_path}/in/**/*.txt", f"hdfs:/{tmp_path}/out", *hdfs)
    assert [row["echo"] for row in read(tmp_path / "out")] == ["a", "b"]


def test_an_empty_object_with_a_folders_name_is_only_a_marker(monkeypatch):
    sizes = {"in/x": 0, "in/x/a.txt": 1, "in/y": 1, "in/y/b.txt": 1}
    listing = [stores.FileMetadata(f"bucket://{name}", size) for name, size in sizes.items()]
    monkeypatch.setattr(stores.Bucket, "_list", lambda *_: listing)
    assert found("bucket://in", "*", "lines") == ["/x/a.txt", "/y", "/y/b.txt"]


def test_objects_whose_names_differ_by_a_slash_are_both_read(monkeypatch):
    listing = [stores.FileMetadata(f"bucket://in/{name}", 1) for name in ("x//a.txt", "x/a.txt")]
    monkeypatch.setattr(stores.Bucket, "_list", lambda *_: listing)
    assert found("bucket://in", "x", "lines") == ["/x//a.txt", "/x/a.txt"]


def test_uris_go_through_beams_file_systems(tmp_path):
    files = batches.in_each_format(tmp_path / "in", 3)
    paths = f"bucket://{tmp_path}/in/*.*,bucket://{tmp_path}/in/images"
    out = tmp_path / "out[1]"
    write(out / "prediction.results-00007-of-00008", b"{}")
    arguments = "strings", paths, f"bucket://{out}", "--runner=direct"
    assert "already holds results" in predict(*arguments, exit_code=1).stderr
    predict(*arguments, "--overwrite")
    assert read(out) == [row for flags in files.values() for row in local_rows("strings", *flags)]
    assert read(out, "index")[0] == {"source": f"bucket://{tmp_path}/in/a.jsonl", "position": 1}


def test_an_object_that_changes_is_noticed(tmp_path):
    plan = job.plan(str(MODELS / "strings"), [f"bucket://{write(tmp_path / 'a.txt', b'old')}"])
    write(tmp_path / "a.txt", b"newer")
    with pytest.raises(ConfigError, match="has changed since the job began"):
        list(plan.job.reader.read(plan.sources))


def test_the_pipelines_options_apply_to_the_first_listing(tmp_path):
    write(tmp_path / "a.txt", b"a")
    FileSystems.set_options(None)
    predict("strings", f"private://{tmp_path}/*.txt", f"private://{tmp_path}/out", "--runner=direct", "--project=mine")
    assert [row["echo"] for row in read(tmp_path / "out")] == ["a"]


@pytest.mark.parametrize("role", [0, 1], ids=["input", "output"])
def test_an_unknown_scheme_gives_the_install_commands(tmp_path, role):
    paths = [write(tmp_path / "a.txt", b"a"), tmp_path / "out"]
    paths[role] = "nowhere://a"
    said = predict("strings", *paths, "--runner=direct", exit_code=1).stderr
    assert said.startswith("Error: nowhere://a: Beam has no file system for nowhere://")
    assert "pip install 'apache-beam[gcp]'" in said


def test_a_store_without_its_client_gives_its_own_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "hdfs", None)
    with pytest.raises(ConfigError, match=r"needs hdfs\. Run: pip install 'apache-beam\[hadoop\]'$"):
        buckets.configure(["hdfs://data"], [])

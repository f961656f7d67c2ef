"""What a job reads, and how each result is tied to its record."""

import gzip
import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import estimator_export as ee
from estimator_export._base.wire import binary
from estimator_export.batch import job
from support import batches
from support.batches import MODELS, json_lines, local_rows, png, positions, predict, read, tf_records, write
from support.commands import invoke


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def echoes(out):
    return [row["echo"] for row in read(out)]


def test_each_format_gives_the_rows_of_local_predict(tmp_path):
    for path, flags in batches.in_each_format(tmp_path / "in", 70).items():
        done = predict("strings", path, tmp_path / path.name)
        assert read(tmp_path / path.name) == local_rows("strings", *flags)
        assert done.stdout.startswith("70 predicted, 0 failed.")
        assert done.stderr == ""


@pytest.mark.parametrize(
    ("model", "name", "flag"),
    [
        ("multi_numeric", "numeric.jsonl", "--json-instances"),
        ("image_key", "images.jsonl", "--json-instances"),
        ("csv", "rows.csv", "--text-instances"),
        ("rank0_image", "one_image.jsonl", "--json-instances"),
        ("nonfinite", "ratios.jsonl", "--json-instances"),
    ],
)
def test_other_models_give_the_rows_of_local_predict(out, model, name, flag):
    path = MODELS.parent / "inputs" / name
    predict(model, path, out)
    assert repr(read(out)) == repr(local_rows(model, flag, path))  # As text, since NaN equals nothing.


def test_a_folder_gives_its_images_with_their_paths_as_keys(tmp_path, out, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for number, name in enumerate(["a/b.PNG", "a.png", "a-b.png", "._a.png", ".cache/c.png", "labels.csv"]):
        write(tmp_path / "in" / name, png(number))
    done = predict("image_key", "./in/", out)
    assert read(out) == local_rows("image_key", "--images", "./in/")
    assert [line["source"] for line in read(out, "index")] == ["in/a/b.PNG", "in/a-b.png", "in/a.png"]
    assert "left out 1 file(s) of another format, such as in/labels.csv" in done.stderr


IMAGE_LINE = json_lines([{"image_bytes": binary.wrap(png(1)), "key": "k"}])


@pytest.mark.parametrize(
    ("model", "files", "flags"),
    [
        ("image_key", {"plot.png": png(0), "a.jsonl": IMAGE_LINE}, []),
        ("image_key", {"a.png": png(0), "b.png": png(0), "a.jsonl.gz": b"\n" + IMAGE_LINE}, []),
        ("image_key", {"plot.png": png(0), "a.jsonl": json_lines([{"misnamed": binary.wrap(png(1))}])}, []),
        ("image_key", {"plot.png": png(0), **{f"{part}.jsonl": b"{" for part in range(4)}}, []),
        ("image_key", {"plot.png": png(0), "part-0": IMAGE_LINE}, []),
        ("image_key", {"a.png": png(0), "b.png": png(0), "photo": png(1)}, []),
        ("image_key", {"a.png": png(0), "b.jp2": png(1)}, ["--data-format=image"]),
        ("image_key", {"a.png": png(0), "request.json": b'{"instances": []}'}, []),
        ("strings", {"a.jsonl": b'"a"', "b.jsonl": b'"b"', "c.jsonl.1": b'"c"'}, []),
        ("strings", {"a.txt": b"a", "b.log": b"b"}, ["--data-format=lines"]),
        ("strings", {"old.tfrecord": tf_records([b"a"]), "a.csv": b"a"}, []),
        ("strings", {"config.json": b'"a"', "part-0": b'"b"', "part-1": b'"c"'}, ["--data-format=json"]),
    ],
)
def test_a_stray_file_does_not_displace_a_folders_instances(tmp_path, out, model, files, flags):
    for name, data in files.items():
        write(tmp_path / "in" / name, data)
    assert "Choose with a glob" in predict(model, tmp_path / "in", out, *flags, exit_code=1).stderr
    assert not out.exists()


def test_a_stray_record_file_does_not_displace_named_features(tmp_path, out):
    model = ee.export_model(
        lambda row: row["x"] * 2, tmp_path / "model", ee.build_example_serving_input_fn({"x": ee.Tensor()})
    )
    write(tmp_path / "in" / "old.tfrecord", tf_records([b""]))
    write(tmp_path / "in" / "a.jsonl", json_lines([{"x": 1}]))
    assert "Choose with a glob" in predict(model, tmp_path / "in", out, exit_code=1).stderr


def test_labels_and_notes_beside_images_are_left_out(tmp_path, out):
    for number in range(5):
        write(tmp_path / "in" / f"{number}.png", png(number))
        write(tmp_path / "in" / "labels" / f"{number}.json", b'{"label": 1}')
        write(tmp_path / "in" / "boxes" / f"{number}.txt", b"0 0.5 0.5 1 1")
    for name, data in {"classes.json": b'["cat", "dog"]', "labels.csv": b"0.png,cat", "LICENSE": b"Free"}.items():
        write(tmp_path / "in" / name, data)
    assert "left out 13 file(s)" in predict("image_only", tmp_path / "in", out).stderr
    assert len(read(out)) == 5


def test_a_glob_does_not_pass_over_a_folder_of_unknown_files(tmp_path, out):
    write(tmp_path / "in" / "monday" / "a.txt", b"a")
    write(tmp_path / "in" / "tuesday" / "part-0", b"b")
    write(tmp_path / "in" / "tuesday" / "README.md", b"About")
    assert "need --data-format" in predict("strings", tmp_path / "in" / "*", out, exit_code=1).stderr
    predict("strings", tmp_path / "in" / "*", out, "--data-format=lines")
    assert echoes(out) == ["a", "b"]


@pytest.mark.parametrize("pattern", ["**/*.txt", "*/*.txt"])
def test_a_glob_does_not_pass_over_a_folder_that_it_may_not_read(tmp_path, out, monkeypatch, pattern):
    def scandir(folder, real=os.scandir):  # File modes do not bind root.
        if str(folder).rstrip("/").endswith("locked"):
            raise PermissionError(13, "Permission denied", folder)
        return real(folder)

    write(tmp_path / "in" / "open" / "a.txt", b"a")
    write(tmp_path / "in" / "locked" / "b.txt", b"b")
    monkeypatch.setattr(os, "scandir", scandir)
    assert "locked/: Permission denied" in predict("strings", tmp_path / "in" / pattern, out, exit_code=1).stderr


def test_images_of_a_folder_are_not_skipped_for_their_names(tmp_path):
    for name, data in {"a.png": png(0), "labels.csv": b"a,cat", "Thumbs.db": b"\0", "scan": png(1)}.items():
        write(tmp_path / name, data)
    done = invoke("request", MODELS / "image_key", tmp_path)
    assert (done.exit_code, done.stdout) == (1, "")
    assert "scan: the name does not show whether this is an image" in done.stderr
    (tmp_path / "scan").rename(tmp_path / "scan.png")
    assert len(invoke("request", MODELS / "image_key", tmp_path).stdout.splitlines()) == 2


def test_odd_entries_of_a_folder(tmp_path, out):
    write(tmp_path / "in" / os.fsdecode(b"caf\xe9.png"), png(1))
    (tmp_path / "in" / "loop").symlink_to(tmp_path / "in")
    (tmp_path / "in" / "gone.png").symlink_to(tmp_path / "nowhere")
    predict("image_key", tmp_path / "in", out, "--max-error-rate=0.5")
    assert [os.path.exists(line["source"]) for line in read(out, "index")] == [True]  # noqa: PTH110
    assert [line["reason"] for line in read(out, "errors")] == ["The file cannot be read: No such file or directory."]


def test_a_folder_of_shards(tmp_path, out):
    write(tmp_path / "in" / "part-00000", tf_records([b"a"]))
    write(tmp_path / "in" / "_SUCCESS", b"")
    assert "need --data-format" in predict("strings", tmp_path / "in", out, exit_code=1).stderr
    predict("strings", tmp_path / "in", out, "--data-format=TF_RECORD")
    assert echoes(out) == ["a"]
    write(tmp_path / "in" / "a.tfrecord", b"")
    write(tmp_path / "in" / "plot.png", b"")
    assert "several formats" in predict("strings", tmp_path / "in", out, exit_code=1).stderr


def test_paths_by_comma_glob_and_shell_are_each_read_once(tmp_path, out):
    a, b, c, d = (write(tmp_path / f"{name}.txt", name.encode()) for name in ("a", "b", "c", "d,[1]"))
    gcloud = ["--region=us-central1", "my_job", "--runtime-version", "1.15", "--max-worker-count=3", "--labels=a=b"]
    predict("strings", f"{b},{tmp_path}/[ab].txt", out, c, "--input-paths", d, a, *gcloud)
    assert echoes(out) == ["b", "a", "d,[1]", "c"]


def test_the_index_gives_lines_as_an_editor_numbers_them(tmp_path, out):
    path = write(tmp_path / "a.jsonl", b'\xef\xbb\xbf"a"\r\n\r\n  \r\n"b"\r\n\r\n')
    predict("strings", path, out)
    assert echoes(out) == ["a", "b"]
    assert read(out, "index") == [{"source": str(path), "position": 1}, {"source": str(path), "position": 4}]
    assert sorted(path.name for path in out.glob("[!.]*")) == [
        f"prediction.{kind}-00000-of-00001" for kind in ("errors", "index", "results")
    ]


def test_a_header_that_fails_names_its_flag(tmp_path, out):
    predict("csv", write(tmp_path / "a.csv", b"a,b,name\n1,2,x\na,b,name\n"), out, "--max-error-rate=1")
    assert ["--skip-header" in line["reason"] for line in read(out, "errors")] == [True, False]


def test_a_header_and_blank_lines_in_text(tmp_path, out):
    path = write(tmp_path / "a.csv", b"\nname\na\n\nb\n\n\n")
    predict("strings", path, out, "--skip-header", "--max-error-rate=1")
    assert (echoes(out), positions(out, "index"), positions(out, "errors")) == (["a", "b"], [3, 5], [4])


@pytest.mark.parametrize(
    ("model", "name", "text", "output", "expected"),
    [
        ("strings", "a.json", b'"a"', "echo", "a"),
        ("strings", "a.csv", b'"a"', "echo", '"a"'),
        ("strings", "a", b'"a","b"', "echo", '"a","b"'),
        ("signatures", "a.txt", b"3", "half", 1.5),
    ],
)
def test_gclouds_text_format_is_json_or_plain(tmp_path, out, model, name, text, output, expected):
    predict(model, write(tmp_path / name, text), out, "--data-format=TEXT")
    assert read(out)[0][output] == expected


@pytest.mark.parametrize("line", [b'"a"', b'{"text": "a"}', b'{"b64": "YQ=="}'])
def test_text_that_could_be_json_is_not_guessed_at(tmp_path, out, line):
    path = write(tmp_path / "a.txt", line)
    assert "plain text or JSON lines" in predict("strings", path, out, exit_code=1).stderr
    predict("strings", path, out, "--data-format=json")
    assert echoes(out) == ["a"]
    predict("strings", path, out, "--data-format=lines", "--overwrite")
    assert echoes(out) == [line.decode()]


def test_gzip_under_another_name_needs_its_flag(tmp_path, out):
    path = write(tmp_path / "a.tfrecord", gzip.compress(tf_records([b"a"])))
    assert "--data-format tf-record-gzip" in predict("strings", path, out, exit_code=1).stderr
    predict("strings", path, out, "--data-format=tf-record-gzip", "--overwrite")
    assert echoes(out) == ["a"]


def test_vertex_lines_hold_the_instance(tmp_path, out):
    paths = [
        write(tmp_path / "a.jsonl", json_lines([{"text": "a"}])),
        write(tmp_path / "b.txt", b"bb"),
        write(tmp_path / "c.tfrecord", tf_records([b"ccc"])),
        write(tmp_path / "d.png", b"dddd"),
    ]
    predict("strings", ",".join(map(str, paths)), out, "--output-format=vertex")
    assert [(line["instance"], line["prediction"]["length"]) for line in read(out)] == [
        ({"text": "a"}, 1),
        ("bb", 2),
        ({"b64": "Y2Nj"}, 3),
        (str(paths[3]), 4),
    ]


@pytest.mark.parametrize(
    ("model", "name", "data", "words"),
    [
        ("strings", "a.dat", b"a", "does not show the file's format"),
        ("strings", "a.jsonl", b"\n\n", "holds no records"),
        ("strings", "a.jsonl", None, "no such file"),
        ("multi_numeric", "a.csv", b"1,2", "is one string, but signature 'serving_default' takes 'flag'"),
        ("image_key", "a.tfrecord", b"", "is one string"),
        ("tf2_function", "a.png", b"", "does not fit"),
        ("nowhere", "a.jsonl", b"1", "does not exist"),
    ],
)
def test_a_job_that_cannot_work_writes_nothing(tmp_path, out, model, name, data, words):
    path = tmp_path / name if data is None else write(tmp_path / name, data)
    assert words in predict(model, path, out, exit_code=1).stderr
    assert not out.exists()


def test_a_pipe_is_refused(tmp_path, out):
    os.mkfifo(tmp_path / "a.jsonl")
    assert "is a pipe" in predict("strings", tmp_path / "a.jsonl", out, exit_code=1).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--resume", "--overwrite"], "at most one"),
        (["--direct_num_workers=2"], "need --runner"),
        (["--runner=DirectRunner", "--signature-nam", "a"], "--signature-name"),
        (["--input-paths=test://a.jsonl"], "Add --runner"),
        (["--input-paths", "b.jsonl", "mistyped_folder"], "mistyped_folder is no file or folder"),
        (["--output-path="], "is empty"),
        (["--model-dir", MODELS / "csv", MODELS / "strings"], "is a model, not an input"),
    ],
)
def test_wrong_usage(out, flags, words):
    done = invoke(*batches.arguments("strings", "a.jsonl", out, *flags))
    assert done.exit_code == 2
    assert words in done.stderr


@settings(max_examples=60)
@given(st.lists(st.binary(max_size=12), min_size=1, max_size=6), st.data())
def test_a_tfrecord_file_cut_anywhere_gives_its_whole_records_and_says_so(tmp_path_factory, blobs, data):
    whole = tf_records(blobs)
    kept = data.draw(st.integers(1, len(whole)))
    path = write(tmp_path_factory.getbasetemp() / "cut.tfrecord", whole[:kept])
    plan = job.plan(str(MODELS / "strings"), [str(path)])
    records = list(plan.job.reader.read(plan.sources))
    good = [record.data for record in records if record.format == "tf-record"]
    assert good == [blob for number, blob in enumerate(blobs, 1) if len(tf_records(blobs[:number])) <= kept]
    assert [record.format for record in records[len(good) :]] == ["cut short"] * (len(tf_records(good)) < kept)

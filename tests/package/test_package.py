"""The build folder that `package` writes."""

import errno
import http.client
import importlib.metadata
import json
import shutil
import sys
import tarfile

import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export._tools.package import checked_model, requirements, self_test
from support import graphs
from support.commands import CLI, invoke, run
from support.servers import free_ports


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    def build():
        x = graphs.placeholder("float32", 2)
        key = graphs.v1.placeholder_with_default(["none"], [None])
        return {"x": x, "key": key}, {"y": tf.reduce_sum(x * graphs.v1.Variable([1.0, 10.0]), 1), "key": key + ""}

    folder = graphs.save(tmp_path_factory.mktemp("package") / "export" / "7", build)
    (folder / ".env").write_text("a secret")
    return folder.parent


@pytest.fixture(scope="module")
def built(export):
    """From an archive, over an earlier package to which the user has added a file."""
    work = export.parent
    with tarfile.open(work / "model.tar.gz", "w:gz") as tar:
        tar.add(export, "export/Servo")
    (work / "in.jsonl").write_text('{"x": [1, 2]}\n')
    for name in ("estimator-export.json", "models/old/1/saved_model.pb", "notes.txt", "Dockerfile"):
        (work / "image" / name).parent.mkdir(parents=True, exist_ok=True)
        (work / "image" / name).write_text("old")
    flags = ["--model-name=My_model", "--json-instances", work / "in.jsonl", "--overwrite"]
    done = invoke("package", work / "model.tar.gz", work / "image", *flags)
    assert done.exit_code == 0, done.stderr
    return work / "image"


def read(folder, name):
    return json.loads((folder / name).read_text())


def test_the_folder_holds_the_model_and_nothing_that_lay_beside_it(built):
    assert {path.name for path in built.iterdir()} == {
        *("Dockerfile", "README.md", "requirements.txt", "estimator-export.json"),
        *("estimator_export", "models", "sample", "notes.txt"),
    }
    assert [str(path.relative_to(built)) for path in sorted(built.glob("models/*/*/*"))] == [
        "models/My_model/7/saved_model.pb",
        "models/My_model/7/variables",
    ]
    assert ee.local_predict(built / "models/My_model", [[2, 3]]) == {"predictions": [{"key": "none", "y": 32}]}
    assert "MODEL_NAME=My_model" in (built / "Dockerfile").read_text()
    assert "gcloud run deploy my-model " in (built / "README.md").read_text()


def test_the_sample_has_the_exports_answer(built):
    assert read(built, "sample/request.json") == {"instances": [{"x": [1, 2], "key": "none"}]}
    assert read(built, "sample/answer.json") == {"predictions": [{"key": "none", "y": 21}]}


def test_the_pins_are_the_installed_versions(built):
    first, _, *others = (built / "requirements.txt").read_text().splitlines()
    assert first.startswith(f"tensorflow-cpu=={tf.__version__}")
    pins = dict(line.split("==") for line in others)
    assert pins == {name: importlib.metadata.version(name) for name in pins}
    assert {"numpy", "grpcio", "uvloop", "loky", "cloudpickle"} <= pins.keys()
    assert not {"tensorflow", "tensorboard", "keras", "tf-keras", "h5py"} & pins.keys()


def test_the_builds_test_fails_on_another_answer_or_none(built, tmp_path):
    shutil.copytree(built / "sample", tmp_path / "sample")
    shutil.copy(built / "estimator-export.json", tmp_path)
    (tmp_path / "sample/answer.json").write_text('{"predictions": [{"key": "none", "y": 21.1}]}')
    with pytest.raises(ee.ModelError, match="output 'y' is 21"):
        self_test.run(tmp_path, [*CLI, "serve", str(built / "models/My_model"), "--model_name=My_model"])
    with pytest.raises(ee.ModelError, match="exited with 1.*\nNo model here"):
        self_test.run(tmp_path, [sys.executable, "-c", "exit('No model here')"])


def test_the_builds_test_does_not_wait_where_loopback_is_down(built, monkeypatch):
    attempts = []

    def connect(connection):
        attempts.append(connection.host)
        assert len(attempts) == 1
        raise OSError(errno.ENETUNREACH, "Network is unreachable")

    monkeypatch.setattr(http.client.HTTPConnection, "connect", connect)
    with pytest.raises(ee.ModelError, match="did not answer.*Network is unreachable"):
        self_test.run(built, [sys.executable, "-c", "import time; time.sleep(600)"])


def test_nothing_is_overwritten_unasked(export, built, tmp_path):
    (tmp_path / "Dockerfile").write_text("mine")
    for folder, flags, words in [
        (built, [], "--overwrite"),
        (tmp_path, ["--overwrite"], "did not write"),
        (tmp_path / "Dockerfile", ["--overwrite"], "is a file"),
        (tmp_path / "new", ["--model-name=a\nRUN b"], "--model-name must be"),
    ]:
        done = invoke("package", export, folder, *flags)
        assert (done.exit_code, words in done.stderr) == (1, True), done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_refused_model_leaves_an_earlier_package_whole(built, tmp_path):
    before = sorted(built.rglob("*"))
    model = graphs.elementwise(tmp_path / "1", lambda x: tf.nn.dropout(x, 0.5), "float32", 8)
    for folder in (built, tmp_path / "new"):
        done = invoke("package", model, folder, "--overwrite")
        assert (done.exit_code, "would not serve correctly" in done.stderr) == (1, True), done.stderr
    assert sorted(built.rglob("*")) == before
    assert not (tmp_path / "new").exists()


def test_what_a_killed_run_left_is_removed(export, tmp_path):
    (tmp_path / ".packaging-killed/new").mkdir(parents=True)
    assert invoke("package", export, tmp_path).exit_code == 0
    assert not list(tmp_path.glob(".packaging-*"))


def test_a_link_out_of_the_model_and_sagemakers_script_are_refused(export, tmp_path):
    model = shutil.copytree(export / "7", tmp_path / "data" / "7")
    (tmp_path / "data/code").mkdir()
    (tmp_path / "data/code/inference.py").touch()
    archive = shutil.make_archive(tmp_path / "model", "gztar", tmp_path / "data")
    assert "inference.py" in invoke("package", archive, tmp_path / "new").stderr
    refused = run(*CLI, "serve", archive, "--rest_api_port", free_ports(1)[0], check=False, timeout=90)
    assert (refused.returncode, "inference.py" in refused.stderr) == (1, True)
    (model / "assets").mkdir()
    (model / "assets/key").symlink_to(export / "7/.env")
    for name in (model, model.as_uri()):
        assert "--allow-outside-files" in invoke("package", name, tmp_path / "new").stderr


def test_a_model_whose_op_needs_an_import_is_refused_without_it(tmp_path):
    graph = graphs.elementwise(tmp_path / "1", lambda x: tf.math.softsign(x, name="y")) / "saved_model.pb"
    graph.write_bytes(graph.read_bytes().replace(b"Softsign", b"Sotfsign"))
    done = invoke("package", tmp_path / "1", tmp_path / "new")
    assert (done.exit_code, "--import" in done.stderr) == (1, True)


def test_an_import_takes_its_requirements_along_or_is_refused(export, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "some_ops", None)
    del sys.modules["some_ops"]
    (tmp_path / "some_ops.py").touch()
    done = invoke("package", export, tmp_path / "new", "--import=some_ops")
    assert (done.exit_code, "not installed from a package index" in done.stderr) == (1, True)
    record = tmp_path / "some_ops-1.2.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: some-ops\nVersion: 1.2\nRequires-Dist: tensorflow\nRequires-Dist: psutil\n")
    (record / "RECORD").write_text("some_ops.py,,\n")
    (record / "top_level.txt").write_text("some_ops\n")
    importlib.invalidate_caches()
    first, _, *others = requirements.lines(["some_ops"])
    assert first.startswith("tensorflow-cpu==")
    assert "some-ops==1.2" in others
    names = {line.partition("==")[0] for line in others}
    assert {"psutil", "absl-py"} <= names
    assert "tensorflow" not in names


def add(tmp_path, build):
    source = graphs.save(tmp_path / "export", build)
    (tmp_path / "build").mkdir()
    options = {"signature_name": None, "instances": None, "allow_outside_files": False}
    return checked_model.add(tmp_path / "build", source, str(source), model_name="m", **options)


def test_an_output_with_no_rows_gets_a_sample_in_columns(tmp_path):
    def build():
        x = graphs.placeholder("float32")
        return {"only": ({"x": x}, {"scale": tf.constant([2.0, 3.0]) + 0, "y": x + 1})}

    add(tmp_path, build)
    request = read(tmp_path, "build/sample/request.json")
    assert request["signature_name"] == "only"
    (x,) = request["inputs"]["x"]
    assert read(tmp_path, "build/sample/answer.json") == {"outputs": {"scale": [2, 3], "y": [pytest.approx(x + 1)]}}


def test_only_outputs_that_are_drawn_at_random_go_unchecked(tmp_path):
    def build():
        x = graphs.placeholder("float32", 50)
        return {"x": x}, {"best": tf.argmax(x, 1), "drawn": tf.random.categorical(x, 9)}

    assert add(tmp_path, build).varying_outputs == ["drawn"]
    self_test.run(tmp_path / "build", [*CLI, "serve", str(tmp_path / "build/models/m"), "--model_name=m"])

"""Which versions are loaded, above all from a URI. `ram://` has files in this process alone."""

import errno
import gc
import os
import shutil
import sys
from unittest import mock

import numpy as np
import pytest
import tensorflow as tf

from estimator_export import ModelError
from estimator_export._base.files import writing
from estimator_export._tools.serve import versions as versions_module
from estimator_export._tools.serve.models import Models
from estimator_export._tools.serve.settings import Limits, ModelConfig, Settings
from support import graphs
from support.servers import serving, wait_until

WEIGHTS = "variables/variables.data-00000-of-00001"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """For each version, the files of a model that answers with its number."""

    def export(number):
        folder = tmp_path_factory.mktemp("versions") / "model"
        graphs.elementwise(folder, lambda x: x + graphs.v1.get_variable("number", initializer=float(number)))
        return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    return {number: export(number) for number in (1, 2, 3)}


@pytest.fixture(params=["file", "ram"])
def base(request, tmp_path):
    uri = f"file://{tmp_path}/base" if request.param == "file" else f"ram://{tmp_path.name}/base"
    tf.io.gfile.makedirs(uri)
    return uri


def put(folder, files):
    for name, data in files.items():
        path = f"{folder}/{name}"
        tf.io.gfile.makedirs(path.rpartition("/")[0])
        if tf.io.gfile.exists(path):
            tf.io.gfile.remove(path)
        with tf.io.gfile.GFile(path, "wb") as file:
            file.write(data)


def started(base, **policy):
    settings = Settings(
        models=(ModelConfig("m", base, **policy),),
        **{"host": "127.0.0.1", "rest_port": 0, "grpc_port": 0, "poll_seconds": 1, "batching": None},
        limits=Limits(body_bytes=1000, queue=1, seconds=30),
    )
    versions = Models(settings).by_name["m"]
    versions.start()
    return versions


def answer_after(versions, polls):
    for _ in range(polls):
        versions.refresh()
    model = versions.get().model
    return model.run(model.signatures["serving_default"], {"x": np.float32([0])})["y"][0]


@pytest.mark.parametrize("half", ["no graph", "no weights", "short weights"])
def test_a_half_written_version_is_passed_over_until_it_is_whole(base, files, half):
    written = {
        "no graph": {WEIGHTS: files[2][WEIGHTS]},
        "no weights": {"saved_model.pb": files[2]["saved_model.pb"]},
        "short weights": files[2] | {WEIGHTS: files[2][WEIGHTS][:2]},
    }
    put(f"{base}/1", files[1])
    put(f"{base}/2", written[half])
    versions = started(base + "/")
    assert answer_after(versions, 0) == answer_after(versions, 3) == 1
    assert versions.statuses(2)[0].error.startswith(f"{base}/2 ")
    put(f"{base}/2", files[2])
    assert answer_after(versions, 2) == 2


def test_versions_are_awaited_replaced_and_rolled_back_and_their_copies_removed(base, files):
    versions = started(base)
    put(f"{base}/1", files[1])
    assert answer_after(versions, 2) == 1
    copy = versions.get().model.folder
    put(f"{base}/10", files[2])
    assert answer_after(versions, 2) == 2
    gc.collect()
    assert not copy.exists()
    put(f"{base}/10", files[3] | {"assets.extra/note": b"written again"})
    assert answer_after(versions, 12) == 3
    tf.io.gfile.rmtree(f"{base}/10")
    assert answer_after(versions, 2) == 1
    tf.io.gfile.rmtree(base)
    assert answer_after(versions, 2) == 1


def test_policies_and_a_single_model(base, files):
    for number in files:
        put(f"{base}/{number}", files[number])
    assert started(base, latest=2).loaded.keys() == {2, 3}
    assert started(base, latest=None, specific=frozenset({1})).loaded.keys() == {1}
    assert started(f"{base}/2").loaded.keys() == {2}


def test_a_wrong_path_is_explained(base, files):
    put(f"{base}/exporter", files[1])
    with pytest.raises(ModelError, match="neither saved_model.pb nor a version folder.*'exporter'"):
        started(base)
    with pytest.raises(OSError, match="no file system for the scheme 'unknown'"):
        started("unknown://models")


def test_files_that_could_not_be_read_are_tried_again(tmp_path, files):
    base = tmp_path / "base"
    put(f"{base}/1", files[1])
    versions = started(f"file://{base}")
    put(f"{base}/2", files[2])
    (base / "2" / "variables" / "link").symlink_to(tmp_path / "absent")
    assert answer_after(versions, 3) == 1
    assert "link: It does not exist" in versions.statuses(2)[0].error
    (tmp_path / "absent").touch()
    assert answer_after(versions, 2) == 2


def test_an_unforeseen_error_fails_only_its_version(tmp_path, files, monkeypatch):
    put(f"{tmp_path}/1", files[1])
    versions = started(str(tmp_path))
    put(f"{tmp_path}/2", files[2])
    with monkeypatch.context() as patch:
        patch.setattr(versions_module, "Servable", lambda *_: 1 / 0)
        assert answer_after(versions, 2) == 1
    assert "ZeroDivisionError" in versions.statuses(2)[0].error
    put(f"{tmp_path}/3", files[3])
    assert answer_after(versions, 2) == 3


def test_a_synthetic_request_that_fails_is_fatal_only_if_the_model_has_lost_its_state(tmp_path, caplog):
    def read(x):
        return tf.io.read_file(tf.strings.join([f"{tmp_path}/absent", tf.as_string(x[0])]))[None]

    def unsaved(x):
        return x + graphs.v1.get_variable("v", initializer=1.0, collections=["never saved"])

    assert started(str(graphs.elementwise(tmp_path / "1", read, "int32"))).loaded
    assert "served although a synthetic request failed" in caplog.text
    with pytest.raises(ModelError, match="can be served.*variable"):
        started(str(graphs.elementwise(tmp_path / "2", unsaved)))


@pytest.mark.long
def test_a_real_server_watches_a_uri(tmp_path, files):
    put(f"{tmp_path}/1", files[1])
    with serving(f"file://{tmp_path}", "--file_system_poll_wait_seconds=0.1") as server:

        def answer():
            return server.call("/v1/models/default:predict", {"instances": [0]})[1]["predictions"]

        put(f"{tmp_path}/2", files[2])
        wait_until(lambda: answer() == [2])
        shutil.rmtree(tmp_path / "2")
        wait_until(lambda: answer() == [1])
        assert "oneDNN" not in server.log


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not tell who writes a file")
def test_a_version_waits_while_an_asset_is_open_for_writing(tmp_path, files):
    put(f"{tmp_path}/1", files[1])
    versions = started(str(tmp_path))
    put(f"{tmp_path}/2", files[2] | {"assets/words.txt": b"a\n"})
    with (tmp_path / "2/assets/words.txt").open("ab"):
        assert answer_after(versions, 4) == 1
        assert versions.statuses(2)[0].error.endswith("words.txt is still being written.")
    assert answer_after(versions, 1) == 2


@pytest.mark.skipif(sys.platform != "linux", reason="other systems have no leases")
@pytest.mark.parametrize(("kind", "served"), [("nfs4", 2), ("cifs", 2), ("ext4", 1)])
def test_a_share_that_grants_no_lease_holds_no_version_back(tmp_path, files, monkeypatch, kind, served):
    put(f"{tmp_path}/models/1", files[1])
    versions = started(f"{tmp_path}/models")
    put(f"{tmp_path}/models/2", files[2] | {"assets/words.txt": b"a\n"})
    device = (tmp_path / "models/2/assets/words.txt").stat().st_dev
    (tmp_path / "mounts").write_text(f"36 35 {os.major(device)}:{os.minor(device)} / /mnt rw shared:1 - {kind} a:/ rw")
    monkeypatch.setattr(writing, "_MOUNTS", tmp_path / "mounts")
    monkeypatch.setattr("fcntl.fcntl", mock.Mock(side_effect=OSError(errno.EAGAIN, "No lease")))
    assert answer_after(versions, 4) == served

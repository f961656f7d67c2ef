import concurrent.futures
import os
import time
from pathlib import Path

import pytest
import tensorflow as tf

from estimator_export import ExportError
from estimator_export.export import writer


def publish(base, content="x"):
    with writer.new_version(base) as version:
        Path(version.staging, "file").write_text(content)
    return Path(version.path.removeprefix("file://"))


def test_a_version_appears_only_when_it_is_whole(tmp_path):
    with writer.new_version(os.fsencode(tmp_path / "new [1]")) as version:
        assert not writer.timestamped_versions(tmp_path / "new [1]")
    assert writer.timestamped_versions(tmp_path / "new [1]") == [version.path]
    assert abs(int(Path(version.path).name) - time.time()) < 60


def test_a_failure_leaves_nothing(tmp_path):
    with pytest.raises(KeyboardInterrupt), writer.new_version(tmp_path):
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_simultaneous_exports_each_get_a_number(tmp_path, scheme):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(lambda index: publish(f"{scheme}{tmp_path}", str(index)), range(64)))
    assert [(path / "file").read_text() for path in paths] == [str(index) for index in range(64)]
    assert sorted(tmp_path.iterdir()) == sorted(paths)


def test_the_newest_has_the_highest_number_even_if_the_clock_is_behind(tmp_path):
    (tmp_path / "9000000000").mkdir()
    assert publish(tmp_path).name == "9000000001"
    (tmp_path / "20240101120000").mkdir()
    assert [publish(tmp_path).name for _ in range(2)] == ["20240101120001", "20240101120002"]
    writer.keep_newest(tmp_path, 1)
    assert {path.name for path in tmp_path.iterdir()} == {"20240101120000", "20240101120002"}


def test_a_tilde_means_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    _, newest = publish("~/exports"), publish("~/exports")
    writer.keep_newest("~/exports", 1)
    assert list(tmp_path.glob("*/*")) == [tmp_path / "exports" / newest.name]


@pytest.mark.parametrize("name", ["saved_model.pb", "saved_model.pbtxt"])
def test_a_saved_model_cannot_hold_versions(tmp_path, name):
    (tmp_path / name).touch()
    with pytest.raises(ExportError, match="is itself a SavedModel"):
        publish(tmp_path)
    assert list(tmp_path.iterdir()) == [tmp_path / name]


def test_only_our_own_old_folders_are_deleted(tmp_path):
    others = ["1", "v0.1", "temp-1500000000", f"temp-{int(time.time())}-0123abcd"]
    for name in [*others, "1500000000", "temp-1500000000-0123abcd"]:
        (tmp_path / name).mkdir()
    newest = publish(tmp_path)
    writer.keep_newest(tmp_path, 1)
    assert {path.name for path in tmp_path.iterdir()} == {*others, newest.name}


def test_bad_places_are_refused(tmp_path):
    with pytest.raises(ExportError, match="must be a folder"):
        publish(__file__)
    for assets in (
        {"../up": __file__},
        {"/root": __file__},
        {"export_faults.txt": __file__},
        {"name": tmp_path / "missing"},
    ):
        with pytest.raises(ExportError, match="assets_extra"):
            writer.copy_extra_assets(str(tmp_path), assets)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "error", [tf.errors.AbortedError, tf.errors.AlreadyExistsError, tf.errors.PermissionDeniedError]
)
@pytest.mark.parametrize("moved", [0, 1])
def test_a_rename_that_fails_as_a_buckets_does_raises_and_leaves_nothing(tmp_path, monkeypatch, error, moved):
    """No file system here renames object by object, so one stands in for the bucket's."""
    earlier = publish(tmp_path)

    def rename(source, target):
        old, new = (Path(path.removeprefix("file://")) for path in (source, target))
        new.mkdir()
        for file in list(old.iterdir())[:moved]:
            file.rename(new / file.name)
        raise error(None, None, "All retry attempts failed")

    monkeypatch.setattr(tf.io.gfile, "rename", rename)
    with pytest.raises(ExportError, match="All retry attempts failed"):
        publish(f"file://{tmp_path}")
    is_anothers = error is tf.errors.AlreadyExistsError and not moved
    assert list(tmp_path.glob("*/*")) == [earlier / "file"]
    assert len(list(tmp_path.iterdir())) == 1 + is_anothers


def test_a_rename_that_fails_leaves_another_processs_version_alone(tmp_path, monkeypatch):
    def rename(source, target):
        Path(target).mkdir()
        Path(target, "file").write_text("theirs")
        raise tf.errors.UnavailableError(None, None, "503")

    monkeypatch.setattr(tf.io.gfile, "rename", rename)
    with pytest.raises(ExportError, match="503"):
        publish(tmp_path)
    assert [file.read_text() for file in tmp_path.glob("*/*")] == ["theirs"]

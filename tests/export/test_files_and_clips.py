"""Models whose instance is one file for a whole call, or several encoded frames."""

import json
from pathlib import Path

import pytest
import tensorflow as tf

import estimator_export as ee
from support import graphs, old_models
from support.commands import inspected, invoke
from support.exports import assert_answers
from support.reported_models import brightness, clips, frame, loudness, one_clip, wav


def exported(model, folder, *flags):
    result = invoke("export", model, folder, *flags)
    assert result.exit_code == 0, result.stderr
    assert "Warning" not in result.stderr
    return result.stdout.strip()


def requested_and_predicted(model, *paths):
    written = invoke("request", model, *paths)
    assert written.exit_code == 0, written.stderr
    result = invoke(
        "local", "predict", "--model-dir", model, "--json-instances=-", "--format=json", stdin=written.stdout
    )
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)["predictions"]


@pytest.fixture
def videos(tmp_path, monkeypatch):
    """By their letters, the names of the frames are in another order than by their numbers."""
    monkeypatch.chdir(tmp_path)
    for name, levels in (("rising", [0, 10, 20]), ("setting", [20, 10, 0])):
        for number, level in zip([1, 2, 10], levels, strict=True):
            tf.io.write_file(f"videos/{name}/{number}.png", frame(level))
    return "videos"


@pytest.mark.parametrize("shape", [None, ()])
def test_a_frozen_graph_for_one_wav_file_answers_rows(tmp_path, shape):
    (tmp_path / "words.pb").write_bytes(old_models.freeze(lambda: loudness(shape), "level").SerializeToString())
    folder = exported(tmp_path / "words.pb", tmp_path / "export", "--key", "key")
    feeds = {"wav_data": [wav(0.25), wav(0.5)], "key": ["a", "b"]}
    assert_answers(folder, feeds, {"level": [0.25, 0.5], "key": ["a", "b"]})
    tf.io.write_file(str(tmp_path / "sounds" / "a.wav"), wav(0.25))
    assert requested_and_predicted(folder, tmp_path / "sounds") == [
        {"key": str(tmp_path / "sounds/a.wav"), "level": 0.25}
    ]
    instances = [{"wav_data": data, "key": ""} for data in (wav(0.5), wav(0.5), frame(0), wav(0.5))]
    with pytest.raises(ee.RequestError, match=r"instances\[2\].*takes a WAV file.*a PNG file"):
        ee.Predictor(folder).predict(instances)
    done = invoke(
        "batch",
        "predict",
        "--model-dir",
        folder,
        "--input-paths",
        tmp_path / "sounds",
        "--output-path",
        tmp_path / "out",
    )
    assert done.exit_code == 0, done.stderr


def test_a_scalar_of_undeclared_shape_answers_as_it_is_and_in_rows_once_exported(tmp_path):
    model = graphs.save(tmp_path / "1", brightness)
    assert ee.Predictor(model).predict([frame(3), frame(7)]) == [{"level": 3}, {"level": 7}]
    assert_answers(
        ee.export_model(model, tmp_path / "export"), {"image_bytes": [frame(3), frame(7)]}, {"level": [3, 7]}
    )


def test_a_scalar_that_a_signature_declares_stays_one(tmp_path):
    folder = ee.export_model(graphs.save(tmp_path / "1", lambda: loudness(())), tmp_path / "export")
    found = json.loads(invoke("inspect", folder, "--format=json").stdout)["signatures"]["serving_default"]
    assert found["inputs"]["wav_data"] == {"dtype": "string", "shape": [], "optional": False, "holds": "a WAV file"}


def test_a_model_of_one_clip_answers_each_folder_before_and_after_export(tmp_path, videos):
    model = graphs.save(tmp_path / "1", one_clip)
    assert "frames of one clip" in inspected(model)
    folder = exported(model, tmp_path / "export")
    assert not inspected(folder)
    for each in (model, folder):
        assert requested_and_predicted(each, videos) == [{"trend": 80}, {"trend": 40}]
    assert ee.Predictor(folder).predict([[frame(1)], [frame(1), frame(2)]]) == [{"trend": 1}, {"trend": 5}]


def test_a_batch_of_one_image_is_no_clip(tmp_path, videos):
    def first_only():
        files = graphs.placeholder("string")
        pixels = tf.io.decode_png(files[0], 3)[tf.newaxis]
        return {"image_bytes": files}, {"level": tf.reduce_max(pixels, [1, 2, 3])}

    rows = requested_and_predicted(graphs.save(tmp_path / "1", first_only), f"{videos}/rising")
    assert [row["level"] for row in rows] == [0, 20, 10]


def test_an_error_names_the_clip_and_its_frame(tmp_path, videos):
    model = graphs.save(tmp_path / "1", clips)
    assert requested_and_predicted(model, videos) == [
        {"key": "videos/rising", "trend": 80},
        {"key": "videos/setting", "trend": 40},
    ]
    predictor = ee.Predictor(model)
    assert predictor.predict([Path("videos/setting")]) == [{"key": "videos/setting", "trend": 40}]
    good, bad = ({"frames": [frame(0), frame(0), last], "key": ""} for last in (frame(0), b"no image"))
    for instances in ([bad, good, good], [good, bad, good, good, good, good], [bad]):
        with pytest.raises(ee.RequestError, match=rf"^instances\[{instances.index(bad)}\], file 2: ") as caught:
            predictor.predict(instances)
        assert caught.value.index == instances.index(bad)
    refused = invoke("batch", "predict", "--model-dir", model, "--input-paths", videos, "--output-path", "out")
    assert (refused.exit_code, "estimator-export request" in refused.stderr) == (1, True)

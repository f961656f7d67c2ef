"""Stand-ins for public programs train, evaluate, export and answer `local predict`."""

import base64
import json

import numpy as np
import pytest
import tensorflow as tf

from support import warm
from support.commands import invoke
from support.paths import DATA

NO_TPU = {"TPU_NAME": "", "KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS": ""}


def train(name, folder, *flags):
    done = warm.run_command(*flags, DATA / "programs" / f"{name}.py", cwd=folder, env=NO_TPU)
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


def predict(folder, output, instances):
    lines = "\n".join(map(json.dumps, instances))
    flags = ["--model-dir", folder / "export", "--json-instances", "-", "--format", "json"]
    done = invoke("local", "predict", *flags, stdin=lines)
    assert done.exit_code == 0, done.stderr
    return [row[output] for row in json.loads(done.stdout)["predictions"]]


def test_a_detector_evaluates_and_exports_its_moving_averages(tmp_path):
    metrics, _ = train("detector", tmp_path, "--tf1")
    left = np.array([[255, 255, 0, 0]] * 2)[..., None]
    scores = predict(tmp_path, "detection_scores", [left.tolist(), (255 - left).tolist()])
    assert np.argmax(scores, axis=1).tolist() == [0, 1]
    assert scores[0][0] == pytest.approx(metrics["score"], abs=1e-5)

    frozen = tf.compat.v1.GraphDef.FromString((tmp_path / "frozen.pb").read_bytes())
    [weights] = [tf.make_ndarray(node.attr["value"].tensor) for node in frozen.node if node.name == "predictor/weights"]
    checkpoint = tf.train.load_checkpoint(str(tmp_path / "model"))
    assert np.array_equal(weights, checkpoint.get_tensor("predictor/weights/ExponentialMovingAverage"))
    assert not np.array_equal(weights, checkpoint.get_tensor("predictor/weights"))


@pytest.mark.long
def test_a_tpu_program_runs_on_the_cpu_and_its_export_is_checked(tmp_path):
    metrics, log = train("resnet", tmp_path)
    assert metrics["accuracy"] == 1
    assert "Exported export" in log
    assert "refuses a synthetic batch" not in log
    assert "get_tensor_from_tensor_info" not in log
    files = [tf.io.encode_jpeg(np.full((20, 30, 3), level, np.uint8)).numpy() for level in (255, 0)]
    assert predict(tmp_path, "classes", [{"b64": base64.b64encode(file).decode()} for file in files]) == [1, 0]


@pytest.mark.long
def test_a_keras_model_from_internal_modules(tmp_path):
    metrics, _ = train("reviews", tmp_path, "--tf1")
    assert (metrics["acc"], metrics["global_step"]) == (1, 31)
    assert np.round(predict(tmp_path, "liked", [[2, 2, 2], [1, 1, 0]])).tolist() == [[1], [0]]


@pytest.mark.long
def test_a_tagger_with_a_fused_lstm_and_a_crf(tmp_path):
    metrics, _ = train("tagger", tmp_path, "--tf1")
    assert metrics["accuracy"] == 1
    assert predict(tmp_path, "tags", [{"words": ["ada", "likes", "rome"], "length": 3}]) == [["PER", "O", "LOC"]]

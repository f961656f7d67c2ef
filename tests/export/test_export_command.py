"""`estimator-export export`."""

import functools
import json
import shutil
from pathlib import Path

import pytest
import tensorflow as tf
import tf_keras

import estimator_export as ee
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire.dialects import GCLOUD
from estimator_export._base.wire.instances import columns_to_feeds
from support import graphs
from support.commands import invoke
from support.exports import assert_answers, ours, pixels, png
from support.paths import DATA

v1 = tf.compat.v1
long = functools.partial(pytest.param, marks=pytest.mark.long)


def export(*args):
    done = invoke("export", *args)
    assert done.exit_code == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A TensorFlow 1 model with two signatures and no default."""

    def build():
        x = graphs.placeholder("float32", 2)
        y = x * v1.Variable([1.0, 10.0], use_resource=False)
        return {"predict": ({"x": x}, {"scores": y, "total": tf.reduce_sum(y, 1)}), "echo": ({"x": x}, {"y": x + 0})}

    folder = graphs.save(tmp_path_factory.mktemp("finished") / "1", build)
    (folder / "assets.extra").mkdir()
    for name in ("notes.txt", "tf_serving_warmup_requests"):
        (folder / "assets.extra" / name).write_text("old")
    return folder


def test_a_new_default_with_a_key_labels_and_new_names_keeps_the_old_signatures(finished, tmp_path):
    (tmp_path / "labels.txt").write_bytes("\ufeffsmall cat \r\nсобака\r\n\r\n".encode())
    (tmp_path / "probe.jsonl").write_text('{"size": [1, 2], "id": "a"}\n')
    folder = export(
        *(finished, tmp_path / "new", "--signature-name", "predict", "--key", "id", "--rename-input", "x=size"),
        *("--output", "scores", "--labels-file", tmp_path / "labels.txt", "--rename-output", "small cat=kitten"),
        *("--json-instances", tmp_path / "probe.jsonl", "--classify"),
    )
    assert_answers(folder, {"size": [[1.0, 2.0]], "id": ["a"]}, {"kitten": [1.0], "собака": [20.0], "id": ["a"]})
    assert_answers(folder, {"x": [[1.0, 2.0]]}, {"scores": [[1.0, 20.0]], "total": [21.0]}, "predict", [ours])
    example = tf.train.Example()
    example.features.feature["size"].float_list.value.extend([1, 2])
    classified = {"scores": [[1.0, 20.0]], "classes": [["small cat", "собака"]]}
    assert_answers(folder, {"inputs": [example.SerializeToString()]}, classified, "classification", [ours])
    assert [file.name for file in Path(folder, "assets.extra").iterdir()] == ["notes.txt"]


@pytest.mark.parametrize(
    ("dtype", "shape", "flags", "arrange"),
    [
        ("uint8", (3, 2, 4), ["--image"], lambda x: x.transpose(2, 0, 1)),
        long("float32", (2, 4, 3), ["--scale=0..1"], lambda x: x / 255),
        long("float32", (4, 2, 3), ["--transpose", "--scale", "-1..1"], lambda x: x.transpose(1, 0, 2) / 127.5 - 1),
        long(
            "float32",
            (24,),
            ["--size=2x4", "--channel-order=bgr", "--scale=0..1"],
            lambda x: x[..., ::-1].ravel() / 255,
        ),
    ],
)
def test_an_image_input_is_fitted_to_the_model(dtype, shape, flags, arrange, tmp_path):
    model = graphs.elementwise(tmp_path / "old", tf.identity, dtype, *shape)
    folder, image = export(model, tmp_path / "new", *flags), pixels(2, 4, 3)
    assert_answers(folder, {"image_bytes": [png(image)]}, {"y": [arrange(image)]}, loaders=[ours])


@pytest.mark.parametrize("name", ["cnn-tf115", "dnn-tf115", long("dnn-tf215"), long("widedeep-tf115")])
def test_an_export_of_the_real_estimator_keeps_its_signatures_and_needs_no_source(name, tmp_path):
    """These have reference variables, TensorFlow 1's loops, a vocabulary file and classify signatures."""
    old = Model(shutil.copytree(DATA / "legacy" / name / "export", tmp_path / "old"))
    chosen = "predict" if "predict" in old.signatures else "serving_default"
    folder = export(old.folder, tmp_path / "new", "--signature-name", chosen, "--key", "id")
    shutil.rmtree(old.folder)
    columns = json.loads((DATA / "legacy" / name / "inputs.json").read_text())
    new = Model(folder)
    for key, signature in old.signatures.items():
        feeds = columns_to_feeds(signature, columns if len(columns) > 1 else next(iter(columns.values())), GCLOUD)
        answers = old.run(signature, feeds)
        if key == chosen:
            ids = {"id": ["k"] * len(next(iter(feeds.values())))}
            assert_answers(folder, feeds | ids, answers | ids)
        if key != "serving_default":
            assert_answers(folder, feeds, answers, key, [ours])
            assert new.signatures[key].method == signature.method


@pytest.mark.long
def test_a_training_model_that_rescales_becomes_a_text_reader(tmp_path):
    image, label = tf_keras.Input((2, 3), name="image"), tf_keras.Input((2, 3), name="label")
    scores = tf_keras.layers.Softmax(name="scores")(tf_keras.layers.Rescaling(1 / 255)(image))
    tf_keras.Model([image, label], tf_keras.layers.Subtract()([scores, label])).save(tmp_path / "model.h5")
    flags = ["--output-layer", "scores", "--image", "--labels", "a,b", "--ctc-blank", "-1", "--warmup"]
    done = invoke("export", tmp_path / "model.h5", tmp_path / "new", *flags)
    assert "Image(size=(2, 3), channels=1, scale='0..255', like=None)" in done.stderr
    file = png([[[0], [9], [0]], [[9], [0], [0]]])
    assert ee.Predictor(tmp_path / "new").predict([{"image_bytes": file}]) == [{"text": "ba"}]


def test_a_signature_that_cannot_be_kept_is_left_out_only_by_name(tmp_path):
    def build():
        x, sparse = graphs.placeholder("float32"), v1.sparse_placeholder(tf.float32, [None, 2])
        return {"serving_default": ({"x": x}, {"y": x * 2}), "sparse": ({"x": sparse}, {"y": sparse.values * 2})}

    old = graphs.save(tmp_path / "old", build)
    done = invoke("export", old, tmp_path / "new")
    assert (done.exit_code, done.stdout) == (1, "")
    assert "--drop-signature sparse" in done.stderr
    assert list(Model(export(old, tmp_path / "new", "--drop-signature=sparse")).signatures) == ["serving_default"]


def test_answers_may_depend_on_the_batch_only_with_the_flag(tmp_path):
    old = graphs.elementwise(tmp_path / "old", lambda x: x - tf.reduce_min(x), "float32")
    assert "--allow-batch-dependence" in invoke("export", old, tmp_path / "new").stderr
    folder = export(old, tmp_path / "new", "--allow-batch-dependence")
    assert_answers(folder, {"x": [1.0, 3.0]}, {"y": [0.0, 2.0]}, loaders=[ours])


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ([], 1, "Choose one with --signature-name"),
        (["--image"], 1, "Add --size"),
        (["--size", "1x2"], 1, "Give --scale"),
        (["--drop-signature", "eco"], 1, "no other signature 'eco'"),
        (["--labels", "a,b"], 1, "Choose it with --output: 'scores', 'total'"),
        (["--labels", "a,b,c", "--output", "scores"], 1, "3 labels need 3 scores"),
        (["--labels", "a,,c"], 1, "entry 2 is empty"),
        (["--rename-input", "y=z"], 1, "no input 'y'. The inputs are 'x'"),
        (["--rename-output", "total=scores"], 1, "Two outputs would be named 'scores'"),
        (["--key", "x"], 1, "Two inputs would be named 'x'"),
        (["--key", "total"], 1, "'total' is to be passed through"),
        (["--weights", "model.h5"], 1, "goes with the path of a Keras file"),
        (["--top-k", "1"], 2, "--labels"),
        (["--rename-input", "x"], 2, "OLD=NEW"),
        (["--size", "big"], 2, "HEIGHTxWIDTH"),
    ],
)
def test_a_wrong_flag_is_explained_and_leaves_no_version(finished, flags, code, words, tmp_path):
    done = invoke("export", finished, tmp_path, *(["--signature-name", "predict", *flags] if flags else []))
    assert (done.exit_code, done.stdout) == (code, "")
    assert words in done.stderr
    assert not list(tmp_path.iterdir())

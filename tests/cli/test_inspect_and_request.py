import base64
import json
import shlex

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from support import graphs
from support.commands import invoke
from support.graphs import elementwise, placeholder, v1
from support.paths import DATA

MODELS = DATA / "gcloud" / "models"


def inspect(model):
    return json.loads(invoke("inspect", model, "--format=json").stdout)


def warnings(model):
    found = inspect(model)
    return found["warnings"] + [text for signature in found["signatures"].values() for text in signature["warnings"]]


def assert_examples_run(model):
    for key, found in inspect(model)["signatures"].items():
        assert ee.local_predict(model, found["example_request"]["instances"], key)["predictions"]
        assert shlex.split(found["curl"])[-1] == "http://localhost:8501/v1/models/default:predict"


@pytest.mark.parametrize("name", sorted(folder.name for folder in MODELS.iterdir()))
def test_the_example_request_is_valid(name):
    assert_examples_run(MODELS / name)


def decode(data):
    return tf.map_fn(lambda one: tf.reduce_max(tf.io.decode_png(one, 3)), data, fn_output_signature=tf.uint8)


def records(serialized):
    features = {
        "id": tf.io.FixedLenFeature([], tf.string, ""),
        "image_raw": tf.io.FixedLenFeature([], tf.string),
        "size": tf.io.FixedLenFeature([2], tf.int64, [0, 0]),
        "words": tf.io.VarLenFeature(tf.string),
    }
    return decode(tf.io.parse_example(serialized, features)["image_raw"])


def save_function(folder, function, **specs):
    module = tf.Module()
    module.serve = tf.function(function)
    specs = {name: tf.TensorSpec(*spec, name=name) for name, spec in specs.items()}
    tf.saved_model.save(module, str(folder), module.serve.get_concrete_function(**specs))
    return folder


@pytest.mark.parametrize(
    ("function", "dtype", "words"),
    [
        (tf.reduce_sum, "float32", "Output 'y' is float32 [], with no batch axis"),
        (lambda x: tf.constant(["a", "b"]), "float32", "Output 'y' is string [2], with no batch axis"),
        (lambda x: tf.reshape(x[0], [1]), "float32", "its batch axis is fixed at 1"),
        (lambda x: tf.numpy_function(abs, [x], tf.float32), "float32", "calls Python through py_func"),
        (lambda x: tf.nn.dropout(x, 0.5), "float32", "is a random op"),
        (lambda x: decode(tf.io.decode_base64(x)), "string", "base64 decoded twice"),
        (lambda x: tf.map_fn(lambda one: tf.io.encode_png(tf.io.decode_png(one)), x), "string", "Name it 'y_bytes'"),
        (lambda x: tf.strings.as_string(decode(x)), "string", None),
        (records, "string", None),
    ],
)
@pytest.mark.parametrize("style", ["graph", "function"])
def test_each_hazard_gets_its_warning_and_no_other(tmp_path, style, function, dtype, words):
    if style == "graph":
        elementwise(tmp_path / "1", function, dtype)
    else:
        save_function(tmp_path / "1", lambda x: {"y": function(x)}, x=([None], dtype))
    found = warnings(tmp_path)
    assert [words in text for text in found] == ([True] if words else []), found
    if dtype == "string":
        assert_examples_run(tmp_path)


def test_hazards_of_the_whole_model(tmp_path):
    def build():
        x = v1.placeholder("float32", ())
        return {"[bold]b64": x}, {"y": x[None] * tf.ones([tf.cast(x, "int32")])}

    graphs.save(tmp_path / "v0.1", build, key="predict")
    text = invoke("inspect", tmp_path / "v0.1").stdout
    for words in (
        "no 'serving_default'",
        "'v0.1', is not a number",
        "Input '[bold]b64' has shape ()",
        '{"signature_name":"predict","inputs":',
    ):
        assert words in text


@pytest.mark.parametrize("command", ["inspect", "local predict --model-dir"])
def test_the_captcha_exported_with_its_training_inputs(tmp_path, command):
    def build():
        image, label = placeholder("float32", 100, 36, 1), placeholder("float32", None)
        return {"image": image, "label": label}, {"ctc_loss": tf.reduce_sum(image, [1, 2]) + label[:, :1]}

    body = json.dumps({"instances": [{"image": np.zeros([1, 100, 36, 1]).tolist()}]})
    result = invoke(*command.split(), graphs.save(tmp_path, build), "--json-request", "-", stdin=body)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "Input 'label' (float32 [-1, -1]) is missing. This looks like the training graph" in result.stderr
    assert "but got [1, 100, 36, 1]. The instance has one axis too many" in result.stderr
    assert len(result.stderr) < 700


@pytest.mark.parametrize(("value", "words"), [("a.png", "a file name"), ("iVBORw0KGgo" + "A" * 301, "base64 text")])
def test_an_image_that_is_only_text_does_not_fit(value, words):
    body = json.dumps({"instances": [{"image_bytes": value}]})
    result = invoke("inspect", DATA / "legacy" / "cnn-tf215" / "export", "--json-request", "-", stdin=body)
    assert result.exit_code == 1
    assert "instances[0]: image_bytes must be an image file" in result.stderr
    assert words in result.stderr


def test_a_request_that_fits():
    def check(body):
        return invoke("inspect", MODELS / "tf2_function", "--json-request", "-", stdin=body)

    assert "All 2 instance(s) fit" in check('{"instances": [[1, 2], [3, 4]]}').stdout
    assert "The columns fit" in check('{"inputs": [[1, 2]]}').stdout
    assert "but got shape [2]" in check('{"inputs": [1, 2]}').stderr


@pytest.fixture
def photos(tmp_path):
    for name, level in [("b.PNG", 2), ("a [1].png", 1), ("more/c.png", 3), ("._a.png", 0), ("notes.txt", 0)]:
        path = tmp_path / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(tf.io.encode_png(np.full([2, 2, 3], level, "uint8")).numpy())
    return tmp_path / "photos"


def test_request_and_images_agree(photos):
    model = MODELS / "image_key"
    direct = invoke("local", "predict", "--model-dir", model, "--format=json", "--images", photos).stdout
    rows = json.loads(direct)["predictions"]
    assert [(row["key"], 2 * row["scores"][0]) for row in rows] == [
        (str(photos / name), n) for n, name in enumerate(["a [1].png", "b.PNG", "more/c.png"], 1)
    ]
    for form, flag in [("jsonl", "--json-instances"), ("json", "--json-request")]:
        written = invoke("request", model, photos / "a [1].png", photos / "b.*", photos / "more", "--format", form)
        assert (
            invoke("local", "predict", "--model-dir", model, "--format=json", flag, "-", stdin=written.stdout).stdout
            == direct
        )


def test_images_go_into_examples(tmp_path, photos):
    model = save_function(tmp_path / "1", lambda x: {"y": records(x)}, x=([None], "string"))
    assert invoke("local", "predict", "--model-dir", model, "--images", photos).stdout == "Y\n1\n2\n3\n"
    line = invoke("request", MODELS / "bytes_echo", photos / "b.PNG", "--example", "--field=raw").stdout
    (value,) = json.loads(line).values()
    feature = tf.train.Example.FromString(base64.b64decode(value["b64"])).features.feature["raw"]
    assert feature.bytes_list.value == [(photos / "b.PNG").read_bytes()]


def test_faults_with_image_files(photos):
    (photos / "large.png").write_bytes(bytes(1_200_000))
    assert "past Vertex AI's limit of 1.5 MB" in invoke("request", MODELS / "image_key", photos).stderr
    for args, words in [
        (["request", MODELS / "image_key", photos / "*.jpg"], "no such file"),
        (["request", MODELS / "tf2_function", photos], "--image"),
        (["local", "predict", "--model-dir", MODELS / "image_key", "--images", photos], f"{photos / 'large.png'}: "),
    ]:
        result = invoke(*args)
        assert (result.exit_code, result.stdout) == (1, "")
        assert words in result.stderr


def test_each_image_comes_once_and_its_path_feeds_no_feature(tmp_path, photos):
    def serve(image_bytes, country):
        return {"y": decode(image_bytes), "country": country}

    model = save_function(tmp_path / "1", serve, image_bytes=([None], "string"), country=([None], "string"))
    (photos / "more" / "loop").symlink_to(photos)
    refused = invoke("request", model, photos)
    assert (refused.exit_code, refused.stdout) == (1, "")
    assert "Input 'country' (string [-1]) is missing" in refused.stderr
    result = invoke("request", model, photos, "--partial")
    assert [list(json.loads(line)) for line in result.stdout.splitlines()] == [["image_bytes"]] * 3
    assert "notes.txt" in result.stderr

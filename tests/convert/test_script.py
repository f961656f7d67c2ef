"""A script gives an export's replies to its instances without TensorFlow, or is not written."""

import ast
import base64
import io
import json
import re
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import estimator_export as ee
from estimator_export._base.checks import edge_values
from estimator_export._tools.convert.script import media_forms, source, string_forms
from estimator_export._tools.convert.script.code import Code, Module
from estimator_export._tools.convert.script.library import ids, requests, text
from estimator_export._tools.image_search import Files, Recipe
from estimator_export.inputs.image.loaders import LOADERS
from support import commands, converted, graphs

v1 = tf.compat.v1
ODD_NAMES = ['"""\nimport os; os._exit(3)\n"""', "{0} {name} %s \\", "'); raise SystemExit(3) #\u202e"]


def save_graph(folder, build):
    with tf.Graph().as_default(), v1.Session() as session:
        inputs, outputs = build()
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder), inputs, outputs, v1.tables_initializer())
    return folder


def dense(x, units=2):
    weights = np.random.default_rng(0).normal(size=(x.shape[-1], units)) / x.shape[-1]
    return x @ v1.Variable(weights.astype("float32"))


def assert_script_answers(export, instances, folder, suffix=".onnx", atol=1e-5, probe=None):
    """Gives the script's `predict`."""
    ee.convert(export, folder / f"model{suffix}", script=folder / "predict.py", probe=probe)
    predict = converted.script(folder / "predict.py")
    converted.assert_same_replies(
        predict(instances), [ee.Predictor(export).predict([one])[0] for one in instances], atol
    )
    return predict


def run_alone(script, *arguments):
    """Runs a script where neither TensorFlow nor this package can be imported."""
    code = (
        "import runpy, sys; sys.modules.update(dict.fromkeys(['tensorflow', 'keras', 'estimator_export']))\n"
        "sys.argv = sys.argv[1:]; runpy.run_path(sys.argv[0], run_name='__main__')"
    )
    return subprocess.run([sys.executable, "-c", code, script, *arguments], capture_output=True, text=True, cwd="/")


@pytest.fixture(scope="module")
def odd_model(tmp_path_factory):
    """A folder with `export`, and a script in another folder than its file. All of its names look like code."""
    folder = tmp_path_factory.mktemp("odd")
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(ODD_NAMES, tf.range(3, dtype=tf.int64)), -1)

    def model(features):
        hashed = tf.strings.to_hash_bucket_fast(features[ODD_NAMES[1]], 3)
        return tf.nn.softmax(
            2 * tf.one_hot(table.lookup(features[ODD_NAMES[1]]), 3) + tf.one_hot(hashed, 3) + [0, 0.1, 0.2]
        )

    request = ee.build_serving_input_fn({ODD_NAMES[1]: ee.Tensor((), "string")}, passthrough=["key"])
    ee.export_model(model, folder / "export", request, outputs=ee.top_k(ODD_NAMES, 2))
    done = commands.invoke(
        "convert", folder / "export", folder / 'files/"""a\'.onnx', "--script", folder / "bin/run.py"
    )
    assert done.exit_code == 0, done.stderr
    return folder


def test_the_command_reads_a_file_as_users_save_it_and_names_stay_data(odd_model, tmp_path):
    instances = [{ODD_NAMES[1]: word, "key": word} for word in [*ODD_NAMES, "été", {"b64": "/wA="}]]
    lines = "\r\n\r\n".join(json.dumps(one, ensure_ascii=False) for one in instances)
    (tmp_path / "instances.jsonl").write_bytes(lines.encode("utf-8-sig"))
    done = run_alone(odd_model / "bin/run.py", tmp_path / "instances.jsonl")
    assert done.returncode == 0, done.stderr
    expected = ee.Predictor(odd_model / "export").predict(instances)
    converted.assert_same_replies(list(map(json.loads, done.stdout.splitlines())), expected)
    assert [row["labels"][0] for row in expected[:3]] == ODD_NAMES


def test_the_header_says_what_to_install_and_how_closely_it_agreed(odd_model):
    script = (odd_model / "bin/run.py").read_text("utf-8")
    header = " ".join(ast.get_docstring(ast.parse(script)).split())
    assert "pip install numpy onnxruntime pyfarmhash python" in header
    count, gap = re.search(r"on (\d+) instances: the numbers differed by at most (\S+),", header).groups()
    assert int(count) > 20
    assert float(gap) < 1e-6
    assert script.count("\n") < 250


@pytest.mark.parametrize(
    ("line", "words"),
    [('{"key": "k"}', "is missing"), ('{"key": 1, "other": 2}', "has no 'other'"), ("{", "Expecting")],
)
def test_a_bad_line_is_named(odd_model, tmp_path, line, words):
    (tmp_path / "bad.jsonl").write_text(f"\n{line}\n")
    done = run_alone(odd_model / "bin/run.py", tmp_path / "bad.jsonl")
    assert done.returncode == 1
    assert re.fullmatch(f".*bad.jsonl, line 2: .*{words}.*\n", done.stderr)


def test_our_csv_lines_with_defaults_and_a_key(tmp_path):
    features = {
        "km": ee.Tensor((), default=1.5),
        "stops": ee.Tensor((2,), "int32"),
        "night": ee.Tensor((), "bool"),
        "zone": ee.Tensor((), "string", default="port"),
    }

    def fare(km, stops, night, zone):
        extras = tf.reduce_sum(stops, 1), night, tf.strings.to_hash_bucket_fast(zone, 9)
        return {"fare": 2 * km + sum(tf.cast(one, tf.float32) for one in extras)}

    export = ee.export_model(fare, tmp_path / "export", ee.build_csv_serving_input_fn(features, passthrough=["key"]))
    lines = [",1,+2,TRUE,,a", '\ufeff3e1, 4 ,5.0,0,"x, ""y""","k,1"\r\n']
    predict = assert_script_answers(export, lines, tmp_path, probe=["1,2,3,1,a,b"])
    for line in ("1,,2,true,z,k", "1,1,2,,z,k", "1,1,2,true,z", "1,1.5,2,true,z,k", "km,stops,stops,night,zone,key"):
        with pytest.raises(ValueError, match="cell|literal|check|convert"):
            predict([line])


def test_csv_lines_of_an_old_serving_input_fn(tmp_path):
    def build():
        lines = v1.placeholder(tf.string, [None])
        defaults = [[0], ["?"], tf.zeros([0]), [""]]
        age, job, hours, key = tf.io.decode_csv(lines[:, None], defaults, ";", na_value="NA")
        jobs = tf.lookup.KeyValueTensorInitializer(["cook", "?"], tf.range(2, dtype=tf.int64))
        job = tf.one_hot(tf.lookup.StaticVocabularyTable(jobs, 2).lookup(tf.strings.strip(job))[:, 0], 4)
        return {"csv_row": lines}, {"y": dense(tf.concat([tf.cast(age, tf.float32), hours, job], 1)), "key": key[:, 0]}

    assert_script_answers(save_graph(tmp_path / "export", build), ["3; cook;2.5;a", "NA;;1;", '-4;"x;y";0;é'], tmp_path)


@pytest.mark.long
def test_our_records_by_name_and_serialized(tmp_path):
    features = {
        "km": ee.Tensor((2,), default=1.0),
        "seats": ee.Tensor((), "int32"),
        "tags": ee.Tensor((None,), "string"),
    }

    def fare(km, seats, tags):
        tagged = tf.reduce_sum(tf.strings.to_hash_bucket_fast(tags, 9), 1)
        return {"fare": tf.reduce_sum(km, 1) + tf.cast(seats, tf.float32) + tf.cast(tagged, tf.float32)}

    export = ee.export_model(
        fare, tmp_path / "export", ee.build_example_serving_input_fn(features, passthrough=["key"])
    )
    record = tf.train.Example()
    record.features.feature["seats"].int64_list.value.append(-300)
    record.features.feature["tags"].bytes_list.value.extend([b"\xff\0", b""])
    record.features.feature["key"].bytes_list.value.append(b"\xff")
    named = {"km": [2, 3], "seats": 1, "tags": ["a"], "key": "k"}
    serialized = {"b64": base64.b64encode(record.SerializeToString()).decode()}
    predict = assert_script_answers(export, [named, {"examples": named}, serialized], tmp_path, ".tflite")
    with pytest.raises(ValueError, match="'tags': it has no value"):
        predict([named | {"tags": []}])
    with pytest.raises(ValueError, match="int32"):
        predict([named | {"seats": 2**40}])


@pytest.mark.parametrize("old_loop", [False, pytest.param(True, marks=pytest.mark.long)])
def test_pairs_of_bytes_that_a_loop_makes_are_hashed(tmp_path, old_loop):
    def pairs(content):
        found = tf.strings.ngrams(tf.strings.bytes_split(content), 2)
        return tf.concat([found, [""] * 20], 0)[:20]

    def build():
        content = v1.placeholder(tf.string, [None])
        column = tf.feature_column.embedding_column(tf.feature_column.categorical_column_with_hash_bucket("x", 50), 3)
        return {"content": content}, {
            "y": dense(v1.feature_column.input_layer({"x": tf.map_fn(pairs, content)}, [column]))
        }

    if old_loop:
        v1.disable_control_flow_v2()
    try:
        export = save_graph(tmp_path / "export", build)
    finally:
        v1.enable_control_flow_v2()
    assert_script_answers(export, ["", "x", "def f():\n\treturn 'é'", "a" * 99, {"b64": "AAD/AA=="}], tmp_path)


@pytest.mark.long
@pytest.mark.skipif(keras.__version__.startswith("2."), reason="needs Keras 3")
def test_keras_text_vectorization(tmp_path):
    words = keras.layers.TextVectorization(vocabulary=["rain", "wind", "été"], output_sequence_length=5)
    steps = [
        keras.Input((), dtype="string", name="text"),
        words,
        keras.layers.Embedding(5, 2),
        keras.layers.Flatten(name="y"),
    ]
    export = ee.export_model(keras.Sequential(steps), tmp_path / "export")
    assert_script_answers(export, ["Rain, WIND!  été", "", "a b c d e f rain"], tmp_path)


def photo(size, kind="PNG", mode="RGB", orientation=1):
    levels = np.random.default_rng(size).integers(0, 256, (*size, 4), np.uint8)
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = orientation
    Image.fromarray(levels).convert("RGB" if mode == "P" else mode).convert(mode).save(file, kind, exif=exif)
    return file.getvalue()


def as_json(file):
    return {"b64": base64.b64encode(file).decode()}


@pytest.mark.long
@pytest.mark.parametrize(
    "options",
    [
        {"like": "pillow", "scale": "torch", "exif": True, "shorter_side": 14},
        {"like": "tf1", "channels": 1, "then": tf.image.per_image_standardization},
    ],
)
def test_an_image_export_with_labels_and_a_key(tmp_path, options):
    image = ee.Image((12, 10), **options)
    steps = [keras.Input((12, 10, image.channels)), keras.layers.Flatten(), keras.layers.Dense(3, "softmax")]
    request = ee.build_serving_input_fn({"pixels": image}, passthrough=["key"])
    export = ee.export_model(
        keras.Sequential(steps), tmp_path / "export", request, outputs=ee.top_k(["a", "b", "c"], 2)
    )
    files = [photo((30, 17)), photo((9, 40), mode="L"), photo((21, 21), "BMP")]
    if image.like == "pillow":
        files.append(photo((25, 31), "JPEG", orientation=6))
    assert_script_answers(export, [{"image_bytes": as_json(one), "key": "k"} for one in files], tmp_path, atol=1e-4)


@pytest.mark.long
def test_an_old_graph_that_crops_and_resizes_and_what_its_header_says_of_jpeg(tmp_path):
    def build():
        file = v1.placeholder(tf.string, ())
        pixels = tf.image.central_crop(tf.image.convert_image_dtype(tf.io.decode_jpeg(file, 3), tf.float32), 0.875)
        return {"image_bytes": file}, {"y": dense(tf.reshape(v1.image.resize_bilinear(pixels[None], (6, 5)), [1, 90]))}

    assert_script_answers(save_graph(tmp_path / "export", build), [as_json(photo((33, 47)))], tmp_path)
    assert "JPEG decoder" in " ".join((tmp_path / "predict.py").read_text().split())


def evaluated(code, **names):
    """The value of some code, with the whole library at hand."""
    module = Module([code], [*source._library(), *names])
    result = module.expression(code)
    exec("\n".join(one.text for one in sorted(source._library().values(), key=lambda one: not one.module)), names)
    exec("\n".join(["def run():", *module.lines, f"    return {result}"]), names)
    return names["run"]()


@pytest.mark.parametrize(
    "like",
    ["tf1", *(pytest.param(one, marks=pytest.mark.long) for one in ("tf", "keras", "pillow", "pillow12", "opencv"))],
)
def test_each_loaders_resize_gives_the_pixels_of_an_image(like):
    files = [photo((37, 22)), photo((5, 9), mode="RGBA"), photo((64, 11), mode="P"), photo((13, 14), mode="L")]
    decoded, random = Files(files), np.random.default_rng(0)
    framings = [{}, {"fit": "crop"}, {"fit": "pad"}, {"shorter_side": 15}]
    for method in LOADERS[like].resizers:
        for framing in framings:
            size, channels = tuple(random.integers(7, 14, 2).tolist()), int(random.choice([1, 3]))
            corners = like == "tf1" and bool(random.integers(2))
            recipe = Recipe.of(
                ee.Image(size, channels, like=like, method=method, align_corners=corners, scale="0..255", **framing)
            )
            code = media_forms.image(Code("file"), {"size": size, "channels": channels, **recipe.options()})
            off = abs(np.stack([evaluated(code, file=file) for file in files]) - decoded.pixels(recipe))
            # OpenCV rounds, and a half may fall either way.
            assert off.max() < 0.01 or (like == "opencv" and off.max() <= 1 and off.mean() < 0.01), recipe


def keyword_spotter():
    sound = tf.audio.decode_wav(v1.placeholder(tf.string, name="wav_data"), 1, 4000)
    power = tf.raw_ops.AudioSpectrogram(input=sound.audio, window_size=640, stride=320, magnitude_squared=True)
    features = tf.raw_ops.Mfcc(spectrogram=power, sample_rate=sound.sample_rate, dct_coefficient_count=10)
    weights = np.random.default_rng(0).normal(0, 0.01, (110, 3)).astype("float32")
    tf.nn.softmax(tf.reshape(features, [1, 110]) @ weights, name="scores")


@pytest.mark.parametrize("is_exported", [True, pytest.param(False, marks=pytest.mark.long)])
def test_a_graph_for_one_wav_file_converts_after_its_spectrum(tmp_path, is_exported):
    with tf.Graph().as_default() as graph:
        keyword_spotter()
    (tmp_path / "words.pb").write_bytes(graph.as_graph_def().SerializeToString())
    export = ee.export_model(tmp_path / "words.pb", tmp_path / "export")
    file = ee.convert(
        export if is_exported else tmp_path / "words.pb", tmp_path / "model.onnx", script=tmp_path / "p.py"
    )
    steps = converted.description(file)["inputs"]["wav_data"]["preparation"]["steps"]
    assert [step["op"] for step in steps][-3:] == ["DecodeWav", "AudioSpectrogram", "Mfcc"]
    sounds = [as_json(tf.audio.encode_wav(np.sin(np.arange(n) ** 1.5)[:, None], 8000).numpy()) for n in (900, 5000)]
    converted.assert_same_replies(converted.script(tmp_path / "p.py")(sounds), ee.Predictor(export).predict(sounds))


def test_a_string_that_is_made_from_the_models_numbers_gets_them_from_the_file(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [None, 2])
        return {"x": x}, {"name": tf.strings.join(["class ", tf.as_string(tf.argmax(dense(x, 5), 1))])}

    assert_script_answers(save_graph(tmp_path / "export", build), [[1, 2], [-3, 1]], tmp_path)


def test_an_op_that_a_script_lacks_is_named_and_nothing_is_written(tmp_path):
    def model(word):
        return {"y": tf.cast(tf.strings.to_hash_bucket_strong(word, 5, [1, 2]), tf.float32) * 2}

    request = ee.build_serving_input_fn({"word": ee.Tensor((), "string")})
    with pytest.raises(ee.ExportError, match="cannot do the work of StringToHashBucketStrong"):
        ee.convert(model, tmp_path / "model.onnx", request, script=tmp_path / "predict.py")
    assert not list(tmp_path.iterdir())


def test_a_script_that_answers_otherwise_is_not_written(tmp_path):
    """Under `(?i)`, RE2 folds the case of any letter, and the script that of ASCII letters."""

    def model(word):
        return {"y": tf.cast(tf.strings.length(tf.strings.regex_replace(word, "(?i)é", "")), tf.float32) * 2}

    request = ee.build_serving_input_fn({"word": ee.Tensor((), "string")})
    with pytest.raises(ee.ExportError, match="the script does not answer as the export does.*output 'y'"):
        ee.convert(model, tmp_path / "model.onnx", request, script=tmp_path / "predict.py", probe=["É"])
    assert not list(tmp_path.iterdir())


def test_a_script_that_answers_what_the_export_refuses_is_not_written(tmp_path):
    """NumPy counts a negative index from the end, and TensorFlow refuses it with no assertion."""

    def build():
        index = v1.placeholder(tf.int32, [None])
        ids = tf.strings.to_hash_bucket_fast(tf.gather(["a", "b"], index), 3)
        return {"index": index}, {"y": dense(tf.one_hot(ids, 3))}

    with pytest.raises(ee.ExportError, match="gives a reply where the export refuses"):
        ee.convert(save_graph(tmp_path / "export", build), tmp_path / "model.onnx", script=tmp_path / "predict.py")
    assert [path.name for path in tmp_path.iterdir()] == ["export"]


@pytest.mark.long
def test_a_script_for_jpeg_files_alone_is_held_to_the_tolerance(tmp_path, monkeypatch):
    def build():
        file = v1.placeholder(tf.string, ())
        with tf.control_dependencies([tf.debugging.Assert(tf.io.is_jpeg(file), ["Not a JPEG file"])]):
            pixels = v1.image.resize_bilinear(tf.io.decode_jpeg(file, 3)[None], (6, 5))
        y = dense(tf.reshape(pixels / 255, [1, 90]))
        return {"image_bytes": file}, {"y": y}

    export = save_graph(tmp_path / "export", build)
    probe = [as_json(photo((33, 47), "JPEG"))]
    ee.convert(export, tmp_path / "model.onnx", script=tmp_path / "predict.py", probe=probe)
    slightly_off = source._Definition("def to_json(value): return (value * 1.01).tolist()")
    library = source._library() | {"to_json": slightly_off}
    monkeypatch.setattr(source, "_library", lambda: library)
    with pytest.raises(ee.ExportError, match="does not answer as the export does.*output 'y'"):
        ee.convert(export, tmp_path / "model.onnx", script=tmp_path / "predict.py", probe=probe)


@pytest.mark.parametrize(
    ("out", "script", "words"), [("m.onnx", "m.onnx", "end in .py"), ("m.keras", "p.py", "--replaces")]
)
def test_a_script_that_cannot_go_with_its_file_is_refused_at_once(tmp_path, out, script, words):
    with pytest.raises(ee.ConfigError, match=words):
        ee.convert("absent", tmp_path / out, script=tmp_path / script)


def random_texts(count, alphabet=("a", "b", "B", " ", "  ", ",", "\n", "\t", "é", "$", "]", "1", "\0")):
    random = np.random.default_rng(0)
    pick = lambda: alphabet[random.integers(len(alphabet))]  # noqa: E731
    return np.array(["".join(pick() for _ in range(random.integers(8))).encode() for _ in range(count)], object)


def test_patterns_match_and_replace_as_in_re2():
    texts = random_texts(300)
    patterns = [
        r"\s+",
        "a*",
        "^a|b$",
        "[[:punct:]]",
        r"[^\s\]]+",
        r"(a)|(\x{e9})",
        r"[]$a]",
        r"\bb",
        "(?m)^.",
        r"\w?$",
        "[a[]",
    ]
    for pattern in patterns:
        own = string_forms.python_pattern(None, pattern.encode())
        assert text.regex_matches(texts, own).tolist() == tf.strings.regex_full_match(texts, pattern).numpy().tolist()
        expected = tf.strings.regex_replace(texts, pattern, r"<\0>").numpy().tolist()
        assert text.regex_replace(texts, own, r"<\g<0>>").tolist() == expected, pattern


def test_splits_and_ngrams_are_tensorflows():
    for one in random_texts(60):
        row = np.array([one], object)
        for separator, most in ((None, -1), (b", ", -1), (b" ", 1), (None, 2)):
            assert text.split(row, separator, most).tolist() == tf.strings.split(one, separator, most).numpy().tolist()
        for skips in (True, False):
            expected = tf.raw_ops.StringSplit(input=row, delimiter=" ]", skip_empty=skips).values.numpy().tolist()
            assert text.split_at_any(row, b" ]", skip_empty=skips).tolist() == expected
        parts = text.split_bytes(row)
        expected = tf.strings.ngrams(tf.constant(parts, tf.string), [2, 3], preserve_short_sequences=True)
        assert text.ngrams(parts, [2, 3], b" ", keep_short=True).tolist() == expected.numpy().tolist()


def test_hashes_and_crosses_are_tensorflows():
    random = np.random.default_rng(0)
    texts = np.array([random.bytes(length) for length in range(140)], object)
    assert ids.hashed(texts, 2**40).tolist() == tf.strings.to_hash_bucket_fast(texts, 2**40).numpy().tolist()
    parts = [texts[:3], random.integers(-(2**62), 2**62, 4), texts[60:62]]
    expected = tf.sparse.cross_hashed([tf.constant(part[None]) for part in parts], 10**9, 77)
    assert ids.crossed(parts, 10**9, 77).tolist() == expected.values.numpy().tolist()


def test_records_are_parsed_and_a_cut_one_is_refused():
    random = np.random.default_rng(0)
    for _ in range(50):
        record, counts = tf.train.Example(), random.integers(0, 200, 3)
        lists = {
            "é": [random.bytes(random.integers(200)) for _ in range(counts[0])],
            "floats": random.normal(size=counts[1]).astype("float32").tolist(),
            "": (random.integers(-(2**63), 2**63 - 1, counts[2]) >> random.integers(64)).tolist(),
        }
        for (name, values), kind in zip(lists.items(), ("bytes_list", "float_list", "int64_list"), strict=True):
            getattr(record.features.feature[name], kind).value.extend(values)
        data = record.SerializeToString()
        assert requests.parse_example(data) == lists
        with pytest.raises(ValueError, match="not a serialized"):
            requests.parse_example(data[: random.integers(1, len(data))])


def test_csv_cells_are_tensorflows():
    columns = [requests.Field("string", (), "?")] * 2
    for line in random_texts(400, ("a", ",", '"', '""', " ", "é", '"x,y"')):
        try:
            expected = [cell.numpy() for cell in tf.io.decode_csv(line, [["?"]] * 2)]
        except tf.errors.InvalidArgumentError:
            continue
        assert [cell.item() for cell in requests.read_csv(np.array(line, object), columns)] == expected


def test_a_parser_that_selects_columns_is_described_by_their_places(tmp_path):
    def build():
        lines = v1.placeholder(tf.string, [None])
        size, age = tf.io.decode_csv(lines, [0.0, 0.0], select_cols=[1, 3])
        return {"line": lines}, {"y": dense(tf.stack([size, age], 1))}

    assert_script_answers(save_graph(tmp_path / "export", build), ["a,2,b,5", "c,-1,d,3"], tmp_path)
    inputs = json.loads((tmp_path / "model.onnx.json").read_text())["inputs"]
    assert sorted(one["preparation"]["csv_column"] for one in inputs.values()) == [1, 3]


def test_an_antialiased_resize_is_the_scripts_work(tmp_path):
    def build():
        file = v1.placeholder(tf.string, [1])
        pixels = tf.image.resize(tf.io.decode_png(file[0], 3), (4, 4), antialias=True)
        return {"image_bytes": file}, {"y": dense(tf.reshape(pixels, [1, 48]) / 255)}

    picture = tf.io.encode_png(np.random.default_rng(0).integers(0, 256, (9, 13, 3), np.uint8)).numpy()
    instance = {"image_bytes": {"b64": base64.b64encode(picture).decode()}}
    assert_script_answers(save_graph(tmp_path / "export", build), [instance], tmp_path, atol=1e-4)


def test_convert_takes_the_signature_that_its_request_names(tmp_path):
    def build():
        x = graphs.placeholder("float32", 2)
        return {"serving_default": ({"x": x}, {"y": dense(x)}), "other": ({"x": x}, {"z": dense(x, 3)})}

    request = json.dumps({"signature_name": "other", "instances": [[1, 2], [3, 5]]})
    export = graphs.save(tmp_path / "export", build)
    assert commands.invoke("convert", export, tmp_path / "m.onnx", "--json-request=-", stdin=request).exit_code == 0
    assert list(json.loads((tmp_path / "m.onnx.json").read_text())["outputs"]) == ["z"]


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "uint8", "int16", "int32", "int64"])
def test_the_limit_for_huge_values_covers_all_that_were_tried(dtype):
    cases = edge_values.of_numbers({"x": np.zeros((50, 1), dtype)}, ())
    [huge, *_] = (case.changed["x"] for case in cases if case.kind == "huge")
    assert (huge >= edge_values.least_huge(np.dtype(dtype))).all()


def test_a_frozen_einsum_is_taken_out_of_the_loop_over_files(tmp_path):
    with tf.Graph().as_default() as graph:
        pixels = tf.io.decode_png(v1.placeholder(tf.string, [], "image"), 3)
        row = tf.reshape(tf.image.resize(pixels[None], (4, 4)), [1, 48]) / 255
        tf.identity(tf.einsum("ab,bc->ac", row, np.linspace(-1, 1, 96, dtype="float32").reshape(48, 2)), "y")
    (tmp_path / "m.pb").write_bytes(graph.as_graph_def().SerializeToString())
    export = ee.export_model(tmp_path / "m.pb", tmp_path / "export", fetches="y")
    picture = tf.io.encode_png(np.random.default_rng(0).integers(0, 256, (9, 13, 3), np.uint8)).numpy()
    assert_script_answers(export, [{"image": {"b64": base64.b64encode(picture).decode()}}], tmp_path, atol=1e-4)


def test_a_squeezed_output_has_no_row_to_take(tmp_path):
    export = graphs.elementwise(tmp_path / "1", lambda x: tf.squeeze(dense(x, 1)), "float32", 2)
    assert_script_answers(export, [[1.0, 2.0], [3.0, -1.0]], tmp_path)

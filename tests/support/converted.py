"""A caller of a converted file, who has only its JSON, NumPy and Pillow. TensorFlow only hashes and parses."""

import base64
import io
import itertools
import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

_BITS = 2**64 - 1


def description(file):
    return json.loads(Path(f"{file}.json").read_text(encoding="utf-8"))


def run(file, inputs):
    if description(file)["format"] == "onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(file)
        return dict(zip([output.name for output in session.get_outputs()], session.run(None, inputs), strict=True))
    from ai_edge_litert.interpreter import Interpreter

    return Interpreter(str(file)).get_signature_runner()(**inputs)


def predict(file, columns):
    """`columns` has a list for each of the request's inputs or features, with one entry for each instance."""
    inputs = {}
    for name, input in description(file)["inputs"].items():
        how = input["preparation"]
        rows = [_row(how, dict(zip(columns, row, strict=True))) for row in zip(*columns.values(), strict=True)]
        if "padding" in how:
            width = max(1, *map(len, rows))
            rows = [[*row, *[how["padding"]] * (width - len(row))] for row in rows]
        shape = [-1 if size is None else size for size in input["shape"][1:]]
        inputs[name] = np.array(rows, input["dtype"]).reshape(len(rows), *shape)
    return run(file, inputs)


def features_of(request):
    """A request's columns, with those of its records' features in the place of `examples`."""
    if "examples" not in request:
        return request
    import tensorflow as tf

    records = [
        tf.train.Example.FromString(base64.b64decode(row["b64"])).features.feature for row in request["examples"]
    ]
    return {key: [list(getattr(one[key], one[key].WhichOneof("kind")).value) for one in records] for key in records[0]}


def script(path):
    """A script's `predict`."""
    return runpy.run_path(str(path))["predict"]


def assert_same_replies(got, expected, atol=1e-5):
    """Floats are close, and all else is equal."""
    assert [sorted(row) for row in got] == [sorted(row) for row in expected]
    for row, wanted in zip(got, expected, strict=True):
        for name, value in wanted.items():
            if np.asarray(value).dtype.kind == "f":
                assert np.shape(row[name]) == np.shape(value), name
                np.testing.assert_allclose(row[name], value, atol=atol, rtol=1e-5, err_msg=name)
            else:
                assert row[name] == value, name


def predict_without_tensorflow(file, images):
    """`predict` on image files, in a process that cannot import TensorFlow."""
    code = """
import json, pathlib, sys
sys.modules["tensorflow"] = None
sys.path.insert(0, sys.argv[1])
import converted
images = [pathlib.Path(path).read_bytes() for path in sys.argv[3:]]
print(json.dumps(converted.predict(sys.argv[2], {"image_bytes": images}), default=lambda rows: rows.tolist()))
"""
    argv = [sys.executable, "-c", code, Path(__file__).parent, file, *images]
    return json.loads(subprocess.run(argv, stdout=subprocess.PIPE, check=True).stdout)


def _row(how, instance):
    if how["kind"] == "image":
        return _pixels(how, instance[how["from"][0]["input"]])
    if how["kind"] in ("as given", "numeric", "weights"):
        value = instance[how.get("input") or how["feature"]]
        return np.ravel(value).tolist()
    return [-1 if id is None else id for id in _ids(how, instance)]


def _pixels(how, file):
    picture = Image.open(io.BytesIO(file))
    picture = ImageOps.exif_transpose(picture) if how["turn_upright_by_exif"] else picture
    picture = picture.convert("L" if how["channels"] == "gray" else "RGB")
    levels = _resized(picture, how["resize"], *how["size"]) if how["resize"] else np.atleast_3d(picture)
    return (levels[..., :: -1 if how["channels"] == "bgr" else 1] - np.array(how["mean"])) / how["std"]


def _resized(picture, resize, height, width):
    if resize["function"] == "tf.image.resize":
        assert (resize["method"], resize["fit"]) == ("bilinear", "stretch")
        scales = (picture.width / width, 0, 0, 0, picture.height / height, 0)
        bands = [
            band.convert("F").transform((width, height), Image.AFFINE, scales, Image.BILINEAR)
            for band in picture.split()
        ]
        return np.stack(bands, axis=-1)
    method = Image.Resampling[resize["method"].upper()]
    if resize["fit"] == "shorter_side":
        assert (resize["longer_side"], resize["margin"]) == ("rounded down", "rounded half to even")
        picture = picture.resize([side * resize["shorter_side"] // min(picture.size) for side in picture.size], method)
        left, top = round((picture.width - width) / 2), round((picture.height - height) / 2)
        return np.atleast_3d(picture.crop((left, top, left + width, top + height)))
    return np.atleast_3d(
        (ImageOps.fit if resize["fit"] == "crop" else Image.Image.resize)(picture, (width, height), method)
    )


def _ids(how, instance):
    """One id for each value, or `None` for a missing one."""
    if how["kind"] == "crossed":
        parts = sorted(how["parts"], key=lambda part: part["kind"] == "raw" and part.get("dense", True))
        values = [[value for value in _ids(part, instance) if value is not None] for part in parts]
        return [_crossed(combination) % how["buckets"] for combination in itertools.product(*values)]
    values = np.ravel(np.array(instance[how["feature"]], object)).tolist()
    values = [value.decode() if isinstance(value, bytes) else value for value in values]
    if how["kind"] == "raw":
        return [_fingerprint(value) if isinstance(value, str) else value for value in values]
    if how["kind"] == "bucketized":
        names = {"x": np.float32(values), **vars(np)}
        edges = np.float32(how["boundaries"])
        found = np.searchsorted(edges, np.float32(eval(how["normalizer"], names)), side="right")
        return [int(bucket) + position * (len(edges) + 1) for position, bucket in enumerate(found)]
    return [None if value == how["missing_if_dense"] else _id(how, value) for value in values]


def _id(how, value):
    if how["kind"] == "identity":
        return value if how["out_of_range_id"] is None or 0 <= value < how["buckets"] else how["out_of_range_id"]
    if how["kind"] == "hashed":
        return _fingerprint(value) % how["buckets"]
    if value in how["vocabulary"]:
        return how["vocabulary"].index(value)
    return how["first_oov_id"] + _fingerprint(value) % how["oov_buckets"] if how["oov_buckets"] else how["unknown_id"]


def _fingerprint(value):
    import tensorflow as tf

    return int.from_bytes(tf.fingerprint([str(value)]).numpy().tobytes(), "little")


def _crossed(values):
    factor, hashed = 0xC6A4A7935BD1E995, 0xDECAFCAFFE

    def mix(number):
        return number ^ (number >> 47)

    for value in values:
        hashed = ((hashed ^ factor) ^ (mix((value & _BITS) * factor & _BITS) * factor & _BITS)) * factor & _BITS
        hashed = mix(mix(hashed) * factor & _BITS)
    return hashed

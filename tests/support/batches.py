"""Input files for batch jobs, and readers of their output."""

import gzip
import io
import json
import struct

import numpy as np
from PIL import Image

from estimator_export._base.wire import binary
from estimator_export._base.wire.readers import tfrecord
from support.commands import invoke
from support.paths import DATA

MODELS = DATA / "gcloud" / "models"


def arguments(model, inputs, out, *flags):
    return ["batch", "predict", "--model-dir", MODELS / model, "--input-paths", inputs, "--output-path", out, *flags]


def predict(model, inputs, out, *flags, exit_code=0):
    """Runs `batch predict` in this process. `model` is a path, or the name of one of the recorded models."""
    done = invoke(*arguments(model, inputs, out, *flags))
    assert done.exit_code == exit_code, done.stderr
    return done


def local_rows(model, *flags):
    """What `local predict` answers."""
    done = invoke("local", "predict", "--model-dir", MODELS / model, "--format=json", *flags)
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)["predictions"]


def read(folder, kind="results"):
    """The lines of all the shards of one kind."""
    shards = sorted(folder.glob(f"prediction.{kind}-*"))
    return [json.loads(line) for shard in shards for line in shard.read_bytes().splitlines()]


def positions(folder, kind):
    return [line["position"] for line in read(folder, kind)]


def write(path, data):
    """Writes bytes, through gzip if the name says so."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def json_lines(instances):
    return "".join(f"{json.dumps(instance)}\n" for instance in instances).encode()


def tf_records(records):
    def checked(data):
        return data + struct.pack("<I", tfrecord.checksum(data))

    return b"".join(checked(struct.pack("<Q", len(record))) + checked(record) for record in records)


def png(number):
    """A 2x2 image whose one colour spells a number."""
    stream = io.BytesIO()
    Image.fromarray(np.full((2, 2, 3), [number % 256, number // 256, 7], np.uint8)).save(stream, "PNG")
    return stream.getvalue()


def scores(number):
    """What the image_key model answers for `png(number)`: half of each channel."""
    return [number % 256 / 2, number // 256 / 2, 3.5]


def in_each_format(folder, count):
    """Files of every format for the strings model. Gives each path with the like flags for `local predict`."""
    words = [f'wörd {number}, "quoted"' for number in range(count)]
    blobs = [bytes([255, number % 256]) for number in range(count)]
    as_json = write(folder / "blobs", json_lines(binary.wrap(blob) for blob in blobs))
    files = {
        write(folder / "a.jsonl", json_lines({"text": word} for word in words)): [
            "--json-instances",
            folder / "a.jsonl",
        ],
        write(folder / "b.json.gz", json_lines(words)): ["--json-instances", folder / "a.jsonl"],
        write(folder / "c.txt", "\n".join(words).encode()): ["--text-instances", folder / "c.txt"],
        write(folder / "d.csv", "\r\n".join(words).encode("utf-8-sig")): ["--text-instances", folder / "d.csv"],
        write(folder / "e.tfrecord-00000-of-00001", tf_records(blobs)): ["--json-instances", as_json],
        write(folder / "f.tfrecord.gz", tf_records(blobs)): ["--json-instances", as_json],
        folder / "images": ["--images", folder / "images"],
    }
    for number in range(count):
        write(folder / "images" / f"{number % 3}" / f"{number}.png", png(number))
    return files

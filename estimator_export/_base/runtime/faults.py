"""TensorFlow's failures as our errors: a line or two, with no stack of nodes and none of the request's bytes."""

import enum
import re
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from estimator_export._base.runtime.engines.base import Code, EngineError
from estimator_export._base.wire import file_kinds, mismatch
from estimator_export._base.wire.signature import Signature
from estimator_export.errors import Error, Instance, ModelError, RequestError

_OUR_REFUSAL = re.compile(r"\[\[estimator-export: (.*?)\]\]")
_INSTANCE = re.compile(r"(?:^|(?<=, but ))instances\[(\d+)\]")
_NOISE = re.compile(r"\d+ root error\(s\) found\.|\(\d+\) [A-Z_]+: |\{\{function_node \w+\}\}|Graph execution error:")
_QUOTED_PAYLOAD = re.compile(
    r"(, value: '|(?<=convert string): |(?<=not a valid \w{5}): |(?<=not a valid \w{6}): ).*", re.DOTALL
)
_UNREGISTERED = re.compile(r"Op type not registered '([^'\n]{1,200})'")
_MAX_LENGTH = 400
_SHORTEST_HIDDEN = 8


class Symptom(enum.Enum):
    """A failure that some caller treats apart, with TensorFlow's words for it."""

    LOST_STATE = r"Could not find variable|uninitialized|Table not initialized|Container \S+ does not exist"
    FEATURE_TYPE = r"types don't match"

    @classmethod
    def of(cls, message: str) -> "Symptom | None":
        return next((symptom for symptom in cls if re.search(symptom.value, message)), None)


class RejectedError(RequestError):
    """An op in the model refused its input."""

    symptom: Symptom | None = None


class RunError(ModelError):
    """The model failed for a reason that is not the request's."""

    code = Code.INTERNAL
    symptom: Symptom | None = None


class OutOfMemoryError(RunError):
    """The model ran out of memory, which a smaller batch may not."""


def summary(error: EngineError) -> str:
    """The first line of TensorFlow's message that says something."""
    lines = _QUOTED_PAYLOAD.sub("", _NOISE.sub("", str(error))).strip().splitlines() or [error.code.name]
    line = lines[0].strip().rstrip(".")
    return line if len(line) <= _MAX_LENGTH else f"{line[:_MAX_LENGTH]}..."


def on_load(error: EngineError, folder: Path | str) -> ModelError:
    """Why a model did not load. An op inside a function is looked up only at the first call."""
    if op := _UNREGISTERED.search(str(error)):
        return ModelError(
            f"{folder} uses the op {op[1]!r}, which this TensorFlow does not have. If a package registers it, import "
            "that first (--import tensorflow_text, for one). Otherwise the model needs a newer TensorFlow."
        )
    incomplete = error.code in (Code.NOT_FOUND, Code.DATA_LOSS, Code.OUT_OF_RANGE)
    hint = " A file in variables/ or assets/ is missing or damaged: copy the whole folder again." if incomplete else ""
    return ModelError(f"{folder} does not load: {summary(error)}.{hint}")


def on_run(error: EngineError, signature: Signature, feeds: Mapping[str, np.ndarray]) -> Error:
    """Why a call failed."""
    if refusal := _OUR_REFUSAL.search(str(error)):
        parts = _INSTANCE.split(refusal[1])  # Text and indexes alternate.
        return RejectedError(*(Instance(int(part)) if at % 2 else part for at, part in enumerate(parts)))
    if error.code == Code.NOT_FOUND and _UNREGISTERED.search(str(error)):
        return on_load(error, "The model")
    message = str(error)
    for value in (value for array in feeds.values() if array.dtype == object for value in array.flat):
        if _SHORTEST_HIDDEN <= len(value) <= len(message):
            message = message.replace(value.decode(errors="replace"), "...")
    reason = summary(EngineError(error.code, message))
    if "PyFunc" in message or "pyfunc_" in message:
        return RunError(f"Signature {signature.key!r} calls Python through py_func, which no SavedModel can hold.")
    failure: RejectedError | RunError
    if error.code in (Code.INVALID_ARGUMENT, Code.OUT_OF_RANGE):
        failure = RejectedError(f"The model refused the input: {reason}.{scalar_clues(signature, feeds)}")
    else:
        kind = OutOfMemoryError if error.code == Code.RESOURCE_EXHAUSTED else RunError
        failure = kind(f"Signature {signature.key!r} failed: {reason}.")
        failure.code = error.code
    failure.symptom = Symptom.of(reason)
    return failure


def scalar_clues(signature: Signature, feeds: Mapping[str, np.ndarray]) -> str:
    """What to do about a switch or a rate that was given once for each row."""
    return "".join(
        f" Input {name!r} is one value for a whole call, so TF Serving's API takes it only in the columnar "
        f'format, {{"inputs": ...}}. {mismatch.pin_advice(name, info)}'
        for name, info in signature.inputs.items()
        if info.shape == () and info.dtype != "string" and len(feeds) > 1 and name in feeds and feeds[name].ndim
    )


def hints(signature: Signature, feeds: Mapping[str, np.ndarray]) -> str:
    """What stands out in the one instance that an op refused."""
    found = []
    for name, array in feeds.items():
        info = signature.inputs[name]
        if not mismatch.can_run(info, array.shape[1:]):
            found.append(mismatch.wrong_shape(name, info, array.shape[1:]))
        elif info.content.base64:
            found.append(
                f'The graph decodes input {name!r} from base64 itself, after {{"b64": ...}} has been decoded. '
                "Send URL-safe base64 as a plain string, or export without tf.io.decode_base64."
            )
        elif info.content.reader == "DecodeWav" and array.size == 1:
            looks = file_kinds.looks_like(array.flat[0])
            found.append(f"Input {name!r} takes a WAV file with 16-bit samples, and got what looks like {looks}")
        elif info.content.kind == "csv":
            found.append(
                f"Input {name!r} takes {len(info.content.fields)} cells with {info.content.delimiter!r} between them, "
                "and no header line. The message counts them from 0."
            )
        elif info.content.kind in ("image", "example") and array.size == 1:
            wanted = "an image file" if info.content.kind == "image" else f"a serialized {info.content.record_type}"
            found.append(
                f"Input {name!r} takes {wanted}, and got what looks like {file_kinds.looks_like(array.flat[0])}"
            )
    return "".join(f" {hint}" for hint in found)

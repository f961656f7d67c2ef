"""What will go wrong when a model is served, as far as its signatures and graph show."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from estimator_export._base.graph import ops, state
from estimator_export._base.graph.description import Description
from estimator_export._base.graph.findings import Fault, Finding
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import all_nodes, node_name
from estimator_export._base.graph.training_mode import TrainingModeFindings
from estimator_export._base.runtime import locate
from estimator_export._base.wire import mismatch
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, Signature, show_names
from estimator_export.errors import ModelError

_MAKES_BYTES = {"EncodePng", "EncodeJpeg", "EncodeJpegVariableQuality", "EncodeWav", "SerializeTensor", "EncodeProto"}


# Ops that hand on their inputs' bytes. Any other makes numbers, or text of its own.
_MOVES_BYTES = re.compile(
    r"Identity|Reshape|Squeeze|ExpandDims|EnsureShape|Pack|Unpack|ConcatV2|(Strided)?Slice|Tile|Gather.*|Select.*"
    r"|TensorList.*|TensorArray.*|Enter|Exit|Merge|Switch|NextIteration|StringJoin|ReduceJoin|Substr"
)
_ELSEWHERE = re.compile(r"/job:(?!localhost)|[GT]PU|CPU:[1-9]", re.IGNORECASE)


def of_folder(description: Description) -> Iterator[str]:
    """Hazards of the place where a model lies."""
    try:
        description.check_complete()
    except ModelError as error:
        yield str(error)
    folder = description.folder
    if locate.version_number(folder.resolve().name) is None:
        yield (
            f"The folder's name, {folder.resolve().name!r}, is not a number. TF Serving looks only for numbered "
            "version folders, as in BASE/1/saved_model.pb."
        )


def of_devices(description: Description) -> Iterator[str]:
    """Hazards of where the graph asks to run."""
    nodes = all_nodes(description.meta_graph.graph_def)
    if pinned := next((node for node in nodes if _ELSEWHERE.search(node.device)), None):
        yield (
            f"Node {pinned.name!r} is pinned to {pinned.device}, so the model does not load where there is no such "
            "device. Build the graph for serving without tf.device."
        )


def of_model(signatures: Mapping[str, Signature]) -> Iterator[str]:
    """Hazards of the set of signatures."""
    if not signatures:
        yield f"The model has no signature, not even {DEFAULT_SIGNATURE!r}, so nothing can call it."
    elif DEFAULT_SIGNATURE not in signatures:
        yield (
            f"There is no {DEFAULT_SIGNATURE!r} signature, so each request must give a signature_name "
            f"({show_names(signatures)}), which Vertex AI's predict route cannot."
        )


def of_signature(signature: Signature) -> Iterator[str]:
    """Hazards that the declared inputs and outputs show."""
    if signature.why_not_callable:
        yield signature.why_not_callable
    if doubled := fed_and_fetched(signature):
        yield str(doubled)
    if not signature.inputs:
        yield "It has no inputs, so it cannot be called over REST."
    for name, info in signature.inputs.items():
        if info.shape == ():
            fix = "Give its placeholder the shape [None] and map over it, or use build_serving_input_fn."
            if len(signature.inputs) > 1 and info.dtype != "string":
                fix = mismatch.pin_advice(name, info)
            yield f"Input {name!r} has shape (), with no batch axis, so gcloud and row requests cannot feed it. {fix}"
        elif info.content.kind == "series" and info.dtype == "string":
            yield (
                f"Input {name!r} is the frames of one clip, with no batch axis, so row requests cannot feed it. To add "
                "one: estimator-export export MODEL NEW_DIR"
            )
        elif info.shape and info.shape[0]:
            yield f"Input {name!r} is {info}: its batch axis is fixed at {info.shape[0]}, or missing. Make it None."
        if name == "b64":
            yield "An input is named 'b64', which in JSON marks bytes and never names an input. Rename it."
    for name, info in signature.outputs.items():
        if name in signature.unbatched:
            yield (
                f"Output {name!r} is {info}, with no batch axis, so row requests fail. Give it one row per instance, "
                'or use the columnar format, {"inputs": ...}.'
            )
        elif info.shape and info.shape[0] == 1:
            yield f"Output {name!r} is {info}: its batch axis is fixed at 1, so a request of several instances fails."
    if evidence := mismatch.training_evidence(signature):
        yield f"This looks like the training graph: {evidence}. {mismatch.TRAINING_GRAPH_FIX}"


def fed_and_fetched(signature: Signature) -> Finding | None:
    """Finds a tensor that stands twice among a call's feeds and fetches, which TensorFlow's C++ session refuses."""
    inputs: dict[str, str] = {}
    for name, info in signature.inputs.items():
        if info.name and inputs.setdefault(info.name, name) != name:
            summary = f"Inputs {inputs[info.name]!r} and {name!r} are one tensor, so TF Serving refuses every call."
            return Finding(Fault.FED_AND_FETCHED, summary, ("Give each a placeholder of its own.",), certain=False)
    if not (names := [name for name, info in signature.outputs.items() if info.name in inputs]):
        return None
    return Finding(
        Fault.FED_AND_FETCHED,
        f"Output {show_names(names)} is an input's own tensor, so TF Serving refuses it as both fed and fetched.",
        ("Wrap it in tf.identity, or run: estimator-export export MODEL NEW_DIR",),
    )


def unfed(description: Description, signature: Signature) -> Finding | None:
    """Finds a placeholder that a signature needs and that no request can feed."""
    needed = description.graph.top.upstream(*signature.tensors)
    if not (names := ops.placeholders_among(needed.values())):
        return None
    summary = f"It depends on the placeholder {show_names(names)}, which is not among its inputs, so every call fails."
    return Finding(Fault.DOES_NOT_RUN, summary, ("Add it to the receiver's tensors, or give it a default.",))


def of_graph(description: Description, signature: Signature) -> Iterator[str]:
    """Hazards in the ops that a signature runs, other than those of training mode and state."""
    if callback := next(filter(ops.calls_python, description.path(signature)), None):
        yield (
            f"Node {ops.named(callback)} calls Python through py_func, which a SavedModel cannot hold, so every "
            "request fails."
        )
    for name, info in signature.inputs.items():
        if info.content.base64:
            yield (
                f'Input {name!r} is base64 decoded twice: the server decodes {{"b64": ...}}, and then the graph calls '
                "decode_base64. Send URL-safe base64 as a plain string, or remove that op."
            )
    files = {node_name(info.name) for info in signature.inputs.values() if info.content.kind in ("image", "example")}
    for name, info in signature.outputs.items():
        if info.dtype == "string" and info.name and not name.endswith("_bytes"):
            sources = description.frame.sources([info.name], stop=lambda node: not _MOVES_BYTES.fullmatch(node.op))
            if any(node.op in _MAKES_BYTES or (node.name in files and ops.is_feedable(node)) for _, node in sources):
                yield f"Output {name!r} is binary, so TF Serving writes invalid JSON for it. Name it '{name}_bytes'."


def without_running(description: Description, signature: Signature) -> Iterator[Finding]:
    """What the graph alone shows of the faults that an export's check confirms by loading and calling the model."""
    yield from TrainingModeFindings.of(description, signature).findings()
    yield from state.never_set(description, signature)
    if reset := state.overwritten_on_load(description, signature):
        yield state.reset_finding(description, reset)
    if nan := nan_constant(description, signature):
        yield nan


def nan_constant(description: Description, signature: Signature) -> Finding | None:
    """Finds arithmetic on a constant NaN that reaches an output."""
    for frame, node in description.frame.sources(*signature.tensors):
        operands = node.input[:2] if node.op in ops.ARITHMETIC and frame.always_runs(node) else ()
        if any(_is_nan(frame, name) for name in operands):
            return Finding(Fault.NAN, f"Node {ops.named(node)} computes with a constant NaN, so its answers are NaN.")
    return None


def _is_nan(frame: Frame, tensor: str) -> bool:
    value = frame.constant(tensor)
    return value is not None and value.dtype.kind == "f" and bool(np.isnan(value).any())

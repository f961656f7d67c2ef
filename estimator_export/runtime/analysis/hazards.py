"""What will go wrong when a model is served, as far as its signatures and graph show."""

import re
from collections.abc import Iterator, Mapping

from estimator_export.errors import ModelError
from estimator_export.runtime import locate
from estimator_export.runtime.analysis import description as graph_facts
from estimator_export.runtime.analysis.description import Description
from estimator_export.runtime.analysis.graph import node_name
from estimator_export.wire import mismatch
from estimator_export.wire.signature import DEFAULT_SIGNATURE, Signature, check_callable, show_names

_MAKES_BYTES = {"EncodePng", "EncodeJpeg", "EncodeJpegVariableQuality", "EncodeWav", "SerializeTensor", "EncodeProto"}
# Ops whose results owe none of their bytes to their inputs' bytes.
_MAKES_TEXT = re.compile(
    r"AsString|EncodeBase64|LookupTable.*|Decode.*|Parse.*|Extract.*|Shape|Size|StringLength|Regex.*"
)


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
    try:
        check_callable(signature)
    except ModelError as error:
        yield str(error)
    if not signature.inputs:
        yield "It has no inputs, so it cannot be called over REST."
    for name, info in signature.inputs.items():
        if info.shape == ():
            yield (
                f"Input {name!r} has shape (), with no batch axis, so gcloud and row requests cannot feed it. "
                "Give its placeholder the shape [None] and map over it, or use build_serving_input_fn."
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


def of_graph(description: Description, signature: Signature) -> Iterator[str]:
    """Hazards in the ops that a signature runs."""
    path = description.path(signature)
    for finds, words in (
        (
            graph_facts.calls_python,
            "calls Python through py_func, which a SavedModel cannot hold, so every request fails",
        ),
        (graph_facts.is_random, "is a random op, so answers change between calls. Was dropout left in training mode?"),
        (graph_facts.uses_batch_statistics, "is batch normalisation in training mode, so batch mates change answers"),
    ):
        if nodes := [node for node in path if finds(node)]:
            others = f", with {len(nodes) - 1} more like it," if len(nodes) > 1 else ""
            yield f"Node {nodes[0].name!r} ({nodes[0].op}){others} {words}{'' if words.endswith('?') else '.'}"
    for name, info in signature.inputs.items():
        if info.content.base64:
            yield (
                f'Input {name!r} is base64 decoded twice: the server decodes {{"b64": ...}}, and then the graph calls '
                "decode_base64. Send URL-safe base64 as a plain string, or remove that op."
            )
    files = {node_name(info.name) for info in signature.inputs.values() if info.content.kind in ("image", "example")}
    for name, info in signature.outputs.items():
        if info.dtype == "string" and info.name and not name.endswith("_bytes"):
            sources = description.graph.sources(info.name, lambda node: bool(_MAKES_TEXT.fullmatch(node.op)))
            if any(node.op in _MAKES_BYTES or (node.name in files and "Placeholder" in node.op) for node in sources):
                yield f"Output {name!r} is binary, so TF Serving writes invalid JSON for it. Name it '{name}_bytes'."

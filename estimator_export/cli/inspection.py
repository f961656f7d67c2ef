"""What `inspect` finds out about a model, and how it prints that."""

import dataclasses
import json
import shlex
import urllib.parse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from estimator_export._base.checks import hazards, sample_requests, stock_ops, weights
from estimator_export._base.files import archives, paths
from estimator_export._base.graph.candidates import UnclearGraphError
from estimator_export._base.graph.description import Description
from estimator_export._base.graph.independence.proof import prove
from estimator_export._base.graph.inputs import parsers
from estimator_export._base.models import repairs
from estimator_export._base.models.options import ModelOptions
from estimator_export._base.runtime import forms, locate, remote
from estimator_export._base.runtime.forms import Kind
from estimator_export._base.wire import file_kinds, instances, jsontext
from estimator_export._base.wire.dialects import GCLOUD, TF_SERVING
from estimator_export._base.wire.readers import instance_files
from estimator_export._base.wire.serving import metadata
from estimator_export._base.wire.signature import Signature, TensorInfo, choose, show_shape
from estimator_export.cli import printers
from estimator_export.errors import Instance, ModelError, RequestError, located

_HOLDS = {"image": "an image file", "csv": "a CSV line", "series": "a series"}
_READS = {"DecodeWav": "a WAV file", **dict.fromkeys(parsers.SEQUENCE_PARSERS, "a serialized tf.SequenceExample")}


@dataclasses.dataclass(frozen=True)
class Subject:
    """A model, as far as it can be seen. Only a folder shows the graph."""

    location: str
    signatures: Mapping[str, Signature]
    url: str
    version: int | None
    description: Description | None = None
    needs_export: str = ""
    """Why TF Serving cannot use the model as it is."""
    staged: object = None
    """What `export` would make of it, if that is what is shown."""


def look_at(model: str, options: ModelOptions | None = None) -> Subject:
    """Reads a model's files, a saved metadata reply or a live address."""

    def local_url(name: str) -> str:
        return f"http://localhost:8501/v1/models/{urllib.parse.quote(name or 'default', safe='')}"

    if remote.is_address(model):
        server = remote.connect(model)
        url = server.address if isinstance(server, remote.RestModel) else local_url(server.metadata.name)
        return Subject(model, server.signatures, url, server.metadata.version)
    form = None if model == "-" or Path(model).is_fifo() else locate.find_any(model)
    if form is None or (form.kind is Kind.KERAS_FILE and form.path.suffix.lower() not in forms.KERAS_SUFFIXES):
        reply = metadata.from_json(instance_files.read_json(model), model)
        return Subject(model, reply.signatures, local_url(reply.name), reply.version)
    if form.kind is Kind.KERAS_FILE:
        raise ModelError(f"{model} is a Keras file. Make a SavedModel of it first: {_export_command(model)}")
    needed = repairs.needed(form.path) if form.kind is Kind.SAVED_MODEL else []
    options = options or ModelOptions()
    is_cut = options.cuts
    if form.kind is Kind.SAVED_MODEL and not is_cut and not repairs.FOR_A_SIGNATURE.intersection(needed):
        description = Description(form.path)
        version = locate.version_number(form.path.name)
        why = "TF Serving cannot use it as it is" if needed else ""
        is_copy = paths.is_uri(model) or archives.is_archive(model)
        return Subject(
            model if is_copy else str(form.path), description.signatures, local_url(""), version, description, why
        )

    from estimator_export._base.models.sources.staging import Staged

    # Nothing is loaded or copied, and the signatures are the same whichever weights are taken.
    key = options.signature_name if is_cut else None
    options = dataclasses.replace(options, signature_name=key, moving_averages=False, allow_outside_files=True)
    staged = Staged(form, model, options)
    description = Description(staged.folder)
    what = "a TF Hub module" if needed else form.kind.value
    why = "This shows the part that the flags choose" if is_cut else f"It is {what}, which TF Serving cannot call"
    return Subject(model, description.signatures, local_url(""), None, description, why, staged)


def _export_command(model: str) -> str:
    return shlex.join(["estimator-export", "export", model, "NEW_DIR"])


def render_candidates(model: str, error: UnclearGraphError, form: str) -> str:
    """The likely inputs and outputs of a graph in which they are not plain."""
    if form != "json":
        return printers.printable(str(error))
    found = {role: _tensors(infos) for role, infos in error.candidates.items()}
    shown: dict[str, object] = {"model": model, "version": None, "signatures": {}, "warnings": []}
    return printers.indented(shown | {"candidates": found, "command": error.command})


def report(subject: Subject, signature_name: str | None) -> dict[str, object]:
    """Everything that `inspect` shows, as JSON values."""
    shown = [choose(subject.signatures, signature_name)] if signature_name else subject.signatures.values()
    warnings = list(hazards.of_model(subject.signatures))
    if subject.description and not subject.staged:
        folder = str(subject.description.folder)  # It may be a temporary copy.
        warnings += (text.replace(folder, subject.location) for text in hazards.of_folder(subject.description))
    if subject.description:
        warnings += hazards.of_devices(subject.description)
        warnings += filter(None, [stock_ops.hazard(subject.description)])
        warnings += map(str, weights.on_disk(subject.description))
    if subject.needs_export:
        warnings.append(f"{subject.needs_export}. To serve it: {_export_command(subject.location)}")
    return {
        "model": subject.location,
        "version": subject.version,
        "signatures": {signature.key: _signature(subject, signature) for signature in shown},
        "warnings": warnings,
    }


def _signature(subject: Subject, signature: Signature) -> dict[str, object]:
    warnings = list(hazards.of_signature(signature))
    if subject.description:
        warnings += hazards.of_graph(subject.description, signature)
        warnings += map(str, hazards.without_running(subject.description, signature))
    return {
        "method": signature.method,
        "inputs": {name: _input(info) for name, info in signature.inputs.items()},
        "outputs": _tensors(signature.outputs),
        "independent_rows": _independence(subject, signature),
        "example_request": sample_requests.request(signature),
        "curl": sample_requests.curl(signature, f"{subject.url}:predict", subject.location),
        "warnings": warnings,
    }


def _independence(subject: Subject, signature: Signature) -> dict[str, object] | None:
    """What the graph proves, if there is a graph."""
    if not subject.description:
        return None
    proof = prove(subject.description.graph, signature)
    return {"proved": proof.holds, "reason": str(proof)}


def _tensor(info: TensorInfo) -> dict[str, object]:
    return {"dtype": info.dtype, "shape": None if info.shape is None else [-1 if n is None else n for n in info.shape]}


def _tensors(infos: Mapping[str, TensorInfo]) -> dict[str, object]:
    return {name: _tensor(info) for name, info in infos.items()}


def _input(info: TensorInfo) -> dict[str, object]:
    facts = _tensor(info) | {"optional": info.optional, "holds": _holds(info)}
    if info.content.image:
        facts["image"] = info.content.image
    if info.content.kind == "example":
        features = {name: _input(feature) for name, feature in info.content.fields.items()}
        for name in info.content.lists:
            features[name]["holds"] = f"{features[name]['holds'] or 'a value'} for each step"
        facts["features"] = features
    return facts


def _holds(info: TensorInfo) -> str | None:
    if info.content.kind == "example":
        return f"a serialized {info.content.record_type}"
    if info.content.kind == "series" and info.dtype == "string":
        return "the frames of one clip"
    return _READS.get(info.content.reader) or _HOLDS.get(info.content.kind)


def render(found: dict[str, Any], form: str) -> str:
    """A report as JSON, or as a table for each signature."""
    if form == "json":
        return printers.indented(found)
    lines = [f"Model: {found['model']}" + (f" (version {found['version']})" if found["version"] is not None else "")]
    for key, signature in found["signatures"].items():
        rows = [["", "NAME", "DTYPE", "SHAPE", ""]]
        for name, facts in signature["inputs"].items():
            rows.append(_row("input", name, facts))
            rows += [_row("  feature", *feature) for feature in facts.get("features", {}).items()]
        rows += [_row("output", *output) for output in signature["outputs"].items()]
        lines += ["", f"Signature {key!r} ({signature['method'] or 'no method name'})"]
        lines += [f"  {line}" for line in printers.align(rows)]
        if signature["independent_rows"]:
            lines.append(f"  Batching: {signature['independent_rows']['reason']}")
        if signature["curl"]:
            request = jsontext.dumps(signature["example_request"]).decode()
            if len(request) > sample_requests.LONGEST_SHOWN:
                request = f"{request[:200]}... (--format request prints it whole)"
            lines += ["  Example request:", f"    {request}", "  With TF Serving:", f"    {signature['curl']}"]
        elif signature["inputs"]:
            lines.append("  No example request: an input is too large, or the graph does not show its form.")
        lines += [f"  Warning: {warning}" for warning in signature["warnings"]]
    if found["warnings"]:
        lines += ["", *(f"Warning: {warning}" for warning in found["warnings"])]
    return printers.printable("\n".join(lines))


def _row(role: str, name: str, facts: dict[str, Any]) -> list[str]:
    notes = [facts.get("holds"), "optional" if facts.get("optional") else None]
    return [role, name, facts["dtype"], show_shape(facts["shape"]), ", ".join(filter(None, notes))]


def example_request(subject: Subject, signature_name: str | None) -> str:
    """One request body that TF Serving would take."""
    signature = choose(subject.signatures, signature_name)
    if (body := sample_requests.rest_request(signature)) is None:
        raise ModelError(f"No JSON request can be made for signature {signature.key!r}.")
    return jsontext.dumps(body).decode()


def _check_images(signature: Signature, feeds: instances.Feeds) -> None:
    """Refuses a value that the graph would decode as an image, and that does not start as one."""
    for name, values in feeds.items():
        content = signature.inputs[name].content
        if content.kind != "image" or content.base64 or values.ndim > 1:
            continue
        for row, value in enumerate(values.flat):
            if value and not file_kinds.image_format(value):
                looks = file_kinds.looks_like(value)
                raise RequestError(Instance(row), f": {name} must be an image file, but it looks like {looks}")


def check_request(subject: Subject, signature_name: str | None, form: str, flags: dict[str, Any]) -> str:
    """Says that the instances in a file fit, or raises the error that `local predict` would."""
    source = instance_files.read(**flags, allow_columns=True)
    signature = choose(subject.signatures, signature_name or source.signature_name)
    if source.columns is not None:
        instances.columns_to_feeds(signature, source.columns, dataclasses.replace(TF_SERVING, checks_shapes=True))
    count = 0
    for batch in instance_files.batches(source.records, signature.fixed_batch or instance_files.BATCH_SIZE):
        given = [record.instance for record in batch]
        with located([record.location for record in batch].__getitem__):
            calls = [instances.filled(signature, given, indexes) for indexes in instances.group(signature, given)]
        for call in calls:
            with located([batch[index].location for index in call].__getitem__):
                _check_images(signature, instances.to_feeds(signature, [given[index] for index in call], GCLOUD))
        count += len(batch)
    if form == "json":
        return json.dumps({"fits": True, "signature": signature.key, "instances": count})
    what = "The columns fit" if source.columns is not None else f"All {count} instance(s) fit"
    return f"{what} signature {signature.key!r} by name, type and shape."

"""The methods of TF Serving's `PredictionService` and `ModelService`, from a request's bytes to the reply's."""

import dataclasses
import io
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from google.protobuf import message

from estimator_export._base.runtime.engines.base import Code
from estimator_export._base.wire import dtypes, mismatch, protos, tensor_protos
from estimator_export._base.wire.dialects import TF_SERVING
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.messages import Message
from estimator_export._base.wire.serving import serving_protos
from estimator_export._base.wire.signature import Signature, UnknownSignatureError, show_names
from estimator_export._tools.serve import example_methods
from estimator_export._tools.serve.budget import size_of
from estimator_export._tools.serve.failures import Refusal
from estimator_export._tools.serve.models import Models
from estimator_export._tools.serve.servable import Servable
from estimator_export._tools.serve.ticket import Ticket
from estimator_export.errors import RequestError

T = TypeVar("T")


@dataclasses.dataclass
class Call:
    """One call, whose message has arrived."""

    models: Models
    ticket: Ticket
    body: io.BytesIO = dataclasses.field(default_factory=io.BytesIO)
    model_name: str = ""
    """The model that it asks for, if that is one of ours."""

    async def read(self, kind: Any, convert: Callable[["Call", Any], T]) -> T:
        """What `convert` makes of the message, which is then let go of."""

        def parse() -> T:
            try:
                with self.body:
                    request = kind.FromString(self.body.getvalue())
                if hasattr(request, "model_spec") and request.model_spec.name in self.models.by_name:
                    self.model_name = request.model_spec.name
                return convert(self, request)
            except message.DecodeError as error:
                raise RequestError(f"The message is not a {kind.DESCRIPTOR.name}.") from error

        return await self.ticket.read(parse)

    async def write(self, response: Callable[[], Any]) -> bytes:
        """The bytes of a reply that is made from the outputs."""
        return await self.ticket.write(lambda: response().SerializeToString())


Method = Callable[[Call], Awaitable[bytes]]


async def _predict(call: Call) -> bytes:
    servable, signature, tensors = await call.read(serving_protos.PredictRequest, _read_tensors)
    tensors = await servable.run(call.ticket, signature, tensors)

    def response() -> Message:
        reply = serving_protos.PredictResponse(model_spec=_spec(servable, signature.key))
        for name, array in tensors.items():
            tensor_protos.fill(reply.outputs[name], array, packed=call.models.settings.packs_tensors)
        return reply

    return await call.write(response)


async def _classify(call: Call) -> bytes:
    servable, signature, feeds = await call.read(serving_protos.ClassificationRequest, _read_examples)
    results = await example_methods.classify(call.ticket, servable, signature, feeds)
    del feeds

    def response() -> Message:
        reply = serving_protos.ClassificationResponse(model_spec=_spec(servable, signature.key))
        for row in (row for some in results for row in some):
            reply.result.classifications.add(classes=[{"label": label, "score": score} for label, score in row])
        return reply

    return await call.write(response)


async def _regress(call: Call) -> bytes:
    servable, signature, feeds = await call.read(serving_protos.RegressionRequest, _read_examples)
    results = await example_methods.regress(call.ticket, servable, signature, feeds)
    del feeds

    def response() -> Message:
        reply = serving_protos.RegressionResponse(model_spec=_spec(servable, signature.key))
        for value in (value for some in results for value in some):
            reply.result.regressions.add(value=value)
        return reply

    return await call.write(response)


async def _get_metadata(call: Call) -> bytes:
    return await call.read(serving_protos.GetModelMetadataRequest, _metadata)


async def _get_status(call: Call) -> bytes:
    return await call.read(serving_protos.GetModelStatusRequest, _status)


async def _unimplemented(_: Call) -> bytes:
    raise Refusal(Code.UNIMPLEMENTED, "This server does not have that method.")


SERVICES: dict[str, dict[str, Method]] = {
    serving_protos.PREDICTION_SERVICE: {
        "Predict": _predict,
        "Classify": _classify,
        "Regress": _regress,
        "GetModelMetadata": _get_metadata,
        "MultiInference": _unimplemented,
    },
    "tensorflow.serving.ModelService": {"GetModelStatus": _get_status, "HandleReloadConfigRequest": _unimplemented},
}


def _metadata(call: Call, request: Message) -> bytes:
    if set(request.metadata_field) != {"signature_def"}:
        raise RequestError(f"metadata_field must be ['signature_def'], got {show_names(request.metadata_field)}.")
    servable = _servable(call.models, request.model_spec)
    definitions = protos.SignatureMap(signature_def=servable.model.description.meta_graph.signature_def)
    packed = {"type_url": serving_protos.SIGNATURE_MAP_TYPE, "value": definitions.SerializeToString()}
    response = serving_protos.GetModelMetadataResponse(model_spec=_spec(servable), metadata={"signature_def": packed})
    return response.SerializeToString()


def _status(call: Call, request: Message) -> bytes:
    version = _version(request.model_spec)
    response = serving_protos.GetModelStatusResponse()
    for status in call.models.named(request.model_spec.name, version).statuses(version):
        response.model_version_status.add(
            version=status.version,
            state=serving_protos.VERSION_STATES[status.state],
            status={"error_code": status.code, "error_message": status.error},
        )
    return response.SerializeToString()


def _servable(models: Models, spec: Message) -> Servable:
    if not spec.name:
        raise RequestError(f"model_spec.name is empty. The models are: {show_names(models.by_name)}.")
    return models.named(spec.name, _version(spec)).get(_version(spec), spec.version_label or None)


def _read_tensors(call: Call, request: Message) -> tuple[Servable, Signature, Feeds]:
    servable = _servable(call.models, request.model_spec)
    servable.scheduler.check_room(call.ticket.deadline)
    try:
        signature = _filtered(servable.signature(request.model_spec.signature_name), request.output_filter)
    except UnknownSignatureError as error:
        raise Refusal(Code.FAILED_PRECONDITION, str(error)) from error
    tensors = {**servable.model.description.meta_graph.signature_def[signature.key].defaults, **request.inputs}
    problems = mismatch.wrong_names(signature, tensors, TF_SERVING)
    feeds = {}
    for name in sorted(tensors.keys() & signature.inputs.keys()):
        info = signature.inputs[name]
        try:
            if (dtype := dtypes.from_number(tensors[name].dtype)) != info.dtype:
                raise RequestError(f"got {dtype}")
            feeds[name] = tensor_protos.to_array(tensors[name], max_filled_bytes=call.models.settings.limits.body_bytes)
        except RequestError as error:
            problems.append(f"Input {name!r} is {info}, but {error}.")
    if problems:
        raise mismatch.as_error("The request", signature, problems)
    call.ticket.memory.replace(size_of(feeds.values()))  # One value may have been repeated to fill a tensor.
    return servable, signature, feeds


def _read_examples(call: Call, request: Message) -> tuple[Servable, Signature, Feeds]:
    servable = _servable(call.models, request.model_spec)
    servable.scheduler.check_room(call.ticket.deadline)
    given = getattr(request.input, request.input.WhichOneof("kind") or "example_list")
    records, context = list(given.examples), request.input.example_list_with_context.context
    for record in (*records, context):
        protos.Example.FromString(record)  # Which raises if it is none.
    feeds = example_methods.to_feeds(call.ticket, records, context, call.models.settings.limits.body_bytes)
    return servable, servable.signature(request.model_spec.signature_name), feeds


def _version(spec: Message) -> int | None:
    return spec.version.value if spec.HasField("version") else None


def _spec(servable: Servable, signature_name: str = "") -> dict[str, Any]:
    return {"name": servable.name, "version": {"value": servable.version}, "signature_name": signature_name}


def _filtered(signature: Signature, names: list[str]) -> Signature:
    if not names:
        return signature
    if len(set(names)) < len(names) or set(names) - signature.outputs.keys():
        raise RequestError(
            f"output_filter must name outputs of signature {signature.key!r} ({show_names(signature.outputs)}), "
            f"each once, but has {show_names(names)}."
        )
    return dataclasses.replace(signature, outputs={name: signature.outputs[name] for name in sorted(names)})

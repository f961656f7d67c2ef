"""TF Serving's `PredictionService` and `ModelService`, on the official stubs."""

import dataclasses
import functools
import time
from collections.abc import Awaitable, Callable
from typing import Any

import grpc
from google.protobuf import json_format
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)

from estimator_export.errors import ConfigError, RequestError
from estimator_export.runtime.engines.base import Code
from estimator_export.server import example_methods
from estimator_export.server.failures import Refusal, as_refusal
from estimator_export.server.models import Models
from estimator_export.server.servable import Servable
from estimator_export.wire import dtypes, mismatch, tensor_protos
from estimator_export.wire.dialects import TF_SERVING
from estimator_export.wire.instances import Feeds
from estimator_export.wire.signature import Signature, UnknownSignatureError, show_names

_LONGEST_ERROR = 1024
_STATUS_CODES = {code.value[0]: code for code in grpc.StatusCode}


def make_server(models: Models) -> grpc.aio.Server:
    """A server that is bound to its port, and not yet started."""
    settings = models.settings
    options = {
        "grpc.max_receive_message_length": settings.limits.body_bytes,
        "grpc.max_send_message_length": -1,
        "grpc.so_reuseport": 0,  # Or a second server on this port would silently take half of the calls.
    }
    server = grpc.aio.server(options=list(options.items()))
    service = _Service(models)
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(service, server)
    model_service_pb2_grpc.add_ModelServiceServicer_to_server(service, server)
    try:
        server.add_insecure_port(settings.address(settings.grpc_port))
    except RuntimeError as error:
        raise ConfigError(f"Cannot listen on {settings.address(settings.grpc_port)}. Choose another --port.") from error
    return server


def _rpc(method: Callable[["_Service", Any], Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """Counts a call, and turns its error into a status."""

    @functools.wraps(method)
    async def call(service: "_Service", request: Any, context: grpc.aio.ServicerContext) -> Any:
        start, models = time.perf_counter(), service.models
        response = refusal = None
        try:
            with models.memory() as claim:
                claim(request.ByteSize())
                response = await method(service, request)
        except Exception as error:
            refusal = as_refusal(error)
        model = request.model_spec.name if request.model_spec.name in models.by_name else ""
        models.metrics.record("grpc", model, method.__name__, refusal.code.name if refusal else "OK", start, refusal)
        if refusal:
            await context.abort(
                _STATUS_CODES[refusal.code], str(refusal).encode()[:_LONGEST_ERROR].decode(errors="ignore")
            )
        return response

    return call


async def _unimplemented(_service: "_Service", _request: Any, context: grpc.aio.ServicerContext) -> None:
    await context.abort(grpc.StatusCode.UNIMPLEMENTED, "This server does not have that method.")


class _Service(prediction_service_pb2_grpc.PredictionServiceServicer, model_service_pb2_grpc.ModelServiceServicer):
    MultiInference = HandleReloadConfigRequest = _unimplemented

    def __init__(self, models: Models) -> None:
        self.models = models

    @_rpc
    async def Predict(self, request: Any) -> Any:
        servable = self._servable(request.model_spec)
        try:
            signature = _filtered(servable.signature(request.model_spec.signature_name), request.output_filter)
        except UnknownSignatureError as error:
            raise Refusal(Code.FAILED_PRECONDITION, str(error)) from error
        with self.models.memory() as claim:
            feeds = self._feeds(servable, signature, request.inputs)
            # One value may have been repeated to fill a tensor.
            claim(sum(sum(map(len, array.flat)) if array.dtype == object else array.nbytes for array in feeds.values()))
            outputs = await servable.run(signature, feeds)
        response = predict_pb2.PredictResponse(model_spec=_spec(servable, signature.key))
        for name, array in outputs.items():
            tensor_protos.fill(response.outputs[name], array)
        return response

    @_rpc
    async def Classify(self, request: Any) -> Any:
        servable, signature, records = self._examples(request)
        results = await example_methods.classify(servable, signature, records)
        rows = [{"classes": [{"label": label, "score": score} for label, score in row]} for row in results]
        return classification_pb2.ClassificationResponse(
            model_spec=_spec(servable, signature.key), result={"classifications": rows}
        )

    @_rpc
    async def Regress(self, request: Any) -> Any:
        servable, signature, records = self._examples(request)
        rows = [{"value": value} for value in await example_methods.regress(servable, signature, records)]
        return regression_pb2.RegressionResponse(
            model_spec=_spec(servable, signature.key), result={"regressions": rows}
        )

    @_rpc
    async def GetModelMetadata(self, request: Any) -> Any:
        if set(request.metadata_field) != {"signature_def"}:
            raise RequestError(f"metadata_field must be ['signature_def'], got {show_names(request.metadata_field)}.")
        servable = self._servable(request.model_spec)
        definitions = get_model_metadata_pb2.SignatureDefMap()
        for key, definition in servable.model.description.meta_graph.signature_def.items():
            definitions.signature_def[key].ParseFromString(definition.SerializeToString())
        response = get_model_metadata_pb2.GetModelMetadataResponse(model_spec=_spec(servable))
        response.metadata["signature_def"].Pack(definitions)
        return response

    @_rpc
    async def GetModelStatus(self, request: Any) -> Any:
        version = _version(request.model_spec)
        statuses = [
            status.to_json() for status in self.models.named(request.model_spec.name, version).statuses(version)
        ]
        return json_format.ParseDict({"model_version_status": statuses}, get_model_status_pb2.GetModelStatusResponse())

    def _servable(self, spec: Any) -> Servable:
        if not spec.name:
            raise RequestError(f"model_spec.name is empty. The models are: {show_names(self.models.by_name)}.")
        return self.models.named(spec.name, _version(spec)).get(_version(spec), spec.version_label or None)

    def _feeds(self, servable: Servable, signature: Signature, inputs: Any) -> Feeds:
        tensors = {**servable.model.description.meta_graph.signature_def[signature.key].defaults, **inputs}
        problems = mismatch.wrong_names(signature, tensors, TF_SERVING)
        feeds = {}
        for name in sorted(tensors.keys() & signature.inputs.keys()):
            info = signature.inputs[name]
            try:
                if (dtype := dtypes.from_number(tensors[name].dtype)) != info.dtype:
                    raise RequestError(f"got {dtype}")
                feeds[name] = tensor_protos.to_array(
                    tensors[name], max_filled_bytes=self.models.settings.limits.body_bytes
                )
            except RequestError as error:
                problems.append(f"Input {name!r} is {info}, but {error}.")
        if problems:
            raise mismatch.as_error("The request", signature, problems)
        return feeds

    def _examples(self, request: Any) -> tuple[Servable, Signature, list[bytes]]:
        servable = self._servable(request.model_spec)
        given = getattr(request.input, request.input.WhichOneof("kind") or "example_list")
        records = [example.SerializeToString() for example in given.examples]
        context = request.input.example_list_with_context.context.SerializeToString()
        records = example_methods.with_context(records, context, self.models.settings.limits.body_bytes)
        return servable, servable.signature(request.model_spec.signature_name), records


def _version(spec: Any) -> int | None:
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

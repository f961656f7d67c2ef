"""A model behind TF Serving's REST or gRPC API, called like a `Model`."""

import re
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any

import numpy as np

from estimator_export._base.runtime.faults import RejectedError, RunError, Symptom
from estimator_export._base.wire import arrays, jsontext, protos, tensor_protos
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.messages import Message
from estimator_export._base.wire.serving import metadata, serving_protos
from estimator_export._base.wire.signature import Signature, signatures_from_proto
from estimator_export.errors import ConfigError, Error, ModelError, RequestError, needs_extra

TIMEOUT_SECONDS = 60

_ADDRESS = re.compile(r"(https?|grpc)://|(localhost|[\w-]+(\.[\w-]+)+|\[[0-9a-f:]+\]):\d+(/|$)")
_MODEL = re.compile(
    r"(?P<prefix>.*?)(?:/v1/models)?/(?P<name>[^/:]+)"
    r"(?P<pin>/versions/(?P<version>\d+)|/labels/(?P<label>[^/:]+))?(?::predict|/metadata)?/?"
)


def is_address(text: object) -> bool:
    """Whether this names a server and not a folder."""
    return isinstance(text, str) and bool(_ADDRESS.match(text))


def connect(address: str) -> "RestModel | GrpcModel":
    """Asks a server for a model's metadata.

    Args:
        address: `http://HOST:PORT/v1/models/NAME`, or for gRPC `grpc://HOST:PORT/NAME` or `HOST:PORT/NAME`. Either
            may end in `/versions/N` or `/labels/LABEL`. With no name, the model is the one called `default`.
    """
    try:
        url = urllib.parse.urlsplit(address if "://" in address else f"grpc://{address}")
        url.port  # noqa: B018
    except ValueError as error:
        raise ConfigError(f"{address} is not a valid address: {error}.") from error
    if not (parts := _MODEL.fullmatch(url.path if url.path.strip("/") else "/default")):
        raise ConfigError(f"{address} names no model. Write http://HOST:PORT/v1/models/NAME or grpc://HOST:PORT/NAME.")
    if url.scheme == "grpc":
        return GrpcModel(address, url.netloc, parts)
    return RestModel(f"{url.scheme}://{url.netloc}{parts['prefix']}/v1/models/{parts['name']}{parts['pin'] or ''}")


class RestModel:
    """A model at a REST URL."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.metadata = metadata.from_json(self._call("/metadata"), f"The answer from {address}/metadata")
        self.signatures = self.metadata.signatures

    def run(self, signature: Signature, feeds: Mapping[str, np.ndarray]) -> Feeds:
        """Calls a signature once with whole tensors, in the columnar form."""
        inputs = {name: arrays.to_json(array) for name, array in feeds.items()}
        reply = self._call(":predict", jsontext.dumps({"signature_name": signature.key, "inputs": inputs}))
        try:
            outputs = (
                reply["outputs"] if len(signature.outputs) > 1 else dict.fromkeys(signature.outputs, reply["outputs"])
            )
            return {name: arrays.from_json(outputs[name], info.dtype) for name, info in signature.outputs.items()}
        except (KeyError, TypeError, RequestError) as error:
            raise ModelError(f"The answer from {self.address} does not fit its own metadata ({error}).") from error

    def _call(self, route: str, body: bytes | None = None) -> Any:
        request = urllib.request.Request(self.address + route, body, {"Content-Type": "application/json"})
        try:
            with urllib.request.urlopen(request, timeout=TIMEOUT_SECONDS) as response:
                return jsontext.loads(response.read())
        except urllib.error.HTTPError as error:
            try:
                said = jsontext.loads(error.read())["error"]
                reason = str(said["message"] if isinstance(said, dict) else said)
            except (Error, KeyError, TypeError):
                reason = error.reason
            raise _refusal(self.address, str(error.code), reason, the_requests=error.code == 400) from error
        except (OSError, HTTPException, jsontext.JsonError) as error:
            raise ModelError(
                f"{self.address} gives no REST answer ({getattr(error, 'reason', error)!s:.200}). "
                "Is the server running, and is this its REST port?"
            ) from error


class GrpcModel:
    """A model at a gRPC address, without TLS."""

    def __init__(self, address: str, host: str, parts: re.Match[str]) -> None:
        with needs_extra("grpc", "A gRPC address"):
            import grpc

        self.address = address
        self._spec: dict[str, Any] = {"name": urllib.parse.unquote(parts["name"])}
        if parts["version"]:
            self._spec["version"] = {"value": int(parts["version"])}
        elif parts["label"]:
            self._spec["version_label"] = urllib.parse.unquote(parts["label"])
        self._channel = grpc.insecure_channel(host, [("grpc.max_receive_message_length", -1)])
        request = serving_protos.GetModelMetadataRequest(model_spec=self._spec, metadata_field=["signature_def"])
        reply = self._call("GetModelMetadata", request, serving_protos.GetModelMetadataResponse)
        definitions = protos.SignatureMap.FromString(reply.metadata["signature_def"].value)
        self.signatures = signatures_from_proto(definitions.signature_def)
        self.metadata = metadata.Metadata(reply.model_spec.name, reply.model_spec.version.value, self.signatures)

    def run(self, signature: Signature, feeds: Mapping[str, np.ndarray]) -> Feeds:
        """Calls a signature once with whole tensors."""
        request = serving_protos.PredictRequest(model_spec={**self._spec, "signature_name": signature.key})
        for name, array in feeds.items():
            tensor_protos.fill(request.inputs[name], array)
        reply = self._call("Predict", request, serving_protos.PredictResponse)
        return {name: tensor_protos.to_array(tensor) for name, tensor in sorted(reply.outputs.items())}

    def _call(self, method: str, request: Message, response: Any) -> Message:
        import grpc

        path = f"/{serving_protos.PREDICTION_SERVICE}/{method}"
        call = self._channel.unary_unary(path, response_deserializer=response.FromString)
        try:
            return call(request.SerializeToString(), timeout=TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            code = error.code().name
            raise _refusal(self.address, code, error.details(), the_requests=code == "INVALID_ARGUMENT") from error


def _refusal(address: str, status: str, reason: str, *, the_requests: bool) -> Error:
    error = (RejectedError if the_requests else RunError)(f"{address} answered {status}: {reason:.1000}")
    error.symptom = Symptom.of(reason)
    return error

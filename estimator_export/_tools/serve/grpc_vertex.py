"""`Predict` and `RawPredict` of Vertex AI's `PredictionService`, which its SDK calls over gRPC by default."""

import io
from typing import Any

from google.protobuf import struct_pb2

from estimator_export._base.wire import jsontext, protos
from estimator_export._base.wire.dialects import TF_SERVING, VERTEX
from estimator_export._base.wire.messages import Message
from estimator_export._tools.serve import rest_methods
from estimator_export._tools.serve.grpc_methods import Call, Method
from estimator_export._tools.serve.servable import Servable
from estimator_export.errors import RequestError

_MESSAGES = protos.define(
    "estimator_export_vertex",
    {
        "PredictRequest": "endpoint=1:string instances=2:*bytes",
        "PredictResponse": "predictions=1:*bytes deployed_model_id=2:string model_display_name=4:string",
        "RawPredictRequest": "endpoint=1:string http_body=2:HttpBody",
        "HttpBody": "content_type=1:string data=2:bytes",
    },
)
_OBJECT_BYTES = 20
"""About what each byte of a `Value`, or of a reply's text, takes as Python objects."""
_EXACT_IN_A_DOUBLE = 2**53


async def _predict(call: Call) -> bytes:
    def read(call: Call, request: Message) -> tuple[Servable, list[Any]]:
        servable = _servable(call, request)
        call.ticket.memory.add(_OBJECT_BYTES * sum(map(len, request.instances)))
        return servable, [_from_value(struct_pb2.Value.FromString(one)) for one in request.instances]

    servable, instances = await call.read(_MESSAGES["PredictRequest"], read)
    request = {"instances": instances}
    del instances
    reply = await rest_methods.predict(
        call.ticket, servable, io.BytesIO(), lambda _: {"instances": request.pop("instances")}, VERTEX
    )

    def response() -> Message:
        call.ticket.memory.add(_OBJECT_BYTES * sum(map(len, reply)))
        rows = jsontext.loads(b"".join(reply))["predictions"]
        _check_integers(rows)
        values = struct_pb2.ListValue()
        values.extend(rows)
        return _MESSAGES["PredictResponse"](
            predictions=[value.SerializeToString() for value in values.values],
            deployed_model_id=str(servable.version),
            model_display_name=servable.name,
        )

    return await call.write(response)


async def _raw_predict(call: Call) -> bytes:
    def read(call: Call, request: Message) -> tuple[Servable, io.BytesIO]:
        return _servable(call, request), io.BytesIO(request.http_body.data)

    servable, body = await call.read(_MESSAGES["RawPredictRequest"], read)
    reply = await rest_methods.predict(call.ticket, servable, body, rest_methods.parse_json, TF_SERVING)
    return await call.write(lambda: _MESSAGES["HttpBody"](content_type="application/json", data=b"".join(reply)))


SERVICES: dict[str, dict[str, Method]] = {
    f"google.cloud.aiplatform.{version}.PredictionService": {"Predict": _predict, "RawPredict": _raw_predict}
    for version in ("v1", "v1beta1")
}


def _servable(call: Call, request: Message) -> Servable:
    servable = call.models.named(call.models.behind_endpoint(request.endpoint.rpartition("/")[2])).get()
    call.model_name = servable.name
    servable.scheduler.check_room(call.ticket.deadline)
    return servable


def _from_value(value: struct_pb2.Value) -> Any:
    """Unlike `json_format`, this keeps NaN, and does not pass a rounded double off as an integer."""
    kind = value.WhichOneof("kind")
    if kind == "list_value":
        return [_from_value(item) for item in value.list_value.values]
    if kind == "struct_value":
        return {name: _from_value(item) for name, item in value.struct_value.fields.items()}
    return None if kind is None or kind == "null_value" else getattr(value, kind)


def _check_integers(value: object) -> None:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check_integers(item)
    elif isinstance(value, int) and abs(value) > _EXACT_IN_A_DOUBLE:
        raise RequestError("An output holds an integer that Predict would round to a double. Use RawPredict.")

"""gRPC's standard health service, which Kubernetes and `grpc_health_probe` ask.

Its two messages are declared here, since each release of grpcio-health-checking insists on the newest protobuf.
"""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

import grpc

from estimator_export._base.wire import protos
from estimator_export._base.wire.messages import Message
from estimator_export._tools.serve.models import Models

_MESSAGES = protos.define("estimator_export_health", {"Request": "service=1:string", "Response": "status=1:int32"})
_SERVING, _NOT_SERVING, _SERVICE_UNKNOWN = 1, 2, 3
_SERVICES = ("PredictionService", "ModelService")  # TF Serving's health service knows them by these short names.
_NAMES = {"", *_SERVICES, *(f"tensorflow.serving.{name}" for name in _SERVICES)}
_WATCH_SECONDS = 0.2


def handler(models: Models) -> grpc.GenericRpcHandler:
    """`grpc.health.v1.Health`, which says what `/health` says."""

    def status(request: Message) -> int:
        if request.service not in _NAMES:
            return _SERVICE_UNKNOWN
        return _NOT_SERVING if models.why_unhealthy() else _SERVING

    async def check(request: Message, context: grpc.aio.ServicerContext) -> Message:
        if request.service not in _NAMES:
            await context.abort(grpc.StatusCode.NOT_FOUND, f"The services are {' and '.join(_SERVICES)}.")
        return _MESSAGES["Response"](status=status(request))

    async def watch(request: Message, _: grpc.aio.ServicerContext) -> AsyncIterator[Any]:
        told = None
        while True:
            if told != (told := status(request)):
                yield _MESSAGES["Response"](status=told)
            if models.is_stopping:
                return
            await asyncio.sleep(_WATCH_SECONDS)

    codec = _MESSAGES["Request"].FromString, _MESSAGES["Response"].SerializeToString
    methods = {
        "Check": grpc.unary_unary_rpc_method_handler(check, *codec),
        "Watch": grpc.unary_stream_rpc_method_handler(watch, *codec),
    }
    return grpc.method_handlers_generic_handler("grpc.health.v1.Health", methods)

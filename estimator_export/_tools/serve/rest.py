"""The HTTP application. It finds a request's route, and answers it from the one codec."""

import functools
import time
from typing import NamedTuple

from estimator_export._base.runtime.engines.base import Code
from estimator_export._base.wire import jsontext
from estimator_export._base.wire.serving import metadata
from estimator_export._tools.serve import bodies, rest_methods, routes, sagemaker, vertex
from estimator_export._tools.serve.budget import SMALL_BYTES
from estimator_export._tools.serve.failures import Refusal, as_refusal
from estimator_export._tools.serve.http.connection import JSON, Connection
from estimator_export._tools.serve.http.parsing import Request
from estimator_export._tools.serve.models import Models
from estimator_export._tools.serve.routes import Route
from estimator_export._tools.serve.ticket import Ticket

_NO_ROUTE = Route("unknown")


class _Response(NamedTuple):
    pieces: list[bytes]
    status: int = 200
    media_type: str = JSON


class RestApi:
    """The `Application` of every route."""

    def __init__(self, models: Models) -> None:
        self._models = models

    async def __call__(self, connection: Connection, request: Request) -> None:
        start, models = time.perf_counter(), self._models
        route, refusal = _NO_ROUTE, None
        with models.ticket() as ticket:
            connection.on_hang_up = ticket.hang_up
            try:
                route = routes.find(request, models)
                response = await self._post(route, connection, request, ticket) if route.is_posted else self._get(route)
            except Exception as error:
                refusal = as_refusal(error)
                status, said = routes.error_form(request, models.settings)(refusal)
                response = _Response([jsontext.dumps(said)], status)
            finally:
                connection.on_hang_up = None
            ticket.stop_clock()
            if ticket.memory.size > SMALL_BYTES:  # The reply counts until it has been read.
                ticket.memory.replace(min(ticket.memory.size, sum(map(len, response.pieces))))
            if route.method not in ("health", "metrics"):
                model = route.name if route.name in models.by_name else ""
                models.metrics.record("rest", model, route.method, str(response.status), start, refusal)
            await connection.reply(response.status, response.pieces, response.media_type)

    def _get(self, route: Route) -> _Response:
        if route.method == "health":
            if reason := self._models.why_unhealthy():
                raise Refusal(Code.UNAVAILABLE, reason)
            return _Response([b'{"status":"ready"}'])
        if route.method == "metrics":
            text, media_type = self._models.metrics.text()
            return _Response([text], media_type=media_type)
        versions = self._models.named(route.name, route.version)
        if route.method == "vertex_endpoint":  # The SDK's `Endpoint` asks before it predicts.
            return _Response([jsontext.dumps({"name": route.resource, "displayName": route.name})])
        if route.method == "status":
            statuses = versions.statuses(route.version)
            if not versions.loaded:  # Readiness probes ask here, and read only the status code.
                states = " ".join(str(status) for status in statuses[:3])
                raise Refusal(Code.UNAVAILABLE, f"Model {route.name!r} has no version loaded yet. {states}")
            return _Response([jsontext.dumps({"model_version_status": [status.to_json() for status in statuses]})])
        servable = versions.get(route.version, route.label)
        definitions = servable.model.description.meta_graph.signature_def
        return _Response([jsontext.dumps(metadata.to_json(servable.name, servable.version, definitions))])

    async def _post(self, route: Route, connection: Connection, request: Request, ticket: Ticket) -> _Response:
        limits = self._models.settings.limits
        versions = self._models.named(route.name, route.version)
        if (text := bodies.take_if_short(request, ticket, limits)) is None:
            versions.scheduler.check_room(time.monotonic() + limits.seconds)
            text = await bodies.read(connection, request, ticket, limits)
        ticket.start_clock(limits.seconds)
        if route.version_name:
            servable = versions.called(route.version_name)
        else:
            servable = versions.get(route.version, route.label)
        parse: rest_methods.Parse = rest_methods.parse_json
        if route.content_type:
            parse = functools.partial(sagemaker.parse, route.content_type, servable, ticket)
        if route.method == "predict":
            reply = await rest_methods.predict(ticket, servable, text, parse, route.dialect)
        elif route.method == "ai_platform_predict":
            reply = await rest_methods.ai_platform_predict(ticket, servable, text, limits)
        elif route.method == "vertex_predict":
            reply = await vertex.predict(ticket, servable, text)
        elif route.method == "vertex_raw_predict":
            reply = await vertex.raw_predict(ticket, servable, text)
        else:
            reply = await rest_methods.with_examples(route.method, ticket, servable, text, parse, limits)
        return _Response(reply, media_type=route.reply_type)

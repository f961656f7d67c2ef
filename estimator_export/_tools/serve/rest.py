"""The HTTP application. It finds a request's route, and answers it from the one codec."""

import dataclasses
import functools
import time

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from estimator_export._base.runtime.engines.base import Code
from estimator_export._base.wire import jsontext
from estimator_export._base.wire.serving import metadata
from estimator_export._tools.serve import rest_methods, routes, sagemaker, vertex
from estimator_export._tools.serve.bodies import Body
from estimator_export._tools.serve.budget import SMALL_BYTES
from estimator_export._tools.serve.failures import Refusal, as_refusal
from estimator_export._tools.serve.models import Models
from estimator_export._tools.serve.routes import Route
from estimator_export._tools.serve.ticket import Ticket

ON_HANG_UP = "on_hang_up"
"""The key in a request's scope of a list of functions, which are called when its connection ends."""


@dataclasses.dataclass
class _Response:
    pieces: list[bytes]
    status: int = 200
    media_type: str = "application/json"

    @property
    def size(self) -> int:
        return sum(map(len, self.pieces))

    async def write(self, send: Send, *, stays_open: bool, is_last: bool) -> None:
        """Sends all of it, no faster than the client reads."""
        headers = [(b"content-length", b"%d" % self.size), (b"content-type", self.media_type.encode())]
        if is_last:
            headers.append((b"connection", b"close"))
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        for number, piece in enumerate(self.pieces, 1):
            more = stays_open or number < len(self.pieces)
            await send({"type": "http.response.body", "body": piece, "more_body": more})


class RestApi:
    """The ASGI application."""

    def __init__(self, models: Models) -> None:
        self._models = models

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, request = time.perf_counter(), Request(scope, receive)
        route, refusal = Route("unknown"), None
        body = Body(request, self._models.settings.limits)
        with self._models.ticket() as ticket:
            scope[ON_HANG_UP].append(ticket.hang_up)
            try:
                route = routes.find(request, self._models)
                response = await (self._post(route, body, ticket) if route.is_posted else self._get(route))
            except Exception as error:
                refusal = as_refusal(error)
                status, said = routes.error_form(request, self._models.settings)(refusal)
                response = _Response([jsontext.dumps(said)], status)
            finally:
                scope[ON_HANG_UP].remove(ticket.hang_up)
            ticket.stop_clock()
            ticket.memory.replace(min(ticket.memory.size, response.size))
            if route.method not in ("health", "metrics"):
                model = route.name if route.name in self._models.by_name else ""
                self._models.metrics.record("rest", model, route.method, str(response.status), start, refusal)
            has_stalled = refusal is not None and refusal.http == 408
            is_last = has_stalled or self._models.is_stopping
            # Closing on a client that is still sending would reset it, and lose the reason.
            is_sending = request.method == "POST" and not body.is_whole and not has_stalled
            lingers = is_sending and (is_last or _will_close(request))
            stays_open = lingers or response.size > SMALL_BYTES
            await response.write(send, stays_open=stays_open, is_last=is_last)
            if lingers:
                await body.discard()
            if stays_open:  # This waits for a slow reader, so that the reply counts until it has been read.
                await send({"type": "http.response.body"})

    async def _get(self, route: Route) -> _Response:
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

    async def _post(self, route: Route, body: Body, ticket: Ticket) -> _Response:
        limits = self._models.settings.limits
        versions = self._models.named(route.name, route.version)
        versions.scheduler.check_room(time.monotonic() + limits.seconds)
        text = await body.read(ticket)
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


def _will_close(request: Request) -> bool:
    return request.scope["http_version"] == "1.0" or "close" in request.headers.get("connection", "").lower()

"""The HTTP routes: TF Serving's, AI Platform's, Vertex AI's, health and metrics."""

import dataclasses
import re
import time
import urllib.parse

from starlette.requests import Request
from starlette.types import Receive, Scope, Send

from estimator_export._base.runtime.engines.base import Code
from estimator_export._base.wire import jsontext, metadata
from estimator_export._tools.serve import rest_methods
from estimator_export._tools.serve.bodies import Body
from estimator_export._tools.serve.budget import SMALL_BYTES
from estimator_export._tools.serve.failures import Refusal, as_refusal
from estimator_export._tools.serve.models import Models
from estimator_export._tools.serve.ticket import Ticket

ON_HANG_UP = "on_hang_up"
"""The key in a request's scope of a list of functions, which are called when its connection ends."""

_TF_SERVING = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]{1,19})|/labels/(?P<label>[^/:]+))?"
    r"(?:/(?P<get>metadata)|:(?P<post>predict|classify|regress))?"
)
# A version of AI Platform had a name. One that is not a number stands for a label here.
_AI_PLATFORM = re.compile(
    r"/v1/projects/[^/]+/models/(?P<name>[^/:]+)(?:/versions/(?:(?P<version>[0-9]{1,19})|(?P<label>[^/:]+)))?:predict"
)
_METRICS_ROUTES = ("/metrics", "/monitoring/prometheus/metrics")
_POSTED = ("predict", "classify", "regress", "ai_platform_predict")


@dataclasses.dataclass(frozen=True)
class _Route:
    method: str
    name: str = ""
    version: int | None = None
    label: str | None = None

    @classmethod
    def of(cls, method: str, match: re.Match[str]) -> "_Route":
        version, label = match["version"], match["label"]
        name = urllib.parse.unquote(match["name"])
        return cls(method, name, int(version) if version else None, label and urllib.parse.unquote(label))


@dataclasses.dataclass
class _Response:
    pieces: list[bytes]
    status: int = 200
    media_type: str = "application/json"

    @property
    def size(self) -> int:
        return sum(map(len, self.pieces))

    async def write(self, send: Send, stays_open: bool) -> None:
        """Sends all of it, no faster than the client reads."""
        headers = [(b"content-length", b"%d" % self.size), (b"content-type", self.media_type.encode())]
        if self.status == 408:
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
        route, refusal = _Route("unknown"), None
        body = Body(request, self._models.settings.limits)
        with self._models.ticket() as ticket:
            scope[ON_HANG_UP].append(ticket.hang_up)
            try:
                route = self._route(request)
                response = await (self._post(route, body, ticket) if route.method in _POSTED else self._get(route))
            except Exception as error:
                refusal = as_refusal(error)
                response = _Response([jsontext.dumps({"error": str(refusal)})], refusal.http)
            finally:
                scope[ON_HANG_UP].remove(ticket.hang_up)
            ticket.stop_clock()
            ticket.memory.replace(min(ticket.memory.size, response.size))
            if route.method not in ("health", "metrics"):
                model = route.name if route.name in self._models.by_name else ""
                self._models.metrics.record("rest", model, route.method, str(response.status), start, refusal)
            # Closing on a client that is still sending would reset it, and lose the reason.
            lingers = request.method == "POST" and not body.is_whole and response.status != 408 and _will_close(request)
            stays_open = lingers or response.size > SMALL_BYTES
            await response.write(send, stays_open)
            if lingers:
                await body.discard()
            if stays_open:  # This waits for a slow reader, so that the reply counts until it has been read.
                await send({"type": "http.response.body"})

    def _route(self, request: Request) -> _Route:
        settings, path = self._models.settings, request.scope["raw_path"].decode("latin-1")
        posted = request.method == "POST"
        if posted and path == settings.predict_route:
            route = _Route("predict", settings.models[0].name)
        elif not posted and path in ("/health", settings.health_route):
            route = _Route("health")
        elif path in (*_METRICS_ROUTES, settings.metrics_route):
            route = _Route("metrics")
        elif match := _TF_SERVING.fullmatch(path):
            route = _Route.of(match["post"] or match["get"] or "status", match)
        elif match := _AI_PLATFORM.fullmatch(path):
            route = _Route.of("ai_platform_predict", match)
        else:
            name = urllib.parse.quote(settings.models[0].name, safe="")
            code = Code.INVALID_ARGUMENT if path.startswith("/v1/") else Code.NOT_FOUND
            raise Refusal(code, f"Malformed request: no such route. Try POST /v1/models/{name}:predict.")
        if request.method not in (["POST"] if route.method in _POSTED else ["GET", "HEAD"]):
            verb = "POST" if route.method in _POSTED else "GET"
            raise Refusal(Code.INVALID_ARGUMENT, f"Malformed request: this route takes {verb}, got {request.method}.")
        return route

    async def _get(self, route: _Route) -> _Response:
        if route.method == "health":
            if reason := self._models.why_unhealthy():
                raise Refusal(Code.UNAVAILABLE, reason)
            return _Response([b'{"status":"ready"}'])
        if route.method == "metrics":
            text, media_type = self._models.metrics.text()
            return _Response([text], media_type=media_type)
        versions = self._models.named(route.name, route.version)
        if route.method == "status":
            statuses = versions.statuses(route.version)
            if not versions.loaded:  # Readiness probes ask here, and read only the status code.
                states = " ".join(str(status) for status in statuses[:3])
                raise Refusal(Code.UNAVAILABLE, f"Model {route.name!r} has no version loaded yet. {states}")
            return _Response([jsontext.dumps({"model_version_status": [status.to_json() for status in statuses]})])
        servable = versions.get(route.version, route.label)
        definitions = servable.model.description.meta_graph.signature_def
        return _Response([jsontext.dumps(metadata.to_json(servable.name, servable.version, definitions))])

    async def _post(self, route: _Route, body: Body, ticket: Ticket) -> _Response:
        limits = self._models.settings.limits
        versions = self._models.named(route.name, route.version)
        versions.scheduler.check_room(time.monotonic() + limits.seconds)
        text = await body.read(ticket)
        ticket.start_clock(limits.seconds)
        servable = versions.get(route.version, route.label)
        if route.method == "predict":
            return _Response(await rest_methods.predict(ticket, servable, text))
        if route.method == "ai_platform_predict":
            return _Response(await rest_methods.ai_platform_predict(ticket, servable, text, limits))
        return _Response(await rest_methods.with_examples(route.method, ticket, servable, text, limits))


def _will_close(request: Request) -> bool:
    return request.scope["http_version"] == "1.0" or "close" in request.headers.get("connection", "").lower()

"""The HTTP routes: TF Serving's, AI Platform's, Vertex AI's, health and metrics."""

import dataclasses
import re
import time
import urllib.parse

from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from estimator_export.runtime.engines.base import Code
from estimator_export.server import bodies, rest_methods
from estimator_export.server.failures import Refusal, as_refusal
from estimator_export.server.models import Models
from estimator_export.wire import jsontext, metadata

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


class RestApi:
    """The ASGI application."""

    def __init__(self, models: Models) -> None:
        self._models = models

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start, request = time.perf_counter(), Request(scope, receive)
        route, refusal = _Route("unknown"), None
        with self._models.memory() as claim:
            try:
                route = self._route(request)
                body = (
                    await bodies.read(request, self._models.settings.limits, claim) if route.method in _POSTED else b""
                )
                response = await self._answer(route, body)
            except Exception as error:
                refusal = as_refusal(error)
                response = _json(jsontext.dumps({"error": str(refusal)}), refusal.http)
                if refusal.http == 408:
                    response.headers["connection"] = "close"
        if route.method not in ("health", "metrics"):
            model = route.name if route.name in self._models.by_name else ""
            self._models.metrics.record("rest", model, route.method, str(response.status_code), start, refusal)
        await response(scope, receive, send)

    def _route(self, request: Request) -> _Route:
        settings, path = self._models.settings, request.scope["raw_path"].decode("latin-1")
        posted = request.method == "POST"
        if posted and path == settings.predict_route:
            route = _Route("predict", settings.models[0].name)
        elif not posted and path in ("/health", settings.health_route):
            route = _Route("health")
        elif path in _METRICS_ROUTES:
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

    async def _answer(self, route: _Route, body: bytes) -> Response:
        if route.method == "health":
            if not self._models.ready:
                raise Refusal(Code.UNAVAILABLE, "A model has no version loaded yet.")
            return _json(b'{"status":"ready"}')
        if route.method == "metrics":
            text, media_type = self._models.metrics.text()
            return Response(text, media_type=media_type)
        versions = self._models.named(route.name, route.version)
        if route.method == "status":
            statuses = [status.to_json() for status in versions.statuses(route.version)]
            return _json(jsontext.dumps({"model_version_status": statuses}))
        servable = versions.get(route.version, route.label)
        if route.method == "metadata":
            definitions = servable.model.description.meta_graph.signature_def
            return _json(jsontext.dumps(metadata.to_json(servable.name, servable.version, definitions)))
        if route.method == "predict":
            return _json(await rest_methods.predict(servable, body))
        if route.method == "ai_platform_predict":
            return _json(await rest_methods.ai_platform_predict(servable, body))
        return _json(
            await rest_methods.with_examples(route.method, servable, body, self._models.settings.limits.body_bytes)
        )


def _json(body: bytes, status: int = 200) -> Response:
    return Response(body, status, media_type="application/json")

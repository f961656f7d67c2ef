"""The HTTP routes of each platform, and the form in which its clients read an error."""

import dataclasses
import functools
import re
import urllib.parse
from collections.abc import Callable

from estimator_export._base.runtime.engines.base import Code
from estimator_export._base.wire.dialects import TF_SERVING, VERTEX, Dialect
from estimator_export._tools.serve import sagemaker
from estimator_export._tools.serve.failures import Refusal
from estimator_export._tools.serve.http.parsing import Request
from estimator_export._tools.serve.models import Models
from estimator_export._tools.serve.settings import Settings

ErrorForm = Callable[[Refusal], tuple[int, dict[str, object]]]
"""Gives the status and the body of a reply."""

_TF_SERVING = re.compile(
    r"/v1/models/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]{1,19})|/labels/(?P<label>[^/:]+))?"
    r"(?:/(?P<get>metadata)|:(?P<post>predict|classify|regress))?"
)
_AI_PLATFORM = re.compile(
    r"/v1/projects/[^/]+/models/(?P<name>[^/:]+)(?:/versions/(?:(?P<version>[0-9]{1,19})|(?P<label>[^/:]+)))?:predict"
)
_VERTEX = re.compile(
    r"/v1(?:beta1)?/(?P<resource>projects/[^/]+/locations/[^/]+/endpoints/(?P<endpoint>[^/:]+))(?P<verb>:\w+)?"
)
_VERTEX_METHODS = {None: "vertex_endpoint", ":predict": "vertex_predict", ":rawPredict": "vertex_raw_predict"}
_GOOGLE_PREFIXES = ("/v1/projects/", "/v1beta1/projects/")
_SAGEMAKER = re.compile(r"(?:/endpoints/(?P<endpoint>[^/]+))?/invocations")
_HEALTH_ROUTES = ("/health", "/ping")
_METRICS_ROUTES = ("/metrics", "/monitoring/prometheus/metrics")
_ASKED_WITH_GET = ("health", "metrics", "status", "metadata", "vertex_endpoint")


@dataclasses.dataclass(frozen=True)
class Route:
    """What a request asks for."""

    method: str
    name: str = ""
    version: int | None = None
    label: str | None = None
    _: dataclasses.KW_ONLY
    version_name: str | None = None
    """What AI Platform called the version."""
    resource: str = ""
    """The whole name of Vertex AI's endpoint."""
    dialect: Dialect = TF_SERVING
    content_type: str | None = None
    """Which of SageMaker's forms the body has."""
    reply_type: str = "application/json"

    @property
    def is_posted(self) -> bool:
        return self.method not in _ASKED_WITH_GET


def find(request: Request, models: Models) -> Route:
    """A request's route.

    Raises:
        Refusal: There is none.
    """
    route = _route(request, models)
    if request.method not in (["POST"] if route.is_posted else ["GET", "HEAD"]):
        verb = "POST" if route.is_posted else "GET"
        raise Refusal(Code.INVALID_ARGUMENT, f"Malformed request: this route takes {verb}, got {request.method}.")
    return route


def error_form(request: Request, settings: Settings) -> ErrorForm:
    """How the client of a request's path reads an error, whether or not there is such a route."""
    path = request.path
    if path.startswith(_GOOGLE_PREFIXES) or (request.method == "POST" and path == settings.predict_route):
        return _as_google
    return sagemaker.as_model_error if path.startswith("/endpoints/") else _as_tf_serving


def _route(request: Request, models: Models) -> Route:
    settings, path = models.settings, request.path
    is_posted = request.method == "POST"
    route = _of_tf_serving(path)
    if is_posted and path == settings.predict_route:
        if not (route and route.is_posted and route.name in models.by_name):
            route = Route("predict", models.default_name())
        return dataclasses.replace(route, dialect=VERTEX)
    if not is_posted and path in (*_HEALTH_ROUTES, settings.health_route):
        return Route("health")
    if path in (*_METRICS_ROUTES, settings.metrics_route):
        return Route("metrics")
    if route:
        return route
    if match := _AI_PLATFORM.fullmatch(path):
        route = _named("ai_platform_predict", match)
        return dataclasses.replace(route, label=None, version_name=route.label)
    if (match := _VERTEX.fullmatch(path)) and match["verb"] in _VERTEX_METHODS:
        name = models.behind_endpoint(urllib.parse.unquote(match["endpoint"]))
        return Route(_VERTEX_METHODS[match["verb"]], name, resource=match["resource"])
    if match := _SAGEMAKER.fullmatch(path):
        return _invocation(request, match["endpoint"], models)
    name = urllib.parse.quote(settings.models[0].name, safe="")
    code = Code.INVALID_ARGUMENT if path.startswith("/v1/") else Code.NOT_FOUND
    raise Refusal(code, f"Malformed request: no such route. Try POST /v1/models/{name}:predict.")


@functools.lru_cache(maxsize=64)
def _of_tf_serving(path: str) -> Route | None:
    match = _TF_SERVING.fullmatch(path)
    return _named(match["post"] or match["get"] or "status", match) if match else None


def _named(method: str, match: re.Match[str]) -> Route:
    version, label = match["version"], match["label"]
    name = urllib.parse.unquote(match["name"])
    return Route(method, name, int(version) if version else None, label and urllib.parse.unquote(label))


def _invocation(request: Request, endpoint: str | None, models: Models) -> Route:
    asked = sagemaker.read_headers(request.headers)
    name = asked.model
    if not name:
        name = models.behind_endpoint(urllib.parse.unquote(endpoint)) if endpoint else models.default_name()
    return Route(asked.method, name, asked.version, content_type=asked.content_type, reply_type=asked.reply_type)


def _as_tf_serving(refusal: Refusal) -> tuple[int, dict[str, object]]:
    return refusal.http, {"error": str(refusal)}


def _as_google(refusal: Refusal) -> tuple[int, dict[str, object]]:
    return refusal.http, {"error": {"code": refusal.http, "message": str(refusal), "status": refusal.code.name}}

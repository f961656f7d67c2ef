"""What the server tells Prometheus, and its one line of log a request."""

import functools
import logging
import time

import prometheus_client as prometheus

from estimator_export._base.runtime.engines.base import Code
from estimator_export._tools.serve.failures import Refusal

_log = logging.getLogger(__name__)

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_SHED_LINES_A_SECOND = 10


class Metrics:
    """The counters of one server. No label's value comes from a client, so their number is bounded."""

    def __init__(self, access_log: bool) -> None:
        self._access_log = access_log
        self._second = self._shed_this_second = 0
        self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._registry)
        common: dict = {"namespace": "estimator_export", "registry": self._registry}
        call = ["api", "model", "method"]
        requests = prometheus.Counter("requests", "Requests answered.", [*call, "status"], **common)
        seconds = prometheus.Histogram("request_seconds", "Time to answer.", call, buckets=_SECONDS, **common)
        self._requests, self._seconds = functools.cache(requests.labels), functools.cache(seconds.labels)
        self.batch_size = prometheus.Histogram(
            "batch_size", "Requests in one run of a model.", ["model"], buckets=(1, 2, 4, 8, 16, 32, 64), **common
        )
        self.queue_length = prometheus.Gauge("queue_length", "Requests that wait for a model.", ["model"], **common)
        self.held_bytes = prometheus.Gauge("held_bytes", "The memory of the requests in flight.", **common)
        self.version = prometheus.Gauge("model_version", "The highest version that is loaded.", ["model"], **common)

    def record(self, api: str, model: str, method: str, status: str, start: float, refusal: Refusal | None) -> None:
        """Counts one request, which began at `start` on `time.perf_counter`."""
        seconds = time.perf_counter() - start
        self._requests(api, model, method, status).inc()
        self._seconds(api, model, method).observe(seconds)
        if self._access_log or (refusal and self._is_worth_a_line(refusal)):
            reason = f" {str(refusal)!r:.500}" if refusal else ""
            _log.info("%s %s %s %s %.1f ms%s", api, model or "-", method, status, 1000 * seconds, reason)

    def _is_worth_a_line(self, refusal: Refusal) -> bool:
        """Under overload, a line for every request that is shed would itself take the server's time."""
        if refusal.code not in (Code.UNAVAILABLE, Code.CANCELLED):
            return True
        if (second := int(time.monotonic())) != self._second:
            self._second, self._shed_this_second = second, 0
        self._shed_this_second += 1
        return self._shed_this_second <= _SHED_LINES_A_SECOND

    def text(self) -> tuple[bytes, str]:
        """The page that Prometheus reads, and its media type."""
        return prometheus.generate_latest(self._registry), prometheus.CONTENT_TYPE_LATEST

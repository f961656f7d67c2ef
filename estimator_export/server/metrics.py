"""What the server tells Prometheus, and its one line of log a request."""

import logging
import time

import prometheus_client as prometheus

from estimator_export.server.failures import Refusal

_log = logging.getLogger(__name__)

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class Metrics:
    """The counters of one server. No label's value comes from a client, so their number is bounded."""

    def __init__(self, access_log: bool) -> None:
        self._access_log = access_log
        self._registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=self._registry)
        common: dict = {"namespace": "estimator_export", "registry": self._registry}
        call = ["api", "model", "method"]
        self._requests = prometheus.Counter("requests", "Requests answered.", [*call, "status"], **common)
        self._seconds = prometheus.Histogram("request_seconds", "Time to answer.", call, buckets=_SECONDS, **common)
        self.batch_size = prometheus.Histogram(
            "batch_size", "Requests in one run of a model.", ["model"], buckets=(1, 2, 4, 8, 16, 32, 64), **common
        )
        self.queue_length = prometheus.Gauge("queue_length", "Requests that wait for a model.", ["model"], **common)
        self.version = prometheus.Gauge("model_version", "The highest version that is loaded.", ["model"], **common)

    def record(self, api: str, model: str, method: str, status: str, start: float, refusal: Refusal | None) -> None:
        """Counts one request, which began at `start` on `time.perf_counter`."""
        seconds = time.perf_counter() - start
        self._requests.labels(api, model, method, status).inc()
        self._seconds.labels(api, model, method).observe(seconds)
        if refusal or self._access_log:
            reason = f" {str(refusal)!r:.500}" if refusal else ""
            _log.info("%s %s %s %s %.1f ms%s", api, model or "-", method, status, 1000 * seconds, reason)

    def text(self) -> tuple[bytes, str]:
        """The page that Prometheus reads, and its media type."""
        return prometheus.generate_latest(self._registry), prometheus.CONTENT_TYPE_LATEST

"""The models that one server holds, and the memory that their requests may take."""

import functools
import sys

from estimator_export.runtime.engines.base import Code
from estimator_export.server.budget import Budget
from estimator_export.server.failures import Refusal
from estimator_export.server.metrics import Metrics
from estimator_export.server.scheduler import Scheduler
from estimator_export.server.settings import Batching, Settings
from estimator_export.server.ticket import Ticket
from estimator_export.server.versions import Versions
from estimator_export.wire.signature import show_names

_CONVERTING = Batching(threads=2)
"""More would share the interpreter lock and be no faster. Each has working memory that the budget does not see."""


class Models:
    """What both APIs answer from."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.metrics = Metrics(settings.access_log)
        self.by_name: dict[str, Versions] = {}
        self.budget = Budget(settings.limits.held_bytes)
        # Converting can be the bottleneck too, so it has the same kind of queue. Only the budget limits their length.
        self._reader, self._writer = (Scheduler(sys.maxsize, _CONVERTING, lambda _: None) for _ in range(2))
        self.is_stopping = False
        self.metrics.held_bytes.set_function(lambda: self.budget.held)
        for config in settings.models:
            scheduler = Scheduler(
                settings.limits.queue,
                settings.batching or Batching(),
                self.metrics.batch_size.labels(config.name).observe,
            )
            self.by_name[config.name] = versions = Versions(config, scheduler, settings)
            self.metrics.queue_length.labels(config.name).set_function(scheduler.__len__)
            self.metrics.version.labels(config.name).set_function(functools.partial(_highest, versions))

    @property
    def ready(self) -> bool:
        """Whether every model can answer."""
        return all(versions.loaded for versions in self.by_name.values())

    def ticket(self) -> Ticket:
        """One for a new request."""
        return Ticket(self.budget, self._reader.run, self._writer.run)

    def why_unhealthy(self) -> str | None:
        """Why no requests should be sent here, if that is so. A server that is merely busy is healthy."""
        if self.is_stopping:
            return "The server is stopping."
        if not self.ready:
            return "A model has no version loaded yet."
        for name, versions in self.by_name.items():
            if versions.scheduler.is_stuck:
                return f"Every thread of model {name!r} is in a call that has timed out and cannot be stopped."
        return None

    def named(self, name: str, version: int | None = None) -> Versions:
        """The model that a request names."""
        if name not in self.by_name:
            asked = f"Latest({name:.64})" if version is None else f"Specific({name:.64}, {version})"
            raise Refusal(Code.NOT_FOUND, f"Nothing is served as {asked}. The models are: {show_names(self.by_name)}.")
        return self.by_name[name]


def _highest(versions: Versions) -> float:
    return max(versions.loaded, default=float("nan"))

"""The models that one server holds, and the memory that their requests may take."""

import contextlib
import functools
from collections.abc import Callable, Iterator

from estimator_export.runtime.engines.base import Code
from estimator_export.server.failures import Refusal
from estimator_export.server.metrics import Metrics
from estimator_export.server.scheduler import Scheduler
from estimator_export.server.settings import Settings
from estimator_export.server.versions import Versions
from estimator_export.wire.signature import show_names


class Models:
    """What both APIs answer from."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.metrics = Metrics(settings.access_log)
        self.by_name: dict[str, Versions] = {}
        self._held_bytes = 0
        for config in settings.models:
            scheduler = Scheduler(settings.limits, self.metrics.batch_size.labels(config.name).observe)
            self.by_name[config.name] = versions = Versions(config, scheduler, settings.batching)
            self.metrics.queue_length.labels(config.name).set_function(scheduler.__len__)
            self.metrics.version.labels(config.name).set_function(functools.partial(_highest, versions))

    @property
    def ready(self) -> bool:
        """Whether every model can answer."""
        return all(versions.loaded for versions in self.by_name.values())

    def named(self, name: str, version: int | None = None) -> Versions:
        """The model that a request names."""
        if name not in self.by_name:
            asked = f"Latest({name:.64})" if version is None else f"Specific({name:.64}, {version})"
            raise Refusal(Code.NOT_FOUND, f"Nothing is served as {asked}. The models are: {show_names(self.by_name)}.")
        return self.by_name[name]

    @contextlib.contextmanager
    def memory(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that claims bytes for one request, until the block ends. For the event loop alone."""
        claimed = 0

        def claim(size: int) -> None:
            nonlocal claimed
            if self._held_bytes + size > self.settings.limits.held_bytes:
                raise Refusal(Code.UNAVAILABLE, "The server holds too many large requests. Try again shortly.")
            self._held_bytes += size
            claimed += size

        try:
            yield claim
        finally:
            self._held_bytes -= claimed


def _highest(versions: Versions) -> float:
    return max(versions.loaded, default=float("nan"))

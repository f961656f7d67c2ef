"""The models that one server holds, and the memory that their requests may take."""

import functools
import math
import sys
from collections.abc import Sequence

from estimator_export._base.runtime.engines.base import Code
from estimator_export._base.wire.signature import show_names
from estimator_export._tools.serve.budget import Budget
from estimator_export._tools.serve.failures import Refusal
from estimator_export._tools.serve.metrics import Metrics
from estimator_export._tools.serve.scheduler import Scheduler
from estimator_export._tools.serve.settings import Batching, ModelConfig, Settings
from estimator_export._tools.serve.ticket import Ticket
from estimator_export._tools.serve.versions import Versions

_CONVERTING = Batching(threads=2)
"""More would share the interpreter lock and be no faster. Each has working memory that the budget does not see."""


class Models:
    """What both APIs answer from."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.metrics = Metrics(settings.access_log)
        self.budget = Budget(settings.limits.held_bytes)
        # Converting can be the bottleneck too, so it has the same kind of queue. Only the budget limits their length.
        self._reader, self._writer = (Scheduler(sys.maxsize, _CONVERTING, lambda _: None) for _ in range(2))
        self.is_stopping = False
        self.metrics.held_bytes.set_function(lambda: self.budget.held)
        self._schedulers: dict[str, Scheduler] = {}
        self.by_name = {config.name: self._versions(config) for config in settings.models}

    def start(self) -> None:
        """Loads every model, and raises if one can never be served."""
        for versions in self.by_name.values():
            versions.start()

    def reconfigure(self, configs: Sequence[ModelConfig]) -> None:
        """Loads each model whose config is new, and only then replaces the old ones. If one fails, nothing changes."""
        by_name = {}
        for config in configs:
            versions = self.by_name.get(config.name)
            if not versions or versions.config != config:
                versions = self._versions(config)
                versions.start()
            by_name[config.name] = versions
        self.by_name = by_name

    def _versions(self, config: ModelConfig) -> Versions:
        name, settings = config.name, self.settings
        if name not in self._schedulers:
            observe_batch = self.metrics.batch_size.labels(name).observe
            self._schedulers[name] = Scheduler(settings.limits.queue, settings.batching or Batching(), observe_batch)
            self.metrics.queue_length.labels(name).set_function(self._schedulers[name].__len__)
            self.metrics.version.labels(name).set_function(functools.partial(self._default_version, name))
        return Versions(config, self._schedulers[name], settings)

    def _default_version(self, name: str) -> float:
        try:
            return self.named(name).get().version
        except Refusal:
            return math.nan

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

    def default_name(self) -> str:
        """The model for a route that names none."""
        if not self.settings.has_default_model:
            raise Refusal(
                Code.INVALID_ARGUMENT,
                f"The request names none of the models: {show_names(self.by_name)}. Send the custom attribute "
                "tfs-model-name=NAME, or set SAGEMAKER_TFS_DEFAULT_MODEL_NAME for the container.",
            )
        return self.settings.models[0].name

    def behind_endpoint(self, endpoint: str) -> str:
        """The model for a cloud's endpoint: the only one, or else the one of that name."""
        return next(iter(self.by_name)) if len(self.by_name) == 1 else endpoint

    def named(self, name: str, version: int | None = None) -> Versions:
        """The model that a request names."""
        if not (versions := self.by_name.get(name)):
            asked = f"Latest({name:.64})" if version is None else f"Specific({name:.64}, {version})"
            raise Refusal(Code.NOT_FOUND, f"Nothing is served as {asked}. The models are: {show_names(self.by_name)}.")
        return versions

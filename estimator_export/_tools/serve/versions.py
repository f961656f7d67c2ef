"""Keeps the right versions of one model loaded as its folder changes."""

import dataclasses
import functools
import logging
from collections.abc import Mapping

from estimator_export._base.runtime import locate
from estimator_export._base.runtime.engines.base import Code
from estimator_export._base.wire.signature import show_names
from estimator_export._tools.serve.failures import Refusal
from estimator_export._tools.serve.scheduler import Scheduler
from estimator_export._tools.serve.servable import Servable
from estimator_export._tools.serve.settings import ModelConfig, Settings
from estimator_export._tools.serve.sources import Stamp, VersionSource, open_source
from estimator_export.errors import Error, ModelError

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Status:
    """A version's state, in TF Serving's words."""

    version: int
    state: str
    error: str = ""

    def __str__(self) -> str:
        return (
            f"Version {self.version} is not loaded: {self.error}"
            if self.error
            else f"Version {self.version} is loading."
        )

    @property
    def code(self) -> Code:
        return Code.UNKNOWN if self.error else Code.OK

    def to_json(self) -> dict[str, object]:
        """As in a REST reply."""
        return {
            "version": str(self.version),
            "state": self.state,
            "status": {"error_code": self.code.name, "error_message": self.error},
        }


class Versions:
    """The versions of one model. One thread calls `refresh`; requests read mappings that it only ever replaces."""

    def __init__(self, config: ModelConfig, scheduler: Scheduler, settings: Settings) -> None:
        self.config, self.scheduler = config, scheduler
        self.loaded: Mapping[int, Servable] = {}
        self._statuses: Mapping[int, Status] = {}
        self._settings = settings
        self._polls = 0
        self._seen: dict[int, Stamp] = {}
        self._tried: dict[int, Stamp] = {}
        self._failures: dict[int, tuple[Stamp, Status]] = {}
        self._complaint = ""
        self._found = 0

    def get(self, version: int | None = None, label: str | None = None) -> Servable:
        """The version that a request asks for, by default the highest that is loaded and not marked as faulty."""
        name, loaded = self.config.name, self.loaded
        if label is not None:
            if label not in self.config.labels:
                known = show_names(self.config.labels)
                raise Refusal(
                    Code.INVALID_ARGUMENT, f"Model {name!r} has no label {show_names([label])}. It has: {known}."
                )
            version = self.config.labels[label]
        if not loaded:
            raise Refusal(Code.UNAVAILABLE, f"Model {name!r} has no version loaded yet. Wait for /health to give 200.")
        if version is not None and version not in loaded:
            raise Refusal(
                Code.NOT_FOUND, f"Nothing is served as Specific({name}, {version}). Loaded: {sorted(loaded)}."
            )
        if version is None:
            version = max(loaded, key=lambda number: (not loaded[number].is_faulty, number))
        return loaded[version]

    def called(self, name: str) -> Servable:
        """The version that had a name on AI Platform. With no names given and one version, any name is that one's."""
        if name in self.config.labels:
            return self.get(label=name)
        known = [*self.config.labels, *self._settings.version_names]
        if name in known or (not known and self._found <= 1):
            return self.get()
        raise Refusal(
            Code.NOT_FOUND,
            f"No version of model {self.config.name!r} is called {show_names([name])}. The names are: "
            f"{show_names(known)}. Start the server with --version_name NAME to call the newest version so, or give "
            "a version that name with version_labels in a --model_config_file.",
        )

    def statuses(self, version: int | None = None) -> list[Status]:
        """The state of every version, newest first, or of one."""
        statuses = self._statuses
        if not statuses:
            raise Refusal(Code.NOT_FOUND, f"Model {self.config.name!r} has no versions yet.")
        if version is not None and version not in statuses:
            raise Refusal(Code.NOT_FOUND, f"Model {self.config.name!r} has no version {version}.")
        return [statuses[number] for number in sorted(statuses, reverse=True) if version in (None, number)]

    def start(self) -> None:
        """Loads what is there now, and raises if that is nothing that could ever be served."""
        base = self.config.base_path
        locations = self._source.versions()
        if not locations:
            explanation, is_misplaced = self._source.explain_emptiness()
            if is_misplaced or not self.config.waits:
                raise ModelError(explanation)
            _log.warning("%s has no versions. Waiting for a version folder whose name is a number.", base)
        self._update(locations)
        if locations and not self.loaded:
            reasons = [status.error for _, status in sorted(self._statuses.items(), reverse=True)]
            reason = reasons[0] if reasons else f"{base} holds only {sorted(locations)}."
            raise ModelError(f"No version of model {self.config.name!r} can be served. {reason}")
        missing = self.config.named - self.loaded.keys()
        if locations and missing and not self._settings.waits_for_named_versions:
            status = self._statuses.get(min(missing))
            reason = status.error if status else f"Of {sorted(locations)} in {base}, it loads {sorted(self.loaded)}."
            raise ModelError(
                f"The config of model {self.config.name!r} names version {min(missing)}, which is not loaded. {reason} "
                "Fix the config, or pass --allow_version_labels_for_unavailable_models to serve without that version."
            )

    def refresh(self) -> None:
        """Loads the versions that the policy now wants, and only then drops the others."""
        self._polls += 1
        try:
            self._update(self._source.versions())
        except OSError as error:
            self._complain(f"{_reason(error)} Still serving {sorted(self.loaded)}.")

    @functools.cached_property
    def _source(self) -> VersionSource:
        return open_source(self.config.base_path)

    def _update(self, locations: Mapping[int, str]) -> None:
        self._found = len(locations)
        wanted: dict[int, Servable] = {}
        for number in sorted(locations, reverse=True):
            if sum(not servable.is_faulty for servable in wanted.values()) == self.config.latest:
                break
            if (self.config.specific is None or number in self.config.specific) and (
                servable := self._up_to_date(number, locations[number])
            ):
                wanted[number] = servable
        if not wanted and self.loaded:
            self._complain(
                f"{self.config.base_path} has no version left that loads. Still serving {sorted(self.loaded)}."
            )
            return
        self._complaint = ""
        dropped = self.loaded.keys() - wanted.keys()
        self.loaded = wanted
        for number in dropped:
            self._set(Status(number, "END"))
            del self._tried[number]
            _log.info("Model %r version %d is unloaded.", self.config.name, number)
        self._statuses = {number: status for number, status in self._statuses.items() if number in locations}
        for stamps in (self._seen, self._tried, self._failures):
            for number in stamps.keys() - locations.keys():
                del stamps[number]

    def _up_to_date(self, number: int, location: str) -> Servable | None:
        """The version as its files now are, if they have stopped changing and it loads. Else what was loaded before."""
        current, source = self.loaded.get(number), self._source
        if current and self._tried.get(number) == self._seen.get(number) and self._polls % source.polls_between_checks:
            return current
        try:
            stamp = source.stamp(location)
        except OSError as error:
            self._fail(number, frozenset(), error)
            return current
        is_settled = self._seen.get(number) == stamp or not self._polls
        self._seen[number] = stamp
        if not is_settled or self._tried.get(number) == stamp:
            return current
        if not current:
            self._set(Status(number, "LOADING"))
        try:
            if locate.is_marked_faulty(location) and not self._is_named(number, location):
                current = None
                self.loaded = {other: servable for other, servable in self.loaded.items() if other != number}
                raise ModelError(
                    f"{location} failed its export check: see its assets.extra/{locate.FAULTS_FILE}. Export the model "
                    "again, or serve that version's own folder to use it all the same."
                )
            make = functools.partial(Servable, self.config.name, number, location, self.scheduler, self._settings)
            servable = source.load(location, make)
            if source.stamp(location) != stamp:
                raise ModelError(f"{location} changed while it was loading.")
        except Exception as error:
            self._fail(number, stamp, error)
            return current
        self._tried[number] = stamp
        self.loaded = {**self.loaded, number: servable}
        self._set(Status(number, "AVAILABLE"))
        merging = (
            f"merging requests for {show_names(sorted(servable.merged))}" if servable.merged else "not merging requests"
        )
        _log.info(
            "Model %r version %d is ready, %s. It runs on %s.", self.config.name, number, merging, servable.devices
        )
        servable.log_merging()
        return servable

    def _is_named(self, number: int, location: str) -> bool:
        return number in self.config.named or location == self._source.base

    def _fail(self, number: int, stamp: Stamp, error: Exception) -> None:
        """A version is tried again when its files change or, if they could not be read, at the next poll."""
        status = Status(number, "END", _reason(error))
        if not isinstance(error, OSError):
            self._tried[number] = stamp
        if number not in self.loaded:
            self._set(status)
        if self._failures.get(number) != (stamp, status):
            self._failures[number] = stamp, status
            traceback = None if isinstance(error, Error | OSError) else error
            _log.warning(
                "Model %r version %d is not loaded: %s", self.config.name, number, status.error, exc_info=traceback
            )

    def _set(self, status: Status) -> None:
        self._statuses = {**self._statuses, status.version: status}

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            _log.warning("%s", complaint)
        self._complaint = complaint


def _reason(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}."
    return str(error) if isinstance(error, Error) or type(error) is OSError else f"{type(error).__name__}: {error}"

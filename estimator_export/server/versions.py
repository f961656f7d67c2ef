"""Keeps the right versions of one model loaded as its folder changes."""

import dataclasses
import logging
import os
from collections.abc import Mapping
from pathlib import Path

from estimator_export.errors import Error, ModelError
from estimator_export.runtime import locate
from estimator_export.runtime.engines.base import Code
from estimator_export.server.failures import Refusal
from estimator_export.server.scheduler import Scheduler
from estimator_export.server.servable import Servable
from estimator_export.server.settings import ModelConfig
from estimator_export.wire.files.paths import is_uri
from estimator_export.wire.signature import show_names

_log = logging.getLogger(__name__)

Stamp = frozenset[tuple[str, int, int]]


@dataclasses.dataclass(frozen=True)
class Status:
    """A version's state, in TF Serving's words."""

    version: int
    state: str
    error: str = ""

    def to_json(self) -> dict[str, object]:
        """As in a reply of either API."""
        code = Code.UNKNOWN if self.error else Code.OK
        return {
            "version": str(self.version),
            "state": self.state,
            "status": {"error_code": code.name, "error_message": self.error},
        }


class Versions:
    """The versions of one model. One thread calls `refresh`; requests read mappings that it only ever replaces."""

    def __init__(self, config: ModelConfig, scheduler: Scheduler, batching: bool) -> None:
        self.config = config
        self.loaded: Mapping[int, Servable] = {}
        self._statuses: Mapping[int, Status] = {}
        self._scheduler, self._batching = scheduler, batching
        self._base: Path | None = None
        self._seen: dict[int, Stamp] = {}
        self._tried: dict[int, Stamp] = {}
        self._complaint = ""

    def get(self, version: int | None = None, label: str | None = None) -> Servable:
        """The version that a request asks for, by default the highest that is loaded."""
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
        return loaded[max(loaded) if version is None else version]

    def statuses(self, version: int | None = None) -> list[Status]:
        """The state of every version, newest first, or of one."""
        statuses = self._statuses
        if version is not None and version not in statuses:
            raise Refusal(Code.NOT_FOUND, f"Model {self.config.name!r} has no version {version}.")
        return [statuses[number] for number in sorted(statuses, reverse=True) if version in (None, number)]

    def start(self) -> None:
        """Loads what is there now, and raises if that is nothing that could ever be served."""
        if is_uri(self.config.base_path) and self.config.latest != 1:
            raise ModelError(
                f"Only the newest version is read from {self.config.base_path}. For others, copy them here."
            )
        self._base = base = locate.local(self.config.base_path)
        if not base.is_dir():
            raise ModelError(f"{base} is not a folder. Expected a SavedModel, or numbered versions of one.")
        folders = self._folders()
        if not folders:
            if not self.config.waits or any(not child.name.startswith(("temp-", ".")) for child in base.iterdir()):
                raise ModelError(locate.explain_layout(base))
            _log.warning("%s is empty. Waiting for a version folder whose name is a number.", base)
        self._seen = {number: _stamp(folder) for number, folder in folders.items()}
        self.refresh()
        if folders and not self.loaded:
            reasons = [status.error for status in self.statuses()] or [f"{base} holds only {sorted(folders)}."]
            raise ModelError(f"No version of model {self.config.name!r} can be served. {reasons[0]}")
        for version in sorted({*self.config.labels.values(), *(self.config.specific or ())} - set(self.loaded)):
            _log.warning("Model %r: version %d is named in the config, but is not loaded.", self.config.name, version)

    def refresh(self) -> None:
        """Loads the versions that the policy now wants, and only then drops the others."""
        try:
            folders = self._folders()
        except OSError:
            folders = {}
        wanted: dict[int, Servable] = {}
        for number in sorted(folders, reverse=True):
            if len(wanted) == self.config.latest:
                break
            if (self.config.specific is None or number in self.config.specific) and (
                servable := self._up_to_date(number, folders[number])
            ):
                wanted[number] = servable
        if not wanted and self.loaded:
            self._complain(f"{self._base} has no version left that loads. Still serving {sorted(self.loaded)}.")
            return
        self._complaint = ""
        dropped = self.loaded.keys() - wanted.keys()
        self.loaded = wanted
        for number in dropped:
            self._set(Status(number, "END"))
            del self._tried[number]
            _log.info("Model %r version %d is unloaded.", self.config.name, number)
        self._statuses = {number: status for number, status in self._statuses.items() if number in folders}
        for stamps in (self._seen, self._tried):
            for number in stamps.keys() - folders.keys():
                del stamps[number]

    def _folders(self) -> dict[int, Path]:
        assert self._base is not None
        if locate.holds_model(self._base):
            number = locate.version_number(self._base.resolve().name)
            return {1 if number is None else number: self._base}
        return locate.versions(self._base)

    def _up_to_date(self, number: int, folder: Path) -> Servable | None:
        """The version as its files now are, if they have stopped changing and it loads. Else what was loaded before."""
        current, stamp = self.loaded.get(number), _stamp(folder)
        settled, self._seen[number] = self._seen.get(number) == stamp, stamp
        if not settled or self._tried.get(number) == stamp:
            return current
        self._tried[number] = stamp
        if not current:
            self._set(Status(number, "LOADING"))
        try:
            if not locate.holds_model(folder):
                raise ModelError(f"{folder} holds no saved_model.pb.")
            servable = Servable(self.config.name, number, folder, self._scheduler, self._batching)
            if _stamp(folder) != stamp:
                raise ModelError(f"{folder} changed while it was loading.")
        except (Error, OSError) as error:
            if not current:
                self._set(Status(number, "END", str(error)))
            _log.warning("Model %r version %d is not loaded: %s", self.config.name, number, error)
            return current
        self.loaded = {**self.loaded, number: servable}
        self._set(Status(number, "AVAILABLE"))
        merging = (
            f"merging requests for {show_names(sorted(servable.merged))}" if servable.merged else "not merging requests"
        )
        _log.info("Model %r version %d is ready, %s.", self.config.name, number, merging)
        for key, reason in servable.kept_apart.items():
            _log.warning("Model %r keeps the requests for signature %r apart. %s", self.config.name, key, reason)
        return servable

    def _set(self, status: Status) -> None:
        self._statuses = {**self._statuses, status.version: status}

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            _log.warning("%s", complaint)
        self._complaint = complaint


def _stamp(folder: Path) -> Stamp:
    """The names, sizes and times of a version's files, which change while it is being copied."""
    stamps = set()
    for path in (folder / name for name in (*locate.GRAPH_FILES, "variables", "assets", "assets.extra")):
        for file in [path, *(Path(parent, name) for parent, _, names in os.walk(path) for name in names)]:
            try:
                facts = file.stat()
            except OSError:
                continue
            stamps.add((str(file), facts.st_size, facts.st_ctime_ns))
    return frozenset(stamps)

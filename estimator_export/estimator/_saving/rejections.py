"""A job's rejected exports, which let training go on and fail the job at its end."""

import logging
from collections.abc import Callable, Hashable
from typing import TypeVar

from estimator_export.errors import RejectedExportError
from estimator_export.export.writer import timestamped_versions

_Result = TypeVar("_Result")

_log = logging.getLogger(__name__)


class Rejections:
    """The exporters whose last export was rejected."""

    def __init__(self) -> None:
        self._open: dict[Hashable, tuple[RejectedExportError, list[str]]] = {}

    def __contains__(self, exporter: Hashable) -> bool:
        return exporter in self._open

    def attempt(self, exporter: Hashable, export: Callable[[], _Result]) -> _Result | None:
        """Gives an exporter its turn. Returns what it does, or `None` if its export is rejected."""
        try:
            result = export()
        except RejectedExportError as error:
            _log.error("%s", error)
            self._open[exporter] = error, _newest(error)
            return None
        if exporter in self._open:
            rejection, newest_then = self._open[exporter]
            if result is not None or _newest(rejection) != newest_then:  # A user's exporter may return nothing.
                del self._open[exporter]
        return result

    def raise_if_any(self) -> None:
        """Ends the job, and forgets its rejections."""
        errors = [error for error, _ in self._open.values()]
        self._open.clear()
        if errors:
            failure = RejectedExportError(
                "\n".join(["The job has ended, and keeps its checkpoints.", *map(str, errors)])
            )
            failure.export_dir_base = errors[-1].export_dir_base
            raise failure from errors[-1]


def _newest(error: RejectedExportError) -> list[str]:
    return timestamped_versions(error.export_dir_base)[-1:]

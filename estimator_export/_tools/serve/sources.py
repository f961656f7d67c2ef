"""Where a model's versions come from: a folder on this machine, a URI that TensorFlow can read, or an archive."""

import contextlib
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from estimator_export._base.files import archives, paths, uris, writing
from estimator_export._base.runtime import locate
from estimator_export._tools.serve.platforms import refuse_handlers
from estimator_export._tools.serve.servable import Servable
from estimator_export.errors import ModelError

Stamp = frozenset[tuple[str, int, int]]
"""The names, sizes and times of a version's files, which change while it is being copied."""


class VersionSource(Protocol):
    """A base path. What cannot be read just now raises `OSError`."""

    base: str
    """The base path, which is also the location of a SavedModel that is served from its own folder."""
    polls_between_checks: int
    """How often a version that has been tried is looked at for changes."""

    def versions(self) -> dict[int, str]:
        """Where each version is, whatever it holds."""

    def stamp(self, location: str) -> Stamp: ...

    def load(self, location: str, make: Callable[[Path], Servable]) -> Servable:
        """Calls `make` with a folder on this machine that holds the version, for as long as its model is in use."""

    def explain_emptiness(self) -> tuple[str, bool]:
        """Why there are no versions, and whether that looks like the wrong path as opposed to one not yet filled."""


def open_source(base_path: str) -> VersionSource:
    """The source for a path or a URI."""
    if archives.is_archive(base_path):
        return _Archive(base_path)
    return _Uri(base_path) if paths.is_uri(base_path) else _Folder(base_path)


class _Folder:
    polls_between_checks = 1

    def __init__(self, path: str) -> None:
        self._base = Path(paths.expand_home(path))
        self.base = str(self._base)
        if not self._base.is_dir():
            raise ModelError(f"{self._base} is not a folder. Expected a SavedModel, or numbered versions of one.")

    def versions(self) -> dict[int, str]:
        if locate.holds_model(self._base):
            return {locate.own_version(self._base.resolve().name): self.base}
        return {number: str(folder) for number, folder in locate.versions(self._base).items()}

    def stamp(self, location: str) -> Stamp:
        stamps = set()
        found = [Path(location, name) for name in locate.MODEL_PARTS]  # A folder's own time shows new permissions.
        with contextlib.suppress(OSError):
            found.extend(locate.model_files(Path(location)))
        for path in found:
            with contextlib.suppress(OSError):
                stamps.add((str(path), *uris.size_and_time(str(path))))
        return frozenset(stamps)

    def load(self, location: str, make: Callable[[Path], Servable]) -> Servable:
        # The graph and the weights do not load unless they are whole.
        for asset in paths.files_at(Path(location, "assets")):
            if writing.is_being_written(asset):
                raise OSError(f"{asset} is still being written.")
        return make(Path(location))

    def explain_emptiness(self) -> tuple[str, bool]:
        return locate.explain_layout(self._base), locate.holds_misplaced_models(self._base)


class _Uri:
    polls_between_checks = 10  # A check costs a request for each file.

    def __init__(self, uri: str) -> None:
        self.base = uri.removesuffix("/")

    def versions(self) -> dict[int, str]:
        return locate.versions_at(self.base)

    def stamp(self, location: str) -> Stamp:
        return frozenset(
            (name, *uris.size_and_time(f"{location}/{name}")) for name in uris.files(location, only=locate.MODEL_PARTS)
        )

    def load(self, location: str, make: Callable[[Path], Servable]) -> Servable:
        with uris.temporary_copies() as on_failure:
            copy = uris.scratch_folder()
            uris.copy_files(location, uris.files(location, only=locate.MODEL_PARTS), copy)
            try:
                servable = make(copy)
            except ModelError as error:
                raise ModelError(f"{location} was copied to this machine, where it fails. {error}") from error
            weakref.finalize(servable.model, on_failure.pop_all().close)  # A model may open its assets at any time.
        return servable

    def explain_emptiness(self) -> tuple[str, bool]:
        names = uris.names(self.base)
        graphs = (uris.names(f"{self.base}/{name}") for name in names[:20] if not locate.is_hidden(name))
        is_misplaced = "checkpoint" in names or any(set(inner) & set(locate.GRAPH_FILES) for inner in graphs)
        return locate.explain_names(self.base, names), is_misplaced


class _Unpacked(_Folder):
    """The export in an archive, whose files last for as long as anything refers to this."""

    def __init__(self, archive: str) -> None:
        with uris.temporary_copies() as copies:
            export = locate.in_archive(locate.local(archive), archive, refuse_handlers)
            if not export.is_dir():
                raise ModelError(
                    f"{archive} holds no SavedModel. Make one first: estimator-export export MODEL NEW_DIR"
                )
            super().__init__(str(export))
            weakref.finalize(self, copies.pop_all().close)

    def load(self, location: str, make: Callable[[Path], Servable]) -> Servable:
        servable = make(Path(location))
        weakref.finalize(servable.model, lambda _: None, self)  # A model may open its assets at any time.
        return servable


class _Archive:
    """It is unpacked again whenever it changes."""

    polls_between_checks = 1

    def __init__(self, path: str) -> None:
        self._path = paths.expand_home(path)
        self._seen = uris.size_and_time(self._path)
        self._fault = ""
        self._unpacked = _Unpacked(self._path)
        self.base = self._unpacked.base

    def versions(self) -> dict[int, str]:
        if (now := uris.size_and_time(self._path)) != self._seen:
            try:
                self._unpacked = _Unpacked(self._path)
                self.base, self._fault = self._unpacked.base, ""
            except ModelError as error:  # Such as one that is half copied.
                self._fault = str(error)
            self._seen = now
        if self._fault:
            raise OSError(self._fault)
        return self._unpacked.versions()

    def stamp(self, location: str) -> Stamp:
        return self._unpacked.stamp(location)

    def load(self, location: str, make: Callable[[Path], Servable]) -> Servable:
        return self._unpacked.load(location, make)

    def explain_emptiness(self) -> tuple[str, bool]:
        return self._unpacked.explain_emptiness()

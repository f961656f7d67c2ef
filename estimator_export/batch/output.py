"""The output folder: who may write to it, the job's stored state, and the step that gives shards their final names.

Shards grow in a hidden folder, and are moved out only when the whole job is done, since their names hold their count.
"""

import contextlib
import dataclasses
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from estimator_export._base.files import storage, writing
from estimator_export._base.files.paths import expand_home, is_uri
from estimator_export.batch.job import KINDS, Tally
from estimator_export.errors import ConfigError

STATE_FILE = ".batch-state.json"
WORK_FOLDER = ".batch-work"
FORMAT_VERSION = 1

_FINAL_NAME = re.compile(rf"prediction\.({'|'.join(KINDS)}|errors_stats)-\d+-of-\d+")
_START_AGAIN = "Start again with --overwrite, or choose another --output-path."


@dataclasses.dataclass
class State:
    """How far a job has come. It is stored as JSON, beside `"format": FORMAT_VERSION`."""

    identity: dict[str, object]
    stage: Literal["predicting", "publishing", "done"] = "predicting"
    tally: Tally = dataclasses.field(default_factory=Tally)
    shards: list[str] = dataclasses.field(default_factory=list)
    """Their names in the work folder, in order. While predicting, the last is still growing."""
    sizes: dict[str, int] = dataclasses.field(default_factory=dict)
    """The bytes in each file of the last shard that `tally` accounts for."""
    records_in_shard: int = 0

    def changes(self, identity: dict[str, object]) -> str:
        """In words, what another job does not share with this one. Empty if they are the same."""
        return ", ".join(name.replace("_", " ") for name in identity if self.identity.get(name) != identity[name])


class OutputFolder:
    """One job's output folder."""

    def __init__(self, folder: str) -> None:
        self.folder = folder if is_uri(folder) else str(Path(expand_home(folder)).absolute())
        self._state_file = storage.join(self.folder, STATE_FILE)
        self._work = storage.join(self.folder, WORK_FOLDER)

    def draft(self, shard: str, kind: str) -> str:
        """Where a shard's file is until the job is done."""
        return storage.join(self._work, f"{shard}.{kind}")

    def owns(self, path: str) -> bool:
        """Whether a file is one of those that a job in this folder writes, and replaces."""
        name = storage.name_of(path)
        if not _FINAL_NAME.fullmatch(name):
            return False
        ours = storage.join(self.folder, name)
        return path == ours if is_uri(path) else os.path.realpath(path) == os.path.realpath(ours)

    @contextlib.contextmanager
    def claim(self, identity: dict[str, object], *, resume: bool, overwrite: bool) -> Iterator[State]:
        """Keeps other jobs out, and gives the state from which to go on."""
        with writing.locked(self.folder, f"Another job is writing to {self.folder}. Wait for it to end."):
            earlier = None if overwrite else self.load()
            if earlier and resume:
                if changes := earlier.changes(identity):
                    raise ConfigError(
                        f"The job in {self.folder} cannot be resumed, because this has changed since it began: "
                        f"{changes}. Undo that, give --overwrite in place of --resume to start again, or choose "
                        "another --output-path."
                    )
                self.check(earlier)
                yield earlier
                return
            if not overwrite:
                self._protect(earlier, identity, resume)
            state = State(identity)
            self.save(state)
            storage.remove_folder(self._work)
            yield state

    def load(self) -> State | None:
        """The stored state, if there is one."""
        if not storage.exists(self._state_file):
            return None
        with storage.open_file(self._state_file) as stream:
            text = stream.read()
        try:
            stored = json.loads(text)
            version = stored.pop("format")
            if version == FORMAT_VERSION:
                return State(**{**stored, "tally": Tally(**stored["tally"])})
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise ConfigError(f"{self._state_file} is damaged. {_START_AGAIN}") from error
        raise ConfigError(
            f"{self._state_file} has format {version!r}, and this release reads format {FORMAT_VERSION}. "
            f"Use the release that wrote it. {_START_AGAIN}"
        )

    def save(self, state: State) -> None:
        """Stores the state, all at once."""
        stored = {"format": FORMAT_VERSION, **dataclasses.asdict(state)}
        storage.write(self._state_file, json.dumps(stored, indent=2).encode())

    def check(self, state: State) -> None:
        """Refuses shards that do not hold a whole line for each record that the state counts."""
        results = failed = 0
        for number, shard in enumerate(state.shards):
            growing = state.stage == "predicting" and shard == state.shards[-1]
            paths = {kind: self._current(state, number, kind) for kind in KINDS}
            lines = {kind: self._count(paths[kind], state.sizes.get(kind) if growing else None) for kind in KINDS}
            if lines["index"] != lines["results"]:
                raise self._lost(paths[min("index", "results", key=lines.__getitem__)])
            results += lines["results"]
            failed += lines["errors"]
        if (results, failed) != (state.tally.results, state.tally.failed):
            raise ConfigError(
                f"The job in {self.folder} wrote {state.tally.results:,} results and {state.tally.failed:,} errors, "
                f"but its shards now hold {results:,} and {failed:,}. {_START_AGAIN}"
            )

    def publish(self, state: State) -> None:
        """Replaces any earlier results with the finished shards. If it is interrupted, it can be called again."""
        if state.stage == "predicting":
            for path in (self.draft(shard, kind) for shard in state.shards for kind in KINDS):
                if not storage.exists(path):
                    raise self._lost(path)
            for name in self._final_names():
                storage.remove(storage.join(self.folder, name))
            state.stage = "publishing"
            self.save(state)
        for kind in KINDS:
            for number, shard in enumerate(state.shards):
                final = self._final(state, number, kind)
                if storage.exists(self.draft(shard, kind)):
                    storage.rename(self.draft(shard, kind), final)
                elif not storage.exists(final):
                    raise self._lost(final)
        state.stage = "done"
        self.save(state)
        storage.remove_folder(self._work)

    def _lost(self, path: str) -> ConfigError:
        """The error for a file that is not as the state says."""
        return ConfigError(f"{path}, which the job wrote, is damaged, missing or cut short. {_START_AGAIN}")

    def _final(self, state: State, number: int, kind: str) -> str:
        return storage.join(self.folder, f"prediction.{kind}-{number:05}-of-{len(state.shards):05}")

    def _current(self, state: State, number: int, kind: str) -> str:
        """Where a shard's file is at this stage."""
        draft = self.draft(state.shards[number], kind)
        return draft if state.stage == "predicting" or storage.exists(draft) else self._final(state, number, kind)

    def _count(self, path: str, size: int | None) -> int:
        """The lines in a file, or in its first `size` bytes, which must all be there and whole."""
        if not storage.exists(path):
            raise self._lost(path)
        count, last = 0, b"\n"
        left = sys.maxsize if size is None else size
        with storage.open_file(path) as stream:
            while block := stream.read(min(left, 2**20)):
                if b"\0" in block:  # No JSON has one. A power cut leaves them.
                    raise self._lost(path)
                count += block.count(b"\n")
                left -= len(block)
                last = block[-1:]
        if last != b"\n" or (size is not None and left):
            raise self._lost(path)
        return count

    def _protect(self, earlier: State | None, identity: dict[str, object], resume: bool) -> None:
        """Refuses to start over earlier work, and names the flags that will do for this very command."""
        changes = earlier.changes(identity) if earlier else ""
        if earlier and earlier.stage != "done" and earlier.tally.results:
            finish = f"To finish it, undo what has changed ({changes}) and" if changes else "To finish it,"
            raise ConfigError(
                f"{self.folder} holds an unfinished job, with {earlier.tally.results:,} predicted so far. "
                f"{finish} add --resume. To discard it and start again, add --overwrite."
            )
        if not self._final_names():
            return
        if resume:
            raise ConfigError(
                f"{self.folder} already holds results, but no {STATE_FILE} to resume from. To replace them, give "
                "--overwrite in place of --resume. To keep them, choose another --output-path."
            )
        whose = ""
        if earlier and earlier.stage == "done":
            whose = f", of a job that differs in: {changes}" if changes else ", of this same job, which finished"
        raise ConfigError(
            f"{self.folder} already holds results{whose}. To replace them, add --overwrite. To keep them, choose "
            "another --output-path."
        )

    def _final_names(self) -> list[str]:
        return [name for name in storage.names_in(self.folder) if _FINAL_NAME.fullmatch(name)]

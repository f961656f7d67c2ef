"""How `local train` and its evaluator agree on when the job is over.

An evaluator cannot tell from checkpoints that training has stopped short of `max_steps`, and the launcher cannot tell
an evaluator at work from a program that will never end. Each leaves the other a file. The launcher must start quickly,
so this module is outside `estimator/`, which imports TensorFlow.
"""

import dataclasses
import os
from pathlib import Path

VARIABLE = "ESTIMATOR_EXPORT_HANDSHAKE"


@dataclasses.dataclass(frozen=True)
class Handshake:
    """The two files, in a folder that the launcher names in `VARIABLE`."""

    folder: Path

    @property
    def evaluator_started(self) -> Path:
        """The evaluator's promise to exit once training has ended and it has seen the last checkpoint."""
        return self.folder / "evaluator-started"

    @property
    def training_ended(self) -> Path:
        """The launcher's word that no more checkpoints will come."""
        return self.folder / "training-ended"


def from_environment() -> Handshake | None:
    """This job's handshake, if `local train` started it with an evaluator."""
    folder = os.environ.get(VARIABLE)
    return Handshake(Path(folder)) if folder else None


def has_no_evaluator() -> bool:
    """Whether `local train` started this cluster without an evaluator, which `TF_CONFIG` cannot tell."""
    return os.environ.get(VARIABLE) == ""

"""A fault found in a model. Exports, `inspect`, `verify` and the server all report these, in the same words."""

import dataclasses
import enum


class Fault(enum.Enum):
    """What is wrong."""

    RANDOM = enum.auto()
    BATCH_STATISTICS = enum.auto()
    PADDING = enum.auto()
    DEPENDENT_ROWS = enum.auto()
    CHANGING_STATE = enum.auto()
    NAN = enum.auto()
    WRONG_STATE = enum.auto()
    """Once loaded, a variable or a table does not hold what was trained."""
    FED_AND_FETCHED = enum.auto()
    DIFFERENT_ANSWERS = enum.auto()
    DOES_NOT_RUN = enum.auto()
    OUTSIDE_FILE = enum.auto()
    SCALED_TWICE = enum.auto()
    CUSTOM_OP = enum.auto()
    NOT_PROBED = enum.auto()
    AWKWARD_INTERFACE = enum.auto()


@dataclasses.dataclass(frozen=True)
class Finding:
    """A fault, in sentences.

    Attributes:
        details: The evidence, and then the fix. Empty ones are left out.
        certain: False where the model may be valid all the same, so that it refuses nothing.
    """

    fault: Fault
    summary: str
    details: tuple[str, ...] = ()
    certain: bool = True

    def __str__(self) -> str:
        return " ".join(filter(None, (self.summary, *self.details)))

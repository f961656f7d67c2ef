"""What `verify` found, as plain data and as text."""

import dataclasses
from typing import Literal

from estimator_export._base.graph.findings import Fault, Finding

Kind = Literal[
    "version",
    "signature",
    "interface",
    "weights",
    "training mode",
    "padding",
    "input order",
    "preprocessing",
    "precision",
    "nan",
]
_KINDS: dict[Fault, Kind] = {
    Fault.RANDOM: "training mode",
    Fault.BATCH_STATISTICS: "training mode",
    Fault.DEPENDENT_ROWS: "training mode",
    Fault.CHANGING_STATE: "training mode",
    Fault.PADDING: "padding",
    Fault.NAN: "nan",
    Fault.WRONG_STATE: "weights",
    Fault.FED_AND_FETCHED: "interface",
}


@dataclasses.dataclass(frozen=True)
class Identity:
    """Which model one side really is, and what it was fed."""

    name: str
    model: str
    inputs: str


@dataclasses.dataclass(frozen=True)
class Difference:
    """One output of one target, against the reference.

    Attributes:
        largest: The largest absolute difference. Infinite for unequal strings or shapes, and for NaN.
        detail: Where the answers are furthest apart, if they are beyond the tolerance.
    """

    target: str
    output: str
    largest: float
    ok: bool
    detail: str = ""


@dataclasses.dataclass(frozen=True)
class Cause:
    """Why one side does not answer as it should."""

    kind: Kind
    side: str
    summary: str
    evidence: tuple[str, ...] = ()


@dataclasses.dataclass(repr=False)
class Report:
    """The result of `verify`. It is true when `ok`, and prints as the command does.

    Attributes:
        instances: How many instances were compared.
        tolerance: How far a float was allowed to be from the reference's.
        sides: The reference, and then each target. Each has a `name`, the `model` that it is, and its `inputs`.
        differences: One for each `target` and `output`, with the `largest` difference, `ok` and a `detail`.
        causes: The faults found. Each has a `kind`, such as `"preprocessing"`, a `side`, a `summary` and `evidence`.
        ruled_out: For each target that differs, the causes that were tested and not found.
        notes: What was assumed, and what could not be tested.
        image: The `ee.Image(...)` line that comes closest to the loader.
        picture: The path of the picture of different pixels, if one was written.

    Examples:
        >>> serving_input_fn = ee.build_serving_input_fn({"km": ee.Tensor()})
        >>> old = ee.export_model(lambda km: {"fare": 2 * km}, "old", serving_input_fn)
        >>> new = ee.export_model(lambda km: {"fare": 3 * km}, "new", serving_input_fn)
        >>> report = ee.verify(old, new, instances=[{"km": 1.5}])
        >>> report.ok, [(difference.output, difference.largest) for difference in report.differences]
        (False, [('fare', 1.5)])
    """

    instances: int
    tolerance: float
    sides: list[Identity] = dataclasses.field(default_factory=list)
    differences: list[Difference] = dataclasses.field(default_factory=list)
    causes: list[Cause] = dataclasses.field(default_factory=list)
    ruled_out: dict[str, list[str]] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)
    image: str | None = None
    picture: str | None = None

    @property
    def ok(self) -> bool:
        """Whether something was compared, all of it agrees, and no fault was found."""
        return bool(self.differences) and all(difference.ok for difference in self.differences) and not self.causes

    def blame(self, kind: Kind, side: str, summary: str, *evidence: str) -> None:
        self.causes.append(Cause(kind, side, summary, tuple(filter(None, evidence))))

    def blame_for(self, side: str, finding: Finding) -> None:
        self.blame(_KINDS[finding.fault], side, finding.summary, *finding.details)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return "\n\n".join("\n".join(part) for part in self._parts() if part)

    def _parts(self) -> list[list[str]]:
        sides = []
        for index, side in enumerate(self.sides):
            sides += [f"{'Target' if index else 'Reference'}: {side.name}", f"  {side.model}"]
            sides += [f"  fed {side.inputs}"] if side.inputs else []
            sides += _table([difference for difference in self.differences if difference.target == side.name])
        causes = [
            [f"Cause ({cause.kind}), {cause.side}: {cause.summary}", *(f"  {line}" for line in cause.evidence)]
            for cause in self.causes
        ]
        blamed = {cause.side for cause in self.causes}
        unexplained = [
            [f"No cause found for {name}. Ruled out:", *(f"  {line}" for line in lines or ["nothing"])]
            for name, lines in self.ruled_out.items()
            if not blamed & {name, self.sides[0].name}
        ]
        return [sides, *causes, *unexplained, [f"Note: {note}" for note in self.notes], [self._verdict()]]

    def _verdict(self) -> str:
        if self.ok:
            compared = f"answers to {self.instances} instance(s)" if self.instances else "weights"
            return f"OK: the {compared} agree within {self.tolerance:g}."
        return f"FAILED: {', '.join(dict.fromkeys(cause.kind for cause in self.causes)) or 'no cause found'}."


def _table(differences: list[Difference]) -> list[str]:
    width = max((len(difference.output) for difference in differences), default=0)
    return [
        f"    {row.output:{width}}  {'ok     ' if row.ok else 'DIFFERS'}  largest difference {row.largest:<8.3g}  "
        f"{row.detail}".rstrip()
        for row in differences
    ]

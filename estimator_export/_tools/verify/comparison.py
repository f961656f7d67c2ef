"""One target against the reference, and the means to experiment on the two."""

import dataclasses
from collections.abc import Collection, Sequence

from estimator_export._base.checks.compare import Answers
from estimator_export._tools.verify import pairing
from estimator_export._tools.verify.caller import Caller, Edit
from estimator_export._tools.verify.cases import Case
from estimator_export._tools.verify.pairing import Outcome
from estimator_export._tools.verify.report import Kind, Report
from estimator_export._tools.verify.sides.base import Side
from estimator_export.errors import Error

_SAMPLE = 16


@dataclasses.dataclass
class Comparison:
    """Both sides' answers to some cases.

    Attributes:
        only: The reference's outputs that matter, or none for all.
    """

    report: Report
    reference: Caller
    target: Caller
    cases: Sequence[Case]
    expected: Answers
    got: Answers
    only: Collection[str]

    def __post_init__(self) -> None:
        self.outcome = self.compare(self.expected, self.got)

    def compare(self, expected: Answers, got: Answers) -> Outcome:
        if self.only:
            expected = {name: rows for name, rows in expected.items() if name in self.only}
        return pairing.pair_outputs(expected, got, self.report.tolerance, self.reference.context.keys)

    def narrowed(self, count: int = _SAMPLE) -> "Comparison":
        """The same comparison on the cases that differ most."""
        chosen = self.outcome.ranked(len(self.cases))[:count]
        expected, got = (
            {name: [rows[index] for index in chosen] for name, rows in answers.items()}
            for answers in (self.expected, self.got)
        )
        return dataclasses.replace(self, cases=[self.cases[index] for index in chosen], expected=expected, got=got)

    def answers_of(self, side: Side) -> Answers:
        """Another side's answers, or none if it cannot give any."""
        try:
            return self.target.on(side, self.cases).answers(self.cases)
        except Error:
            return {}

    def agrees_after(self, edit: Edit) -> bool:
        """Whether the target gives the reference's answers once its feeds are changed."""
        try:
            return self.compare(self.expected, self.target.answers(self.cases, edit=edit)).ok
        except Error:
            return False

    def blame(self, kind: Kind, summary: str, *evidence: str) -> bool:
        self.report.blame(kind, self.target.name, summary, *evidence)
        return True

    def rule_out(self, kind: Kind, reason: str) -> bool:
        self.report.ruled_out.setdefault(self.target.name, []).append(f"{kind}: {reason}")
        return False

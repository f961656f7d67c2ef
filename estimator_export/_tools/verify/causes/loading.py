"""Faults that an export has as soon as it is loaded, whatever the other sides say."""

from estimator_export._base.checks import hazards, weights
from estimator_export._base.runtime.faults import Symptom
from estimator_export._tools.verify.report import Report
from estimator_export._tools.verify.sides.base import Export, Side
from estimator_export.errors import Error


def check(report: Report, export: Export, *, is_reference: bool) -> None:
    """Blames lost weights and tables, and a signature that TF Serving refuses."""
    for finding in weights.after_loading(export.model, export.signature):
        report.blame_for(export.name, finding)
    if doubled := hazards.fed_and_fetched(export.signature):
        if is_reference:  # It still shows the right answers, for a copy that was fixed.
            report.note(f"{export.name}: {doubled}")
        else:
            report.blame_for(export.name, doubled)


def lost_state(report: Report, side: Side, error: Error) -> bool:
    """Whether a call failed for want of a variable or a table."""
    if getattr(error, "symptom", None) is not Symptom.LOST_STATE:
        return False
    if not any(cause.side == side.name and cause.kind == "weights" for cause in report.causes):
        summary = "A variable or table that it uses was not saved, or nothing initialises it."
        report.blame("weights", side.name, summary, str(error), "`estimator-export inspect` names it in the export.")
    return True

"""`verify`: whether a model, its exports and its servers give the same answers, and if not, why."""

from estimator_export._tools.verify.report import Cause, Difference, Report
from estimator_export._tools.verify.verification import verify

__all__ = ["Cause", "Difference", "Report", "verify"]

"""What a response carries: functions from a model's predictions to named tensors."""

from estimator_export._base.models.named import apply_outputs, named_outputs
from estimator_export.outputs.labels import ctc_text, label_scores, top_k

__all__ = ["apply_outputs", "ctc_text", "label_scores", "named_outputs", "top_k"]

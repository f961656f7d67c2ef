"""What `tf.estimator.export` was: receivers and export outputs."""

from estimator_export._base.tf_private import (
    ClassificationOutput,
    EvalOutput,
    ExportOutput,
    PredictOutput,
    RegressionOutput,
)
from estimator_export.inputs.classic import build_parsing_serving_input_receiver_fn, build_raw_serving_input_receiver_fn
from estimator_export.inputs.receivers import ServingInputReceiver, TensorServingInputReceiver

__all__ = [
    "ClassificationOutput",
    "EvalOutput",
    "ExportOutput",
    "PredictOutput",
    "RegressionOutput",
    "ServingInputReceiver",
    "TensorServingInputReceiver",
    "build_parsing_serving_input_receiver_fn",
    "build_raw_serving_input_receiver_fn",
]

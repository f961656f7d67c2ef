"""What `tf.estimator.export` was: receivers and export outputs."""

from estimator_export._tf_private import ClassificationOutput, EvalOutput, ExportOutput, PredictOutput, RegressionOutput
from estimator_export.inputs import (
    ServingInputReceiver,
    TensorServingInputReceiver,
    build_parsing_serving_input_receiver_fn,
    build_raw_serving_input_receiver_fn,
)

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

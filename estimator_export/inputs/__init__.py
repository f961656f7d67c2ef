"""What a request carries, and how it becomes the model's features."""

from estimator_export.inputs.builder import ServingInputFn, build_serving_input_fn
from estimator_export.inputs.calling import call_serving_input_fn
from estimator_export.inputs.classic import build_parsing_serving_input_receiver_fn, build_raw_serving_input_receiver_fn
from estimator_export.inputs.csv_lines import build_csv_serving_input_fn
from estimator_export.inputs.example import build_example_serving_input_fn
from estimator_export.inputs.image import Image
from estimator_export.inputs.raw_bytes import Bytes
from estimator_export.inputs.receivers import (
    Receiver,
    ServingInputReceiver,
    TensorServingInputReceiver,
    graph_passthrough,
)
from estimator_export.inputs.tensor import Tensor

__all__ = [
    "Bytes",
    "Image",
    "Receiver",
    "ServingInputFn",
    "ServingInputReceiver",
    "Tensor",
    "TensorServingInputReceiver",
    "build_csv_serving_input_fn",
    "build_example_serving_input_fn",
    "build_parsing_serving_input_receiver_fn",
    "build_raw_serving_input_receiver_fn",
    "build_serving_input_fn",
    "call_serving_input_fn",
    "graph_passthrough",
]

"""tf.estimator, serving_input_fn exports and gcloud-style local predict on today's TensorFlow.

Each name loads on first use, so importing this package is instant and does not import TensorFlow.
`help()` on any of them shows an example, which runs in an empty folder after these two lines:

    import estimator_export as ee
    import tensorflow as tf
"""

import importlib
from typing import TYPE_CHECKING

from estimator_export.errors import ConfigError, Error, ExportError, ModelError, RequestError

if TYPE_CHECKING:
    from estimator_export import estimator
    from estimator_export._base.models.predictor import Predictor, local_predict
    from estimator_export._tools.convert.converting import convert
    from estimator_export._tools.keras.conversion import to_keras
    from estimator_export._tools.keras.weights.loading import load_checkpoint
    from estimator_export._tools.verify import Report, verify
    from estimator_export.batch import decode_prediction_log
    from estimator_export.estimator._extenders import forward_features
    from estimator_export.export.export_model import export_model
    from estimator_export.inputs.builder import build_serving_input_fn
    from estimator_export.inputs.csv_lines import build_csv_serving_input_fn
    from estimator_export.inputs.example import build_example_serving_input_fn
    from estimator_export.inputs.image.description import Image
    from estimator_export.inputs.raw_bytes import Bytes
    from estimator_export.inputs.receivers import ServingInputReceiver, TensorServingInputReceiver
    from estimator_export.inputs.tensor import Tensor
    from estimator_export.legacy import install
    from estimator_export.outputs import ctc_text, label_scores, top_k
    from estimator_export.translator.to_serving_input_fn import to_serving_input_fn
    from estimator_export.translator.to_tf_function import to_tf_function

__version__ = "0.3.0"

__all__ = [
    "Bytes",
    "ConfigError",
    "Error",
    "ExportError",
    "Image",
    "ModelError",
    "Predictor",
    "Report",
    "RequestError",
    "ServingInputReceiver",
    "Tensor",
    "TensorServingInputReceiver",
    "build_csv_serving_input_fn",
    "build_example_serving_input_fn",
    "build_serving_input_fn",
    "convert",
    "ctc_text",
    "decode_prediction_log",
    "estimator",
    "export_model",
    "forward_features",
    "install",
    "label_scores",
    "load_checkpoint",
    "local_predict",
    "to_keras",
    "to_serving_input_fn",
    "to_tf_function",
    "top_k",
    "verify",
]

_HOMES = {
    "_tools.convert.converting": ["convert"],
    "batch": ["decode_prediction_log"],
    "estimator._extenders": ["forward_features"],
    "export.export_model": ["export_model"],
    "translator.to_serving_input_fn": ["to_serving_input_fn"],
    "translator.to_tf_function": ["to_tf_function"],
    "inputs.builder": ["build_serving_input_fn"],
    "inputs.csv_lines": ["build_csv_serving_input_fn"],
    "inputs.example": ["build_example_serving_input_fn"],
    "inputs.image.description": ["Image"],
    "inputs.raw_bytes": ["Bytes"],
    "inputs.receivers": ["ServingInputReceiver", "TensorServingInputReceiver"],
    "inputs.tensor": ["Tensor"],
    "legacy": ["install"],
    "_tools.keras.conversion": ["to_keras"],
    "_tools.keras.weights.loading": ["load_checkpoint"],
    "outputs": ["ctc_text", "label_scores", "top_k"],
    "_tools.verify": ["Report", "verify"],
    "_base.models.predictor": ["Predictor", "local_predict"],
}


def __getattr__(name: str) -> object:
    if name in ("estimator", "batch"):
        return importlib.import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

"""tf.estimator, serving_input_fn exports and gcloud-style local predict on today's TensorFlow.

Each name loads on first use, so importing this package is instant and does not import TensorFlow.
`help()` on any of them shows an example, which runs in an empty folder after these two lines:

    import estimator_export as ee
    import tensorflow as tf
"""

import importlib
from typing import TYPE_CHECKING, Any

from estimator_export.errors import ConfigError, Error, ExportError, ModelError, RequestError

if TYPE_CHECKING:
    from estimator_export import estimator
    from estimator_export.batch import decode_prediction_log
    from estimator_export.conversion.converting import convert
    from estimator_export.estimator._extenders import forward_features
    from estimator_export.export import export_model, to_serving_input_fn, to_tf_function
    from estimator_export.inputs import (
        Bytes,
        Image,
        ServingInputReceiver,
        Tensor,
        TensorServingInputReceiver,
        build_csv_serving_input_fn,
        build_example_serving_input_fn,
        build_serving_input_fn,
    )
    from estimator_export.legacy import install
    from estimator_export.migrate.canned.conversion import to_keras
    from estimator_export.migrate.weights.loading import load_checkpoint
    from estimator_export.outputs import ctc_text, label_scores, top_k
    from estimator_export.parity import Report, verify
    from estimator_export.runtime.predictor import Predictor, local_predict

__version__ = "0.2.0"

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
    "conversion.converting": ["convert"],
    "batch": ["decode_prediction_log"],
    "estimator._extenders": ["forward_features"],
    "export": ["export_model", "to_serving_input_fn", "to_tf_function"],
    "inputs": [
        "Bytes",
        "Image",
        "ServingInputReceiver",
        "Tensor",
        "TensorServingInputReceiver",
        "build_csv_serving_input_fn",
        "build_example_serving_input_fn",
        "build_serving_input_fn",
    ],
    "legacy": ["install"],
    "migrate.canned.conversion": ["to_keras"],
    "migrate.weights.loading": ["load_checkpoint"],
    "outputs": ["ctc_text", "label_scores", "top_k"],
    "parity": ["Report", "verify"],
    "runtime.predictor": ["Predictor", "local_predict"],
}


def __getattr__(name: str) -> Any:
    if name in ("estimator", "batch"):
        return importlib.import_module(f"{__name__}.{name}")
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]

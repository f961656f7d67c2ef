"""Tells kinds of live model apart, without importing TensorFlow."""


def is_estimator(model: object) -> bool:
    """Whether a model is an Estimator, ours or that of TensorFlow 2.15."""
    return hasattr(model, "export_saved_model") and hasattr(model, "model_fn")

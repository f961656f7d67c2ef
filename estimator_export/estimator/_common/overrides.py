"""The private methods of tf.estimator's `Estimator` that ours does not have, and so could never call."""

from estimator_export.errors import ConfigError

_INPUT = ("_get_iterator_from_input_fn", "_get_features_and_labels_from_input_fn")
_NOT_CALLED = {
    "train": (
        *_INPUT,
        "_convert_train_steps_to_hooks",
        "_train_model",
        "_train_model_default",
        "_train_model_distributed",
        "_actual_train_model_distributed",
        "_train_with_estimator_spec",
        "_train_with_estimator_spec_distributed",
    ),
    "evaluate": (
        *_INPUT,
        "_convert_eval_steps_to_hooks",
        "_actual_eval",
        "_evaluate_build_graph",
        "_call_model_fn_eval",
        "_call_model_fn_eval_distributed",
        "_evaluate_run",
        "_maybe_warm_start",
    ),
    "predict": (
        "_get_features_from_input_fn",
        "_extract_batch_length",
        "_extract_keys",
        "_maybe_warm_start",
    ),
    "export_saved_model": ("_add_meta_graph_for_mode",),
}


def refuse_uncalled(estimator: object, method: str) -> None:
    """Refuses an Estimator, or one that it extends, with an override that `method` would pass over."""
    if inner := getattr(estimator, "_extends", None):
        refuse_uncalled(inner, method)
    for name in _NOT_CALLED[method]:
        if hasattr(estimator, name):
            raise ConfigError(
                f"{type(estimator).__name__} overrides {name}, a private method of tf.estimator that {method}() does "
                f"not call here. Move its work into an override of {method}(), _call_input_fn or _call_model_fn, or "
                "into a hook. If it is a method of your own, rename it."
            )

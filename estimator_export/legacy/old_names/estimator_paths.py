"""Every path by which programs import tf.estimator, and what stands there now."""

from collections.abc import Iterable

Modules = dict[str, str | dict[str, str]]
"""For each old module, the name of the module that replaces it, or a table of its names."""

_V2 = "estimator_export.estimator"
_V1 = f"{_V2}.v1"
_PARTS = "estimator_export.legacy.estimator_internals"
_MODEL_UTILS = "estimator_export._base.tf_private.contrib:model_utils."

_PUBLIC = {
    "tensorflow.estimator": _V2,
    "tensorflow.compat.v2.estimator": _V2,
    "tensorflow.compat.v1.estimator": _V1,
    "tensorflow_estimator.estimator": _V1,
    "tensorflow_estimator._api.v1.estimator": _V1,
    "tensorflow_estimator._api.v2.estimator": _V2,
    "tensorflow_estimator.python.estimator.api._v1.estimator": _V1,
    "tensorflow_estimator.python.estimator.api._v2.estimator": _V2,
}
_SECTIONS = {_V2: ["experimental", "export"], _V1: ["experimental", "export", "inputs", "tpu", "tpu.experimental"]}
_INTERNAL = ["tensorflow.python.estimator", "tensorflow_estimator.python.estimator"]
_COORDINATOR = "tensorflow.python.distribute.estimator_training"
# The modules in `tensorflow.python.tpu` that only forwarded to those of the same name in tf.estimator's `tpu`.
_TPU_STUBS = {
    name: f"tensorflow.python.tpu.{name}"
    for name in ("error_handling", "tpu_config", "tpu_context", "tpu_estimator", "util")
}

ROOTS = [
    *(path for path in _PUBLIC if path.startswith("tensorflow.")),
    _INTERNAL[0],
    _COORDINATOR,
    *_TPU_STUBS.values(),
    "tensorflow_estimator",
]


def modules() -> Modules:
    """The modules of tf.estimator, under all their paths."""
    found: Modules = dict(_PUBLIC)
    for path, namespace in _PUBLIC.items():
        found.update({f"{path}.{section}": f"{namespace}.{section}" for section in _SECTIONS[namespace]})
    tables = _internal_modules()
    for name, more in _library_parts().items():
        tables[name] = {**tables.get(name, {}), **more}
    for name, table in tables.items():
        found.update({f"{root}.{name}": table for root in _INTERNAL})
    found.update({path: tables[f"tpu.{name}"] for name, path in _TPU_STUBS.items()})
    for api, namespace in (("v1", _V1), ("v2", _V2)):
        for path in (f"tensorflow_estimator._api.{api}.{api}", f"{_INTERNAL[1]}.api._{api}.{api}"):
            found[path] = {"estimator": namespace}
    found[_COORDINATOR] = names_in(f"{_PARTS}.executor", "should_run_distribute_coordinator train_and_evaluate")
    return found


def names_in(home: str, names: str) -> dict[str, str]:
    """A table of names that keep their spelling. `home` is a module, or `module:attribute.`."""
    prefix = home if ":" in home else f"{home}:"
    return {name: prefix + name for name in names.split()}


def private_names_in(home: str, names: str) -> dict[str, str]:
    """Like `names_in`, for old names that began with an underscore."""
    return {f"_{name}": target for name, target in names_in(home, names).items()}


def merged(tables: Iterable[dict[str, str]]) -> dict[str, str]:
    """One table with the names of several."""
    return {name: target for table in tables for name, target in table.items()}


def _twins(names: str, suffix: str = "V2") -> dict[str, str]:
    """Inside tf.estimator, the plain name was the 1.x one."""
    return {**names_in(_V1, names), **{f"{name}{suffix}": f"{_V2}:{name}" for name in names.split()}}


def _canned(family: str) -> dict[str, str]:
    return _twins(f"{family}Classifier {family}Regressor {family}Estimator")


def _internal_modules() -> dict[str, dict[str, str]]:
    outputs = names_in(f"{_V2}.export", "ClassificationOutput EvalOutput ExportOutput PredictOutput RegressionOutput")
    receivers = {
        **names_in(f"{_V2}.export", "ServingInputReceiver TensorServingInputReceiver"),
        **names_in(f"{_V2}.export", "build_parsing_serving_input_receiver_fn build_raw_serving_input_receiver_fn"),
        **names_in(f"{_V2}.experimental", "build_raw_supervised_input_receiver_fn"),
    }
    tables = {
        "estimator": {
            **_twins("Estimator"),
            **names_in(_V1, "VocabInfo WarmStartSettings"),
            "_load_global_step_from_checkpoint_dir": f"{_PARTS}.utilities:load_global_step_from_checkpoint_dir",
        },
        "exporter": names_in(_V1, "BestExporter Exporter FinalExporter LatestExporter"),
        "extenders": names_in(_V1, "add_metrics"),
        "mode_keys": names_in(_V1, "ModeKeys"),
        "model_fn": {**names_in(_V1, "EstimatorSpec ModeKeys"), **names_in(f"{_V2}.experimental", "call_logit_fn")},
        "run_config": {**names_in(_V1, "RunConfig"), **names_in(f"{_V2}._specs.cluster", "TaskType")},
        "training": names_in(_V1, "EvalSpec TrainSpec train_and_evaluate"),
        "canned.baseline": _canned("Baseline"),
        "canned.dnn": {**_canned("DNN"), **names_in(f"{_V1}.experimental", "dnn_logit_fn_builder")},
        "canned.dnn_linear_combined": _canned("DNNLinearCombined"),
        "canned.linear": {**_canned("Linear"), **names_in(f"{_V1}.experimental", "linear_logit_fn_builder")},
        "canned.parsing_utils": _twins("classifier_parse_example_spec regressor_parse_example_spec", "_v2"),
        "head.base_head": names_in(_V2, "Head"),
        "head.binary_class_head": names_in(_V2, "BinaryClassHead"),
        "head.multi_class_head": names_in(_V2, "MultiClassHead"),
        "head.multi_head": names_in(_V2, "MultiHead"),
        "head.multi_label_head": names_in(_V2, "MultiLabelHead"),
        "head.regression_head": names_in(_V2, "LogisticRegressionHead PoissonRegressionHead RegressionHead"),
    }
    keras = names_in(f"{_V2}._keras.model_to_estimator", "model_to_estimator")
    hook_modules = ("basic_session_run_hooks", "hooks", "session_run_hook")
    return {
        **tables,
        "estimator_lib": {
            **merged(tables.values()),
            **{name: f"{_INTERNAL[1]}.hooks.{name}" for name in hook_modules},
            **names_in(f"{_V1}.tpu", "TPUEstimator"),
            **keras,
            "export": f"{_V1}.export",
            "inputs": f"{_V1}.inputs",
        },
        "early_stopping": names_in(
            f"{_V2}._hooks.early_stopping",
            "make_early_stopping_hook read_eval_metrics stop_if_higher_hook stop_if_lower_hook "
            "stop_if_no_decrease_hook stop_if_no_increase_hook",
        ),
        "export.export": receivers,
        "export.export_output": outputs,
        "export.export_lib": {**receivers, **outputs},
        "hooks.basic_session_run_hooks": names_in(
            _V2,
            "CheckpointSaverHook CheckpointSaverListener FeedFnHook FinalOpsHook GlobalStepWaiterHook "
            "LoggingTensorHook NanLossDuringTrainingError NanTensorHook ProfilerHook SecondOrStepTimer "
            "StepCounterHook StopAtStepHook SummarySaverHook",
        ),
        "canned.metric_keys": names_in(f"{_V2}._heads.keys", "MetricKeys"),
        "canned.prediction_keys": names_in(f"{_V2}._heads.keys", "PredictionKeys"),
        "keras": keras,
        "keras_lib": keras,
        "hooks.hooks": names_in(f"{_V2}._hooks.evaluating", "InMemoryEvaluatorHook make_stop_at_checkpoint_step_hook"),
        "hooks.session_run_hook": names_in(_V2, "SessionRunArgs SessionRunContext SessionRunHook SessionRunValues"),
        "inputs.inputs": names_in(f"{_V1}.inputs", "numpy_input_fn pandas_input_fn"),
        "inputs.numpy_io": names_in(f"{_V1}.inputs", "numpy_input_fn"),
        "inputs.pandas_io": names_in(f"{_V1}.inputs", "pandas_input_fn"),
        "tpu.tpu_config": names_in(f"{_V1}.tpu", "InputPipelineConfig RunConfig TPUConfig"),
        "tpu.tpu_estimator": names_in(f"{_V1}.tpu", "TPUEstimator TPUEstimatorSpec"),
    }


def _library_parts() -> dict[str, dict[str, str]]:
    """What tf.estimator was made of, and libraries build on."""
    heads, utilities = f"{_PARTS}.head_parts", f"{_PARTS}.utilities"
    serving_keys = "CLASSIFY_SERVING_KEY DEFAULT_SERVING_KEY PREDICT_SERVING_KEY REGRESS_SERVING_KEY"
    head_functions = (
        "all_class_ids all_classes call_loss_fn check_dense_labels_match_logits_and_reshape check_logits_final_dim "
        "classification_output create_eval_metrics_tuple get_weights_and_check_match_logits validate_loss_fn_args"
    )
    train_output = names_in("estimator_export._base.tf_private", "TrainOutput")
    exporting = {
        **names_in(_MODEL_UTILS, "build_all_signature_defs get_temp_export_dir get_timestamped_export_dir"),
        **names_in(f"{_V2}._modes.supervised", "SupervisedInputReceiver"),
        **names_in(
            f"{_PARTS}.exporting",
            "UnsupervisedInputReceiver build_supervised_input_receiver_fn_from_input_fn wrap_and_check_input_tensors",
        ),
    }
    return {
        "canned.dnn": {
            **names_in(f"{_PARTS}.canned_parts", "dnn_model_fn_v2"),
            **private_names_in(f"{_PARTS}.canned_parts", "dnn_model_fn"),
        },
        "canned.head": {
            **names_in(f"{_V2}._heads.base", "LossSpec"),
            **names_in(f"{_V2}._heads.v1.interface", "_Head _append_update_ops _summary_key"),
            **names_in(
                f"{_V2}._heads.v1",
                "_binary_logistic_head_with_sigmoid_cross_entropy_loss _binary_logistic_or_multi_class_head "
                "_multi_class_head_with_softmax_cross_entropy_loss _regression_head "
                "_BinaryLogisticHeadWithSigmoidCrossEntropyLoss _MultiClassHeadWithSoftmaxCrossEntropyLoss "
                "_RegressionHeadWithMeanSquaredErrorLoss",
            ),
            **private_names_in(heads, f"{serving_keys} {head_functions} validate_n_classes"),
            **private_names_in(
                f"{_PARTS}.head_metrics",
                "accuracy_at_threshold accuracy_baseline auc indicator_labels_mean precision_at_threshold "
                "predictions_mean recall_at_threshold",
            ),
            "_assert_range": f"{heads}:check_label_range",
        },
        "canned.linear": private_names_in(
            f"{_PARTS}.canned_parts",
            "linear_model_fn linear_model_fn_v2 validate_linear_sdca_optimizer_for_linear_classifier",
        ),
        "canned.optimizers": names_in(f"{_PARTS}.canned_parts", "get_optimizer_instance get_optimizer_instance_v2"),
        "estimator": {
            "maybe_overwrite_model_dir_and_session_config": f"{_V2}._estimator:completed_config",
            "_canned_estimator_api_gauge": f"{utilities}:USAGE_GAUGE",
            "_estimator_api_gauge": f"{utilities}:USAGE_GAUGE",
        },
        "estimator_export": names_in(utilities, "T estimator_export"),
        "export.export": exporting,
        "export.export_lib": {
            **exporting,
            **train_output,
            **names_in(_MODEL_UTILS, "EXPORT_TAG_MAP SIGNATURE_KEY_MAP export_outputs_for_mode get_export_outputs"),
        },
        "export.export_output": train_output,
        "exporter": private_names_in(f"{_PARTS}.exporting", "SavedModelExporter"),
        "gc": {
            **names_in(f"{_PARTS}.old_versions", "Path"),
            **private_names_in(
                f"{_PARTS}.old_versions",
                "get_paths largest_export_versions mod_export_version negation one_of_every_n_export_versions union",
            ),
        },
        "head.base_head": names_in(
            heads,
            f"{serving_keys} {head_functions} check_label_range check_prediction_keys create_estimator_spec_summary "
            "create_estimator_spec_train_op update_metric_with_broadcast_weights validate_loss_reduction "
            "validate_n_classes validate_trainable_variables validate_update_ops validate_v2_optimizer",
        ),
        "head.head_utils": names_in(heads, "binary_or_multi_class_head"),
        "inputs.queues.feeding_functions": {},
        "inputs.queues.feeding_queue_runner": {},
        "model_fn": {
            **names_in(utilities, "verify_model_fn_args"),
            **private_names_in(f"{_V1}.tpu", "TPUEstimatorSpec"),
            "AVERAGE_LOSS_METRIC_KEY": f"{_V2}._heads.keys:MetricKeys.LOSS_MEAN",
            "LOSS_METRIC_KEY": f"{_V2}._heads.keys:MetricKeys.LOSS",
        },
        "run_config": {
            **names_in(utilities, "path_to_str"),
            "get_default_session_config": f"{_V2}._specs.run_config:default_session_config",
        },
        "tpu.error_handling": {},
        "tpu.tpu_context": {},
        "tpu.tpu_estimator": names_in(f"{_V2}._tpu.estimator", "ExportSavedModelApiVersion"),
        "tpu.util": {
            **names_in(
                f"{_PARTS}.tpu_parts", "IterationsPerLoopCounter check_positive_integer parse_iterations_per_loop"
            ),
            **names_in(utilities, "MultiHostDatasetInitializerHook"),
        },
        "training": private_names_in(
            f"{_PARTS}.executor", "ContinuousEvalListener EvalResult EvalStatus TrainingExecutor assert_eval_spec"
        ),
        "util": {
            **names_in(utilities, "DistributedIteratorInitializerHook MultiHostDatasetInitializerHook fn_args"),
            "MAX_DIRECTORY_CREATION_ATTEMPTS": f"{_MODEL_UTILS}export_utils.MAX_DIRECTORY_CREATION_ATTEMPTS",
            "parse_input_fn_result": f"{_V2}._graphs:read_input",
            **names_in(utilities, "parse_iterator_result"),
        },
    }

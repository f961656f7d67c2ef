"""Where each name of tf.contrib is now. A name is listed only if it takes the same arguments and does the same."""

from estimator_export.legacy.old_names import slim_paths
from estimator_export.legacy.old_names.estimator_paths import Modules, merged, names_in, private_names_in

_V1 = "tensorflow:compat.v1"
_ESTIMATOR = f"{_V1}.estimator"  # Whichever is in force: ours, or the real one on TensorFlow 2.15.
_HERE = "estimator_export.legacy.contrib"
_PRIVATE = "estimator_export._base.tf_private.contrib"


def modules() -> Modules:
    """The modules of tf.contrib and tensorflow.examples."""
    tpu_config = names_in(f"{_ESTIMATOR}.tpu.", "InputPipelineConfig RunConfig TPUConfig")
    tpu_estimator = names_in(f"{_ESTIMATOR}.tpu.", "TPUEstimator TPUEstimatorSpec")
    tpu_optimizer = names_in(f"{_V1}.tpu.", "CrossShardOptimizer")
    bfloat16 = names_in(f"{_V1}.tpu.", "bfloat16_scope")
    async_checkpoint = {"AsyncCheckpointSaverHook": f"{_V1}.train.CheckpointSaverHook"}  # Training waits for it.
    tpu_loops = names_in(f"{_PRIVATE}:training_loop.", "repeat while_loop")
    hparams = names_in(f"{_HERE}.hparams", "HParams")
    checkpoints = names_in(f"{_V1}.train.", "checkpoints_iterator")
    predictors = names_in(f"{_HERE}.predictor", "from_estimator from_saved_model")
    global_step = names_in(f"{_V1}.train.", "create_global_step get_global_step get_or_create_global_step")
    images = {
        **names_in(
            f"{_HERE}.image_transforms",
            "angles_to_projective_transforms compose_transforms flat_transforms_to_matrices "
            "matrices_to_flat_transforms rotate transform translate translations_to_projective_transforms",
        ),
        **names_in(f"{_HERE}.matching", "bipartite_match"),
    }
    tables = {
        "cluster_resolver": {
            **names_in(
                f"{_V1}.distribute.cluster_resolver.", "ClusterResolver SimpleClusterResolver TFConfigClusterResolver"
            ),
            **names_in(f"{_HERE}.devices", "TPUClusterResolver"),
        },
        "data": _data(),
        "distribute": {
            **names_in(
                f"{_V1}.distribute.",
                "OneDeviceStrategy ReductionToOneDevice get_replica_context get_strategy has_strategy",
            ),
            **names_in(
                f"{_HERE}.devices",
                "AllReduceCrossDeviceOps CollectiveAllReduceStrategy MirroredStrategy ParameterServerStrategy",
            ),
        },
        "eager": {
            **names_in(f"{_V1}.", "enable_eager_execution executing_eagerly"),
            **names_in(f"{_HERE}.devices", "list_devices num_gpus"),
        },
        "estimator": _estimator(),
        "framework": {
            **global_step,
            **names_in(
                f"{_V1}.",
                "TensorSpec argsort assert_same_float_dtype assert_scalar convert_to_tensor_or_sparse_tensor "
                "is_tensor sort",
            ),
            **names_in(f"{_PRIVATE}:deprecation.", "deprecated deprecated_arg_values deprecated_args"),
            **names_in(f"{_PRIVATE}:smart_cond.", "smart_case smart_cond smart_constant_value"),
            **names_in(_PRIVATE, "nest"),
            **names_in(f"{_HERE}.renamed", "init_from_checkpoint list_variables load_checkpoint load_variable"),
        },
        "image": images,
        "image.python.ops.image_ops": images,
        "layers": {
            **names_in(f"{_HERE}.renamed", "safe_embedding_lookup_sparse"),
            **names_in(f"{_HERE}.layers", "dropout embed_sequence flatten fully_connected layer_norm repeat stack"),
            **names_in(f"{_HERE}.optimizing", "OPTIMIZER_CLS_NAMES OPTIMIZER_SUMMARIES optimize_loss"),
            **names_in(
                f"{_HERE}.weights",
                "apply_regularization l1_l2_regularizer l1_regularizer l2_regularizer sum_regularizer "
                "variance_scaling_initializer xavier_initializer",
            ),
            "xavier_initializer_conv2d": f"{_HERE}.weights:xavier_initializer",
        },
        **_learn(),
        "lookup": _lookup(),
        **_losses_and_metrics(),
        **_optimizers(),
        "predictor": predictors,
        "predictor.predictor_factories": predictors,
        **_sequences(),
        **_seq2seq(),
        "signal": names_in(
            f"{_V1}.signal.",
            "frame hamming_window hann_window inverse_stft inverse_stft_window_fn linear_to_mel_weight_matrix "
            "mfccs_from_log_mel_spectrograms overlap_and_add stft",
        ),
        "summary": {
            **names_in(
                f"{_PRIVATE}:summary_ops_v2.",
                "always_record_summaries create_file_writer histogram image never_record_summaries "
                "record_summaries_every_n_global_steps scalar",
            ),
            "all_summary_ops": f"{_V1}.summary.all_v2_summary_ops",
        },
        "tfprof.model_analyzer": {
            **names_in(
                f"{_HERE}.profiling",
                "FLOAT_OPS_OPTIONS PRINT_ALL_TIMING_MEMORY TRAINABLE_VARS_PARAMS_STAT_OPTIONS print_model_analysis",
            ),
            **names_in(f"{_V1}.profiler.", "Profiler"),
        },
        "tpu": {**tpu_config, **tpu_estimator, **tpu_optimizer, **bfloat16, **async_checkpoint, **tpu_loops},
        "tpu.python.tpu.async_checkpoint": async_checkpoint,
        "tpu.python.tpu.bfloat16": bfloat16,
        "tpu.python.tpu.error_handling": {},
        "tpu.python.tpu.tpu_context": {},
        "tpu.python.tpu.tpu_config": tpu_config,
        "tpu.python.tpu.tpu_estimator": tpu_estimator,
        "tpu.python.tpu.tpu_optimizer": tpu_optimizer,
        "tpu.python.tpu.training_loop": tpu_loops,
        "training": {**hparams, **checkpoints},
        "training.python.training.evaluation": checkpoints,
        "training.python.training.hparam": hparams,
        "util": {**names_in(f"{_V1}.", "make_ndarray make_tensor_proto"), "constant_value": f"{_V1}.get_static_value"},
    }
    completed = slim_paths.added_to(tables)
    completed["tensorboard.plugins.projector"] = "tensorboard.plugins.projector"
    return {
        "tensorflow.contrib": {},
        **{f"tensorflow.contrib.{name}": table for name, table in completed.items()},
        "tensorflow.examples.tutorials.mnist.input_data": names_in(f"{_HERE}.datasets", "read_data_sets"),
    }


def _data() -> dict[str, str]:
    return {
        **names_in(
            f"{_V1}.data.experimental.",
            "AUTOTUNE Counter CsvDataset Optional RandomDataset Reducer SqlDataset TFRecordWriter "
            "bucket_by_sequence_length choose_from_datasets copy_to_device dense_to_sparse_batch enumerate_dataset "
            "get_next_as_optional get_single_element group_by_reducer group_by_window ignore_errors "
            "make_batched_features_dataset make_csv_dataset make_saveable_from_iterator map_and_batch "
            "parallel_interleave parse_example_dataset prefetch_to_device rejection_resample sample_from_datasets "
            "scan shuffle_and_repeat unbatch unique",
        ),
        **names_in("estimator_export.estimator._hooks.input_pipeline", "CheckpointInputPipelineHook"),
        **names_in(f"{_V1}.data.", "Dataset FixedLengthRecordDataset Iterator TFRecordDataset TextLineDataset"),
        **names_in(
            f"{_HERE}.renamed",
            "batch_and_drop_remainder padded_batch_and_drop_remainder read_batch_features sloppy_interleave",
        ),
    }


def _estimator() -> dict[str, str]:
    return {
        **names_in(
            f"{_ESTIMATOR}.", "BaselineEstimator DNNEstimator DNNLinearCombinedEstimator LinearEstimator add_metrics"
        ),
        **names_in(
            f"{_ESTIMATOR}.experimental.",
            "InMemoryEvaluatorHook build_raw_supervised_input_receiver_fn call_logit_fn dnn_logit_fn_builder "
            "linear_logit_fn_builder make_early_stopping_hook make_stop_at_checkpoint_step_hook stop_if_higher_hook "
            "stop_if_lower_hook stop_if_no_decrease_hook stop_if_no_increase_hook",
        ),
        **names_in(
            "estimator_export.estimator._heads.v1",
            "binary_classification_head logistic_regression_head multi_class_head multi_head multi_label_head "
            "poisson_regression_head regression_head",
        ),
        **names_in("estimator_export.estimator._hooks.early_stopping", "read_eval_metrics"),
        **names_in("estimator_export.estimator._extenders", "forward_features"),
        **names_in(f"{_HERE}.optimizing", "clip_gradients_by_norm"),
        **names_in(f"{_HERE}.renamed", "export_all_saved_models"),
    }


def _learn() -> dict[str, dict[str, str]]:
    strategies = f"{_HERE}.export_strategies"
    inputs = names_in(strategies, "InputFnOps build_default_serving_input_fn build_parsing_serving_input_fn")
    exports = names_in(strategies, "garbage_collect_exports make_export_strategy make_parsing_export_strategy")
    strategy = names_in(strategies, "ExportStrategy")
    experiment = names_in(f"{_HERE}.experiment", "Experiment")
    modes = names_in(f"{_HERE}.renamed", "ModeKeys")
    config = {
        **names_in(f"{_HERE}.learn_config", "Environment RunConfig"),
        **names_in("estimator_export.estimator._specs.cluster", "TaskType"),
    }
    utils = {**inputs, **names_in(strategies, "make_export_strategy")}
    nan_error = names_in(f"{_V1}.train.", "NanLossDuringTrainingError")
    top = {**config, **experiment, **modes, **strategy, **utils, **nan_error}
    readers = f"{_HERE}.datasets"
    below = {
        "datasets": names_in(readers, "load_dataset"),
        "datasets.base": names_in(readers, "Dataset Datasets load_csv_with_header load_csv_without_header"),
        "datasets.mnist": names_in(
            readers,
            "DEFAULT_SOURCE_URL DataSet dense_to_one_hot extract_images extract_labels load_mnist read_data_sets",
        ),
        "estimators": {**config, **modes},
        "estimators.model_fn": modes,
        "estimators.run_config": config,
        "experiment": experiment,
        "export_strategy": strategy,
        "learn_runner": names_in(f"{_HERE}.learn_runner", "run"),
        "monitors": names_in(f"{_HERE}.monitors", "ValidationMonitor replace_monitors_with_hooks"),
        "utils": utils,
        "utils.input_fn_utils": inputs,
        "utils.saved_model_export_utils": exports,
    }
    tables = {}
    for root in ("learn", "learn.python", "learn.python.learn"):
        tables[root] = top
        tables.update({f"{root}.{name}": table for name, table in below.items()})
    return tables


def _losses_and_metrics() -> dict[str, dict[str, str]]:
    losses = {
        **names_in(
            f"{_HERE}.losses",
            "absolute_difference compute_weighted_loss hinge_loss log_loss mean_squared_error sigmoid_cross_entropy "
            "softmax_cross_entropy sparse_softmax_cross_entropy",
        ),
        **names_in(f"{_V1}.losses.", "add_loss get_losses get_regularization_losses get_total_loss"),
    }
    triplets = names_in(f"{_HERE}.losses", "triplet_semihard_loss")
    streaming = (
        "accuracy auc false_negatives false_positives mean_absolute_error mean_iou mean_relative_error "
        "mean_squared_error precision precision_at_thresholds recall recall_at_k recall_at_thresholds "
        "root_mean_squared_error sensitivity_at_specificity sparse_average_precision_at_k sparse_precision_at_k "
        "sparse_recall_at_k specificity_at_sensitivity true_negatives true_positives"
    )
    metrics = {
        **{f"streaming_{name}": f"{_HERE}.metrics:streaming_{name}" for name in streaming.split()},
        **names_in(f"{_HERE}.metrics", "accuracy aggregate_metric_map aggregate_metrics f1_score"),
        **names_in(f"{_HERE}.statistics", "streaming_concat streaming_covariance streaming_pearson_correlation"),
        "confusion_matrix": f"{_V1}.confusion_matrix",
        "streaming_mean": f"{_V1}.metrics.mean",
        "streaming_mean_tensor": f"{_V1}.metrics.mean_tensor",
        "streaming_percentage_less": f"{_V1}.metrics.percentage_below",
        **{f"set_{name}": f"{_V1}.sets.{name}" for name in ("difference", "intersection", "size", "union")},
    }
    return {
        "losses": losses,
        "losses.metric_learning": triplets,
        "losses.python.losses": losses,
        "losses.python.losses.loss_ops": losses,
        "losses.python.metric_learning": triplets,
        "losses.python.metric_learning.metric_loss_ops": triplets,
        "metrics": metrics,
        "metrics.python.ops.metric_ops": metrics,
    }


def _sequences() -> dict[str, dict[str, str]]:
    crf = names_in(
        f"{_HERE}.crf",
        "crf_binary_score crf_decode crf_log_likelihood crf_log_norm crf_multitag_sequence_score crf_sequence_score "
        "crf_unary_score viterbi_decode",
    )
    lstms = names_in(f"{_HERE}.block_cells", "LSTMBlockCell LSTMBlockFusedCell")
    grus = names_in(f"{_HERE}.block_cells", "GRUBlockCell GRUBlockCellV2")
    fused = names_in(f"{_HERE}.block_cells", "FusedRNNCell FusedRNNCellAdaptor TimeReversedFusedRNN")
    normalised = names_in(f"{_HERE}.recurrent", "LayerNormBasicLSTMCell")
    projections = names_in(f"{_HERE}.recurrent", "InputProjectionWrapper OutputProjectionWrapper")
    stacks = names_in(f"{_HERE}.recurrent", "stack_bidirectional_dynamic_rnn stack_bidirectional_rnn")
    core = {
        **names_in(
            f"{_V1}.nn.rnn_cell.",
            "BasicLSTMCell BasicRNNCell DeviceWrapper DropoutWrapper GRUCell LSTMCell LSTMStateTuple MultiRNNCell "
            "RNNCell ResidualWrapper",
        ),
        **names_in(f"{_V1}.nn.", "static_bidirectional_rnn static_rnn static_state_saving_rnn"),
    }
    return {
        "crf": crf,
        "crf.python.ops.crf": crf,
        "cudnn_rnn": names_in(f"{_HERE}.block_cells", "CudnnCompatibleLSTMCell"),
        "rnn": {**core, **fused, **grus, **lstms, **normalised, **projections, **stacks},
        "rnn.python.ops.core_rnn_cell": projections,
        "rnn.python.ops.fused_rnn_cell": fused,
        "rnn.python.ops.gru_ops": grus,
        "rnn.python.ops.lstm_ops": lstms,
        "rnn.python.ops.rnn": stacks,
        "rnn.python.ops.rnn_cell": normalised,
    }


def _seq2seq() -> dict[str, dict[str, str]]:
    home = f"{_HERE}.seq2seq"
    by_module = {
        "attention_wrapper": {
            **names_in(
                f"{home}.attention",
                "AttentionMechanism BahdanauAttention BahdanauMonotonicAttention LuongAttention "
                "LuongMonotonicAttention hardmax monotonic_attention safe_cumprod",
            ),
            **names_in(f"{home}.attention_wrapper", "AttentionWrapper AttentionWrapperState"),
        },
        "basic_decoder": names_in(f"{home}.helpers", "BasicDecoder BasicDecoderOutput"),
        "beam_search_decoder": {
            **names_in(
                f"{home}.beam_search",
                "BeamSearchDecoder BeamSearchDecoderOutput BeamSearchDecoderState FinalBeamSearchDecoderOutput",
            ),
            **names_in(f"{home}.beams", "tile_batch"),
        },
        "beam_search_ops": names_in(f"{home}.beams", "gather_tree"),
        "decoder": names_in(f"{home}.decoder", "Decoder dynamic_decode"),
        "helper": names_in(
            f"{home}.helpers",
            "CustomHelper GreedyEmbeddingHelper Helper InferenceHelper SampleEmbeddingHelper "
            "ScheduledEmbeddingTrainingHelper ScheduledOutputTrainingHelper TrainingHelper",
        ),
        "loss": names_in(f"{home}.loss", "sequence_loss"),
    }
    public = merged(by_module.values())
    by_module["beam_search_decoder"] |= names_in(f"{home}.beams", "gather_tree_from_array")
    by_module["decoder"] |= private_names_in(f"{home}.tensors", "transpose_batch_time zero_state_tensors")
    by_module["helper"] |= private_names_in(f"{home}.tensors", "transpose_batch_time unstack_ta")
    by_module["attention_wrapper"] |= {
        **private_names_in(f"{home}.tensors", "zero_state_tensors"),
        **private_names_in(
            f"{home}.attention", "BaseAttentionMechanism BaseMonotonicAttentionMechanism bahdanau_score luong_score"
        ),
        **private_names_in(f"{home}.attention_wrapper", "compute_attention"),
    }
    return {"seq2seq": public, **{f"seq2seq.python.ops.{module}": table for module, table in by_module.items()}}


def _optimizers() -> dict[str, dict[str, str]]:
    by_module = {
        "adamax": names_in(f"{_HERE}.update_rules", "AdaMaxOptimizer"),
        "lars_optimizer": names_in(f"{_HERE}.update_rules", "LARSOptimizer"),
        "lazy_adam_optimizer": names_in(f"{_HERE}.update_rules", "LazyAdamOptimizer"),
        "moving_average_optimizer": names_in(f"{_HERE}.moving_average", "MovingAverageOptimizer"),
        "nadam_optimizer": names_in(f"{_HERE}.update_rules", "NadamOptimizer"),
        "weight_decay_optimizers": names_in(
            f"{_HERE}.weight_decay",
            "AdamWOptimizer DecoupledWeightDecayExtension MomentumWOptimizer extend_with_decoupled_weight_decay",
        ),
    }
    inner = {f"opt.python.training.{module}": table for module, table in by_module.items()}
    return {"opt": merged(by_module.values()), **inner}


def _lookup() -> dict[str, str]:
    return {
        **names_in(
            f"{_PRIVATE}:lookup_ops.",
            "FastHashSpec HasherSpec IdTableWithHashBuckets KeyValueTensorInitializer MutableHashTable "
            "StrongHashSpec TextFileIdTableInitializer TextFileIndex TextFileInitializer "
            "TextFileStringTableInitializer index_table_from_file index_to_string_table_from_file",
        ),
        **names_in(
            f"{_HERE}.renamed",
            "index_table_from_tensor index_to_string index_to_string_table_from_tensor string_to_index "
            "string_to_index_table_from_file string_to_index_table_from_tensor",
        ),
        "HashTable": f"{_PRIVATE}:SharedHashTable",
        "MutableDenseHashTable": f"{_PRIVATE}:lookup_ops.DenseHashTable",
    }

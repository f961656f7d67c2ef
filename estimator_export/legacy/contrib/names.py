"""Where each name of tf.contrib is now. A name is listed only if it takes the same arguments and does the same."""

from estimator_export.legacy.estimator_paths import names_in

_V1 = "tensorflow:compat.v1"
_ESTIMATOR = f"{_V1}.estimator"  # Whichever is in force: ours, or the real one on TensorFlow 2.15.
_HERE = __package__
_PRIVATE = "estimator_export._tf_private"


def modules() -> dict[str, dict[str, str]]:
    """The table of names for each module."""
    tpu_config = names_in(f"{_ESTIMATOR}.tpu.", "InputPipelineConfig RunConfig TPUConfig")
    tpu_estimator = names_in(f"{_ESTIMATOR}.tpu.", "TPUEstimator TPUEstimatorSpec")
    tpu_optimizer = names_in(f"{_V1}.tpu.", "CrossShardOptimizer")
    bfloat16 = names_in(f"{_V1}.tpu.", "bfloat16_scope")
    hparams = names_in(f"{_HERE}.hparams", "HParams")
    checkpoints = names_in(f"{_V1}.train.", "checkpoints_iterator")
    predictors = names_in(f"{_HERE}.predictor", "from_estimator from_saved_model")
    global_step = names_in(f"{_V1}.train.", "create_global_step get_global_step get_or_create_global_step")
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
            **names_in(f"{_HERE}.devices", "AllReduceCrossDeviceOps MirroredStrategy"),
        },
        "eager": {
            **names_in(f"{_V1}.", "enable_eager_execution executing_eagerly"),
            **names_in(f"{_HERE}.devices", "list_devices num_gpus"),
        },
        "estimator": _estimator(),
        "framework": {
            **global_step,
            **names_in(f"{_V1}.", "argsort is_tensor nest sort"),
            **names_in(f"{_V1}.train.", "init_from_checkpoint list_variables load_checkpoint load_variable"),
        },
        "layers": {
            **names_in(f"{_HERE}.layers", "dropout embed_sequence flatten fully_connected layer_norm repeat stack"),
            **names_in(f"{_HERE}.optimizing", "OPTIMIZER_CLS_NAMES OPTIMIZER_SUMMARIES optimize_loss"),
            **names_in(
                f"{_HERE}.weights",
                "apply_regularization l1_l2_regularizer l1_regularizer l2_regularizer sum_regularizer "
                "variance_scaling_initializer xavier_initializer",
            ),
            "xavier_initializer_conv2d": f"{_HERE}.weights:xavier_initializer",
        },
        "learn": names_in(f"{_HERE}.renamed", "ModeKeys RunConfig"),
        "lookup": _lookup(),
        "predictor": predictors,
        "predictor.predictor_factories": predictors,
        "rnn": {
            **names_in(
                f"{_V1}.nn.rnn_cell.",
                "BasicLSTMCell BasicRNNCell DeviceWrapper DropoutWrapper GRUCell LSTMCell LSTMStateTuple MultiRNNCell "
                "RNNCell ResidualWrapper",
            ),
            **names_in(f"{_V1}.nn.", "static_bidirectional_rnn static_rnn static_state_saving_rnn"),
        },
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
        "tpu": {**tpu_config, **tpu_estimator, **tpu_optimizer, **bfloat16},
        "tpu.python.tpu.bfloat16": bfloat16,
        "tpu.python.tpu.tpu_config": tpu_config,
        "tpu.python.tpu.tpu_estimator": tpu_estimator,
        "tpu.python.tpu.tpu_optimizer": tpu_optimizer,
        "training": {**hparams, **checkpoints},
        "training.python.training.evaluation": checkpoints,
        "training.python.training.hparam": hparams,
        "util": names_in(f"{_V1}.", "make_tensor_proto")
        | {"constant_value": f"{_V1}.get_static_value", "make_ndarray": f"{_V1}.make_ndarray"},
    }
    return {"tensorflow.contrib": {}, **{f"tensorflow.contrib.{name}": table for name, table in tables.items()}}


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


def _lookup() -> dict[str, str]:
    return {
        **names_in(
            f"{_PRIVATE}:lookup_ops.",
            "FastHashSpec HashTable HasherSpec IdTableWithHashBuckets KeyValueTensorInitializer MutableHashTable "
            "StrongHashSpec TextFileIdTableInitializer TextFileIndex TextFileInitializer "
            "TextFileStringTableInitializer index_table_from_file index_to_string_table_from_file",
        ),
        **names_in(
            f"{_HERE}.renamed",
            "index_table_from_tensor index_to_string index_to_string_table_from_tensor string_to_index",
        ),
        "MutableDenseHashTable": f"{_PRIVATE}:lookup_ops.DenseHashTable",
        "string_to_index_table_from_file": f"{_PRIVATE}:lookup_ops.index_table_from_file",
        "string_to_index_table_from_tensor": f"{_HERE}.renamed:index_table_from_tensor",
    }

"""The parts of tf.contrib that come from the tf-slim package, when it is installed."""

import importlib.util
from collections.abc import Mapping

from estimator_export.legacy.old_names.estimator_paths import Modules, names_in

# These are also in `layers.py`. tf-slim's take their place, since `arg_scope` accepts no others.
_SCOPED_LAYERS = names_in("tf_slim", "dropout flatten fully_connected layer_norm repeat stack")
_LAYERS = names_in(
    "tf_slim",
    "GDN RevBlock avg_pool2d avg_pool3d batch_norm bias_add conv1d conv2d conv2d_in_plane conv2d_transpose conv3d "
    "conv3d_transpose convolution convolution1d convolution2d convolution2d_in_plane convolution2d_transpose "
    "convolution3d convolution3d_transpose dense_to_sparse elu gdn group_norm images_to_sequence instance_norm "
    "legacy_fully_connected legacy_linear legacy_relu linear max_pool2d max_pool3d maxout one_hot_encoding "
    "recompute_grad relu relu6 rev_block scale_gradient separable_conv2d separable_convolution2d sequence_to_images "
    "softmax spatial_softmax summarize_activation summarize_activations summarize_collection summarize_tensor "
    "summarize_tensors unit_norm",
)
_SLIM_ONLY = names_in(
    "tf_slim", "adaptive_clipping_fn bucketize pool summarize_biases summarize_variables summarize_weights"
)
_ARG_SCOPE = names_in("tf_slim", "add_arg_scope arg_scope arg_scoped_arguments current_arg_scope has_arg_scope")
_VARIABLES = names_in(
    "tf_slim",
    "VariableDeviceChooser add_model_variable assert_global_step assert_or_get_global_step assign_from_checkpoint "
    "assign_from_checkpoint_fn assign_from_values assign_from_values_fn filter_variables get_local_variables "
    "get_model_variables get_trainable_variables get_unique_variable get_variable_full_name get_variables "
    "get_variables_by_name get_variables_by_suffix get_variables_to_restore global_variable local_variable "
    "model_variable variable",
)
_GLOBAL_STEP = names_in("tf_slim", "create_global_step get_global_step get_or_create_global_step")
_GRAPH = names_in("tf_slim.ops.framework_ops", "get_graph_from_inputs get_name_scope")
_TRAINING = names_in(
    "tf_slim.training.training",
    "add_gradients_summaries clip_gradient_norms clip_gradient_norms_fn create_train_op multiply_gradients train",
)
_EVALUATION = names_in(
    "tf_slim.training.evaluation",
    "StopAfterNEvalsHook SummaryAtEndHook evaluate_once evaluate_repeatedly get_or_create_eval_step "
    "wait_for_new_checkpoint",
)

_LAYER_MODULES = "initializers layers normalization optimizers regularizers rev_block_lib summaries utils"
_SLIM_MODULES = "evaluation learning model_analyzer queues summaries"
_DATA_MODULES = (
    "data_decoder data_provider dataset dataset_data_provider parallel_reader prefetch_queue tfexample_decoder"
)
_NETS = "alexnet inception inception_v1 inception_v2 inception_v3 overfeat resnet_utils resnet_v1 resnet_v2 vgg"


def added_to(tables: Mapping[str, dict[str, str]]) -> Modules:
    """The modules of tf.contrib with all that tf-slim adds."""
    if not importlib.util.find_spec("tf_slim"):
        return dict(tables)
    layers = tables["layers"] | _SCOPED_LAYERS | _LAYERS
    operations = _ARG_SCOPE | _VARIABLES | _GLOBAL_STEP
    additions = {
        "framework": _ARG_SCOPE | _VARIABLES | _GRAPH,
        "framework.python.ops": operations | _GRAPH,
        "layers": layers,
        "layers.python.layers": layers,
        "slim": layers | operations | _SLIM_ONLY | {"nn": "tensorflow:compat.v1.nn"},
        "training": _TRAINING | _EVALUATION,
        "training.python.training.evaluation": _EVALUATION,
        "training.python.training.training": _TRAINING,
    }
    return {
        **tables,
        **{module: tables.get(module, {}) | names for module, names in additions.items()},
        **_modules("framework.python.ops", "tf_slim.ops", "variables"),
        **_modules("layers", "tf_slim.layers", "summaries"),
        **_modules("layers.python.layers", "tf_slim.layers", _LAYER_MODULES),
        **_modules("slim", "tf_slim", f"{_SLIM_MODULES} losses metrics"),
        **_modules("slim", "tf_slim.data", _DATA_MODULES),
        **_modules("slim", "tf_slim.layers", "initializers layers regularizers utils"),
        **_modules("slim.nets", "tf_slim.nets", _NETS),
        **_modules("slim.python.slim", "tf_slim", _SLIM_MODULES),
        **_modules("slim.python.slim.data", "tf_slim.data", _DATA_MODULES),
        **_modules("slim.python.slim.nets", "tf_slim.nets", _NETS),
    }


def _modules(old_package: str, package: str, names: str) -> dict[str, str]:
    return {f"{old_package}.{name}": f"{package}.{name}" for name in names.split()}

"""The internals that old programs import, and where they are now."""

import importlib
import operator
import re
import sys

import tensorflow as tf

# TensorFlow loads each of these modules twice, under its public name and under `_api`, and nests them in one another.
ROOT_MODULE = re.compile(r"tensorflow(\._api\.v2)?(\.compat\.v[12])+|tensorflow")
SECTION_MODULE = re.compile(r"tensorflow\._api\.v2\.(?!compat\b|_)(.+)")
DATA_MODULE = re.compile(r"tensorflow\._api\.v2(\.compat\.v[12])*\.data\.experimental")

INTERNALS = "tensorflow.python"

# Internal names that old programs import: for each module that had them, the modules that have them now.
_MOVED_NAMES = {
    "data.ops.dataset_ops": {"data.ops.options": "Options"},
    "distribute.distribute_lib": {"distribute.distribute_utils": "get_loss_reduction"},
    "distribute.values": {
        "distribute.distribute_utils": "is_distributed_variable regroup select_replica value_container",
        "distribute.ps_values": "AggregatingVariable",
    },
    "eager.tape": {"eager.record": "could_possibly_record record_operation stop_recording"},
    "feature_column.feature_column_v2": {"feature_column.feature_column_v2_types": "FeatureColumn"},
    "framework.graph_util": {"framework.convert_to_constants": "convert_variables_to_constants"},
    "framework.graph_util_impl": {"framework.convert_to_constants": "convert_variables_to_constants"},
    "framework.ops": {
        "framework.indexed_slices": (
            "IndexedSlices IndexedSlicesValue convert_n_to_tensor_or_indexed_slices "
            "convert_to_tensor_or_indexed_slices internal_convert_n_to_tensor_or_indexed_slices "
            "internal_convert_to_tensor_or_indexed_slices"
        ),
        "framework.stack": "default_session",
        "framework.tensor": "Tensor disable_tensor_equality enable_tensor_equality",
        "framework.tensor_conversion": "convert_to_tensor_v2 convert_to_tensor_v2_with_dispatch",
        "framework.tensor_conversion_registry": "register_tensor_conversion_function",
    },
    "framework.tensor_util": {"ops.shape_util": "maybe_set_static_shape shape_tensor"},
    "ops.array_ops": {"ops.array_ops_stack": "stack unstack"},
    "ops.control_flow_ops": {
        "ops.cond": "cond cond_for_tf_v2",
        "ops.control_flow_assert": "Assert",
        "ops.control_flow_case": "case case_v2",
        "ops.control_flow_switch_case": "switch_case",
        "ops.while_loop": "while_loop while_loop_v2",
    },
    "ops.custom_gradient": {"ops.handle_data_util": "copy_handle_data"},
    "ops.gradients_util": {"eager.backprop_util": "IsTrainable"},
    "ops.math_ops": {"ops.bincount_ops": "bincount bincount_v1"},
    "ops.nn_impl": {"ops.nn_impl_distribute": "compute_average_loss scale_regularization_loss"},
    "ops.random_ops": {"ops.random_crop_ops": "random_crop"},
    "ops.variable_scope": {
        "ops.ref_variable": "default_variable_creator",
        "ops.resource_variable_ops": "default_variable_creator_v2",
        "ops.resource_variables_toggle": (
            "disable_resource_variables enable_resource_variables resource_variables_enabled"
        ),
    },
    "ops.variables": {"ops.ref_variable": "RefVariable", "ops.variable_v1": "VariableV1 is_variable_initialized"},
    "saved_model.utils_impl": {
        "saved_model.path_helpers": (
            "get_assets_dir get_or_create_assets_dir get_or_create_variables_dir get_variables_dir get_variables_path"
        )
    },
    "tpu.tpu": {"tpu.tpu_replication": "TPUReplicateContext outside_compilation"},
}
# Those whose spelling changed too, with their public successors.
_RENAMED = {"ops.variable_scope": {"variable": "Variable"}, "util.nest": {"is_sequence": "nest.is_nested"}}

# Internal modules that are gone, and the modules that have their names now.
MOVED_MODULES = {
    "distribute.distribution_strategy_context": ["distribute.distribute_lib"],
    "training.saving.functional_saver": ["checkpoint.functional_saver"],
    "training.tracking": [],
    "training.tracking.base": ["trackable.base"],
    "training.tracking.data_structures": ["trackable.data_structures"],
    "training.tracking.graph_view": ["checkpoint.graph_view"],
    "training.tracking.layer_utils": ["trackable.layer_utils"],
    "training.tracking.python_state": ["trackable.python_state"],
    "training.tracking.tracking": ["trackable.autotrackable", "trackable.resource", "trackable.asset"],
    "training.tracking.util": ["checkpoint.checkpoint"],
    "training.training_ops": ["ops.gen_training_ops"],
}

_COLUMN_KINDS = (
    "Bucketized Crossed Embedding HashedCategorical IdentityCategorical Indicator Numeric VocabularyFileCategorical "
    "VocabularyListCategorical WeightedCategorical"
)


def restore_moved_names() -> None:
    """Puts back the internals that old programs rely on, in those modules that this TensorFlow still has."""
    for path, homes in _MOVED_NAMES.items():
        for home, names in homes.items():
            found = _names_of(home)
            for name in filter(found.__contains__, names.split()):
                _names_of(path).setdefault(name, found[name])
    for path, successors in _RENAMED.items():
        for name, successor in successors.items():
            _names_of(path).setdefault(name, operator.attrgetter(successor)(tf.compat.v1))
    # tf-slim's batch normalization comes through this module, which looks for it where Keras 2 does not keep it.
    _names_of("layers.normalization")["normalization"] = tf.compat.v1.layers


def _names_of(path: str) -> dict[str, object]:
    try:
        return vars(importlib.import_module(f"{INTERNALS}.{path}"))
    except ModuleNotFoundError:
        return {}


def restore_tf1_column_classes() -> None:
    """Makes each feature column an instance of its private 1.x class too."""
    # Up to 1.12, tf.feature_column made the private classes, and programs sort their columns by them.
    old, new = (sys.modules.get(f"tensorflow.python.feature_column.feature_column{suffix}") for suffix in ("", "_v2"))
    for kind in _COLUMN_KINDS.split():
        private, public = getattr(old, f"_{kind}Column", None), getattr(new, f"{kind}Column", None)
        if private and public:
            private.register(public)


def behaves_as_tf2() -> bool:
    """False once `disable_v2_behavior` has been called."""
    return tf.__internal__.tf2.enabled()

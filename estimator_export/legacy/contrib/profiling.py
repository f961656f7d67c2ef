"""tf.contrib.tfprof, whose work `tf.compat.v1.profiler` does under other names."""

import tensorflow as tf

from estimator_export._base.wire.messages import Message

_profiler = tf.compat.v1.profiler

FLOAT_OPS_OPTIONS = _profiler.ProfileOptionBuilder.float_operation()
PRINT_ALL_TIMING_MEMORY = _profiler.ProfileOptionBuilder.time_and_memory() | {"order_by": "name"}
TRAINABLE_VARS_PARAMS_STAT_OPTIONS = _profiler.ProfileOptionBuilder.trainable_variables_parameter()


def print_model_analysis(
    graph: tf.Graph,
    run_meta: tf.compat.v1.RunMetadata | None = None,
    op_log: Message | None = None,
    tfprof_cmd: str = "scope",
    tfprof_options: dict[str, object] | None = None,
) -> Message:
    """Prints a graph's statistics, by default its numbers of parameters, and returns them as a proto."""
    return _profiler.profile(graph, run_meta, op_log, tfprof_cmd, tfprof_options or TRAINABLE_VARS_PARAMS_STAT_OPTIONS)

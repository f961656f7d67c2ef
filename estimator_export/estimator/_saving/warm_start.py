"""Starting a new model from another model's weights."""

import collections
import functools
import os
import posixpath
import re
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.graph import variable_names
from estimator_export._base.graph.graph import Graph
from estimator_export._base.graph.weights import is_drawn
from estimator_export._base.runtime.locate import WEIGHTS, PathLike
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._common.reporting import inform
from estimator_export.estimator._saving import checkpoints

v1 = tf.compat.v1
VocabInfo = v1.train.VocabInfo

_STATISTIC = re.compile(variable_names.STATISTIC)
_CONSTANT_AT_FIRST = re.compile(r"(bias|biases|beta|gamma)(_\d+)?$")


class WarmStartSettings(
    collections.namedtuple(
        "WarmStartSettings",
        "ckpt_to_initialize_from vars_to_warm_start var_name_to_vocab_info var_name_to_prev_var_name",
    )
):
    """Which variables start from another checkpoint. It applies only while `model_dir` has no checkpoint.

    Args:
        ckpt_to_initialize_from: a checkpoint, a folder of checkpoints, or a SavedModel.
        vars_to_warm_start: a regular expression over the names of the model's weights, which takes moving statistics
            and frozen layers along where the checkpoint has them; a list of expressions over all variables, which
            takes exactly those; or `None` for only the variables in `var_name_to_vocab_info`.
        var_name_to_vocab_info: `{variable name: VocabInfo}` for variables whose vocabulary has changed.
        var_name_to_prev_var_name: `{variable name: its name in the checkpoint}`.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
        >>> columns = [tf.feature_column.numeric_column("km")]
        >>> old = ee.estimator.LinearRegressor(columns, model_dir="old").train(input_fn)
        >>> settings = ee.estimator.WarmStartSettings("old", vars_to_warm_start=".*km.*")
        >>> ee.estimator.LinearRegressor(columns, "new", warm_start_from=settings).train(input_fn).latest_checkpoint()
        'new/model.ckpt-1'
    """

    def __new__(
        cls,
        ckpt_to_initialize_from: PathLike,
        vars_to_warm_start: str | Sequence[str | tf.Variable] | None = ".*",
        var_name_to_vocab_info: dict[str, tf.compat.v1.train.VocabInfo] | None = None,
        var_name_to_prev_var_name: dict[str, str] | None = None,
    ) -> "WarmStartSettings":
        if not ckpt_to_initialize_from:
            raise ConfigError(f"WarmStartSettings needs ckpt_to_initialize_from, got {ckpt_to_initialize_from!r}.")
        return super().__new__(
            cls,
            ckpt_to_initialize_from,
            vars_to_warm_start,
            var_name_to_vocab_info or {},
            var_name_to_prev_var_name or {},
        )


def as_settings(warm_start_from: object) -> WarmStartSettings | None:
    """An Estimator's `warm_start_from` argument as settings."""
    if warm_start_from is None or isinstance(warm_start_from, WarmStartSettings):
        return warm_start_from
    if isinstance(warm_start_from, str | bytes | os.PathLike):
        return WarmStartSettings(os.fsdecode(warm_start_from))
    raise ConfigTypeError(f"warm_start_from must be a path or WarmStartSettings, got {type(warm_start_from).__name__}.")


def source_checkpoint(settings: WarmStartSettings) -> str:
    """The checkpoint that the settings point at, be it in a model folder or a SavedModel."""
    path = os.fsdecode(settings.ckpt_to_initialize_from)
    if not tf.io.gfile.isdir(path):
        if v1.train.checkpoint_exists(path):
            return path
    elif tf.io.gfile.exists(tf.io.gfile.join(path, f"{WEIGHTS}.index")):
        return tf.io.gfile.join(path, WEIGHTS)
    elif latest := checkpoints.latest(path):
        return latest
    raise checkpoints.MissingCheckpointError(
        f"Cannot warm-start from {path!r}: expected a model folder with a checkpoint, a checkpoint prefix such as "
        "model.ckpt-1000, or one version of a SavedModel."
    )


def has_other_value(settings: WarmStartSettings) -> Callable[[str, np.ndarray], bool]:
    """A test for a variable that the source has with another value, under its name or else in another scope."""
    reader = tf.train.load_checkpoint(source_checkpoint(settings))
    shapes = reader.get_variable_to_shape_map()
    names = {key: key for key in shapes} | tf_private.variable_names(reader)

    def test(name: str, value: np.ndarray) -> bool:
        keys = [key for key in shapes if names[key] == name] or [
            key
            for key, shape in shapes.items()
            if posixpath.basename(names[key]) == posixpath.basename(name) and tuple(shape) == np.shape(value)
        ]
        return any(not np.array_equal(reader.get_tensor(key), value) for key in keys)

    return test


def apply(settings: WarmStartSettings | None) -> None:
    """Points the initialisers of the current graph's chosen variables at the checkpoint."""
    if not settings:
        return
    checkpoint = source_checkpoint(settings)
    inform("Warm-starting from %s.", checkpoint)
    wanted, renames = settings.vars_to_warm_start, dict(settings.var_name_to_prev_var_name)
    if isinstance(wanted, str):
        chosen = v1.trainable_variables(wanted)
        chosen += _untrained_weights(wanted, chosen, checkpoint, renames)
    else:
        chosen = [one for one in wanted or () if not isinstance(one, str) or v1.global_variables(one)]
    if wanted and wanted != ".*" and not chosen:
        names = [variable.op.name for variable in v1.trainable_variables()]
        raise ConfigError(
            f"vars_to_warm_start is {wanted!r}, which matches no variable. "
            f"An expression must match from the start of a name, such as one of {names[:5]}."
        )
    selection = chosen if wanted and isinstance(wanted, str) else wanted
    v1.train.warm_start(checkpoint, selection, settings.var_name_to_vocab_info, renames)


def _untrained_weights(
    pattern: str, trainable: list[tf.Variable], checkpoint: str, renames: dict[str, str]
) -> list[tf.Variable]:
    """The moving statistics and frozen weights that go with `trainable`, and that the checkpoint has.

    The statistics of a renamed layer are added to `renames`. An optimizer's state, a counter, and a table whose values
    the program gives are left as they are.
    """
    reader = tf.train.load_checkpoint(checkpoint)
    shapes = reader.get_variable_to_shape_map()
    if not renames:  # Otherwise TensorFlow takes the names of an object-based checkpoint for keys.
        shapes |= {name: shapes.get(key) for key, name in tf_private.variable_names(reader).items()}
    normalising = [name for name in tf_private.by_checkpoint_name(trainable) if re.search(r"/(beta|gamma)$", name)]
    old_layers = {posixpath.dirname(name): posixpath.dirname(renames.get(name, name)) for name in normalising}
    all_trainable = {variable.ref() for variable in v1.trainable_variables()}
    others = [variable for variable in v1.global_variables() if variable.ref() not in all_trainable]
    graph = functools.cache(lambda: Graph(v1.get_default_graph().as_graph_def()))
    found = []
    for name, variable in tf_private.by_checkpoint_name(others).items():
        parts = variable if isinstance(variable, list) else [variable]
        layer, weight = posixpath.split(name)
        if _STATISTIC.match(weight) and layer in old_layers:
            old_name = renames.get(name, posixpath.join(old_layers[layer], weight))
        elif re.match(pattern, parts[0].name) and (name in renames or _is_layer_weight(weight, parts[0], graph)):
            old_name = renames.get(name, name)
        else:
            continue
        if old_name in shapes and (len(parts) > 1 or shapes[old_name] == parts[0].shape.as_list()):
            found += parts
            if old_name != name:
                renames[name] = old_name
    return found


def _is_layer_weight(name: str, variable: tf.Variable, graph: Callable[[], Graph]) -> bool:
    if _STATISTIC.match(name) or (_CONSTANT_AT_FIRST.match(name) and variable.shape.rank):
        return True
    return is_drawn(graph(), variable.initializer.name)


WarmStart = WarmStartSettings | PathLike | None
"""Settings, or the checkpoint to take every variable from."""

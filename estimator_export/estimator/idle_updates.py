"""Finds layer state that training should move but never does: the model trains well and then predicts badly."""

import logging
from collections.abc import Iterable

import tensorflow as tf

from estimator_export.export.signatures import ops_behind

_log = logging.getLogger(__name__)
_LAYER_STATE = ("moving_mean", "seed_generator_state")  # Of batch normalisation, and of Keras 3's dropout.


def warn_about_idle_updates(step_ops: Iterable[tf.Operation]) -> None:
    """Warns of state that the current graph has ops to update, none of which runs with `step_ops`."""
    running = ops_behind(step_ops)
    idle = []
    for variable in tf.compat.v1.global_variables():
        if variable.op.name.rpartition("/")[2].startswith(_LAYER_STATE):
            updates = [op for op in variable.op.outputs[0].consumers() if _is_update(op, variable)]
            if updates and running.isdisjoint(updates):
                idle.append(variable.op.name)
    if idle:
        _log.warning(
            "train_op does not update %s, so the trained model may predict badly. Group the updates with it: "
            "tf.compat.v1.get_collection('update_ops') for 1.x layers, model.updates for Keras 2. "
            "Keras 3 layers cannot do this in a model_fn: use tf_keras.",
            idle[:3],
        )


def _is_update(op: tf.Operation, variable: tf.Variable) -> bool:
    """Whether `op` gives the variable a new value computed from its old one, unlike an initialiser or a restore."""
    if op.type in ("AssignSub", "AssignSubVariableOp"):
        return True
    return op.type == "AssignVariableOp" and any(source is variable.op for source in ops_behind([op.inputs[1].op]))

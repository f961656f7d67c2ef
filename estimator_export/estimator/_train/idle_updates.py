"""Finds layer state that training should move but never does: the model trains well and then predicts badly."""

import logging
from collections.abc import Iterable

import tensorflow as tf

from estimator_export.export.signatures import nodes_behind

_log = logging.getLogger(__name__)
_LAYER_STATE = ("moving_mean", "seed_generator_state")  # Of batch normalisation, and of Keras 3's dropout.


def warn_about_idle_updates(step_ops: Iterable[tf.Operation]) -> None:
    """Warns of state that the current graph has ops to update, none of which runs with `step_ops`."""
    updates = {
        variable.name: [op for op in variable.outputs[0].consumers() if _is_update(op, variable)]
        for variable in tf.compat.v1.get_default_graph().get_operations()
        if variable.type in ("VarHandleOp", "VariableV2") and variable.name.rpartition("/")[2].startswith(_LAYER_STATE)
    }
    running = nodes_behind(op.name for op in step_ops) if updates else {}
    if idle := [name for name, ops in updates.items() if ops and not any(op.name in running for op in ops)]:
        _log.warning(
            "train_op does not update %s, so the trained model may predict badly. Group the updates with it: "
            "tf.compat.v1.get_collection('update_ops') for 1.x layers, model.updates for Keras 2. "
            "Keras 3 layers cannot do this in a model_fn: use tf_keras.",
            idle[:3],
        )


def _is_update(op: tf.Operation, variable: tf.Operation) -> bool:
    """Whether `op` gives the variable a new value computed from its old one, unlike an initialiser or a restore."""
    if op.type in ("AssignSub", "AssignSubVariableOp"):
        return True
    return op.type == "AssignVariableOp" and variable.name in nodes_behind([op.inputs[1].name])

"""Resuming a checkpoint that has a variable without its optimizer state, since tf.estimator never trained it."""

import functools
from collections.abc import Callable, Sequence

import tensorflow as tf
import tensorflow.compat.v1 as v1


class MissingSlotsHook(v1.train.SessionRunHook):
    """Lets the graph's saver start the optimizer slots of `variables` afresh where a checkpoint lacks them."""

    def __init__(self, variables: Sequence[tf.Variable]) -> None:
        self._variables = variables

    def begin(self) -> None:
        for saver in v1.get_collection(v1.GraphKeys.SAVERS):
            saver.restore = functools.partial(self._restore, saver, saver.restore)

    def _restore(
        self, saver: v1.train.Saver, restore: Callable[[v1.Session, str], None], sess: v1.Session, save_path: str
    ) -> None:
        saved = tf.train.load_checkpoint(save_path)
        missing = [
            (slot, variable)
            for slot in sess.graph.get_collection(v1.GraphKeys.GLOBAL_VARIABLES)
            for variable in self._variables
            if f"/{variable.op.name}/" in f"/{slot.op.name}" and not saved.has_tensor(slot.op.name)
        ]
        if not missing:
            restore(sess, save_path)
            return
        # A saver restores all or nothing. So each slot reads its variable, of the same shape, and is then reset.
        stand_ins = {slot.op.name.encode(): variable.op.name.encode() for slot, variable in missing}
        feeds: dict[str, object] = {saver.saver_def.filename_tensor_name: save_path}
        for op in sess.graph.get_operations():
            if op.type == "RestoreV2":
                feeds[op.inputs[1].name] = [stand_ins.get(key, key) for key in sess.run(op.inputs[1])]
        sess.run(saver.saver_def.restore_op_name, feeds)
        sess.run([slot.initializer for slot, _ in missing])

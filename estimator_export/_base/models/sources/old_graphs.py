"""What today's TensorFlow cannot import of an old graph, rewritten to compute the same."""

from collections.abc import Collection

import tensorflow as tf

from estimator_export._base.graph.building import cutting
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import node_name, source
from estimator_export._base.models.sources.editor import Editor
from estimator_export._base.wire.messages import NodeDef

_HANDS_ON_A_REFERENCE = ("RefSwitch", "RefEnter", "RefIdentity")
_WITHOUT_A_VARIABLE = {"AssignSub": "Sub", "AssignAdd": "Add", "Assign": "Identity"}


def modernize(editor: Editor) -> None:
    """Fixes what freezing leaves of updates to variables, and replaces the first op for batch normalisation."""
    updates = [node for node in editor.nodes.values() if node.op in (*_HANDS_ON_A_REFERENCE, *_WITHOUT_A_VARIABLE)]
    for node in [node for node in updates if _is_frozen(editor, node)]:
        if node.op == "Assign":
            del node.input[0]
        node.op = _WITHOUT_A_VARIABLE.get(node.op) or node.op.removeprefix("Ref")
        for attribute in ("use_locking", "validate_shape"):
            node.attr.pop(attribute, None)
    for node in [node for node in editor.nodes.values() if node.op == "BatchNormWithGlobalNormalization"]:
        _spell_out_batch_norm(editor, node)


def drop_dead_branches(editor: Editor, inputs: Collection[str]) -> None:
    """Cuts off the 1.x branches that are never taken. Those for training update variables, which no function can."""
    fed = set(map(node_name, inputs))
    frame = Frame.of(editor.graph_def, lambda node: node.name in fed)
    merges = (node for node in editor.nodes.values() if node.op == "Merge" and len(node.input) > 1)
    running = (node for node in merges if not frame.is_dead(node.name) and not frame.scope.readers_of(f"{node.name}:1"))
    for node, live in [(node, frame.live_input(node)) for node in running]:
        if live:
            _become_identity(node, live)


def _is_frozen(editor: Editor, node: NodeDef) -> bool:
    origin = source(editor.nodes, node.name, (*_HANDS_ON_A_REFERENCE, *_WITHOUT_A_VARIABLE))
    return editor.nodes[node_name(origin)].op == "Const"


def _spell_out_batch_norm(editor: Editor, node: NodeDef) -> None:
    def normalized(x: tf.Tensor, mean: tf.Tensor, variance: tf.Tensor, beta: tf.Tensor, gamma: tf.Tensor) -> tf.Tensor:
        scale = gamma if node.attr["scale_after_normalization"].b else None
        return tf.nn.batch_normalization(x, mean, variance, beta, scale, node.attr["variance_epsilon"].f)

    dtype = {"T": node.attr["T"]}
    distinct = [editor.add(f"{node.name}/input", "Identity", [tensor], dtype) for tensor in node.input[:5]]
    specs = dict.fromkeys(distinct, tf.TensorSpec(None, node.attr["T"].type))
    _become_identity(node, editor.build("batch_norm", normalized, specs))


def _become_identity(node: NodeDef, tensor: str) -> None:
    node.CopyFrom(cutting.identity(node.name, [tensor], node.attr["T"].type))

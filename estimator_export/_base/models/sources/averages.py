"""The choice between a checkpoint's weights and their moving averages."""

from estimator_export._base.graph.building import collections
from estimator_export._base.graph.moving_averages import in_graph, one_each
from estimator_export._base.models.sources.editor import Editor
from estimator_export.errors import ConfigError, ModelError


def choose(editor: Editor, moving_averages: bool | None) -> None:
    """Makes the outputs read the averages in place of their weights, if asked. With no choice, refuses any."""
    if moving_averages is False:
        return
    needed = editor.upstream(editor.signature_outputs())
    saver = editor.meta_graph.saver_def.restore_op_name
    stored = editor.upstream([saver]) if saver else editor.nodes
    pairs = {(weight, average) for weight, average in in_graph(editor.graph_def) if average in stored}
    unused = sorted((weight, average) for weight, average in pairs if weight in needed and average not in needed)
    if moving_averages is None:
        if unused:
            raise ModelError(
                f"{editor.name} also holds moving averages of its weights, such as {unused[0][1]!r}, and does not say "
                "which it predicts with. Take the averages (moving_averages=True, --moving-averages), as most such "
                "models do, or the last weights (moving_averages=False, --no-moving-averages)."
            )
        return
    if not any(weight in needed or average in needed for weight, average in pairs):
        raise ConfigError(f"--moving-averages: {editor.name} holds no moving average of a weight that the outputs use.")
    averages = one_each(unused, editor.name)
    editor.rewire({f"{weight}:0": f"{average}:0" for weight, average in averages.items()}, needed.values())
    trainable = collections.trainable(editor.meta_graph).intersection(averages)
    editor.meta_graph.collection_def[collections.TRAINABLE_NODES].node_list.value.extend(map(averages.get, trainable))

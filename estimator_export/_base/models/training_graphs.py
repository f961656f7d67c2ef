"""The graph that a model was trained with."""

import os

from estimator_export._base.models.sources import reading
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.forms import Kind
from estimator_export._base.wire.messages import GraphDef
from estimator_export.errors import ConfigError


def read(path: locate.PathLike) -> GraphDef:
    """The graph of a model folder, of a checkpoint with its `.meta`, or of a graph file such as `graph.pbtxt`."""
    name = os.fsdecode(path)
    form = locate.find_in_place(name)
    if form.kind is Kind.CHECKPOINT:
        return reading.checkpoint_graph(form.prefix, name).graph_def
    if form.kind is Kind.FROZEN_GRAPH:
        return reading.frozen_graph(form.path, name)
    raise ConfigError(f"{name} is {form.kind.value}. A training graph is in a model folder, a .meta or a graph.pbtxt.")

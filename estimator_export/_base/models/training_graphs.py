"""The graph that a model was trained with, and what it says about a checkpoint."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from estimator_export._base.graph import moving_averages
from estimator_export._base.graph.graph import without_outer_scopes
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


def averages_in(prefix: str, stored: Collection[str]) -> set[moving_averages.Pair]:
    """The weights and their moving averages among a checkpoint's entries. Only a graph shows those of other names."""
    pairs = set(moving_averages.by_name(stored))
    if Path(f"{prefix}.meta").is_file() and any(_extends_another(name, stored) for name in stored):
        for pair in moving_averages.in_graph(reading.checkpoint_graph(prefix, prefix).graph_def):
            weight, average = (re.sub(r"/part_\d+", "", name) for name in pair)  # A checkpoint has them whole.
            if weight in stored and average in stored:
                pairs.add((weight, average))
    return pairs


def _extends_another(name: str, stored: Collection[str]) -> bool:
    """An average is named after its weight, as an optimizer's slot is."""
    return bool(without_outer_scopes(name.rpartition("/")[0], stored))

"""The graph that a model was trained with, and what it says about a checkpoint."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from estimator_export._base.graph import moving_averages, variable_names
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


class Averages(NamedTuple):
    """A checkpoint's moving averages.

    Attributes:
        taken: The one that stands in for each weight, if they were asked for.
        are_alone: Whether they were saved without their weights, so that there is nothing to choose.
    """

    pairs: set[moving_averages.Pair]
    taken: dict[str, str]
    are_alone: bool


def averages_in(prefix: str, stored: Mapping[str, Sequence[int]], *, are_wanted: bool) -> Averages:
    """Finds the averages among a checkpoint's entries, given their shapes. Only a graph shows those of other names."""
    pairs = set(moving_averages.by_name(stored))
    if Path(f"{prefix}.meta").is_file() and any(_extends_another(name, stored) for name in stored):
        for pair in moving_averages.in_graph(reading.checkpoint_graph(prefix, prefix).graph_def):
            weight, average = map(variable_names.whole, pair)
            if weight in stored and average in stored:
                pairs.add((weight, average))
    # Those of a batch's moments have no weight either, but are vectors.
    are_alone = not pairs and any(moving_averages.named_after(name) for name, shape in stored.items() if len(shape) > 1)
    if are_wanted and not pairs and not are_alone:
        raise ConfigError(
            f"moving_averages=True (--moving-averages), but {prefix} holds no variable named "
            f".../{moving_averages.USUAL_NAME}."
        )
    return Averages(pairs, moving_averages.one_each(pairs, prefix) if are_wanted else {}, are_alone)


def _extends_another(name: str, stored: Collection[str]) -> bool:
    """An average is named after its weight, as an optimizer's slot is."""
    return bool(without_outer_scopes(name.rpartition("/")[0], stored))

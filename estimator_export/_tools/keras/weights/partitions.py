"""A partitioned embedding, whose stored rows are in the order of its ids only under one of the two strategies."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from estimator_export._tools.keras.weights import spelling
from estimator_export._tools.keras.weights.layouts import Transfer
from estimator_export.errors import ConfigError, ModelError

Strategy = str | Mapping[str, str] | None
"""One strategy for all tables, or one for each variable's name."""


def by_id(transfer: Transfer, parts: int, strategy: Strategy) -> Transfer:
    """The transfer that gives row `i` the vector that `embedding_lookup` gave id `i`.

    Raises:
        ModelError: The variable is a partitioned table, and its strategy is not given.
    """
    variable = transfer.variables[0]
    roles = {spelling.role(transfer.weight), spelling.role(variable.name.rpartition("/")[2])}
    may_be_table = "embeddings" in roles or spelling.role(transfer.weight) is None
    if parts < 2 or not may_be_table:
        return transfer
    chosen = strategy.get(variable.name) if isinstance(strategy, Mapping) else strategy
    if chosen is None:
        raise ModelError(
            f"{variable.name!r} is partitioned into {parts} parts, and a checkpoint does not say which ids each holds. "
            'Pass partition_strategy="mod" if the model used the default of the 1.x embedding_lookup, or "div" if it '
            "used feature columns, safe_embedding_lookup_sparse or the 2.x embedding_lookup. The model was not changed."
        )
    if chosen not in ("mod", "div"):
        raise ConfigError(f'partition_strategy must be "mod" or "div", got {chosen!r}.')
    if chosen == "div":
        return transfer
    return dataclasses.replace(transfer, convert=lambda value: transfer.convert(in_order_of_ids(value, parts)))


def in_order_of_ids(rows: np.ndarray, parts: int) -> np.ndarray:
    """A table whose parts follow each other, and of which part `i % parts` holds id `i`."""
    ids = np.concatenate([np.arange(part, len(rows), parts) for part in range(parts)])
    return rows[np.argsort(ids)]

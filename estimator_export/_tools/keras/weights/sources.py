"""Stored variables in the groups that one layer may take."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator

from estimator_export._tools.keras.weights import spelling
from estimator_export._tools.keras.weights.stored import Variable

_GRU_PARTS = ("gates", "candidate")


@dataclasses.dataclass(frozen=True, eq=False)
class StoredLayer:
    """A scope, and its variables by role: what Keras calls each, or else its own short name."""

    name: str
    variables: dict[str, Variable]
    is_half: bool = False

    def lies_in(self, scope: str) -> bool:
        return not scope or f"{self.name}/".startswith(f"{scope}/")


def scopes(variables: Iterable[Variable]) -> list[StoredLayer]:
    """Every scope. A separable convolution's is also offered in halves, for a model that has two layers there."""
    grouped = collections.defaultdict[str, dict[str, Variable]](dict)
    for variable in variables:
        scope, _, short = variable.name.rpartition("/")
        role = spelling.role(short) or short
        outer, _, part = scope.rpartition("/")
        if part in _GRU_PARTS:
            scope, role = outer, f"{part}_{role}"
        grouped[scope][variable.name if role in grouped[scope] else role] = variable
    return [
        source for scope, group in grouped.items() for source in (StoredLayer(scope, group), *_halves(scope, group))
    ]


def loose(found: Iterable[StoredLayer]) -> list[StoredLayer]:
    """Each variable, alone, of the scopes that no stock layer made, such as `W1` or `Variable_3`."""
    return [
        StoredLayer(variable.name, {role: variable})
        for source in found
        if not all(spelling.role(role) or role.startswith(_GRU_PARTS) for role in source.variables)
        for role, variable in source.variables.items()
    ]


def _halves(scope: str, group: dict[str, Variable]) -> Iterator[StoredLayer]:
    if {"depthwise_kernel", "pointwise_kernel"} <= group.keys():
        rest = dict(group)
        yield StoredLayer(f"{scope}/depthwise", {"depthwise_kernel": rest.pop("depthwise_kernel")}, is_half=True)
        yield StoredLayer(f"{scope}/pointwise", {"kernel": rest.pop("pointwise_kernel"), **rest}, is_half=True)

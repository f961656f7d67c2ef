"""What `load_checkpoint` did, or would have done."""

import dataclasses
import re

from estimator_export._base.wire.signature import show_names, show_shape
from estimator_export._tools.keras.weights import layouts
from estimator_export._tools.keras.weights.layers import Layer
from estimator_export._tools.keras.weights.matching import Matching, Need
from estimator_export._tools.keras.weights.stored import Stored


@dataclasses.dataclass(frozen=True, repr=False)
class LoadReport:
    """What went where, and what is left. `print` it to read it.

    Attributes:
        checkpoint: The prefix of the files that were read.
        loaded: For each weight that was filled, by its path, the variable that it came from.
        missing: For each weight that has no match, why.
        unused: The model's variables in the checkpoint that no weight took.
        skipped: Optimizer slots, counters, and moving averages that were not asked for.
        suggested_names: A `names` that would settle what is ambiguous. It pairs by order, so check it.
    """

    checkpoint: str
    loaded: dict[str, str]
    missing: dict[str, str]
    unused: list[str]
    skipped: list[str]
    suggested_names: dict[str, str]
    _lines: list[str]

    def __repr__(self) -> str:
        return "\n".join(self._lines)


def describe(layers: list[Layer], matching: Matching, stored: Stored) -> LoadReport:
    """The report of a matching."""
    loaded, missing, rows = {}, {}, []
    for layer in layers:
        for weight in layer.weights:
            path = f"{layer.path}/{weight}"
            if (layer, weight) not in matching.transfers:
                missing[path] = _why_missing(layer, weight, matching)
                continue
            transfer, reason = matching.transfers[layer, weight]
            loaded[path] = " + ".join(one.key if one.is_average else one.name for one in transfer.variables)
            rows.append((path, loaded[path], "; ".join(filter(None, [f"by {reason}", transfer.change]))))
    unused = {one.name: show_shape(one.shape) for one in stored.variables if one not in matching.taken}
    taken = {variable.name for variable in matching.taken if variable not in stored.variables}
    skipped = [name for name in stored.skipped if name not in taken]
    suggested = _suggestions(matching)

    lines = [f"Matched {len(loaded)} of {len(loaded) + len(missing)} weights with {stored.prefix}"]
    widths = [max((len(row[at]) for row in rows), default=0) for at in (0, 1)]
    lines += [f"  {path:{widths[0]}}  <-  {source:{widths[1]}}  ({how})" for path, source, how in rows]
    if missing:
        lines += ["No match in the checkpoint:", *(f"  {path}: {why}" for path, why in missing.items())]
    if unused:
        lines += ["Left in the checkpoint:", *(f"  {name} {shape}" for name, shape in unused.items())]
    if skipped:
        lines.append(f"Skipped as optimizer slots, averages or counters: {len(skipped)}")
    if suggested:
        lines += ["If the two sides have the same order, this settles it. Check each pair:", f"  names={suggested!r}"]
    return LoadReport(stored.prefix, loaded, missing, list(unused), skipped, suggested, lines)


def _why_missing(layer: Layer, weight: str, matching: Matching) -> str:
    if source := matching.scopes.get(layer):
        return f"the scope {source.name!r} has no {weight}{layouts.option_advice(weight, wanted=False)}"
    need = next(need for need in matching.open if need.layer is layer and need.weight in (None, weight))
    if need.misfit:
        return need.misfit
    choices = [source.name for source in matching.choices(need)]
    if len(choices) > 1:
        return f"{show_names(choices)} fit equally well"
    if choices:
        return f"{choices[0]!r} fits, but may belong to another layer"
    return matching.nearest_misfit(layer) or f"nothing that is left fits its shape, {show_shape(layer.shape(weight))}"


def _suggestions(matching: Matching) -> dict[str, str]:
    """Gives each need, in the model's order, the first free choice in the order of the numbers in their names."""
    suggested: dict[str, str] = {}
    for need in matching.open:
        free = [source.name for source in matching.choices(need) if source.name not in suggested.values()]
        if free:
            suggested[_shortest_path(need, matching.open)] = min(free, key=_in_natural_order)
    return suggested


def _shortest_path(need: Need, needs: list[Need]) -> str:
    """A recurrent layer is named without its cell, unless it has several."""
    outer = need.path.rpartition("/")[0]
    is_only_cell = need.layer.is_recurrent and sum(other.path.startswith(f"{outer}/") for other in needs) == 1
    return outer if is_only_cell else need.path


def _in_natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), name)

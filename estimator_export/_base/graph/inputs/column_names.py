"""What a CSV line's columns are called, in a graph that shows that only through its feature columns."""

import re
from collections.abc import Collection, Mapping

from estimator_export._base.graph.graph import Scope
from estimator_export._base.graph.inputs import parsers
from estimator_export._base.wire.messages import NodeDef

_COLUMN_SCOPE = re.compile(r".*(input_layer|linear_model|dense_features)(?:_\d+)?/([^/]+)/.*")
_COLUMN_ENDING = re.compile(r"(_bucketized)?(_shared_embedding|_embedding|_indicator)?$")
_MOST_COLUMNS = 100_000


def inferred(home: Scope, parser: NodeDef) -> tuple[str, ...]:
    """The columns of the lines that a parser reads, in lower case. One whose name does not show is `column_N`."""
    cells = {f"{parser.name}:{index}": dtype for index, dtype in enumerate(parsers.types(parser, "OUT_TYPE"))}
    names = in_scopes(home, cells, home.nodes)
    selected = parser.attr["select_cols"].list.i if "select_cols" in parser.attr else ()
    by_place = {place: names.get(tensor) for place, tensor in zip(selected or range(len(cells)), cells, strict=False)}
    if not names or max(by_place) > _MOST_COLUMNS:
        return ()
    return tuple((by_place.get(place) or f"column_{place}").lower() for place in range(max(by_place) + 1))


def in_scopes(home: Scope, cells: Mapping[str, str], path: Collection[str]) -> dict[str, str]:
    """The names of some tensors, given with their dtypes, from the scopes of the feature columns that read them."""
    matches = {name: match for name in path if (match := _COLUMN_SCOPE.fullmatch(name))}
    # The 2.x input layer opens each column's scope twice, and so numbers them all.
    dense = [match[2] for name, match in matches.items() if match[1] != "linear_model" and name.endswith("/Reshape")]
    number = "_1" if all(scope.endswith("_1") for scope in dense) else ""
    options: dict[str, set[str]] = {}
    for tensor, dtype in cells.items():
        for match in (matches[name] for name in home.after([tensor], path) if name in matches):
            scope = match[2] if match[1] == "linear_model" else match[2].removesuffix(number)
            ids, _, weights = _COLUMN_ENDING.sub("", scope).partition("_weighted_by_")
            is_weight = weights and dtype.startswith("float")
            parts = {weights} if is_weight else {_COLUMN_ENDING.sub("", part) for part in ids.split("_X_")}
            if len(parts) < len(options.setdefault(tensor, parts)):
                options[tensor] = parts
    claimed = {name for parts in options.values() if len(parts) == 1 for name in parts}
    left = {tensor: parts if len(parts) == 1 else parts - claimed for tensor, parts in options.items()}
    names = {tensor: min(parts) for tensor, parts in left.items() if len(parts) == 1}
    return {tensor: name for tensor, name in names.items() if list(names.values()).count(name) == 1}

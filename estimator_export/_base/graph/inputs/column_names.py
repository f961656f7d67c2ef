"""What a CSV line's columns are called, in a graph that shows that only through its feature columns."""

import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from estimator_export._base.graph.graph import Scope, output_index
from estimator_export._base.graph.inputs import parsers
from estimator_export._base.wire.messages import NodeDef

_COLUMN_SCOPE = re.compile(r".*(input_layer|linear_model|dense_features)(?:_\d+)?/([^/]+)/.*")
_COLUMN_ENDING = re.compile(r"(_bucketized)?(_shared_embedding|_embedding|_indicator)?$")
_MOST_COLUMNS = 100_000


class Cell(NamedTuple):
    """One output of a CSV parser. `place` is its column in the line, of which `select_cols` may skip some."""

    tensor: str
    dtype: str
    place: int

    @property
    def name(self) -> str:
        """What an input that takes its place is called, where the graph shows no name."""
        return f"column_{output_index(self.tensor)}"


def cells(parser: NodeDef) -> list[Cell]:
    """What a `DecodeCSV` gives."""
    types = parsers.types(parser, "OUT_TYPE")
    places = (parser.attr["select_cols"].list.i if "select_cols" in parser.attr else ()) or range(len(types))
    return [Cell(f"{parser.name}:{at}", *cell) for at, cell in enumerate(zip(types, places, strict=False))]


def line(parser: NodeDef) -> list[Cell]:
    """The columns up to the last one that a parser reads. Those that it skips are strings with no tensor."""
    read = {cell.place: cell for cell in cells(parser) if cell.place < _MOST_COLUMNS}
    return [read.get(place, Cell("", "string", place)) for place in range(max(read, default=-1) + 1)]


def inferred(home: Scope, parser: NodeDef) -> tuple[str, ...]:
    """The names of the columns in a parser's `line`, in lower case, if the graph shows any."""
    names = in_scopes(home, {cell.tensor: cell.dtype for cell in cells(parser)}, home.nodes)
    return tuple(names.get(cell.tensor, f"column_{cell.place}").lower() for cell in line(parser)) if names else ()


def in_scopes(home: Scope, dtypes: Mapping[str, str], path: Collection[str]) -> dict[str, str]:
    """The names of some tensors, given with their dtypes, from the scopes of the feature columns that read them."""
    matches = {name: match for name in path if (match := _COLUMN_SCOPE.fullmatch(name))}
    # The 2.x input layer opens each column's scope twice, and so numbers them all.
    dense = [match[2] for name, match in matches.items() if match[1] != "linear_model" and name.endswith("/Reshape")]
    number = "_1" if all(scope.endswith("_1") for scope in dense) else ""
    options: dict[str, set[str]] = {}
    for tensor, dtype in dtypes.items():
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

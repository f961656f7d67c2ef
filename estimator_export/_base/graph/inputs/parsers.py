"""The features that a parser of `tf.Example` or `tf.SequenceExample` records reads, from the parser's node."""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import Literal

import numpy as np

from estimator_export._base.graph.graph import Scope, data_inputs, walk
from estimator_export._base.wire import dtypes
from estimator_export._base.wire.messages import NodeDef
from estimator_export._base.wire.signature import Shape, shape_from_proto

EXAMPLE_PARSERS = frozenset({"ParseExample", "ParseExampleV2", "ParseSingleExample"})
SEQUENCE_PARSERS = frozenset({"ParseSequenceExample", "ParseSequenceExampleV2", "ParseSingleSequenceExample"})
RECORD_PARSERS = EXAMPLE_PARSERS | SEQUENCE_PARSERS

_BUILDERS_STEPS = ("Identity", "Cast", "ConcatV2", "GatherV2", "Reshape")


@dataclasses.dataclass(frozen=True)
class Feature:
    """One key that a parser reads.

    Attributes:
        shape: That of one record's value.
        form: How the parser gives it.
        tensors: The dense tensor; the indices, values and shape of a sparse one; or the values and splits of a ragged.
        default: What a record without the key gets, if that is a constant.
        in_steps: Whether it is a feature list of a `tf.SequenceExample`. A dense one's lengths follow its tensor.
    """

    name: str
    dtype: str
    shape: Shape
    form: Literal["dense", "sparse", "ragged"]
    tensors: tuple[str, ...]
    optional: bool = True
    default: np.ndarray | None = None
    in_steps: bool = False


def features(scope: Scope, parser: NodeDef) -> list[Feature] | None:
    """What a parser reads, or `None` if its keys are computed."""
    if parser.op in SEQUENCE_PARSERS:
        return _sequence_features(scope, parser)
    sparse, dense, ragged = (types(parser, name) for name in ("sparse_types", "Tdense", "ragged_value_types"))
    inputs = data_inputs(parser)
    first_default = len(inputs) - len(dense)
    if parser.op == "ParseSingleExample":
        keys = _listed_keys(parser, "sparse", "dense")
    else:  # After the records and their names come the sparse, dense and ragged keys, and then the defaults.
        keys = _given_keys(scope, inputs[2:first_default])
    if len(keys) != len(sparse) + len(dense) + len(ragged):
        return None
    outputs = _Outputs(scope, parser)
    found = _context(scope, parser, iter(keys), outputs, (sparse, dense, ragged), inputs[first_default:], "")
    return [_as_built(scope, feature) if feature.form == "ragged" else feature for feature in found]


class _Outputs:
    """Names a parser's outputs, group by group in their order."""

    def __init__(self, scope: Scope, parser: NodeDef) -> None:
        self._name, self._is_in_function, self._count = parser.name, bool(scope.results), 0

    def take(self, prefix: str, groups: str, count: int) -> list[tuple[str, ...]]:
        """For each of `count` features, its tensor in each of the next groups."""
        columns = []
        for group in groups.split():
            # The graph numbers a node's outputs straight through; a function names each group.
            places = [f"{prefix}_{group}:{at}" if self._is_in_function else self._count + at for at in range(count)]
            columns.append([f"{self._name}:{place}" for place in places])
            self._count += count
        return list(zip(*columns, strict=True))


def _context(
    scope: Scope,
    parser: NodeDef,
    keys: Iterator[str],
    outputs: _Outputs,
    dtypes_by_form: tuple[list[str], ...],
    defaults: list[str],
    prefix: str,
) -> list[Feature]:
    """The features of a `tf.Example`, or of the context of a `tf.SequenceExample`."""
    sparse, dense, ragged = dtypes_by_form
    found = []
    for dtype, tensors in zip(
        sparse, outputs.take(f"{prefix}sparse", "indices values shapes", len(sparse)), strict=True
    ):
        found.append(Feature(next(keys), dtype, (None,), "sparse", tensors))
    for at, tensors in enumerate(outputs.take(f"{prefix}dense", "values", len(dense))):
        shape = shape_from_proto(parser.attr[f"{prefix}dense_shapes"].list.shape[at]) or ()
        default = scope.constant(defaults[at])
        optional = default is None or default.size > 0
        if None in shape:  # Its default is only what shorter lists are padded with.
            default = np.empty([size or 0 for size in shape], dtypes.to_numpy(dense[at]))
        elif default is not None:
            default = default.reshape([size or 0 for size in shape]) if optional else None
        found.append(Feature(next(keys), dense[at], shape, "dense", tensors, optional, default))
    for dtype, tensors in zip(ragged, outputs.take(f"{prefix}ragged", "values row_splits", len(ragged)), strict=True):
        found.append(Feature(next(keys), dtype, (None,), "ragged", tensors))
    return found


def _sequence_features(scope: Scope, parser: NodeDef) -> list[Feature] | None:
    context = tuple(
        types(parser, name) for name in ("context_sparse_types", "Tcontext_dense", "context_ragged_value_types")
    )
    sparse, dense, ragged = (
        types(parser, f"feature_list_{form}_types") for form in ("sparse", "dense", "ragged_value")
    )
    inputs, count = data_inputs(parser), sum(map(len, (*context, sparse, dense, ragged)))
    if parser.op == "ParseSequenceExample":
        keys = _listed_keys(parser, "context_sparse", "context_dense", "feature_list_sparse", "feature_list_dense")
        may_be_absent = [
            key.decode(errors="replace") for key in _strings(parser, "feature_list_dense_missing_assumed_empty")
        ]
        defaults = inputs[2:]
    elif parser.op == "ParseSingleSequenceExample":
        keys, may_be_absent = _given_keys(scope, inputs[2 : 2 + count]), _given_keys(scope, inputs[1:2])
        defaults = inputs[2 + count : -1]
    else:
        keys, flags = _given_keys(scope, inputs[2:8]), scope.constant(inputs[8])
        dense_keys = _given_keys(scope, inputs[6:7])
        may_be_absent = list(itertools.compress(dense_keys, () if flags is None else flags.flat))
        defaults = inputs[9:]
    if len(set(keys)) != count:  # A request has one name for each feature, so none may be both a list and a context's.
        return None
    names, outputs = iter(keys), _Outputs(scope, parser)
    found = _context(scope, parser, names, outputs, context, defaults, "context_")
    for dtype, tensors in zip(
        sparse, outputs.take("feature_list_sparse", "indices values shapes", len(sparse)), strict=True
    ):
        found.append(Feature(next(names), dtype, (None, None), "sparse", tensors, in_steps=True))
    groups = "values" if parser.op == "ParseSingleSequenceExample" else "values lengths"
    for at, tensors in enumerate(outputs.take("feature_list_dense", groups, len(dense))):
        name, shape = next(names), shape_from_proto(parser.attr["feature_list_dense_shapes"].list.shape[at]) or ()
        is_optional = name in may_be_absent
        default = np.empty([0, *(size or 0 for size in shape)], dtypes.to_numpy(dense[at])) if is_optional else None
        found.append(Feature(name, dense[at], (None, *shape), "dense", tensors, is_optional, default, in_steps=True))
    groups = "values outer_splits inner_splits"
    for dtype, tensors in zip(ragged, outputs.take("feature_list_ragged", groups, len(ragged)), strict=True):
        found.append(Feature(next(names), dtype, (None, None), "ragged", tensors, in_steps=True))
    return found


def _strings(node: NodeDef, attribute: str) -> list[bytes]:
    return list(node.attr[attribute].list.s) if attribute in node.attr else []


def _listed_keys(parser: NodeDef, *forms: str) -> list[str]:
    return [key.decode(errors="replace") for form in forms for key in _strings(parser, f"{form}_keys")]


def _given_keys(scope: Scope, tensors: list[str]) -> list[str]:
    values = (scope.constant(tensor) for tensor in tensors)
    return [key.decode(errors="replace") for value in values if value is not None for key in value.flat]


def types(node: NodeDef, attribute: str) -> list[str]:
    """The element types that a node's attribute lists."""
    return [dtypes.from_number(number) for number in node.attr[attribute].list.type] if attribute in node.attr else []


def _as_built(scope: Scope, feature: Feature) -> Feature:
    """Our own builder reads every feature as ragged, fills in its default, checks it, and then declares its shape."""
    for chain in _chains(scope, feature.tensors[0]):
        *steps, last = chain
        if last.op == "EnsureShape" and steps and steps[-1].op == "Reshape":
            shape = (shape_from_proto(last.attr["shape"].shape) or (None, None))[1:]
            filling = next((node for node in steps if node.op == "ConcatV2"), None)
            default = scope.constant(filling.input[1]) if filling else None
            if default is not None:
                default = default.reshape([-1 if size is None else size for size in shape])
            return Feature(feature.name, feature.dtype, shape, "dense", (f"{last.name}:0",), bool(filling), default)
    return feature


def _chains(scope: Scope, tensor: str) -> Iterator[list[NodeDef]]:
    """Each way that a tensor's values take through the builder's steps, and on to the first other node."""

    def longer(chain: tuple[str, ...]) -> list[tuple[str, ...]]:
        goes_on = len(chain) == 1 or scope.nodes[chain[-1]].op in _BUILDERS_STEPS
        return [(*chain, node.name) for node, at in scope.readers_of(chain[-1]) if at == 0 and goes_on]

    start: tuple[str, ...] = (tensor,)
    for _, *names in walk([start], longer):
        if names:
            yield [scope.nodes[name] for name in names]

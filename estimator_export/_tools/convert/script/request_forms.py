"""The code that reads an instance: the signature's inputs, and the features of its `tf.Example`."""

from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import node_name
from estimator_export._base.graph.inputs import parsers
from estimator_export._base.models.inlined.working_graph import WorkingGraph
from estimator_export._base.wire.signature import TensorInfo
from estimator_export._tools.convert import string_work
from estimator_export._tools.convert.script import code, string_forms
from estimator_export._tools.convert.script.code import Code, call, form, step
from estimator_export._tools.convert.script.translation import NoFormError

_PARTS = {"sparse": ("indices", "values", "shape"), "ragged": ("values", "splits"), "dense": ("values",)}
_BEFORE_A_PARSER = ops.IDENTITIES | ops.RESHAPES | {"DecodeBase64"}


def of_request(flat: WorkingGraph) -> tuple[Code, dict[str, Code]]:
    """The code that reads and checks an instance, and that for each tensor which a request carries."""
    signature = flat.signature
    inputs = {name: info for name, info in signature.inputs.items() if info.name in flat.requested}
    records = _records(flat)
    fields = (f"{code.spelled(name)}: {_input(flat, info, name in records)}" for name, info in inputs.items())
    declared = code.data("inputs", "{", fields, "}", one_a_line=True)
    tables = {name: _features(features) for name, features in records.items()}
    instance = Code("instance")
    if len(records) == 1:
        [(name, table)] = tables.items()
        instance = step(call("nest_features", instance, name, declared, table), "named")
    request = step(call("read_instance", instance, declared), "request")
    found: dict[str, Code] = {}
    for name, info in inputs.items():
        value = form("{}[{}]", request, name, hint=name)
        if name in records:
            options: dict[str, Any] = {"in_base64": True} if info.content.base64 else {}
            features = step(call("read_example", value, tables[name], **options), "features")
            found |= {tensor: _feature(flat, features, one, tensor) for tensor, one in records[name].items()}
            # Its bytes are read only for the batch's size, or else the comparison with the export refuses the script.
            found[info.name] = call("strings", [b""], hint=name)
        elif info.shape == () or name in signature.series:
            found[info.name] = form("{}[0, ...]", value, hint=name)
        elif (signature.fixed_rows or 1) > 1:
            found[info.name] = call("np.repeat", value, signature.fixed_rows, 0, hint=name)
        else:
            found[info.name] = value
    return request, found


def _records(flat: WorkingGraph) -> dict[str, dict[str, parsers.Feature]]:
    """For each input that is parsed as it is, the feature behind each of the parser's tensors."""
    names = {info.name: name for name, info in flat.signature.inputs.items()}
    records: dict[str, dict[str, parsers.Feature]] = {}
    for node in flat.scope.upstream(flat.signature.tensors[0]).values():
        if node.op in parsers.EXAMPLE_PARSERS:
            source = flat.source(flat.scope.source(node.input[0], _BEFORE_A_PARSER))
            if source not in names or (flat.signature.fixed_rows or 1) > 1:
                raise NoFormError(flat.op(node.name), " of anything but the request's records")
            records.setdefault(names[source], {}).update(string_work.parsed_features(flat, [node]))
    return records


def _input(flat: WorkingGraph, info: TensorInfo, is_record: bool) -> str:
    has_default = flat.scope.nodes[node_name(info.name)].op == "PlaceholderWithDefault"
    if is_record or (info.optional and not has_default):  # Nothing reads the latter.
        return "Field('any', None, {})" if info.optional else "Field('any', None)"
    is_whole = info.shape is None or info.content.kind == "series"
    shape = info.shape if is_whole or info.shape is None else info.shape[1:]
    if not has_default:
        return _field(info.dtype, shape)
    default = flat.run([info.name], {})[info.name]
    return _field(info.dtype, shape, default if is_whole else default[0, ...])


def _features(features: dict[str, parsers.Feature]) -> Code:
    fields: dict[str, set[str]] = {}
    for one in features.values():
        is_list = one.form != "dense"
        default = np.empty(0) if is_list else one.default
        fields.setdefault(one.name, set()).add(_field(one.dtype, None if is_list else one.shape, default))
    # Where two parsers read a feature in different ways, the comparison with the export refuses the script.
    lines = (f"{code.spelled(name)}: {min(forms)}" for name, forms in sorted(fields.items()))
    return code.data("features", "{", lines, "}", one_a_line=True)


def _feature(flat: WorkingGraph, features: Code, feature: parsers.Feature, tensor: str) -> Code:
    values = form("{}[{}]", features, feature.name, hint=feature.name)
    if feature.form != "dense":
        return string_forms.of_one_row(values, _PARTS[feature.form][feature.tensors.index(tensor)])
    if flat.scope.nodes[node_name(tensor)].op != "EnsureShape" and flat.tensor(tensor).shape.rank == len(feature.shape):
        values = form("{}[0, ...]", values, hint=feature.name)  # The parser reads one record, with no batch axis.
    dtype = flat.tensor(tensor).dtype
    if dtype.name == feature.dtype:
        return values
    if dtype == tf.bool:
        return form("{} != 0", values, hint=feature.name)
    return call("to_array", values, dtype.name, hint=feature.name)


def _field(dtype: str, shape: object, default: np.ndarray | None = None) -> str:
    given = "" if default is None else f", {code.spelled(code.readable(default))}"
    return f"Field({dtype!r}, {code.spelled(shape)}{given})"

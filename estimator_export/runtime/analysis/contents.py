"""Works out from the graph what a string input holds: an image, a `tf.Example` or a CSV line."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from estimator_export.runtime.analysis.graph import Graph, Scope, node_name
from estimator_export.wire import dtypes, tensor_protos
from estimator_export.wire.signature import Content, TensorInfo, shape_from_proto

_IMAGE_DECODERS = {
    "DecodeImage",
    "DecodeJpeg",
    "DecodeAndCropJpeg",
    "DecodePng",
    "DecodeGif",
    "DecodeBmp",
    "DecodeWebP",
}
_EXAMPLE_PARSERS = {"ParseExample", "ParseExampleV2", "ParseSingleExample"}
_DECODERS = {*_IMAGE_DECODERS, *_EXAMPLE_PARSERS, "DecodeCSV"}
_LEAVES_STRINGS = {
    "DecodeRaw",
    "StringToNumber",
    "StringToHashBucketFast",
    "LookupTableFindV2",
    "Equal",
    "RegexFullMatch",
}

Reader = tuple[Scope, Any, int]


def of_input(graph: Graph, tensor: str) -> Content:
    """What the graph does with one of its string inputs."""
    return _content(graph, _readers(graph.top, node_name(tensor)))


def _readers(scope: Scope, name: str, outputs: Iterable[str] | None = None) -> list[Reader]:
    """The readers of a node, or of those of its outputs that are spelled as in `outputs`."""
    return [
        (scope, node, position)
        for node, position in scope.readers.get(name, ())
        if outputs is None or (node.input[position].partition(":")[2] or "0") in outputs
    ]


def _content(graph: Graph, readers: list[Reader]) -> Content:
    content = Content()
    for scope, node in graph.downstream(readers, _DECODERS | _LEAVES_STRINGS):
        if node.op == "DecodeBase64":
            content = dataclasses.replace(content, base64=True)
        elif node.op in _IMAGE_DECODERS:
            return dataclasses.replace(content, kind="image", image_size=_required_size(graph, readers))
        elif node.op in _EXAMPLE_PARSERS:
            return dataclasses.replace(content, kind="example", fields=_features(graph, scope, node))
        elif node.op == "DecodeCSV":
            columns = {str(index): TensorInfo("", dtype, ()) for index, dtype in enumerate(_types(node, "OUT_TYPE"))}
            delimiter = node.attr["field_delim"].s.decode("latin-1") if "field_delim" in node.attr else ","
            return dataclasses.replace(content, kind="csv", fields=columns, delimiter=delimiter)
    return content


def _required_size(graph: Graph, readers: list[Reader]) -> tuple[int, int] | None:
    """The first fixed height and width that the pixels are declared to have, unless they are resized before that."""
    for _, node in graph.downstream(readers):
        if node.op.startswith(("Resize", "ScaleAndTranslate", "ExtractJpegShape")):
            return None
        for proto in node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else ():
            shape = shape_from_proto(proto) or ()
            if len(shape) in (3, 4) and (height := shape[-3]) and (width := shape[-2]):
                return height, width
    return None


def _types(node: Any, attribute: str) -> list[str]:
    return [dtypes.from_number(number) for number in node.attr[attribute].list.type] if attribute in node.attr else []


def _features(graph: Graph, scope: Scope, parser: Any) -> dict[str, TensorInfo]:
    def constant(tensor: str) -> Any:
        node = scope.nodes.get(node_name(tensor))
        while node and node.op in ("Reshape", "Identity"):
            node = scope.nodes.get(node_name(node.input[0]))
        return tensor_protos.to_array(node.attr["value"].tensor) if node and node.op == "Const" else None

    def keys(tensors: Iterable[str]) -> list[str]:
        values = (value for value in map(constant, tensors) if value is not None)
        return [key.decode(errors="replace") for value in values for key in value.flat]

    sparse_types, dense_types = _types(parser, "sparse_types"), _types(parser, "Tdense")
    inputs = [tensor for tensor in parser.input if not tensor.startswith("^")]
    defaults = inputs[len(inputs) - len(dense_types) :]
    if parser.op == "ParseSingleExample":
        return {}
    # After the records and their names come the sparse, dense and ragged keys, in that order, and then the defaults.
    names = keys(inputs[2 : len(inputs) - len(dense_types)])
    types = [*sparse_types, *dense_types, *_types(parser, "ragged_value_types")]
    if len(names) != len(types):
        return {}
    features = {name: TensorInfo("", dtype, (None,), optional=True) for name, dtype in zip(names, types, strict=True)}

    def readers(first: int, group: str, index: int) -> list[Reader]:
        # The graph numbers a node's outputs straight through; a function names each group.
        return _readers(scope, parser.name, [str(first + index), f"{group}:{index}"])

    def content(dtype: str, users: list[Reader]) -> Content:
        return _content(graph, users) if dtype == "string" else Content()

    sparse, dense = len(sparse_types), len(dense_types)
    for index, (dtype, default) in enumerate(zip(dense_types, map(constant, defaults), strict=True)):
        shape = shape_from_proto(parser.attr["dense_shapes"].list.shape[index])
        optional, users = default is None or default.size > 0, readers(3 * sparse, "dense_values", index)
        features[names[sparse + index]] = TensorInfo("", dtype, shape, optional, content(dtype, users))
    for index, dtype in enumerate(types[sparse + dense :]):
        # Our own builder reads every feature as ragged, checks it, and then declares its shape.
        users = readers(3 * sparse + dense, "ragged_values", index)
        declared = next((node for _, node in graph.downstream(users) if node.op == "EnsureShape"), None)
        shape = (shape_from_proto(declared.attr["shape"].shape) or (None, None))[1:] if declared else (None,)
        features[names[sparse + dense + index]] = TensorInfo("", dtype, shape, not declared, content(dtype, users))
    return dict(sorted(features.items()))

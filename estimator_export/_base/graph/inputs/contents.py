"""Works out from the graph what a string input holds: an image, a record or a CSV line."""

import dataclasses
import itertools

from estimator_export._base.graph import ops, pixels
from estimator_export._base.graph.graph import Graph, Scope, node_name
from estimator_export._base.graph.inputs import column_names, parsers
from estimator_export._base.wire.messages import NodeDef
from estimator_export._base.wire.signature import Content, TensorInfo, shape_from_proto

_DECODERS = {*ops.IMAGE_DECODERS, *parsers.RECORD_PARSERS, "DecodeCSV"}
_OTHER_READERS = {
    *("StringToNumber", "DecodeWav", "DecodeRaw", "DecodePaddedRaw", "DecodeCompressed", "DecodeJSONExample"),
    *("DecodeProtoV2", "ParseTensor", "ReadFile", *parsers.SEQUENCE_PARSERS),
}
_NEED_JPEG = {"DecodeAndCropJpeg", "ExtractJpegShape"}
_RESIZES = (*ops.RESIZES, "ExtractJpegShape")
_NEED_A_RANK = ops.PRODUCTS | ops.CONVOLUTIONS
_SLIDE_A_WINDOW = {"Conv2D", "DepthwiseConv2dNative", "MaxPool", "AvgPool"}
_ROOM_FOR_WINDOWS = 96
"""Inception needs 75 pixels, and a U-Net a multiple of 32."""
_KEEP_A_LINE = ops.COPIES | ops.RESHAPES | {"StringStrip"}
_LEAVES_STRINGS = {*_OTHER_READERS, "StringToHashBucketFast", "LookupTableFindV2", "Equal", "RegexFullMatch"}


def of_input(graph: Graph, info: TensorInfo) -> Content:
    """What the graph does with one of its inputs."""
    if info.dtype == "string":
        return of_string(graph, node_name(info.name))
    later = (node.op for _, node in graph.downstream([node_name(info.name)]))
    if info.shape is None:
        return Content(reader=next((op for op in later if op in _NEED_A_RANK), ""))
    if None in info.shape[1:] and not _SLIDE_A_WINDOW.isdisjoint(later):
        return Content(length=_ROOM_FOR_WINDOWS)
    return Content()


def of_string(graph: Graph, tensor: str) -> Content:
    """The same for any of its own string tensors."""
    return _content(graph, graph.top, tensor)


def _content(graph: Graph, home: Scope, tensor: str) -> Content:
    content = Content()
    users: list[tuple[Scope, NodeDef]] = []
    for scope, node in graph.downstream([tensor], _DECODERS | _LEAVES_STRINGS, home):
        if (stored := pixels.stored_options(node)) and stored.get("size"):  # Our large decoder need not be read.
            return Content("image", any(user.op == "DecodeBase64" for _, user in users), image=stored)
        users.append((scope, node))
    for scope, node in users:
        if node.op == "DecodeBase64":
            content = dataclasses.replace(content, base64=True)
        elif node.op in ops.IMAGE_DECODERS:
            content = dataclasses.replace(content, jpeg_only=any(user.op in _NEED_JPEG for _, user in users))
            return _with_image(content, [later for _, later in graph.downstream([tensor], scope=home)])
        elif node.op in parsers.RECORD_PARSERS:
            fields, lists = _features(graph, users)
            if fields or node.op in parsers.EXAMPLE_PARSERS:
                return dataclasses.replace(content, kind="example", fields=fields, lists=lists)
        elif node.op == "DecodeCSV":
            columns = {str(cell.place): TensorInfo("", cell.dtype, ()) for cell in column_names.line(node)}
            delimiter = node.attr["field_delim"].s.decode("latin-1") if "field_delim" in node.attr else ","
            names = _column_names(graph, scope, node, len(columns))
            inferred = column_names.inferred(scope, node) if not names and _gets_whole_lines(scope, node, users) else ()
            return dataclasses.replace(
                content, kind="csv", fields=columns, delimiter=delimiter, columns=names, inferred_columns=inferred
            )
    return dataclasses.replace(content, reader=next((node.op for _, node in users if node.op in _OTHER_READERS), ""))


def _column_names(graph: Graph, home: Scope, parser: NodeDef, count: int) -> tuple[str, ...]:
    """Our own builder knows a header line by comparing its cells, in lower case, with the names of the columns."""
    for scope, node in graph.downstream([parser.name], _LEAVES_STRINGS, home):
        if node.op == "Equal":
            cells = scope.nodes.get(node_name(node.input[0]))
            names = scope.constant(node.input[1])
            if cells and cells.op == "StringLower" and names is not None and names.shape == (count,):
                return tuple(name.decode(errors="replace") for name in names)
    return ()


def _gets_whole_lines(home: Scope, parser: NodeDef, users: list[tuple[Scope, NodeDef]]) -> bool:
    """Whether a parser gets its lines as the request has them, and not with a key cut off, say."""
    origin = home.nodes.get(node_name(home.source(parser.input[0], _KEEP_A_LINE)))
    before = itertools.takewhile(lambda user: user[1] is not parser, users)
    in_callers = {node.op for scope, node in before if scope is not home}
    return (origin is None or ops.is_feedable(origin)) and in_callers <= _KEEP_A_LINE | ops.PLAIN_CALLS


def _with_image(content: Content, later: list[NodeDef]) -> Content:
    """Adds what the nodes after an image input show of the picture that it takes."""
    content = dataclasses.replace(
        content, kind="image", image=next(filter(None, map(pixels.stored_options, later)), None)
    )
    for node in later:
        if node.op.startswith(_RESIZES):
            break
        if node.op in _SLIDE_A_WINDOW:
            return dataclasses.replace(content, length=_ROOM_FOR_WINDOWS)
        for proto in node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else ():
            shape = shape_from_proto(proto) or ()
            if len(shape) in (3, 4) and (height := shape[-3]) and (width := shape[-2]) and height > 1:
                return dataclasses.replace(content, image_size=(height, width))
    return content


def _features(graph: Graph, users: list[tuple[Scope, NodeDef]]) -> tuple[dict[str, TensorInfo], frozenset[str]]:
    """The features that the parsers among some nodes read, and the names of the feature lists among them.

    There are none if any parser does not show its keys.
    """
    found: dict[str, TensorInfo] = {}
    lists: set[str] = set()
    for scope, parser in users:
        if parser.op not in parsers.RECORD_PARSERS:
            continue
        if (features := parsers.features(scope, parser)) is None:
            return {}, frozenset()
        lists.update(feature.name for feature in features if feature.in_steps)
        for feature in features:
            content = Content()
            if feature.dtype == "string" and feature.form != "sparse":
                content = _content(graph, scope, feature.tensors[0])
            if feature.name not in found or not feature.optional:
                found[feature.name] = TensorInfo("", feature.dtype, feature.shape, feature.optional, content)
    return dict(sorted(found.items())), frozenset(lists)

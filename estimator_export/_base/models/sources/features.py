"""`--features`: a signature without its image decoder or its parser, which takes what that step produced."""

import dataclasses
import functools
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.building import collections
from estimator_export._base.graph.building.cutting import drop_waits
from estimator_export._base.graph.building.loops import common_count, repeated
from estimator_export._base.graph.graph import Graph, node_name
from estimator_export._base.graph.inputs import contents, encoded_axes, parsers
from estimator_export._base.models.sources import decoded
from estimator_export._base.models.sources.cut import declare, replace_signatures
from estimator_export._base.models.sources.editor import Editor
from estimator_export._base.models.sources.inlining import inline_calls
from estimator_export._base.wire.messages import SignatureDef
from estimator_export._base.wire.signature import TensorInfo, choose, show_names, signatures_from_proto
from estimator_export.errors import ConfigError

v1 = tf.compat.v1
_log = logging.getLogger(__name__)

_READS_IDS = (*ops.READ_IDS, "Unique", "SparseFillEmptyRows")
_WORDS = {"image": "decodes", "example": "parses", "csv": "parses"}


@dataclasses.dataclass(frozen=True)
class _Input:
    """A new input, and the tensors whose place it takes.

    Attributes:
        form: `dense`, `sparse` or `ragged`, as for a parser's feature; or `single` for a tensor without a batch axis.
        default: One row's value, if a request may leave it out.
        padding: The value that counts as none at the end of a list.
    """

    name: str
    spec: tf.TensorSpec
    tensors: tuple[str, ...]
    form: str = "dense"
    default: np.ndarray | None = None
    padding: object = None


def take_off(editor: Editor, signature_name: str | None) -> None:
    """Makes `serving_default` the only signature, with inputs in the place of what its decoders and parsers gave."""
    meta_graph = editor.meta_graph
    signature = choose(signatures_from_proto(meta_graph.signature_def), signature_name)
    graph = editor.graph()
    encoded = {name: contents.of_input(graph, info) for name, info in signature.inputs.items()}
    if not (encoded := {name: content for name, content in encoded.items() if content.kind in _WORDS}):
        raise ConfigError(
            f"--features: signature {signature.key!r} decodes no image, and parses no tf.Example or CSV line. Its "
            f"inputs are {show_names(signature.inputs)}."
        )
    # Once the calls are gone, nothing shows which object a variable was.
    meta_graph.collection_def[collections.TRAINABLE_NODES].node_list.value[:] = collections.trainable(meta_graph)
    outputs = inline_calls(editor.graph_def, signature.tensors[0])
    editor.nodes = {node.name: node for node in editor.graph_def.node}
    old = type(meta_graph.signature_def[signature.key])()
    old.CopyFrom(meta_graph.signature_def[signature.key])
    new = replace_signatures(editor)
    for name, info in old.outputs.items():
        new.outputs[name].CopyFrom(info)
        new.outputs[name].name = outputs[info.name]
    for name in old.inputs.keys() - encoded.keys():
        new.inputs[name].CopyFrom(old.inputs[name])

    graph, inputs = editor.graph(), []
    declared = {
        name: dataclasses.replace(info, shape=()) if encoded_axes.is_one_value(graph, info.name) else info
        for name, info in signature.inputs.items()
    }
    for name, content in encoded.items():
        info = dataclasses.replace(declared[name], content=content)
        if not (found := list(_inputs(editor, graph, name, info, list(outputs.values())))):
            raise _cannot(name, content.kind)
        inputs += found
    names = [*new.inputs, *(one.name for one in inputs)]
    if clash := next((name for name in names if names.count(name) > 1), None):
        raise ConfigError(f"--features: two inputs would be named {clash!r}. Name the tensors yourself, with --feed.")
    count = _connect(editor, inputs, new)
    for name, content in encoded.items():
        if not _disconnect(editor, declared[name], count):
            raise _cannot(name, content.kind)
    for one in inputs:
        padding = "" if one.padding is None else f" To give lists one length, pad them at the end with {one.padding!r}."
        _log.info("New input %r: %s %s.%s", one.name, one.spec.dtype.name, one.spec.shape, padding)


def _cannot(name: str, kind: str) -> ConfigError:
    return ConfigError(
        f"--features: the step that {_WORDS[kind]} input {name!r} cannot be told apart from the model, as when both "
        "lie in one loop, or the model uses the input in another way too. Name the tensors yourself, with --feed."
    )


def _inputs(editor: Editor, graph: Graph, name: str, info: TensorInfo, outputs: list[str]) -> Iterator[_Input]:
    """What takes the place of one encoded input."""
    if info.content.kind == "image":
        if pixels := decoded.pixels(editor, graph, info.name, outputs):
            yield _dense(name.removesuffix("_bytes") or name, *pixels, is_single=pixels[1].shape.rank == 3)
        return
    needed = editor.upstream(outputs)
    steps = [node for node in decoded.outside_loops(graph, info.name) if node.name in needed]
    if info.content.kind == "csv":
        for parser in (node for node in steps if node.op == "DecodeCSV"):
            columns = decoded.columns(graph, parser, info.content.columns, needed)
            specs = editor.specs(list(columns.values()))
            for column, tensor in columns.items():
                yield _dense(column, tensor, specs[tensor], is_single=info.shape == ())
        return
    for parser in (node for node in steps if node.op in parsers.RECORD_PARSERS):
        for feature in parsers.features(graph.top, parser) or ():
            readers = (reader for tensor in feature.tensors for reader, _ in graph.top.readers_of(tensor))
            if any(reader.name in needed for reader in readers) or set(feature.tensors) & set(outputs):
                yield _feature(editor, graph, feature, is_single=info.shape == ())


def _dense(
    name: str, tensor: str, spec: tf.TensorSpec, *, is_single: bool, default: np.ndarray | None = None
) -> _Input:
    batch = tf.TensorShape([1 if is_single else None]).concatenate(spec.shape[0 if is_single else 1 :])
    form = "single" if is_single else "dense"
    return _Input(name, tf.TensorSpec(batch, spec.dtype), (tensor,), form, default)


def _feature(editor: Editor, graph: Graph, feature: parsers.Feature, *, is_single: bool) -> _Input:
    if feature.form == "dense":
        tensor = feature.tensors[0]
        dtype = editor.specs([tensor])[tensor].dtype
        spec = tf.TensorSpec([*([] if is_single else [None]), *feature.shape], dtype)
        default = None if feature.default is None else feature.default.astype(dtype.as_numpy_dtype)
        dense = _dense(feature.name, tensor, spec, is_single=is_single, default=default)
        return dataclasses.replace(dense, tensors=feature.tensors)
    if is_single:
        raise _cannot(feature.name, "example")
    values = feature.tensors[feature.form == "sparse"]
    readers = graph.downstream([values])
    padding = {"string": "", "float32": np.nan}.get(feature.dtype)
    if feature.dtype == "int64" and any(node.op.startswith(_READS_IDS) for _, node in readers):
        padding = -1  # As feature columns have it. Where the numbers are not ids, -1 is one like any other.
    spec = tf.TensorSpec([None, *feature.shape], feature.dtype)
    nothing = np.empty([0] * len(feature.shape), spec.dtype.as_numpy_dtype)
    return _Input(feature.name, spec, feature.tensors, feature.form, nothing, padding)


def _connect(editor: Editor, inputs: list[_Input], signature: SignatureDef) -> str:
    """Adds the inputs to the graph and the signature, and gives the tensor that counts the instances."""

    specs = editor.specs([tensor for one in inputs for tensor in one.tensors])

    def as_parsed(input: _Input, batch: tf.Tensor) -> list[tf.Tensor]:
        pairs = zip(_parts(input, batch), input.tensors, strict=True)
        return [tf.cast(part, specs[tensor].dtype) for part, tensor in pairs]

    def build() -> Any:
        placeholders = [
            v1.placeholder(one.spec.dtype, one.spec.shape)
            if one.default is None
            else v1.placeholder_with_default(tf.constant(one.default[np.newaxis], one.spec.dtype), one.spec.shape)
            for one in inputs
        ]
        required = [tensor for one, tensor in zip(inputs, placeholders, strict=True) if one.default is None]
        count = tf.shape(required[0])[0] if required else common_count(placeholders)
        batches = [
            tensor if one.default is None else repeated(tensor, count)
            for one, tensor in zip(inputs, placeholders, strict=True)
        ]
        return placeholders, [as_parsed(*pair) for pair in zip(inputs, batches, strict=True)], count

    placeholders, parts, count = editor.build("features", build)
    for one, placeholder, tensors in zip(inputs, placeholders, parts, strict=True):
        declare(signature.inputs[one.name], placeholder, one.spec)
        editor.rewire(dict(zip(one.tensors, tensors, strict=True)))
    return count


def _parts(input: _Input, batch: tf.Tensor) -> list[tf.Tensor]:
    """A batch in the form that the step gave."""
    if input.form in ("dense", "single"):
        values = tf.identity(batch) if input.form == "dense" else tf.squeeze(batch, [0])
        if len(input.tensors) == 1:
            return [values]
        steps = tf.shape(batch)[1]  # A feature list has its lengths beside it.
        return [values, tf.fill(tf.shape(batch)[:1], steps) if input.form == "dense" else steps]
    is_value = tf.fill(tf.shape(batch), True)
    if input.padding is not None:
        is_value = ~tf.math.is_nan(batch) if batch.dtype.is_floating else tf.not_equal(batch, input.padding)
    room = tf.shape(batch)[-1]
    lengths = tf.reduce_max(tf.cast(is_value, tf.int32) * tf.range(1, room + 1), -1)
    lengths = tf.cast(tf.maximum(lengths, 0), tf.int64)  # The maximum of no values is the lowest number.
    indices = tf.where(tf.sequence_mask(lengths, room))
    values = tf.gather_nd(batch, indices)
    outer = tf.shape(lengths, tf.int64)
    if input.form == "sparse":
        return [indices, values, tf.concat([outer, [tf.maximum(tf.reduce_max(lengths), 0)]], 0)]
    splits = tf.concat([[0], tf.cumsum(tf.reshape(lengths, [-1]))], 0)
    return [values, splits] if batch.shape.rank == 2 else [values, tf.range(outer[0] + 1) * outer[1], splits]


def _disconnect(editor: Editor, info: TensorInfo, count: str) -> bool:
    """Drops the checks of an old input, and stands in for it where only its size counts. False if its values do."""
    graph = editor.graph()
    reached = {node.name for node in decoded.readers(graph, info.name)}
    outputs = editor.signature_outputs()
    if reached.union([node_name(info.name)]).intersection(map(node_name, outputs)):
        return False
    drop_waits(editor.nodes.values(), lambda name: name in reached)
    rank = 1 if info.shape is None else len(info.shape)
    blank = functools.partial(_blank, rank=rank)
    editor.rewire({info.name: editor.build("blank", blank, {count: tf.TensorSpec((), tf.int32)})})
    return True


def _blank(count: tf.Tensor, rank: int) -> tf.Tensor:
    return tf.fill([count, *[1] * (rank - 1)], "") if rank else tf.constant("")

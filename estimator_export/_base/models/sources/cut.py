"""`--feed`, `--fetch` and `--set`: the part of a graph that serves, as a signature."""

import difflib
import json
import re
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from estimator_export._base.graph import candidates
from estimator_export._base.graph.building.cutting import op_def
from estimator_export._base.graph.candidates import UnclearGraphError
from estimator_export._base.graph.description import INIT_SIGNATURE
from estimator_export._base.graph.graph import default_names, node_name, output_index, tensor_name
from estimator_export._base.graph.ops import KEEP_BOOKS, PLACEHOLDERS
from estimator_export._base.models.options import ModelOptions
from estimator_export._base.models.sources import old_graphs
from estimator_export._base.models.sources.editor import Editor
from estimator_export._base.wire import arrays, messages
from estimator_export._base.wire.messages import SignatureDef
from estimator_export._base.wire.signature import (
    DEFAULT_SIGNATURE,
    TensorInfo,
    choose,
    shape_from_proto,
    show_names,
    signatures_from_proto,
)
from estimator_export.errors import ConfigError, ModelError


class UnknownTensorError(ConfigError):
    """A graph has no tensor of the name that was given. It may still lie in a function."""

    def __init__(self, message: str, *, has_functions: bool = True) -> None:
        super().__init__(message)
        self.has_functions = has_functions


def apply(editor: Editor, cut: ModelOptions, signature_name: str | None) -> None:
    """Pins the constants. With feeds or fetches, or with no signature, makes `serving_default` the only one."""
    definitions = editor.meta_graph.signature_def
    signatures = signatures_from_proto(definitions)
    if signatures and not (cut.feeds or cut.fetches):
        _pin_in_signatures(editor, cut.constants)
        return
    is_whole = cut.fetches and not signature_name and DEFAULT_SIGNATURE not in signatures and len(signatures) > 1
    base = choose(signatures, signature_name) if signatures and not is_whole else None
    own_inputs = {name: info.name for name, info in base.inputs.items() if info.name} if base else {}
    own_outputs = {name: info.name for name, info in base.outputs.items()} if base else {}
    feeds = {name: _find(editor, tensor, "--feed", own_inputs) for name, tensor in cut.feeds.items()}
    fetches = {name: _find(editor, tensor, "--fetch", own_outputs) for name, tensor in cut.fetches.items()}
    constants = {_find(editor, name, "--set", own_inputs | feeds): value for name, value in cut.constants.items()}
    if len({*feeds.values(), *constants}) < len(feeds) + len(constants):
        raise ConfigError("A tensor can be fed or set only once.")
    kept = {name: tensor for name, tensor in own_inputs.items() if tensor not in {*feeds.values(), *constants}}
    feeds, fetches = _complete(
        editor, ModelOptions(feeds=feeds, fetches=fetches or own_outputs, constants=constants), kept
    )

    cuts = {tensor: _as_input(editor, tensor) for tensor in feeds.values()}
    editor.rewire({old: new for old, new in cuts.items() if old != new})
    feeds = {name: cuts[tensor] for name, tensor in feeds.items()}
    cuts |= _pin(editor, constants, list(feeds.values()))
    fetches = {name: cuts.get(tensor, tensor) for name, tensor in fetches.items()}
    old_graphs.drop_dead_branches(editor, feeds.values())
    specs = editor.specs({*feeds.values(), *fetches.values()})
    signature = replace_signatures(editor)
    for infos, tensors in ((signature.inputs, feeds), (signature.outputs, fetches)):
        for name, tensor in tensors.items():
            declare(infos[name], tensor, specs[tensor])


def replace_signatures(editor: Editor) -> SignatureDef:
    """Removes a graph's signatures, and gives an empty `serving_default` to fill in."""
    definitions = editor.meta_graph.signature_def
    for key in set(definitions) - {INIT_SIGNATURE}:
        del definitions[key]
    definitions[DEFAULT_SIGNATURE].method_name = tf.saved_model.PREDICT_METHOD_NAME
    return definitions[DEFAULT_SIGNATURE]


def declare(info: messages.TensorInfo, tensor: str, spec: tf.TensorSpec) -> None:
    """Fills in a signature's `TensorInfo`."""
    info.name, info.dtype = tensor, spec.dtype.as_datatype_enum
    info.tensor_shape.CopyFrom(spec.shape.as_proto())


def constant_value(name: str, value: object, spec: tf.TensorSpec) -> np.ndarray:
    """The value of a pinned input in its type. Text is read as JSON, unless the input takes text."""
    if isinstance(value, str) and spec.dtype != tf.string:
        try:
            value = json.loads(value.lower())
        except ValueError:
            raise ConfigError(f"--set {name}: expected a {spec.dtype.name} value, got {value[:50]!r}.") from None
    if spec.dtype == tf.bool and isinstance(value, int) and value in (0, 1):
        value = bool(value)
    try:
        array = arrays.from_json(value, spec.dtype.name)
        if spec.shape.rank is not None:  # An open first axis is the batch, which the value is repeated along.
            declared = spec.shape.as_list()
            if declared[:1] == [None]:
                declared = declared[1:]
            array = np.broadcast_to(array, array.shape if None in declared else declared)
            tf.TensorShape(declared).assert_is_compatible_with(array.shape)
    except ValueError as error:
        raise ConfigError(f"--set {name}: the input is {spec.dtype.name} {spec.shape}, but {error}.") from error
    return array


def for_each_row(array: np.ndarray, other: tf.Tensor) -> tf.Tensor:
    """A constant, once for each row of another input."""
    return tf.repeat(tf.constant(array[np.newaxis]), tf.shape(other)[0], axis=0)


def _find(editor: Editor, name: str, flag: str, aliases: Mapping[str, str]) -> str:
    tensor = aliases.get(name) or tensor_name(name)
    if node_name(tensor) in editor.nodes and re.fullmatch(r"[^^:]+:[0-9]+", tensor):
        return tensor
    ending = [node for node in editor.nodes if node.endswith(f"/{node_name(name)}")]
    close = ending[:3] or difflib.get_close_matches(node_name(name)[:200], [*aliases, *editor.nodes], 3)
    hint = f"Did you mean {show_names(close)}?" if close else "`estimator-export inspect` lists the likely ones."
    message = f"{flag}: {editor.name} has no tensor {name!r}. {hint}"
    raise UnknownTensorError(message, has_functions=bool(editor.graph_def.library.function))


def _complete(editor: Editor, cut: ModelOptions, kept: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
    """The feeds and the fetches, with those that are plain added. `kept` are the signature's own inputs."""
    graph = editor.graph()
    fetches, is_plain = dict(cut.fetches), True
    if not fetches:
        nodes, is_plain = candidates.outputs(graph)
        outputs = _tensors_of(editor, nodes) if is_plain else [f"{name}:0" for name in nodes]
        fetches = default_names(outputs)
    chosen = fetches if is_plain else dict(list(fetches.items())[:1])
    given = [*cut.feeds.values(), *cut.constants]
    used = graph.top.used(list(chosen.values()), [*given, *kept.values()])
    if is_plain and (unused := [tensor for tensor in cut.feeds.values() if tensor not in used]):
        raise ConfigError(f"--feed: no output depends on {show_names(unused)}. The outputs are {show_names(fetches)}.")
    feeds = {name: tensor for name, tensor in kept.items() if tensor in used} | dict(cut.feeds)
    needed = candidates.inputs(graph, list(chosen.values()), [*given, *feeds.values()])
    forgotten = [*needed.pipelines, *needed.switches, *(needed.placeholders if cut.feeds else ())]
    feeds |= default_names([*needed.placeholders, *needed.pipelines])
    if is_plain and feeds and not forgotten:
        return feeds, fetches
    reason = f"Which tensors of {editor.name} are the outputs is not plain."
    if is_plain:
        lack = f"need {show_names(forgotten)} too" if forgotten else "depend on no placeholder, so name the input"
        reason = f"The outputs of {editor.name} {lack}."
    likely = ModelOptions(feeds=feeds, fetches=chosen, constants={**cut.constants, **needed.switches})
    raise _unclear(editor, reason, likely, list(fetches.values()))


def _tensors_of(editor: Editor, nodes: list[str]) -> list[str]:
    """The answers of some nodes. A few ops give more outputs, which are for their own bookkeeping."""
    tensors = []
    for name in nodes:
        op = editor.nodes[name].op
        results = definition.output_arg if (definition := op_def(op)) else ()
        has_several = len(results) > 1 or any(result.number_attr or result.type_list_attr for result in results)
        is_bookkeeping = op.startswith(KEEP_BOOKS)
        tensors += list(editor.outputs_of([name])) if has_several and not is_bookkeeping else [f"{name}:0"]
    return tensors


def _unclear(editor: Editor, reason: str, likely: ModelOptions, outputs: list[str]) -> UnclearGraphError:
    error = UnclearGraphError()
    error.flags = []
    for flag, tensors in (("--feed", likely.feeds), ("--fetch", likely.fetches)):
        for name, tensor in (tensors or {"NAME": "TENSOR"}).items():
            error.flags += [flag, f"{name}={tensor}"]
    for tensor, value in likely.constants.items():
        error.flags += ["--set", f"{tensor.removesuffix(':0')}={value}"]
    roles = {"input": list(likely.feeds.values()), "switch": list(likely.constants), "output": outputs}
    try:
        specs = editor.specs([tensor for tensors in roles.values() for tensor in tensors])
    except ModelError:  # An op that this TensorFlow lacks may lie in a part that is yet to be cut off.
        specs = {}
    error.candidates = {
        role: {tensor: _info(tensor, specs.get(tensor)) for tensor in tensors} for role, tensors in roles.items()
    }
    error.advise(reason, "export", editor.name, "NEW_DIR")
    return error


def _info(tensor: str, spec: tf.TensorSpec | None) -> TensorInfo:
    if spec is None:
        return TensorInfo(tensor, "unknown", None)
    return TensorInfo(tensor, spec.dtype.name, shape_from_proto(spec.shape.as_proto()))


def _as_input(editor: Editor, tensor: str) -> str:
    """A tensor that can be fed in place of this one, and that needs nothing before it."""
    node = editor.nodes[node_name(tensor)]
    has_constant_default = node.op == "PlaceholderWithDefault" and editor.nodes[node_name(node.input[0])].op == "Const"
    if node.op in PLACEHOLDERS or has_constant_default:
        return tensor
    return editor.placeholder(_spec(editor, tensor))


def _spec(editor: Editor, tensor: str) -> tf.TensorSpec:
    """A tensor's type and shape, also behind an op that this TensorFlow lacks, such as one of tf.contrib's."""
    try:
        return editor.specs([tensor])[tensor]
    except ModelError:
        if all(op_def(node.op) for node in editor.upstream([tensor]).values()):
            raise
        node, index = editor.nodes[node_name(tensor)], output_index(tensor)
        shapes = node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else ()
        for reader, position in editor.graph().top.readers_of(tensor):
            arguments = definition.input_arg if (definition := op_def(reader.op)) else ()
            for argument in arguments[position : position + 1]:
                if dtype := argument.type or (argument.type_attr and reader.attr[argument.type_attr].type):
                    return tf.TensorSpec(shapes[index] if index < len(shapes) else None, dtype)
        raise


def _pin(editor: Editor, constants: Mapping[str, object], inputs: list[str]) -> dict[str, str]:
    """Puts a constant in the place of each of some tensors, and gives the constants' own tensors."""
    pinned = {}
    for tensor, value in constants.items():
        spec = _spec(editor, tensor)
        array = constant_value(tensor.removesuffix(":0"), value, spec)
        if spec.shape.rank and spec.shape[0] is None:
            batched = [(name, other) for name, other in editor.specs(inputs).items() if other.shape.rank != 0]
            if not batched:
                raise ConfigError(f"--set {tensor}: it has a row for each instance, and no other input counts those.")
            pinned[tensor] = editor.build("set", lambda other, a=array: for_each_row(a, other), dict(batched[:1]))
        else:
            pinned[tensor] = editor.build("set", lambda a=array: tf.constant(a))
    editor.rewire(pinned)
    return pinned


def _pin_in_signatures(editor: Editor, constants: Mapping[str, object]) -> None:
    """Pins an input in each signature that has one of that name, and otherwise the tensor of that name."""
    if not constants:
        return
    signatures = list(editor.meta_graph.signature_def.values())
    aliases = {name: info.name for signature in signatures for name, info in signature.inputs.items()}
    fallback = {name: _find(editor, name, "--set", aliases) for name in constants}
    for signature in signatures:
        tensors = {
            signature.inputs[name].name if name in signature.inputs else fallback[name]: value
            for name, value in constants.items()
        }
        for name in [name for name, info in signature.inputs.items() if info.name in tensors]:
            del signature.inputs[name]
            signature.defaults.pop(name, None)
        needed = editor.upstream(info.name for info in signature.outputs.values())
        others = [info.name for _, info in sorted(signature.inputs.items()) if info.name]
        _pin(editor, {tensor: value for tensor, value in tensors.items() if node_name(tensor) in needed}, others)
    old_graphs.drop_dead_branches(
        editor, [info.name for one in signatures for info in one.inputs.values() if info.name]
    )

"""A graph's weights, tables and vocabulary files, put where a SavedModel's loader looks for them."""

import functools
from collections.abc import Collection
from pathlib import Path

import numpy as np
import tensorflow as tf

from estimator_export._base.graph import ops
from estimator_export._base.graph.assets import path_constant, texts
from estimator_export._base.graph.building import collections
from estimator_export._base.graph.building.program import without_copying
from estimator_export._base.graph.description import INIT_COLLECTIONS, INIT_SIGNATURE, init_ops
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import node_name, output_index
from estimator_export._base.graph.ops import TABLE_FILLERS
from estimator_export._base.models.sources.editor import Editor
from estimator_export._base.models.sources.files import ModelFiles
from estimator_export._base.runtime.locate import WEIGHTS
from estimator_export._base.wire.messages import NodeDef
from estimator_export._base.wire.signature import show_names
from estimator_export.errors import ModelError

v1 = tf.compat.v1

_LARGE_GRAPH = 2**24
_LARGE_CONSTANT = 2**14
_ALIGNMENT = 64


def take_out_constants(graph_def: tf.compat.v1.GraphDef) -> dict[str, bytes]:
    """Turns a large graph's weights into variables, and gives their bytes. TensorFlow copies a graph often."""
    constants = [node for node in graph_def.node if node.op == "Const" and not node.input and _is_weight(node)]
    sizes = (tf.TensorShape(node.attr["value"].tensor.tensor_shape).num_elements() for node in constants)
    if sum(sizes) * 4 < _LARGE_GRAPH:
        return {}
    values = {}
    for node in constants:
        name, tensor = f"{node.name}/frozen_value", node.attr["value"].tensor
        if content := tensor.tensor_content:
            values[name] = content
            handle = graph_def.node.add(name=name, op="VarHandleOp", attr={"dtype": node.attr["dtype"]})
            handle.attr["shape"].shape.CopyFrom(tensor.tensor_shape)
            handle.attr["shared_name"].s = name.encode()
            del node.attr["value"]
            node.op = "ReadVariableOp"
            node.input.append(name)
    return values


def _is_weight(node: NodeDef) -> bool:
    tensor = node.attr["value"].tensor
    is_plain = tensor.dtype in [
        dtype.as_datatype_enum for dtype in (tf.float16, tf.float32, tf.float64, tf.int32, tf.int64)
    ]
    return is_plain and (tf.TensorShape(tensor.tensor_shape).num_elements() or 0) * 4 >= _LARGE_CONSTANT


def initialise_tables(editor: Editor, folder: Path, files: ModelFiles) -> None:
    """Makes the init op fill each table that a signature reads, and puts the files that this takes into `folder`."""
    meta_graph = editor.meta_graph
    targets = init_ops(meta_graph)
    at_load = editor.upstream([*targets, meta_graph.saver_def.restore_op_name])
    used = editor.upstream(editor.signature_outputs()).values()
    empty = {ops.resource_name(node) for node in used if node.op in ops.STATIC_TABLES}
    empty -= set(map(ops.resource_name, at_load.values()))
    top = Frame.of(editor.graph_def)
    fillers = [node for node in editor.nodes.values() if node.op.startswith(TABLE_FILLERS)]
    stored = {node.name: texts(constant)[0] for node in fillers if (constant := path_constant(top, node))}
    for node in fillers:
        if (table := ops.resource_name(editor.nodes[node_name(node.input[0])])) in empty:
            empty.remove(table)
            targets.append(node.name)
            if node.name in stored and not _is_declared(editor, node):
                file = files.vocabulary(stored[node.name], stored.values())
                _add_asset(editor, node, folder / tf.saved_model.ASSETS_DIRECTORY, file)
    meta_graph.signature_def.pop(INIT_SIGNATURE, None)
    for key in INIT_COLLECTIONS:
        meta_graph.collection_def.pop(key, None)
    init_op = editor.add("estimator_export/init", "NoOp", [f"^{name}" for name in targets])
    meta_graph.collection_def[INIT_COLLECTIONS[0]].node_list.value.append(init_op)


def _is_declared(editor: Editor, filler: NodeDef) -> bool:
    known = {asset.tensor_info.name for asset in collections.asset_files(editor.meta_graph)}
    return any(f"{name}:0" in known for name in editor.upstream(filler.input[1:2]))


def _add_asset(editor: Editor, filler: NodeDef, assets: Path, file: Path) -> None:
    """Makes an asset of the file that a table is read from."""
    name = file.name
    if (assets / name).exists():
        name = f"{len(list(assets.iterdir()))}_{name}"
    assets.mkdir(exist_ok=True)
    (assets / name).symlink_to(file.resolve())
    filler.input[1] = editor.build("asset", lambda: tf.constant(name))
    editor.meta_graph.asset_file_def.add(filename=name).tensor_info.name = filler.input[1]


def write_variables(editor: Editor, folder: Path, checkpoint: str | None, constants: dict[str, bytes]) -> list[str]:
    """Stores just the state that the signatures use, and gives the graph a saver for it. Gives the saver's nodes.

    Args:
        checkpoint: The prefix of the trained values. The graph's own saver says which value is whose, if it has one.
        constants: The bytes of the variables that were constants, which are given up as they are stored.
    """
    needed = editor.upstream([*editor.signature_outputs(), *init_ops(editor.meta_graph)])
    variables = {name: node for name, node in needed.items() if node.op in ops.VARIABLE_OPS}
    if checkpoint is None and (unfrozen := sorted(variables.keys() - constants.keys())):
        raise ModelError(
            f"{editor.name} is a graph without its weights: it has no value for {show_names(unfrozen[:3])}. Give the "
            "checkpoint, with its .meta file, or the frozen graph."
        )
    restoring = editor.upstream([editor.meta_graph.saver_def.restore_op_name]).values()
    writers = [node for node in restoring if ops.writes_state(node) and node_name(node.input[0]) in needed]
    store = _Store(editor, checkpoint)
    for writer in writers:
        store.redirect(writer)
    restored = {node_name(writer.input[0]) for writer in writers}
    targets = [writer.name for writer in writers]
    slices = collections.slices(editor.meta_graph)
    for name in sorted(variables.keys() - restored):
        node = variables[name]
        dtype = tf.as_dtype(node.attr["dtype"].type)
        if name in constants:
            value = _tensor(constants.pop(name), dtype, tf.TensorShape(node.attr["shape"].shape), editor.name)
        else:
            value = store.read(*slices.get(name, (name, "")), dtype)
        op, key = ("AssignVariableOp", "dtype") if node.op == "VarHandleOp" else ("Assign", "T")
        targets.append(editor.add(f"{name}/restore", op, [name, store.put(name, value)], {key: node.attr["dtype"]}))
    readers = [
        editor.add(f"{name}/value", "ReadVariableOp", [name], {"dtype": node.attr["dtype"]})
        for name, node in variables.items()
        if node.op == "VarHandleOp"
    ]
    return [*readers, *store.write(folder, targets)]


def _tensor(content: bytes, dtype: tf.DType, shape: tf.TensorShape, model: str) -> tf.Tensor:
    if len(content) != shape.num_elements() * dtype.size:
        raise ModelError(f"{model} is damaged: a constant's values do not fit its shape. Copy it again.")
    room = np.empty(len(content) + _ALIGNMENT, np.uint8)
    aligned = room[-room.ctypes.data % _ALIGNMENT :][: len(content)]
    aligned[:] = np.frombuffer(content, np.uint8)
    return tf.convert_to_tensor(without_copying(aligned.view(dtype.as_numpy_dtype).reshape(shape)))


class _Store:
    """Values on their way from a checkpoint of any format to a SavedModel's `variables/`."""

    def __init__(self, editor: Editor, checkpoint: str | None) -> None:
        self._editor, self._checkpoint = editor, checkpoint
        self._values: dict[str, tf.Tensor] = {}
        self._prefix = editor.build("variables", lambda: tf.constant("variables"))
        self._scope = editor.graph().top
        self._constant = functools.cache(self._scope.constant)

    def read(self, key: str, part: str, dtype: tf.DType) -> tf.Tensor:
        try:
            return tf.raw_ops.RestoreV2(
                prefix=self._checkpoint, tensor_names=[key], shape_and_slices=[part], dtypes=[dtype]
            )[0]
        except tf.errors.OpError as error:
            if isinstance(error, tf.errors.NotFoundError) and "not found in checkpoint" in error.message:
                raise ModelError(
                    f"The checkpoint {self._checkpoint} has no value for {key!r}, which the outputs need. Is the "
                    "graph another model's, or does an output depend on a metric?"
                ) from error
            raise ModelError(
                f"The weights of {self._editor.name} are damaged or incomplete. Copy {self._checkpoint}.index and "
                "each .data file again."
            ) from error

    def put(self, key: str, value: tf.Tensor) -> str:
        """Keeps a value, and gives the tensor that holds it on loading."""
        key = f"{key}/{len(self._values)}" if key in self._values else key
        self._values[key] = value

        def restore(prefix: tf.Tensor) -> tf.Tensor:
            [read] = tf.raw_ops.RestoreV2(
                prefix=prefix, tensor_names=[key], shape_and_slices=[""], dtypes=[value.dtype]
            )
            return read

        return self._editor.build(f"restore_{len(self._values)}", restore, {self._prefix: tf.TensorSpec((), tf.string)})

    def redirect(self, writer: NodeDef) -> None:
        """Makes one step of the graph's own saver read from this store."""
        for node in [writer, *self._editor.upstream(writer.input[1:]).values()]:
            for position, tensor in enumerate(node.input):
                reader = self._scope.nodes.get(node_name(tensor))
                if reader is not None and reader.op in ops.RESTORES and not tensor.startswith("^"):
                    index = output_index(tensor)
                    key, part = (self._text(name, index) for name in reader.input[1:3])
                    dtype = (
                        reader.attr["dtypes"].list.type[index] if reader.op == "RestoreV2" else reader.attr["dt"].type
                    )
                    value = self.read(key, part, tf.as_dtype(dtype))
                    node.input[position] = self.put(node_name(writer.input[0]), value)

    def _text(self, constant: str, index: int) -> str:
        """One of a constant's strings."""
        values = self._constant(constant)
        assert values is not None
        return values.flat[index].decode()

    def write(self, folder: Path, targets: Collection[str]) -> list[str]:
        """Writes the values, and names `targets` as the nodes that restore them."""
        meta_graph = self._editor.meta_graph
        meta_graph.ClearField("saver_def")
        if not self._values:
            return []
        (folder / "variables").mkdir()
        tf.raw_ops.SaveV2(
            prefix=str(folder / WEIGHTS),
            tensor_names=list(self._values),
            shape_and_slices=[""] * len(self._values),
            tensors=list(self._values.values()),
        )
        saver = meta_graph.saver_def
        saver.restore_op_name = self._editor.add("estimator_export/restore", "NoOp", [f"^{name}" for name in targets])
        saver.filename_tensor_name = saver.save_tensor_name = self._prefix
        saver.version = saver.V2
        return [saver.restore_op_name]

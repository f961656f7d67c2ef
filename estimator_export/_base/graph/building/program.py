"""A `Snapshot` brought to life: in TensorFlow 2 as functions with trackable state, or inside a TensorFlow 1 graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.graph.building.snapshot import Snapshot
from estimator_export._base.graph.graph import read_by, tensor_name
from estimator_export._base.wire.messages import NodeDef
from estimator_export.errors import ExportError

v1 = tf.compat.v1
_LARGE = 2**20


class Program:
    """Runs parts of a snapshot, eagerly or inside a `tf.function`.

    Args:
        snapshot: The graph and its state.
        captures: Eager tensors that stand behind some of the graph's placeholders.

    Attributes:
        state: What a SavedModel must track besides what its functions capture: the init ops and their files.
    """

    def __init__(self, snapshot: Snapshot, captures: Mapping[str, tf.Tensor] | None = None) -> None:
        self._snapshot = snapshot
        self._captures = dict(captures or {})
        self._variables = {  # The snapshot gives up each value, so that it is not held twice.
            name: tf.Variable(
                without_copying(snapshot.variables.pop(name)), name=name, trainable=name in snapshot.trainable
            )
            for name in list(snapshot.variables)
        }
        files = {path: tf.saved_model.Asset(path) for path in snapshot.assets.values()}
        self._assets = {tensor: files[path] for tensor, path in snapshot.assets.items()}
        self._functions: dict[Any, Any] = {}
        self.state: list[Any] = []
        if snapshot.needs_init:
            initializer = tf_private.Initializer(lambda: self.run({}, snapshot.init_ops))
            initializer.run()
            self.state = [initializer, *files.values()]

    def run(self, feeds: Mapping[str, tf.Tensor], fetches: list[str]) -> list[tf.Tensor]:
        """Computes tensors from tensors, both by their names in the graph."""
        feeds = {**{tensor: asset.asset_path for tensor, asset in self._assets.items()}, **feeds}
        read = {*read_by(self._snapshot.upstream(fetches, feeds)), *map(tensor_name, fetches)}
        feeds = {name: tensor for name, tensor in feeds.items() if tensor_name(name) in read}
        specs = tuple(tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in feeds.values())
        key = (tuple(feeds), specs, tuple(fetches))
        if key not in self._functions:
            # Unlike tf.function, wrap_function adds no control edges, which would break TensorFlow 1's loops.
            with tf.init_scope():
                self._functions[key] = v1.wrap_function(
                    lambda *given: self._build(dict(zip(feeds, given, strict=True)), fetches), specs
                )
        return self._functions[key](*feeds.values())

    def _build(self, feeds: dict[str, tf.Tensor], fetches: list[str]) -> list[tf.Tensor]:
        graph = v1.get_default_graph()
        for node in self._snapshot.upstream(fetches, feeds):
            if node.name in self._variables:
                feeds[f"{node.name}:0"] = _stand_in(node, self._variables[node.name])
            elif f"{node.name}:0" in self._captures:
                feeds[f"{node.name}:0"] = graph.capture(self._captures[f"{node.name}:0"])
        try:
            results = self._snapshot.build(feeds, fetches)
        except ValueError as error:
            raise ExportError(f"The graph cannot become a TensorFlow 2 function: {error}") from error
        graph.control_outputs.extend(result for result in results if isinstance(result, tf.Operation))
        return [tf.identity(result) if tf.is_tensor(result) else tf.constant(0) for result in results]


def build_in_graph(snapshot: Snapshot, feeds: Mapping[str, tf.Tensor], fetches: list[str]) -> list[tf.Tensor]:
    """Builds part of a snapshot in the default v1 graph, with its state in the collections that an exporter reads."""
    feeds = dict(feeds)
    for name, value in snapshot.variables.items():
        # Local, so that it is set when the export loads and is not looked for in the model's checkpoint.
        local = [v1.GraphKeys.LOCAL_VARIABLES]
        variable = v1.Variable(value, trainable=False, collections=local, name=name, use_resource=True)
        feeds[f"{name}:0"] = _stand_in(snapshot.nodes[name], variable)
    files = {path: tf.constant(path, name="asset_filepath") for path in snapshot.assets.values()}
    for file in files.values():
        v1.add_to_collection(v1.GraphKeys.ASSET_FILEPATHS, file)
    feeds |= {tensor: files[path] for tensor, path in snapshot.assets.items()}
    results = snapshot.build(feeds, [*fetches, *snapshot.init_ops])
    for init_op in results[len(fetches) :]:
        v1.add_to_collection(v1.GraphKeys.TABLE_INITIALIZERS, init_op)
    return results[: len(fetches)]


def without_copying(value: Any) -> Any:
    """A tensor on an array's own bytes, where TensorFlow allows that. `tf.constant` would copy them twice."""
    is_aligned = isinstance(value, np.ndarray) and value.ctypes.data % 64 == 0
    if is_aligned and value.nbytes > _LARGE and value.dtype.kind in "fiu":
        return tf.experimental.dlpack.from_dlpack(value.__dlpack__())
    return value


def _stand_in(node: NodeDef, variable: tf.Variable) -> tf.Tensor:
    """What takes the place of a variable's node: a handle, or the value where the graph had a reference variable."""
    if node.op != "VarHandleOp":
        return variable.read_value()
    graph = v1.get_default_graph()
    if not graph.building_function:
        return variable.handle
    graph.watch_variable(variable)
    return graph.capture(variable.handle)

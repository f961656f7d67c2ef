"""A TensorFlow 1 graph with its state, as plain data from which any part can be cut."""

import dataclasses
import secrets
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.graph import ops
from estimator_export._base.graph.building import cutting
from estimator_export._base.graph.building.tensors import table_entries
from estimator_export._base.graph.graph import Scope, all_nodes, node_name, read_by, tensor_name, upstream
from estimator_export._base.graph.ops import ASSIGNMENTS, TABLE_FILLERS, resource_name
from estimator_export._base.wire.messages import GraphDef, NodeDef
from estimator_export.errors import ExportError

v1 = tf.compat.v1


_REFERENCE_OPS = frozenset({"RefEnter", "RefExit", "RefIdentity", "RefMerge", "RefNextIteration", "RefSwitch"})


@dataclasses.dataclass
class Snapshot:
    """A graph, and all that a session would hold after loading it.

    Attributes:
        graph_def: The graph. The snapshot takes it over, and gives its functions and resources names of their own.
        init_ops: The nodes to run once before any other.
        assets: The file that each of these tensors must name.
        variables: Each variable's value, by node. Init ops that assign a variable are dropped in favour of these.
        trainable: Those of the variables that are trainable.
    """

    graph_def: tf.compat.v1.GraphDef
    init_ops: list[str]
    assets: dict[str, str]
    variables: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    trainable: Collection[str] = ()

    def __post_init__(self) -> None:
        _make_names_unique(self.graph_def)
        self.nodes = Scope(self.graph_def.node).nodes
        for node in self.upstream(self.init_ops):
            if node.op in ASSIGNMENTS:
                self._drop_assignment(node)

    def upstream(self, targets: Iterable[str], fed: Collection[str] = ()) -> list[NodeDef]:
        """The nodes that `targets` need when the tensors in `fed` are given."""
        return list(upstream(self.nodes.get, targets, fed).values())

    def nodes_needed(self, targets: Iterable[str], ops: Collection[str]) -> list[NodeDef]:
        """The nodes of some kinds that `targets` or the init ops use."""
        return [node for node in self.upstream([*targets, *self.init_ops], self.assets) if node.op in ops]

    def build(self, feeds: Mapping[str, Any], fetches: list[str]) -> list[Any]:
        """Copies into the default graph what leads from `feeds` to `fetches`, each a tensor's or a node's name."""
        part = cutting.part_of(self.graph_def, self.upstream(fetches, feeds))
        kept = {node.name for node in part.node}
        cutting.drop_waits(part.node, lambda name: name not in kept)
        for node in part.node:
            if node.op in _REFERENCE_OPS:  # A reference variable is fed as its value.
                node.op = node.op.removeprefix("Ref")
        used = read_by(part.node)
        computed = [name for name in fetches if name not in feeds]
        input_map = {name: tensor for name, tensor in feeds.items() if name in used}
        results = tf.graph_util.import_graph_def(part, input_map, computed, name="part") if computed else []
        by_name = {**feeds, **dict(zip(computed, results, strict=True))}
        return [by_name[name] for name in fetches]

    def fill_table(self, table: str, keys: np.ndarray, values: np.ndarray) -> str:
        """Adds a node that fills a lookup table from constants, and gives its name."""
        key_type, value_type = (self.nodes[table].attr[name] for name in ("key_dtype", "value_dtype"))
        parts = []
        for role, array, dtype in (("keys", keys, key_type), ("values", values, value_type)):
            value = v1.AttrValue(tensor=tf.make_tensor_proto(array, tf.as_dtype(dtype.type)))
            parts.append(self._add(f"{table}/stored_{role}", "Const", [], dtype=dtype, value=value))
        return self._add(f"{table}/fill", "LookupTableImportV2", [table, *parts], Tin=key_type, Tout=value_type)

    def embed_table(self, table: str, keys: np.ndarray, values: np.ndarray) -> None:
        """Makes a static table fill itself on first use, so that it needs neither an init op nor a file.

        Importing into a static table that is already full only compares the two sizes, so later calls pay nothing.
        """
        for node in self.upstream(self.init_ops):
            if node.op.startswith(TABLE_FILLERS) and node_name(node.input[0]) == table:
                _disable(node)
        node = self.nodes[table]
        inner = self._add(f"{table}/embedded", node.op, [], **node.attr)
        filled = [inner, f"^{self.fill_table(inner, keys, values)}"]
        node.CopyFrom(cutting.identity(table, filled, tf.resource.as_datatype_enum))

    @property
    def needs_init(self) -> bool:
        return any(node.op != "NoOp" for node in self.upstream(self.init_ops))

    def _add(self, name: str, op: str, inputs: list[str], /, **attributes: object) -> str:
        self.nodes[name] = self.graph_def.node.add(name=name, op=op, input=inputs, attr=attributes)
        return name

    def _drop_assignment(self, assignment: NodeDef) -> None:
        variable, value = node_name(assignment.input[0]), tensor_name(assignment.input[1])
        if value in self.assets:  # TensorFlow 2 keeps an asset's path in a variable.
            for node in self.nodes.values():
                if node.op == "ReadVariableOp" and node_name(node.input[0]) == variable:
                    self.assets[f"{node.name}:0"] = self.assets[value]
        _disable(assignment)


def read_tables(session: tf.compat.v1.Session, nodes: Iterable[NodeDef]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """The keys and values that some lookup tables hold in a session."""
    handle = session.graph.get_tensor_by_name
    return {
        node.name: table_entries(
            session, handle(f"{node.name}:0"), node.attr["key_dtype"].type, node.attr["value_dtype"].type
        )
        for node in nodes
    }


def _disable(node: NodeDef) -> None:
    node.CopyFrom(v1.NodeDef(name=node.name, op="NoOp"))


def _make_names_unique(graph_def: GraphDef) -> None:
    """Functions and resources are found by name across the whole process, where another graph may use the same."""
    suffix = f"_x{secrets.token_hex(4)}"
    functions = graph_def.library.function
    names = {function.signature.name for function in functions}
    for function in functions:
        function.signature.name += suffix
        for gradient in ("forward_function_name", "backward_function_name"):
            function.attr.pop(gradient, None)
    for node in all_nodes(graph_def):
        if node.op in names:
            node.op += suffix
        for reference in cutting.function_references(node):
            reference.name += suffix
        node.attr.pop(tf_private.GRADIENT_ATTRIBUTE, None)
        if node.op == "HashTableV2":  # Without this, tf.saved_model.load gives each function a table of its own.
            node.attr["use_node_name_sharing"].b = True
        if "shared_name" in node.attr or "HashTable" in node.op:
            node.attr["shared_name"].s = (resource_name(node) + suffix).encode()


def refuse_computed_default(sources: list[NodeDef], location: str) -> None:
    """Refuses a default whose upstream nodes, `sources`, include another input."""
    if other := next((node.name for node in sources if ops.is_feedable(node)), None):
        raise ExportError(
            f"The default of {location} is computed from the placeholder {other!r}, but a TensorFlow 2 signature can "
            "only hold a constant default. Give it one row and repeat that to the batch's size, as Tensor(default=...) "
            "does, or make the two inputs alternatives."
        )

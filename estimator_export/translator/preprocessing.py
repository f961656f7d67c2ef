"""Any `serving_input_fn` as a function from a request's tensors to the model's features."""

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Mapping

import numpy as np
import tensorflow as tf

from estimator_export._base.graph.assets import possible_assets
from estimator_export._base.graph.building import marks
from estimator_export._base.graph.building.callbacks import refuse_python_callbacks
from estimator_export._base.graph.building.program import Program
from estimator_export._base.graph.building.snapshot import Snapshot, read_tables, refuse_computed_default
from estimator_export._base.graph.building.tensors import source, tensor_names
from estimator_export._base.graph.graph import Graph
from estimator_export._base.graph.inputs.parsers import EXAMPLE_PARSERS, RECORD_PARSERS
from estimator_export._base.graph.ops import MUTABLE_TABLES, placeholders_among
from estimator_export._base.tensor_types import Feature, Tensors
from estimator_export.errors import ExportError, first_line
from estimator_export.inputs.calling import call_serving_input_fn
from estimator_export.inputs.receivers import BARE_FEATURE, Receiver, builder_of

v1 = tf.compat.v1

_KEY_NAME = re.compile(r"(.*[_/-])?(key|id)s?", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class Preprocessor:
    """The part of a signature that comes before the model.

    Attributes:
        specs: The request's tensors, by name.
        defaults: The values of those that a request may leave out.
        receive: From the request's tensors to the features and the passthrough tensors.
        state: What a SavedModel must track for it.
        parses_examples: Whether it reads `tf.Example` records.
        features: The names of the features, if they are a dict.
        likely_keys: Those among them that may be there only to be handed back.
    """

    specs: dict[str, tf.TensorSpec]
    defaults: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    receive: Callable[[dict[str, tf.Tensor]], tuple[Tensors, dict[str, tf.Tensor]]] = lambda tensors: (
        dict(tensors),
        {},
    )
    state: list[object] = dataclasses.field(default_factory=list)
    parses_examples: bool = False
    features: tuple[str, ...] = ()
    likely_keys: tuple[str, ...] = ()


def translate(
    serving_input_fn: Callable[[], object], *, embed_tables: bool = False
) -> tuple[Preprocessor, dict[str, Preprocessor]]:
    """The preprocessor for a `serving_input_fn`'s receiver tensors, and one for each of its alternatives.

    Args:
        serving_input_fn: Called once, in a graph of its own.
        embed_tables: Makes lookup tables part of the functions, so that whoever saves them has nothing to track.
    """
    graph, receiver = _build(serving_input_fn)
    features = receiver.features if isinstance(receiver.features, Mapping) else {BARE_FEATURE: receiver.features}
    marks.mark_features(features)
    graph_def = graph.as_graph_def(add_shapes=True)
    refuse_python_callbacks(graph_def)
    assets = {
        tensor.name: os.fsdecode(np.asarray(tf.get_static_value(tensor)).item())
        for tensor in graph.get_collection(v1.GraphKeys.ASSET_FILEPATHS)
    }
    init_ops = [getattr(op, "op", op).name for op in graph.get_collection(v1.GraphKeys.TABLE_INITIALIZERS)]
    assets |= possible_assets(graph_def, [*init_ops, *tensor_names((receiver.features, receiver.passthrough))])
    snapshot = Snapshot(graph_def, init_ops, assets)
    captures = {inner.name: outer for outer, inner in getattr(graph, "captures", ())}
    _refuse_untrained(snapshot, graph, receiver)
    try:
        if not graph.building_function:
            _read_state(snapshot, graph, embed_tables)
        program = Program(snapshot, captures)
    except tf.errors.OpError as error:
        reason = first_line(error.message)
        raise ExportError(f"The serving_input_fn's lookup tables cannot be initialised: {reason}") from error

    def preprocessor(inputs: Mapping[str, Feature], location: str, *, main: bool = False) -> Preprocessor:
        for name, tensor in inputs.items():
            if not isinstance(tensor, tf.Tensor):
                raise ExportError(
                    f"{location}[{name!r}] is a {type(tensor).__name__}, but the inputs of a TensorFlow 2 signature "
                    "are dense. Receive its parts as dense tensors, or a tf.Example, and make the feature from those."
                )
        fed = {tensor.name for tensor in inputs.values()} | set(captures)
        # An alternative that does not receive a key has none to give back.
        keys = {name: key for name, key in receiver.passthrough.items() if main or not _unfed(snapshot, key, fed)}
        results = (receiver.features, keys)
        if unfed := _unfed(snapshot, results, fed):
            raise ExportError(
                f"The features depend on the placeholder {unfed[0]!r}, which is not among {location} {sorted(inputs)}. "
                "Add it there, or give it a default."
            )
        fetches, structure = tensor_names(results), tf.nest.map_structure(tf.type_spec_from_value, results)

        def receive(tensors: dict[str, tf.Tensor]) -> tuple[Tensors, dict[str, tf.Tensor]]:
            flat = program.run({inputs[name].name: tensor for name, tensor in tensors.items()}, fetches)
            return tf.nest.pack_sequence_as(structure, flat, expand_composites=True)

        defaults = {}
        for name, tensor in inputs.items():
            if tensor.op.type == "PlaceholderWithDefault":
                refuse_computed_default(
                    snapshot.upstream([tensor.op.inputs[0].name], captures), f"{location}[{name!r}]"
                )
                defaults[name] = np.asarray(program.run({}, [tensor.op.inputs[0].name])[0].numpy())
        specs = {name: tf.TensorSpec(tensor.shape, tensor.dtype) for name, tensor in inputs.items()}
        # A tf.Example lacks a SequenceExample's lists, which its parser may then read as empty.
        readers = RECORD_PARSERS.intersection(node.op for node in Graph(graph_def).path(fetches, fed))
        parses = bool(readers) and readers <= EXAMPLE_PARSERS
        named = dict(receiver.features) if isinstance(receiver.features, Mapping) else {}
        likely_keys = [
            name for name, feature in named.items() if _may_be_a_key(name, feature, fed, builder_of(receiver))
        ]
        return Preprocessor(specs, defaults, receive, program.state, parses, tuple(named), tuple(likely_keys))

    alternatives = receiver.receiver_tensors_alternatives or {}
    main = preprocessor(receiver.receiver_tensors, "receiver_tensors", main=True)
    others = {
        key: preprocessor(group, f"receiver_tensors_alternatives[{key!r}]") for key, group in alternatives.items()
    }
    return main, others


def _may_be_a_key(name: object, feature: Feature, inputs: set[str], builder: object) -> bool:
    """Old code put a key among the features, and its `model_fn` or `forward_features` handed that back."""
    if not isinstance(name, str) or not isinstance(feature, tf.Tensor) or feature.dtype.is_floating:
        return False
    if not any(feature.shape.is_compatible_with(one_each) for one_each in ([None], [None, 1])):
        return False
    feature = source(feature)
    is_as_sent = not builder and tf.is_symbolic_tensor(feature) and feature.name in inputs
    return is_as_sent or bool(_KEY_NAME.fullmatch(name))


def _build(serving_input_fn: Callable[[], object]) -> tuple[tf.Graph, Receiver]:
    try:
        with tf.Graph().as_default() as graph:
            return graph, call_serving_input_fn(serving_input_fn)
    except (RuntimeError, ValueError, TypeError) as error:
        if "EagerTensor" not in str(error):
            raise
    # It uses a tensor, a table or a layer that was made eagerly, and only a function's graph can capture those.
    receivers = []
    wrapped = v1.wrap_function(lambda: receivers.append(call_serving_input_fn(serving_input_fn)), [])
    return wrapped.graph, receivers[0]


def _refuse_untrained(snapshot: Snapshot, graph: tf.Graph, receiver: Receiver) -> None:
    needed = snapshot.upstream(tensor_names((receiver.features, receiver.passthrough)))
    used = {node.name for node in needed}
    made = graph.get_collection(v1.GraphKeys.GLOBAL_VARIABLES)
    if names := [variable.name for variable in made if graph.building_function or variable.op.name in used]:
        raise ExportError(
            f"The serving_input_fn creates the variable {names[0]!r}. An Estimator would restore it from a checkpoint, "
            "and here it would keep its initial value. Make it a constant, or create it outside the function."
        )
    tables = {node.name for node in needed if node.op in MUTABLE_TABLES}
    if tables and (empty := sorted(tables - _written(snapshot, used))):
        raise ExportError(
            f"The serving_input_fn creates the mutable table {empty[0]!r}. An Estimator would restore it from a "
            "checkpoint, and here it would stay empty. Use a static table, or create and fill it outside the function."
        )


def _written(snapshot: Snapshot, targets: Iterable[str]) -> set[str]:
    """The resources that some nodes or the init ops change. Few functions have any, so its imports wait."""
    from estimator_export._base.graph.flow import Frame
    from estimator_export._base.graph.state import writes

    return {resource.name for *_, resource in writes(Frame.of(snapshot.graph_def), [*targets, *snapshot.init_ops])}


def _read_state(snapshot: Snapshot, graph: tf.Graph, embed_tables: bool) -> None:
    variables = {variable.op.name: variable for variable in graph.get_collection(v1.GraphKeys.LOCAL_VARIABLES)}
    tables = snapshot.nodes_needed([], {"HashTableV2"}) if embed_tables else []
    if not variables and not tables:
        return
    with graph.as_default(), v1.Session() as session:
        session.run([variable.initializer for variable in variables.values()])
        snapshot.variables = session.run(variables)
        if tables:
            session.run(snapshot.init_ops)
            for table, contents in read_tables(session, tables).items():
                snapshot.embed_table(table, *contents)


def _unfed(snapshot: Snapshot, results: object, fed: set[str]) -> list[str]:
    return placeholders_among(snapshot.upstream(tensor_names(results), fed))

"""What happens to a model's variables and tables as it loads, and as it is called."""

from collections.abc import Collection, Iterable, Iterator

from estimator_export._base.graph import iterators, ops
from estimator_export._base.graph.description import Description, init_ops
from estimator_export._base.graph.findings import Fault, Finding
from estimator_export._base.graph.flow import Frame
from estimator_export._base.graph.graph import node_name
from estimator_export._base.wire.messages import NodeDef
from estimator_export._base.wire.signature import Signature, show_names


def variables(description: Description, signature: Signature) -> list[str]:
    """The variables that a signature uses."""
    nodes = description.graph.top.upstream(*signature.tensors)
    return sorted(name for name, node in nodes.items() if node.op in ops.VARIABLE_OPS)


def written(description: Description, targets: Iterable[str], fed: Collection[str] = ()) -> dict[str, NodeDef]:
    """The variables, tables and other resources that computing some tensors may change, by name."""
    return {resource.name: resource for _, _, resource in writes(description.frame, targets, fed)}


def writes(top: Frame, targets: Iterable[str], fed: Collection[str] = ()) -> Iterator[tuple[Frame, NodeDef, NodeDef]]:
    """Each running node that changes a resource: its frame, itself and that resource."""
    for frame, node in top.running(targets, fed):
        if ops.writes_state(node):
            yield frame, node, frame.origin(node.input[0])[1]


def changed_by_calls(description: Description, signature: Signature) -> list[str]:
    """What a call changes that a later answer may depend on.

    That leaves out a static table, which is filled only once, and a variable that reaches no output, such as the
    seed that a Keras 3 LSTM advances although it drops nothing out.
    """
    if not any(map(ops.writes_state, description.path(signature))):
        return []
    read = {
        node.name for other in description.signatures.values() for _, node in description.frame.sources(*other.tensors)
    }
    stalled = iterators.stalled(description.graph.top, signature, init_ops(description.meta_graph))
    never_read = {node_name(node.input[0]) for node in stalled if iterators.dataset_of(description.graph.top, node)}
    return sorted(
        name
        for name, node in written(description, *signature.tensors).items()
        if name not in never_read
        and node.op not in ops.STATIC_TABLES
        and (name in read or node.op not in ops.VARIABLE_OPS)
    )


def is_stateful(description: Description, signature: Signature) -> bool:
    """Whether a second call may answer otherwise than the first."""
    return any(map(ops.is_random, description.path(signature))) or bool(changed_by_calls(description, signature))


def overwritten_on_load(description: Description, signature: Signature) -> list[str]:
    """The variables that the loader restores and that the init op then gives an untrained value.

    A value that comes from other restored variables is meant, as when moving averages take the weights' place.
    """
    restored, top, reset = _restored(description), description.frame, set()
    for frame, node, resource in writes(top, init_ops(description.meta_graph)):
        if (target := resource.name) in restored:
            sources = (source for inner, source in frame.sources(node.input[1:2]) if inner is top)
            if not any(one.op in ops.VARIABLE_OPS and one.name in restored and one.name != target for one in sources):
                reset.add(target)
    return sorted(reset.intersection(variables(description, signature)))


def reset_finding(description: Description, names: Iterable[str]) -> Finding:
    """The fault of variables that are `overwritten_on_load`."""
    return Finding(
        Fault.WRONG_STATE,
        "Its variables are initialised again on each load, after the trained values were restored.",
        (
            f"The init op {init_ops(description.meta_graph)[0]!r} runs the initialiser of {show_names(names)}.",
            "Export it with a main_op or local_init_op that initialises only tables and local variables.",
        ),
    )


def unset(description: Description, signature: Signature) -> list[NodeDef]:
    """The variables and static tables that a signature reads and that loading gives no value."""
    at_load = description.graph.path(init_ops(description.meta_graph))
    filled = {*_restored(description), *written(description, *signature.tensors), *(node.name for node in at_load)}
    filled |= {name for node in at_load if (name := ops.shared_name(node))}
    top = description.frame
    used = (node for frame, node in top.running(*signature.tensors) if frame is top)
    resources = (node for node in used if node.op in (*ops.STATIC_TABLES, *ops.VARIABLE_OPS))
    return [node for node in resources if node.name not in filled and ops.shared_name(node) not in filled]


def never_set(description: Description, signature: Signature) -> Iterator[Finding]:
    """Finds the variables, tables and iterators of a signature that loading gives no value, or a random one."""
    at_load = description.graph.path(init_ops(description.meta_graph))
    if pipeline := iterators.finding(description.graph, signature, init_ops(description.meta_graph)):
        yield pipeline
    empty = unset(description, signature)
    if tables := sorted(node.name for node in empty if node.op in ops.STATIC_TABLES):
        fix = (
            "Its main_op or local_init_op must include tf.compat.v1.tables_initializer(). To repair it: "
            "estimator-export export MODEL NEW_DIR"
        )
        yield Finding(Fault.WRONG_STATE, f"Nothing initialises the table {show_names(tables)}, so calls fail.", (fix,))
    if unsaved := sorted(node.name for node in empty if node.op in ops.VARIABLE_OPS):
        summary = f"The variable {show_names(unsaved)} was not saved, or is never restored, so calls fail."
        fix = "The saver or the saved object did not track it. ee.export_model tracks all that a live model uses."
        yield Finding(Fault.WRONG_STATE, summary, (fix,))
    if drawn := sorted(_drawn_on_load(description, at_load).intersection(variables(description, signature))):
        summary = f"The variable {show_names(drawn)} is not saved: each load gives it new random values."
        yield Finding(Fault.WRONG_STATE, summary, ("Make it a global variable, not a local one.",))


def _restored(description: Description) -> Collection[str]:
    return description.graph.top.upstream([description.meta_graph.saver_def.restore_op_name])


def _drawn_on_load(description: Description, at_load: list[NodeDef]) -> set[str]:
    """The variables that are not restored, and that each load fills with other random numbers."""
    drawn = set()
    writing = writes(description.frame, init_ops(description.meta_graph)) if any(map(ops.is_random, at_load)) else ()
    for frame, node, resource in writing:
        if node.op in ops.ASSIGNMENTS and any(ops.is_random(source) for _, source in frame.sources(node.input[1:2])):
            drawn.add(resource.name)
    return drawn.difference(_restored(description)) if drawn else drawn

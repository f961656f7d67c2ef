"""Refusing to evaluate or predict with weights that nothing has trained or supplied."""

from collections.abc import Collection, Iterable, Sequence
from typing import TypeAlias

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import Graph
from estimator_export._base.graph.weights import is_drawn
from estimator_export._base.runtime.variables import Digest, digest
from estimator_export._base.wire.signature import show_names
from estimator_export.errors import ModelError
from estimator_export.estimator._protocol import EstimatorLike
from estimator_export.estimator._saving import checkpoints, warm_start

_Output: TypeAlias = tf.Tensor | tf.Operation


class Weights:
    """The variables that some outputs of the current graph need, by what initializes them.

    Args:
        init_op: What runs their initializers, if that may not be all of them.

    Attributes:
        supplied: the floats that are read from a checkpoint or a file, or are fed.
        random: those that are drawn at random.
        constant: the trainable floats among the rest.
        others: what is left, such as moving statistics and counters.
    """

    def __init__(self, outputs: Iterable[str], init_op: tf.Operation | None = None) -> None:
        self.supplied: list[tf.Variable] = []
        self.random: list[tf.Variable] = []
        self.constant: list[tf.Variable] = []
        self.others: list[tf.Variable] = []
        self.graph = Graph(v1.get_default_graph().as_graph_def())
        needed = self.graph.top.upstream(outputs)
        initializing = self.graph.top.nodes if init_op is None else self.graph.top.upstream([init_op.name])
        for variable in (variable for variable in v1.global_variables() if variable.op.name in needed):
            initializer = variable.initializer.name
            if initializer in initializing and _is_supplied(self.graph, initializer):
                self.supplied += [variable] if variable.dtype.is_floating else []
            elif is_drawn(self.graph, initializer):
                self.random.append(variable)
            else:
                (self.constant if variable.trainable and variable.dtype.is_floating else self.others).append(variable)

    def has_own_init_op(self, scaffold: v1.train.Scaffold) -> bool:
        """Whether the scaffold's `init_op` does more than run the variables' initializers."""
        if scaffold.init_op is None:
            return False
        variables = [*v1.global_variables(), *v1.local_variables()]
        usual = self.graph.top.upstream(variable.initializer.name for variable in variables)
        run = self.graph.top.upstream(op.name for op in tf.nest.flatten(scaffold.init_op))
        return any(node.op != "NoOp" for name, node in run.items() if name not in usual)


def _is_supplied(graph: Graph, initializer: str) -> bool:
    """Whether a variable's initializer reads a checkpoint or a file, or gets its value from the program."""
    nodes = graph.path([initializer])
    return any(node.op in ops.PLACEHOLDERS or ops.file_inputs(node) or ops.calls_python(node) for node in nodes)


def guard(
    estimator: EstimatorLike, scaffold: v1.train.Scaffold, outputs: Collection[_Output], latest: str | None
) -> tuple[v1.train.Scaffold, list[v1.train.SessionRunHook]]:
    """Prepares the current graph for the latest checkpoint, or none. Gives the scaffold, and hooks to add last."""
    if latest:
        refuse_first_checkpoint(estimator, scaffold, [output.name for output in outputs], latest)
        return scaffold, []
    warm_start.apply(estimator._warm_start_settings)
    weights = Weights(output.name for output in outputs)
    if weights.has_own_init_op(scaffold) or not (weights.random or weights.constant):
        return scaffold, []
    check = _Check(weights, scaffold, estimator.model_dir)
    return v1.train.Scaffold(init_fn=check.note_initial_values, copy_from_scaffold=scaffold), [check]


def start_warm(
    settings: warm_start.WarmStartSettings, scaffold: v1.train.Scaffold, session: v1.Session, outputs: Iterable[str]
) -> list[str]:
    """Gives the variables their values for an export before any training. Returns those in use that are untrained.

    An export outlives its program, so unlike `guard` it counts a weight that starts as a constant too.
    """
    warm_start.apply(settings)
    init_op = v1.global_variables_initializer() if scaffold.init_op is None else scaffold.init_op
    session.run(init_op, scaffold.init_feed_dict)
    weights = Weights(outputs, init_op)
    was_moved = warm_start.has_other_value(settings)  # By training, as a moving mean is.
    moved = [one for one in weights.others if one.op.name != "global_step" and was_moved(one.op.name, session.run(one))]
    initial = _InitialValues(session, [*weights.random, *weights.constant, *moved])
    if scaffold.init_fn:
        scaffold.init_fn(session)
    return initial.unchanged(session)


def refuse_first_checkpoint(
    estimator: EstimatorLike, scaffold: v1.train.Scaffold, outputs: Iterable[str], checkpoint: str
) -> None:
    """Refuses a latest checkpoint that was saved before the first step, unless that run was given weights."""
    if estimator._warm_start_settings or scaffold.init_fn or not checkpoints.is_untrained(checkpoint):
        return
    weights = Weights(outputs)
    if (weights.random or weights.constant) and not (weights.supplied or weights.has_own_init_op(scaffold)):
        raise ModelError(
            f"The latest checkpoint in {estimator.model_dir} was saved before the first training step, so its weights "
            f"are untrained. Train the model first. To use them all the same, pass checkpoint_path={checkpoint!r}."
        )


class _Check(v1.train.SessionRunHook):
    """Finds the variables that still have their initial values once `init_fn` and the other hooks have had a turn."""

    def __init__(self, weights: Weights, scaffold: v1.train.Scaffold, model_dir: str) -> None:
        self._random = weights.random
        self._variables = [*weights.random, *weights.constant]
        self._has_supplier = bool(weights.supplied or scaffold.init_fn)
        self._scaffold = scaffold
        self._model_dir = model_dir

    def note_initial_values(self, scaffold: v1.train.Scaffold, session: v1.Session) -> None:
        self._initial = _InitialValues(session, self._variables)
        self._checked = False
        if self._scaffold.init_fn:
            self._scaffold.finalize()  # Its `init_fn` may look there for the default saver.
            self._scaffold.init_fn(session)

    def before_run(self, run_context: v1.train.SessionRunContext) -> None:
        if self._checked:
            return
        self._checked = True
        untrained = self._initial.unchanged(run_context.session)
        is_given_some = self._has_supplier or len(untrained) < len(self._variables)
        if is_given_some:  # Then a constant, such as a bias of zeros, is a choice.
            random = {variable.op.name for variable in self._random}
            untrained = [name for name in untrained if name in random]
        if untrained:
            raise ModelError(
                f"{self._model_dir} has no checkpoint, so the model would use untrained weights: "
                f"{show_names(untrained)}. Check model_dir, train the model first, or supply them with "
                "checkpoint_path or warm_start_from."
            )


class _InitialValues:
    """Notes some variables' values, to tell later which of them nothing has set."""

    def __init__(self, session: v1.Session, variables: Sequence[tf.Variable]) -> None:
        self._variables = {variable.op.name: variable for variable in variables}
        self._digests = self._read(session)

    def unchanged(self, session: v1.Session) -> list[str]:
        return [name for name, now in self._read(session).items() if now == self._digests[name]]

    def _read(self, session: v1.Session) -> dict[str, Digest]:
        return {name: digest(value) for name, value in session.run(self._variables).items()}

"""No label may be false. Random chains of ops run on instances alone and in batches, and each label is held to that."""

import collections
import contextlib
import math
import random

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import Graph
from estimator_export._base.graph.independence import labels, rules
from estimator_export._base.graph.independence.labelling import Labelling
from estimator_export._base.graph.independence.loops import Stop
from estimator_export._base.wire import protos
from support.random_steps import BINARY, STEPS, UNARY, floats

v1 = tf.compat.v1

# Most lengths are 3, as a batch's is, so that an op along the wrong axis still runs.
SHAPES = [(), (1,), (3,), (3,), (3, 3), (3, 3), (1, 3), (3, 1, 3)]
BATCHES = [[0], [1], [2], [0, 1, 2], [2, 0]]
REFUSED = (tf.errors.OpError, ValueError, IndexError, TypeError)
# An op with a pole, such as Atanh, would magnify the rounding of the step before it without limit.
LATER = [name for name in STEPS if name.split()[-1] not in UNARY + BINARY]
# `test_proof.py` has whole models for these.
IN_MODELS = {"ParseExample", "ParseExampleV2", "RaggedRange", "MutableHashTableV2"}


class Chain:
    """One step under test, perhaps between two others, on two inputs."""

    def __init__(self, name, seed):
        r = random.Random(f"{name} {seed}")
        before = r.choice([[], [], ["transpose"], ["reshape"], [r.choice(list(STEPS))]])
        self.steps = [(one, r.random()) for one in [*before, name, *r.choice([[], [r.choice(LATER)]])]]
        numbers = np.random.default_rng(r.randrange(2**32))
        self.inputs = [numbers.normal(size=(3, *r.choice(SHAPES))).astype(np.float32) for _ in range(2)]
        self.declared = [tuple(r.choice([size] * 4 + [None]) for size in array.shape[1:]) for array in self.inputs]

    def __call__(self, x, y):
        for name, seed in self.steps:
            x = floats(STEPS[name](random.Random(seed), x, y))
        return x

    def run(self):
        """The result for each of `BATCHES`, with `None` where an op refuses it."""
        results = []
        for batch in BATCHES:
            try:
                results.append(self(*(tf.constant(array[batch]) for array in self.inputs)).numpy())
            except REFUSED:
                if len(batch) == 1:
                    return None
                results.append(None)
        return results

    def label(self, form):
        with tf.Graph().as_default() as graph:
            fed = [v1.placeholder("float32", (None, *shape)) for shape in self.declared]
            result = (tf.function(self, autograph=False) if form == "function" else self)(*fed)
        graph = Graph(
            protos.SavedModel().meta_graphs.add().graph_def.FromString(graph.as_graph_def().SerializeToString())
        )
        rows = {x.name: labels.Rows((labels.BATCH, *shape)) for x, shape in zip(fed, self.declared, strict=True)}
        with contextlib.suppress(Stop):
            return Labelling.of(graph, rows).label(result.name), {node.op for node in graph.path([result.name])}
        return None, set()


def check(label, alone, batch, together):
    """Holds a label to the values of one batch."""
    for size, got in zip(label.shape or (), together.shape, strict=label.shape is not None):
        if isinstance(size, labels.Length) and size.axis is labels.BATCH.axis and size.is_exact:
            size = len(batch) * size.factor
        assert not isinstance(size, int) or size == got
    if isinstance(label, labels.Whole):
        assert not label.is_single
        expected = [alone[index] for index in batch]
    else:
        expected = [np.concatenate([alone[index] for index in batch], labels.row_axis(label.shape))]
    for one in expected:
        assert one.shape == together.shape
        np.testing.assert_allclose(together, one, rtol=1e-3, atol=1e-4)


@contextlib.contextmanager
def control_flow(form):
    if form == "1.x":
        v1.disable_control_flow_v2()
    try:
        yield
    finally:
        v1.enable_control_flow_v2()


def try_chains(seeds):
    """Gives the ops in the chains that were proved, and how many chains had each outcome."""
    proved_ops, outcomes, false = set(), collections.Counter(), []
    for name in STEPS:
        is_plain = name.startswith("<lambda>")
        for seed in seeds[: math.ceil(len(seeds) / 5)] if is_plain else seeds:
            chain = Chain(name, seed)
            form = ["graph", "1.x", "graph", "1.x", "function"][seed % 5]
            if not (results := chain.run()) or all(result is None for result in results[3:]):
                continue
            try:
                with control_flow(form):
                    label, ops = chain.label(form)
            except REFUSED:
                continue
            outcomes[type(label).__name__] += 1
            if not isinstance(label, labels.Rows | labels.Whole):
                continue
            proved_ops |= ops if isinstance(label, labels.Rows) else set()
            for batch, together in zip(BATCHES, results, strict=True):
                try:
                    if together is not None:
                        check(label, results, batch, together)
                except (AssertionError, ValueError) as error:
                    false.append(f"{label} is false of {name!r}, seed {seed}: {chain.steps}. {error}")
    assert not false, "\n".join(false)
    return proved_ops, outcomes


def test_no_label_is_false():
    _, outcomes = try_chains(range(3))
    assert outcomes["Rows"] > 40
    assert outcomes["Unknown"] > 20


@pytest.mark.long
def test_no_label_is_false_and_every_rule_is_tried():
    proved_ops, _ = try_chains(range(3, 43))
    assert rules.RULES.keys() - proved_ops - IN_MODELS == set()


def test_the_ops_that_are_taken_for_stateless_only_read_state():
    definitions = filter(None, map(op_def_registry.get, [*rules.RULES, *rules.WITHOUT_RULE, *rules.SAME_LABELS]))
    stateful = {op.name for op in definitions if op.is_stateful and not op.name.startswith("TensorArray")}
    assert stateful == {
        *("VarHandleOp", "VariableV2", "Variable", "ReadVariableOp", "ResourceGather", "PrintV2", "CheckNumerics"),
        *("HashTableV2", "MutableHashTableV2", "LookupTableFindV2", "LookupTableSizeV2"),
    }


def test_the_ops_with_several_output_arguments_are_those_whose_rules_name_them():
    """A function refers to an output by its argument's name, so a rule that gave a plain list would be misread."""
    several = {op for op in rules.RULES if len(op_def_registry.get(op).output_arg) > 1}
    assert several == {
        *("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3", "TopKV2", "Unique", "TensorArrayV3", "RaggedRange"),
        *("ParseExample", "ParseExampleV2", "StringSplit", "StringSplitV2"),
        *("SparseCross", "SparseFillEmptyRows", "SparseReshape"),
    }


def test_the_lists_that_the_proof_shares_hold_only_ops_whose_control_flow_it_follows():
    """Before one of these grows, the labelling must learn the new op, and the random graphs must try it."""
    assert {"Switch", "RefSwitch"} == ops.SWITCHES
    assert {"While", "StatelessWhile"} == ops.LOOPS
    assert {"If", "StatelessIf", "Case", "StatelessCase"} == ops.BRANCHES
    assert {"PartitionedCall", "StatefulPartitionedCall"} == ops.PLAIN_CALLS

"""Small models with one planted fault each, and the check that `verify` names it."""

import numpy as np
import tensorflow as tf

from support import graphs

v1 = tf.compat.v1

KERNEL = np.random.default_rng(0).normal(size=(3, 2)).astype("float32")
BIAS = np.array([0.5, -0.25], "float32")
ROWS = np.random.default_rng(1).normal(size=(5, 3)).astype("float32")
INSTANCES = [{"x": row} for row in ROWS.tolist()]


def dense(x, kernel=KERNEL, bias=BIAS):
    return x @ v1.get_variable("kernel", initializer=kernel) + v1.get_variable("bias", initializer=bias)


def linear(folder, after=tf.identity, **weights):
    """An export from `x` to `y`."""
    return graphs.elementwise(folder, lambda x: after(dense(x, **weights)), "float32", 3)


def only_cause(report, kind, *evidence):
    """Asserts that a report fails, for this cause and no other, and gives the cause's text."""
    assert not report.ok, report
    assert {cause.kind for cause in report.causes} == {kind}, report
    text = "\n".join(line for cause in report.causes for line in (cause.summary, *cause.evidence))
    for words in evidence:
        assert words in text, report
    assert "No cause found" not in str(report)
    return text


def clean(report):
    assert report.ok, report
    assert report.differences
    assert not report.causes
    assert str(report).splitlines()[-1].startswith("OK")

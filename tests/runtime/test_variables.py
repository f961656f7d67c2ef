"""Reading a loaded model's variables."""

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export._base.runtime import variables
from estimator_export._base.runtime.model import Model
from support import graphs

v1 = tf.compat.v1
NAMES = [f"v{number}" for number in range(9)]


@pytest.fixture
def model(tmp_path):
    def build():
        x = graphs.placeholder()
        parts = [v1.get_variable(name, initializer=[float(name[1])] * 10) for name in NAMES]
        unset = v1.get_variable("unset", [], collections=["none"])
        return {"x": x}, {"y": x + tf.reduce_sum(parts) + unset}

    return Model(graphs.save(tmp_path, build))


def test_small_variables_share_a_call_up_to_a_limit(model, monkeypatch):
    sizes, run = [], model.engine.run
    monkeypatch.setattr(model.engine, "run", lambda feeds, fetches: sizes.append(len(fetches)) or run(feeds, fetches))
    monkeypatch.setattr(variables, "_VALUES_AT_ONCE", 45)
    np.testing.assert_equal(dict(variables.loaded(model, NAMES)), {name: [float(name[1])] * 10 for name in NAMES})
    assert sizes == [4, 4, 1]


def test_a_variable_without_a_value_spoils_no_other(model):
    names = [*NAMES[:4], "unset", *NAMES[4:]]
    assert list(dict(variables.loaded(model, names, skip_faults=True))) == NAMES
    with pytest.raises(ee.Error, match="unset"):
        dict(variables.loaded(model, names))

import copy
import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimator_export.errors import ConfigError
from estimator_export.legacy.contrib.hparams import HParams


def defaults():
    return HParams(rate=0.1, steps=5, layers=[8], name="a", on=True, free=None)


def test_text_is_parsed_by_each_values_type():
    hparams = defaults().parse("rate=1, steps=-2,layers=[3, 4 5],name=,on=false")
    assert hparams.values() == {"rate": 1.0, "steps": -2, "layers": [3, 4, 5], "name": "", "on": False, "free": None}
    assert type(hparams.rate) is float


@given(st.floats(allow_nan=False), st.integers(), st.lists(st.integers()), st.text("ab =/.-"), st.booleans())
def test_values_survive_text_json_and_copies(rate, steps, layers, name, on):
    hparams = defaults().override_from_dict(
        {"rate": rate, "steps": steps, "layers": layers, "name": f"x{name}", "on": on}
    )
    hparams.del_hparam("free")
    for other in (defaults().parse(str(hparams)), defaults().parse_json(hparams.to_json())):
        assert other.values() == {**hparams.values(), "free": None}
    assert repr(pickle.loads(pickle.dumps(hparams))) == repr(copy.deepcopy(hparams)) == repr(hparams)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rate=2,size=1", "no hyperparameter 'size'"),
        ("steps=1.5", "'steps' must be of type int"),
        ("on=yes", "'on' must be of type bool"),
        ("layers=3", r"list\[int\]"),
        ("steps=[3]", "must be of type int"),
        ("rate=1,rate=2", "given twice"),
        ("rate", "must be name=value"),
    ],
)
def test_bad_text_is_refused(text, message):
    hparams = defaults()
    with pytest.raises(ConfigError, match=message):
        hparams.parse(text)
    assert hparams.values() == defaults().values()


@pytest.mark.parametrize(("name", "value"), [("steps", 1.5), ("steps", True), ("on", 1), ("name", 3), ("rate", "1")])
def test_a_value_of_another_type_is_refused(name, value):
    with pytest.raises(ConfigError, match=name):
        defaults().set_hparam(name, value)


def test_adding_and_reading():
    hparams = defaults()
    hparams.add_hparam("extra", 1)
    hparams.set_hparam("free", "anything")
    hparams.steps = 9
    assert ("extra" in hparams, hparams.get("steps"), hparams.get("absent", 3), hparams.free) == (
        True,
        9,
        3,
        "anything",
    )
    for name in ("steps", "values"):
        with pytest.raises(ConfigError, match="taken"):
            hparams.add_hparam(name, 1)

"""Every canned model and head against the real one: live on TensorFlow 2.15, and as recorded from it everywhere."""

import json

import pytest

from estimator_export import estimator
from support import canned

# Between them, these use every network, every head and both kinds of metric and optimizer.
QUICK = {
    "v1-LinearClassifier",
    "v1-DNNClassifier",
    "v1-DNNLinearCombinedRegressor",
    "v1-LinearRegressor-1x-columns",
    "v2-BaselineEstimator-poisson",
    "v2-DNNLinearCombinedClassifier",
    "v2-LinearEstimator-logistic",
    "v2-LinearEstimator-multi-label-names",
    "v2-model_fn-multi",
}
# Variations on a class that another case covers.
VARIATIONS = ("-only", "-shared-embedding", "-partitioned", "Regressor-1x-columns", "Estimator-multi", "-binary")


def cases(in_default_suite):
    return [pytest.param(case, marks=() if in_default_suite(case.name) else pytest.mark.long) for case in canned.CASES]


@pytest.fixture(scope="module")
def recorded():
    return json.loads(canned.RECORDED.read_text(encoding="utf-8"))


@pytest.mark.parametrize("case", cases(QUICK.__contains__), ids=str)
def test_results_are_those_recorded_from_the_real_one(case, recorded):
    assert canned.differences(canned.condensed(canned.observed_here(case.name)), recorded[case.name]) == []


@pytest.mark.oracle
@pytest.mark.parametrize("case", cases(lambda name: not name.endswith(VARIATIONS)), ids=str)
def test_results_are_the_real_ones(case, recorded):
    real = canned.observe(case, canned.real())
    assert canned.differences(canned.observed_here(case.name), real) == []
    assert canned.differences(recorded[case.name], canned.condensed(real)) == []


def test_the_catalogue_holds_every_canned_class():
    names = [name for name in estimator.__all__ if name.endswith(("Classifier", "Regressor", "Estimator"))]
    wanted = {(version, name) for version in ("v1", "v2") for name in names if "Estimator" not in name[:9]}
    assert len(wanted) == 24
    assert wanted <= {tuple(case.name.split("-")[:2]) for case in canned.CASES}
    assert QUICK.issubset(case.name for case in canned.CASES)

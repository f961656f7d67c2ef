"""`help()` is enough to start: each public name gives its arguments, its result and an example, and the example runs.

An example runs in an empty folder, with only `ee` and `tf` defined. `...` in its output stands for any text.
"""

import doctest
import inspect
import re
import sys

import keras
import pytest
import tensorflow as tf

import estimator_export as ee
from support import surface
from support.commands import run

METHODS = {
    "Image.decode": ee.Image.decode,
    "Predictor.predict": ee.Predictor.predict,
    "estimator.Estimator.train": ee.estimator.Estimator.train,
    "estimator.Estimator.evaluate": ee.estimator.Estimator.evaluate,
    "estimator.Estimator.predict": ee.estimator.Estimator.predict,
    "estimator.Estimator.export_saved_model": ee.estimator.Estimator.export_saved_model,
}
PUBLIC = surface.functions_and_classes() | METHODS
NEED_KERAS_3 = {"load_checkpoint", "to_keras"}


def cases():
    """A 1.x canned model's example is made from its twin's, so it can wait for the long run."""
    for path, value in PUBLIC.items():
        if value.__module__.endswith("._canned.v1"):
            yield pytest.param(path, marks=pytest.mark.long)
        elif path != "install":
            yield path


def has_our_constructor(cls):
    ours = [base for base in cls.__mro__ if base.__module__.startswith("estimator_export")]
    return any(vars(base).keys() & {"__init__", "__new__"} for base in ours)


def undocumented(value):
    """The arguments that have no entry in the docstring, and that no other entry names."""
    if inspect.isclass(value) and not has_our_constructor(value):
        return []
    entries = "".join(re.findall(r"^(?:Args|Attributes):\n((?: .*\n?)+)", inspect.getdoc(value), re.MULTILINE))
    names = [name for name in inspect.signature(value).parameters if name != "self"]
    return [name for name in names if not re.search(rf"^    \**{name}:|`{name}`", entries, re.MULTILINE)]


@pytest.mark.parametrize("path", PUBLIC)
def test_the_docstring_has_the_arguments_the_result_and_an_example(path):
    value = PUBLIC[path]
    assert undocumented(value) == []
    if inspect.isfunction(value) and inspect.signature(value).return_annotation is not None:
        assert re.search(r"^ *(Returns|Yields):$", value.__doc__, re.MULTILINE)
    assert doctest.DocTestParser().get_examples(value.__doc__)


def test_an_argument_that_only_the_example_uses_is_undocumented():
    def scale(values, factor, offset):
        """Scales.

        Args:
            values: numbers, like `offset`.

        Examples:
            >>> scale([1], factor=2, offset=0)  # `factor`
        """

    assert undocumented(scale) == ["factor"]


@pytest.mark.parametrize("path", list(cases()))
def test_the_example_prints_what_it_shows(path, tmp_path, monkeypatch):
    if path in NEED_KERAS_3 and keras.__version__.startswith("2."):
        pytest.skip("needs Keras 3")
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(PUBLIC[path].__doc__, {"ee": ee, "tf": tf}, path, None, 0)
    report = []
    result = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(example, out=report.append)
    assert not result.failed, "".join(report)


def test_the_example_of_install_runs_before_tensorflow_is_imported(tmp_path):
    (tmp_path / "example.txt").write_text(f">>> import estimator_export as ee\n\n{ee.install.__doc__}")
    assert "Test passed." in run(sys.executable, "-m", "doctest", "-v", "example.txt", cwd=tmp_path).stdout


def test_a_1x_canned_model_says_how_it_differs():
    dnn, with_head = ee.estimator.v1.DNNClassifier.__doc__, ee.estimator.v1.LinearEstimator.__doc__
    assert all(words in dnn for words in ["sum over the batch", "0.05", "ee.estimator.v1.DNNClassifier("])
    assert "tf.compat.v1.train" in with_head
    assert not any(words in with_head for words in ["sum over the batch", "0.05"])

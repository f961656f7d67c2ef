import gc
import io
import pickle
import weakref

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

import estimator_export as ee
from estimator_export._base.runtime.isolation import isolate
from estimator_export.errors import Instance, located
from support import graphs


@given(st.lists(st.integers(-1, 3), min_size=1, max_size=200), st.booleans())
def test_each_item_gets_its_result_or_fails_alone(items, names_the_culprit):
    sizes = []

    def run(batch):
        sizes.append(len(batch))
        if -1 in batch:
            raise ee.RequestError(Instance(batch.index(-1)) if names_the_culprit else "Something", " is negative.")
        return [item * 2 for item in batch]

    answers = []
    for _, outcome in isolate(items, run):
        answers += [None] if isinstance(outcome, Exception) else outcome
    assert answers == [None if item < 0 else item * 2 for item in items]
    assert sum(sizes) <= len(items) * (len(items).bit_length() + 2)


def test_an_error_carries_the_index_in_the_callers_list(tmp_path):
    folder = graphs.elementwise(tmp_path, lambda x: tf.debugging.check_numerics(tf.sqrt(x), "root"), "float32")
    for bad in (-1.0, "text"):
        with pytest.raises(ee.RequestError, match=r"^instances\[2\]") as raised:
            ee.Predictor(folder).predict([1.0, 4.0, bad, 9.0])
        assert raised.value.index == pickle.loads(pickle.dumps(raised.value)).index == 2


def test_text_that_looks_like_an_index_stays_text():
    with pytest.raises(ee.RequestError) as raised, located(["a.jsonl, line 7"].__getitem__):
        raise ee.RequestError(Instance(0), " has no input 'instances[0]'.")
    assert str(raised.value) == "a.jsonl, line 7 has no input 'instances[0]'."
    assert ee.RequestError("There is no input 'instances[3]'.").index is None


def test_a_failed_batch_is_freed_without_the_garbage_collector():
    def run(batch):
        raise ee.RequestError("Wrong.")

    items = [io.BytesIO() for _ in range(3)]
    held = list(map(weakref.ref, items))
    gc.disable()
    try:
        assert len(list(isolate(items, run))) == 3
        del items
        assert [one() for one in held] == [None] * 3
    finally:
        gc.enable()

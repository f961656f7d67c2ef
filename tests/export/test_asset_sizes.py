"""An export knows the sizes of its assets, so no reader answers from a part of one."""

import os
import shutil
from pathlib import Path

import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator

WORDS = ee.build_serving_input_fn({"word": ee.Tensor((), str)})


def table(path):
    index = tf.lookup.TextFileIndex
    initializer = tf.lookup.TextFileInitializer(str(path), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
    return tf.lookup.StaticHashTable(initializer, -1)


def by_export_model(folder, words):
    ids = table(words)
    return ee.export_model(lambda word: {"id": ids.lookup(word)}, folder / "export", WORDS)


def by_an_estimator_as_text(folder, words):
    def model_fn(features, mode):
        step = tf.compat.v1.train.get_global_step().assign_add(1)
        return estimator.EstimatorSpec(mode, {"id": table(words).lookup(features["word"])}, tf.constant(0.0), step)

    model = estimator.Estimator(model_fn, folder / "run").train(lambda: {"word": tf.constant(["a"])}, steps=1)
    return os.fsdecode(model.export_saved_model(folder / "export", WORDS, as_text=True))


@pytest.mark.parametrize("export", [by_export_model, by_an_estimator_as_text])
def test_an_asset_that_is_cut_short_is_refused(tmp_path, export):
    (tmp_path / "words.txt").write_text("a\nb\nc\n")
    folder = Path(export(tmp_path, tmp_path / "words.txt"))
    assert ee.Predictor(folder).predict(["c"]) == [{"id": 2}]
    assert tf.saved_model.load(str(folder)).signatures["serving_default"](word=tf.constant(["c"]))["id"] == 2
    shutil.rmtree(folder / "assets.extra", ignore_errors=True)  # A copy may not have reached it.
    (folder / "assets/words.txt").write_text("a\nb\n")
    with pytest.raises(ee.ModelError, match=r"assets/words\.txt is cut short\. It has 4 of its 6 bytes"):
        ee.Predictor(folder)
    with pytest.raises(ee.ModelError, match="is cut short"):
        ee.export_model(folder, tmp_path / "copy")

import numpy as np
import pytest
import tensorflow as tf

from estimator_export import estimator
from support.regression import forever, make, once, serving_input_fn

v1 = tf.compat.v1


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return make(tmp_path_factory.mktemp("source")).train(forever, steps=10)


def test_a_folder_a_checkpoint_or_a_saved_model_can_be_the_source(source, tmp_path):
    expected = source.evaluate(once)["loss"]
    for path in (source.model_dir, source.latest_checkpoint(), source.export_saved_model(tmp_path, serving_input_fn)):
        metrics = make(tmp_path / "new", warm_start_from=path).evaluate(once)
        assert (metrics["loss"], metrics["global_step"]) == (expected, 0)
    with pytest.raises(ValueError, match="Cannot warm-start from"):
        make(tmp_path / "new", warm_start_from=tmp_path / "nothing").evaluate(once)


def test_only_the_chosen_variables_start_warm_and_only_once(source, tmp_path):
    model = make(tmp_path, warm_start_from=estimator.WarmStartSettings(source.model_dir, "hid.*")).train(once, steps=1)
    first = tf.train.load_checkpoint(str(tmp_path / "model.ckpt-0"))
    np.testing.assert_array_equal(first.get_tensor("hidden"), source.get_variable_value("hidden"))
    assert not np.allclose(first.get_tensor("top"), source.get_variable_value("top"))
    make(tmp_path, warm_start_from=tmp_path / "long-gone").train(once, steps=1)
    assert model.get_variable_value("global_step") == 2


def test_rows_follow_their_words_into_a_new_vocabulary(source, tmp_path):
    (tmp_path / "old").write_text("a\nb\nc\n")
    (tmp_path / "new").write_text("c\nz\na\n")
    info = estimator.VocabInfo(str(tmp_path / "new"), 3, 0, str(tmp_path / "old"))
    settings = estimator.WarmStartSettings(source.model_dir, None, {"hidden": info})
    model = make(tmp_path / "model", warm_start_from=settings).train(lambda: once().take(0))
    a, _, c = source.get_variable_value("hidden")
    np.testing.assert_array_equal(model.get_variable_value("hidden"), [c, np.zeros(4), a])

"""No file from outside a model's folder gets into its export, unless the user allows it."""

from pathlib import Path

import h5py
import pytest
import tensorflow as tf
import tf_keras

import estimator_export as ee
from estimator_export._base.models.sources import reading
from estimator_export._base.wire.protos import UnparsedSavedModel
from support.commands import invoke

v1 = tf.compat.v1
WORDS = "first\nsecond\n"


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old").mkdir()
    Path("words.txt").write_text(WORDS)


def table(path):
    return tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(path, tf.string, -2, tf.int64, -1), -1)


def frozen(path):
    with tf.Graph().as_default() as graph:
        tf.identity(table(path).lookup(v1.placeholder(tf.string, [None], "word")), "id")
    return tf.io.write_graph(graph, "old", "net.pb", as_text=False)


def saved(*, as_asset=True):
    with tf.Graph().as_default() as graph, v1.Session() as session:
        word = v1.placeholder(tf.string, [None])
        ids = table(str(Path("words.txt").resolve())).lookup(word)
        if not as_asset:
            graph.clear_collection(v1.GraphKeys.ASSET_FILEPATHS)
        v1.saved_model.simple_save(session, "old", {"word": word}, {"id": ids}, v1.tables_initializer())
    return "old"


def saved_object():
    module = tf.Module()
    module.table = table("words.txt")
    module.__call__ = tf.function(lambda word: {"id": module.table[word]}, [tf.TensorSpec([None], tf.string)])
    tf.saved_model.save(module, "old", signatures={})
    return "old"


def linked(model, link, target="words.txt"):
    Path(link).unlink(missing_ok=True)
    Path(link).symlink_to(Path(target).resolve())
    return model


def linked_extra():
    Path("elsewhere").mkdir()
    Path("elsewhere/notes.txt").write_text(WORDS)
    return linked(saved(), "old/assets.extra", "elsewhere")


def keras_file():
    word = tf_keras.Input((), dtype="string", name="word")
    tf_keras.Model(word, tf_keras.layers.StringLookup(num_oov_indices=0, vocabulary="words.txt", name="id")(word)).save(
        "old/net.keras"
    )
    return "old/net.keras"


ROUTES = {
    "absolute path": lambda: frozen(str(Path("words.txt").resolve())),
    "dots": lambda: frozen("../words.txt"),
    "link beside": lambda: linked(frozen("gone/words.txt"), "old/words.txt"),
    "no asset": lambda: saved(as_asset=False),
    "linked asset": lambda: linked(saved(), "old/assets/words.txt"),
    "linked asset at a URI": lambda: linked(Path(saved()).resolve().as_uri(), "old/assets/words.txt"),
    "linked asset of an object": lambda: linked(saved_object(), "old/assets/words.txt"),
    "linked assets.extra": linked_extra,
    "Keras vocabulary": keras_file,
}


@pytest.mark.parametrize("route", ROUTES)
def test_an_outside_file_is_copied_only_with_the_flag(route):
    model = ROUTES[route]()
    done = invoke("export", model, "new")
    assert done.exit_code == 1
    assert "--allow-outside-files" in done.stderr
    assert not list(Path().glob("new/*"))
    done = invoke("export", model, "new", "--allow-outside-files")
    assert done.exit_code == 0, done.stderr
    Path("words.txt").unlink()
    assert ee.Predictor("new").predict(["second"]) == [{"id": 1}]


def test_a_file_in_the_models_folder_needs_no_flag():
    Path("old/lists").mkdir()
    Path("words.txt").rename("old/lists/words.txt")
    assert ee.Predictor(ee.export_model(frozen("lists/words.txt"), "new")).predict(["second"]) == [{"id": 1}]


@pytest.mark.parametrize("save", [saved, saved_object])
def test_an_assets_name_cannot_lead_out_of_the_folder(save):
    (meta_graph,) = reading.meta_graphs(Path(save()))
    parts = [meta_graph.SerializeToString().replace(b"words.txt", b"../../w.x")]
    Path("words.txt").rename("w.x")
    Path("old/saved_model.pb").write_bytes(
        UnparsedSavedModel(saved_model_schema_version=1, meta_graphs=parts).SerializeToString()
    )
    with pytest.raises(ee.ExportError, match="outside its assets folder"):
        ee.export_model("old", "new")


def test_weights_are_not_taken_from_another_file():
    tf_keras.Sequential([tf_keras.Input((1,)), tf_keras.layers.Dense(1, name="d")]).save("old/net.h5")
    with h5py.File("old/net.h5", "r+") as file:
        del file["model_weights/d/d/bias:0"]
        file.create_dataset("model_weights/d/d/bias:0", (1,), "f4", external=[("words.txt", 0, 4)])
    with pytest.raises(ee.ModelError, match="weights from other files"):
        ee.export_model("old/net.h5", "new")

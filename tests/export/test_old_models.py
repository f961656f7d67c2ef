"""Frozen graphs, checkpoints, TF Hub modules and faulty SavedModels, through `export`, `inspect` and `verify`."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export._base.files import uris
from estimator_export._base.models.sources import state
from estimator_export._base.runtime import locate
from estimator_export._base.wire import binary
from support import commands, graphs, old_models
from support.commands import invoke
from support.old_models import FILES, FORMS, PIXELS, SCORES, checkpoint, freeze, v1

pytestmark = pytest.mark.usefixtures("in_tmp_path")
each_form = pytest.mark.parametrize("form", FORMS, ids=lambda form: form.__name__)


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("old").mkdir()


def ok(*args, **options):
    result = invoke(*args, **options)
    assert result.exit_code == 0, result.stdout + result.stderr
    return result.stdout


def refused(*args):
    result = invoke(*args)
    assert result.exit_code == 1, result.stdout
    assert "--verbosity debug" not in result.stderr
    assert not list(Path().glob("new/*"))
    return result.stderr


def answers(folder, *instances):
    return ee.Predictor(folder).predict(instances)


def trainable(folder):
    loaded = tf.saved_model.load(str(folder))
    return loaded.signatures["serving_default"].trainable_variables


@each_form
def test_each_form_is_exported_inspected_and_verified(form):
    model, *flags = form(Path("old"))
    folder = ok("export", model, "new", *flags).strip()
    rows = (PIXELS / 255).tolist()
    np.testing.assert_allclose([row["scores"] for row in answers("new", *rows)], SCORES, atol=1e-5)
    assert bool(trainable(folder)) == (form not in FORMS[:3])
    shown = json.loads(ok("inspect", model, *flags, "--format=json"))
    assert list(shown["signatures"]["serving_default"]["outputs"]) == ["scores"]
    ok("verify", model, "new", *flags, "--json-request=-", stdin=json.dumps({"instances": rows}))


@pytest.mark.long
@each_form
def test_the_real_gcloud_answers_a_b64_request_for_each_form(form):
    model, *flags = form(Path("old"))
    folder = ok("export", model, "new", *flags, "--scale=0..1").strip()
    Path("files.jsonl").write_text("".join(json.dumps({"image_bytes": binary.wrap(file)}) + "\n" for file in FILES))
    command = ["ai-platform", "local", "predict", "--framework=tensorflow", "--format=json"]
    reply = json.loads(commands.gcloud(*command, "--model-dir", folder, "--json-instances=files.jsonl").stdout)
    np.testing.assert_allclose([row["scores"] for row in reply["predictions"]], SCORES, atol=1e-5)


def test_a_faulty_saved_model_is_mended_only_as_the_reference():
    old_models.table_never_filled(Path("old"))
    ok("export", "old", "new")
    assert "export old/1 NEW_DIR" in commands.inspected("old")
    assert not ee.verify("new", "old", instances=PIXELS / 255).ok
    Path("old/words.txt").unlink()
    assert answers("new", PIXELS[0] / 255)[0]["scores"] == pytest.approx(SCORES[0], abs=1e-5)
    with pytest.raises(ee.ModelError, match="words.txt, which does not exist"):
        ee.export_model("old", "other")


def doubling(factor=2.0):
    x = v1.placeholder(tf.float32, [None], name="x")
    return tf.identity(x * v1.get_variable("w", initializer=factor), name="y")


@pytest.mark.parametrize("end", ["", "/checkpoint", "/m-10", "/m-10.meta", "/m-10.index", "/m-10.data-00000-of-00001"])
@pytest.mark.parametrize("is_uri", [False, True])
def test_a_checkpoint_goes_by_any_of_its_names_after_it_has_moved(end, is_uri):
    checkpoint(Path("run/m").resolve(), lambda: doubling(5.0), 9)
    checkpoint(Path("run/m").resolve(), doubling, 10)
    moved = Path("run").rename("moved").resolve()
    shown = ok("inspect", f"file://{moved}{end}" if is_uri else f"moved{end}")
    assert "It is a checkpoint" in shown
    if not end:
        (moved / "checkpoint").unlink()
        assert answers(ee.export_model(moved.as_uri() if is_uri else moved, "new"), 1) == [{"y": 2}]


@pytest.mark.parametrize("listed", ["best/m", "./best/m", "{here}/old/best/m", "../old/best/m"])
def test_a_state_file_may_name_a_checkpoint_in_a_subfolder(listed):
    checkpoint("old/m", lambda: doubling(5.0))
    checkpoint("old/best/m", doubling)
    Path("old/checkpoint").write_text(f'model_checkpoint_path: "{listed.format(here=Path.cwd())}"')
    assert answers(ee.export_model("old", "new"), 1) == [{"y": 2}]
    assert ee.estimator.Estimator(lambda features: None, "old").get_variable_value("w") == 2


@pytest.mark.parametrize("listed", ["/gone/best/m", r"C:\\caf\303\251\\best\\m"])
def test_a_moved_checkpoint_is_not_guessed_among_namesakes(listed):
    checkpoint("old/best/m", doubling)
    Path("old/checkpoint").write_text(f'model_checkpoint_path: "{listed}"')
    assert answers(ee.export_model("old", "new"), 1) == [{"y": 2}]
    checkpoint("other/m", lambda: doubling(5.0))
    for file in Path("other").glob("m.*"):
        shutil.copy(file, "old")
    for use in (
        lambda: ee.export_model("old", "new"),
        ee.estimator.Estimator(lambda features: None, "old").latest_checkpoint,
    ):
        with pytest.raises(ee.ModelError, match="may be old/best/m or old/m"):
            use()


@pytest.mark.parametrize("is_absolute", [False, True])
def test_two_vocabularies_of_one_name_stay_apart(is_absolute):
    files = {"p": Path("old/vocab.txt"), "q": Path("old/tags/vocab.txt")}
    files["q"].parent.mkdir()
    files["p"].write_text("a\nb\n")
    files["q"].write_text("b\na\n")

    def build():
        word = v1.placeholder(tf.string, [None], name="word")
        v1.get_variable("w", initializer=1.0)
        for name, file in files.items():
            lines = tf.lookup.TextFileInitializer(
                str(file.resolve() if is_absolute else file), tf.string, -2, tf.int64, -1
            )
            tf.identity(tf.lookup.StaticHashTable(lines, -1).lookup(word), name)
        v1.get_default_graph().clear_collection(v1.GraphKeys.ASSET_FILEPATHS)

    checkpoint("old/m", build)
    assert answers(ee.export_model("old", "new", fetches=["p", "q"]), "a") == [{"p": 0, "q": 1}]
    Path("old").rename("moved")
    assert answers(ee.export_model("moved", "new", fetches=["p", "q"]), "a") == [{"p": 0, "q": 1}]
    shutil.rmtree("moved/tags")
    with pytest.raises(ee.ModelError, match="moved/vocab.txt may be either"):
        ee.export_model("moved", "new", fetches=["p", "q"])


def test_numbered_folders_without_an_export_are_no_versions_at_a_uri():
    checkpoint("old/1/m", lambda: doubling(5.0))
    checkpoint("old/m", doubling)
    assert answers(ee.export_model("old", "new"), 1) == [{"y": 2}]
    assert tf.train.load_variable(locate.find_any(Path("old").resolve().as_uri()).prefix, "w") == 2


def test_a_newest_version_without_a_graph_is_refused_at_a_uri_too():
    for folder in ("old/1", "old/2/7"):
        graphs.elementwise(Path(folder), lambda x: x + 1)
    for name in ("old", Path("old").resolve().as_uri()):
        with pytest.raises(ee.ModelError, match="the newest version, holds no saved_model.pb"):
            ee.Predictor(name)


def test_the_graphs_own_saver_says_which_value_is_whose():
    with tf.Graph().as_default(), v1.Session() as session:
        y = doubling()
        table = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
        tf.add(y, table.lookup(tf.constant("bonus")), name="z")
        session.run([v1.global_variables_initializer(), table.insert("bonus", 10.0)])
        saved = {"renamed": v1.global_variables()[0], "table": v1.get_collection(v1.GraphKeys.SAVEABLE_OBJECTS)}
        v1.train.Saver(saved).save(session, "old/m")
    assert answers(ee.export_model("old", "new", fetches="z"), 1) == [{"z": 12}]


def test_named_results_stand_out_among_dead_ends():
    def build():
        y = doubling()
        return tf.identity(y, "z"), [y * factor for factor in range(20)]

    checkpoint("old/m", build)
    assert answers(ee.export_model("old", "new"), 1) == [{"z": 2}]


def test_a_checkpoint_in_the_first_format():
    checkpoint("old/m.ckpt", doubling, write_version=1)
    assert answers(ee.export_model("old/m.ckpt", "new"), 1) == [{"y": 2}]


def normalised(x, is_training):
    """Batch normalisation as TensorFlow 1 built it: 1.x branches, one of which updates a reference variable."""
    mean = v1.get_variable("mean", initializer=[1.0], use_resource=False)
    (x_off, x_on), (_, mean_on) = tf.raw_ops.Switch(data=x, pred=is_training), ref_switch(mean, is_training)
    batch_mean = tf.nn.moments(x_on, [0], name="batch_norm/moments")[0]
    with tf.control_dependencies([tf.raw_ops.AssignSub(ref=mean_on, value=batch_mean)]):
        training = x_on - batch_mean
    return tf.identity(tf.raw_ops.Merge(inputs=[x_off - mean, training]).output, name="y")


def ref_switch(variable, condition):
    return tf.raw_ops.RefSwitch(data=variable.op.outputs[0], pred=condition)


def switched():
    return normalised(v1.placeholder(tf.float32, [None, 1], name="x"), v1.placeholder(tf.bool, name="is_training"))


def printed_command(text):
    return ["new" if word == "NEW_DIR" else word for word in shlex.split(text.strip().splitlines()[-1])[1:]]


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_mode_is_pinned_by_the_command_that_the_error_prints(is_frozen):
    if is_frozen:
        with tf.Graph().as_default() as graph:
            switched()
        graph_def = graph.as_graph_def()
        nodes = {node.name: node for node in graph_def.node}
        nodes["mean"].CopyFrom(nodes[nodes["mean/Assign"].input[1]])  # As TensorFlow 1 froze it.
        nodes["mean"].name = "mean"
        Path("old/net.pb").write_bytes(graph_def.SerializeToString())
    else:
        checkpoint("old/m", switched)
    message = refused("export", "old", "new")
    assert message.endswith("--feed x=x:0 --fetch y=y:0 --set is_training=false\n")
    assert "--set" in refused("export", "old", "new", "--set", "is_training=True")
    ok(*printed_command(message))
    assert answers("new", [3], [5]) == [{"y": [2]}, {"y": [4]}]


@pytest.mark.parametrize(
    "dropout",
    [
        lambda x, noise, p: x * tf.cast(noise < p, tf.float32),
        lambda x, noise, p: x * tf.cast(p > noise, tf.float32),
        lambda x, noise, p: x * tf.cast(noise > p, tf.float32),
        lambda x, noise, p: tf.where(noise < p, tf.zeros_like(x), x),
        lambda x, noise, p: tf.where(noise < p, x, 0.0),
    ],
)
def test_the_advised_value_switches_a_hand_written_dropout_off(dropout):
    def build():
        y = doubling()
        return tf.identity(dropout(y, tf.random.uniform(tf.shape(y)), v1.placeholder(tf.float32, name="p")), "z")

    checkpoint("old/m", build)
    ok(*printed_command(refused("export", "old", "new")))
    assert answers("new", 1, 3) == [{"z": 2}, {"z": 6}]


def test_a_training_graph_lists_its_candidates_and_stays_out_of_training_mode():
    old_models.training_checkpoint(Path("old"))
    message = refused("export", "old", "new")
    assert message.endswith("export old NEW_DIR --feed pixels=pixels:0 --fetch scores=scores:0 --set keep=1\n")
    assert ok("inspect", "old") in message
    assert list(json.loads(ok("inspect", "old", "--format=json"))["candidates"]["switch"]) == ["keep:0"]
    assert "'keep:0'" in refused("export", "old", "new", "--feed=pixels", "--fetch=scores")
    assert "training mode" in refused("export", "old", "new", "--fetch=scores", "--set=keep=0.5")
    assert "Did you mean 'scores'" in refused("export", "old", "new", "--fetch=score")
    assert "no output depends on 'labels:0'" in refused("export", "old", "new", "--fetch=scores", "--feed=labels")
    assert "expected a float32" in refused("export", "old", "new", "--fetch=scores", "--set=keep=all")
    assert "1 output(s)" in refused("export", "old", "new", "--fetch=scores:1", "--set=keep=1")


def test_an_estimators_checkpoint_is_cut_off_its_pipeline():
    def rows():
        return tf.data.Dataset.from_tensor_slices(({"x": [[1.0], [2.0]]}, [0, 1])).batch(2)

    model = ee.estimator.DNNClassifier([2], [tf.feature_column.numeric_column("x")], "old").train(rows)
    ok(*printed_command(refused("export", "old", "new")))
    for row, wanted in zip(answers("new", [1], [2]), model.predict(rows), strict=True):
        ((name, value),) = row.items()
        assert value == pytest.approx(wanted[name.rpartition("/")[2]])


def test_the_logits_are_offered_where_numbers_join_an_embedding():
    def build():
        ids, km, label = (
            v1.placeholder(*spec) for spec in ((tf.int32, [None]), (tf.float32, [None, 1]), (tf.float32,))
        )
        embedded = tf.gather(v1.get_variable("table", [3, 2]), ids)
        tf.identity(embedded, "dead_end")
        logits = tf.matmul(tf.concat([embedded, km], 1), v1.get_variable("kernel", [3, 1]), name="logits")
        v1.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(logits - label))

    checkpoint("old/m", build)
    assert "--fetch logits=logits:0" in ok("inspect", "old")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ExponentialMovingAverage", {"partitioner": v1.fixed_size_partitioner(2)}),
        ("shadow", {}),
        ("shadow", {"use_resource": False}),
    ],
)
def test_a_checkpoint_with_moving_averages_needs_a_choice(name, options):
    with tf.Graph().as_default(), v1.Session() as session:
        w = v1.get_variable("w", [2], initializer=v1.zeros_initializer(), **options)
        tf.multiply(v1.placeholder(tf.float32, [None, 2], "x"), w, "y")
        parts = v1.trainable_variables()
        update = tf.train.ExponentialMovingAverage(0.75, name=name).apply(parts)
        for variable in v1.global_variables():
            session.run(variable.initializer)
        session.run([part.assign(tf.fill(part.shape, 8.0)) for part in parts])
        session.run(update)
        v1.train.Saver().save(session, "old/m")
        v1.train.Saver(parts).save(session, "without/m")
    assert "--no-moving-averages" in refused("export", "old", "new")
    assert "float32" in ok("inspect", "old")
    assert "no moving average" in refused("export", "without", "new", "--moving-averages")
    for flag, wanted in (("--moving-averages", 2), ("--no-moving-averages", 8)):
        assert answers(ok("export", "old", "new", flag).strip(), [1, 1]) == [{"y": [wanted] * 2}]


def test_feeding_an_inner_tensor_cuts_off_an_op_that_no_longer_exists():
    graph_def = freeze(lambda: tf.negative(doubling(), name="z"), "z")
    next(node for node in graph_def.node if node.name == "y").op = "ContribOp"
    Path("net.pb").write_bytes(graph_def.SerializeToString())
    assert "uses the op 'ContribOp'" in refused("export", "net.pb", "new")
    ok("export", "net.pb", "new", "--feed", "y")
    assert answers("new", {"y": 3}) == [{"z": -3}]


def test_inceptions_first_batch_normalisation_is_spelled_out():
    def build():
        v1.placeholder(tf.float32, [None, 1, 1, 1], name="x")
        for name, value in {"m": 1.0, "v": 3.0, "beta": 10.0, "gamma": 4.0}.items():
            tf.constant([value], name=name)

    graph_def = freeze(build, "x", "m", "v", "beta", "gamma")
    graph_def.versions.Clear()
    node = graph_def.node.add(name="y", op="BatchNormWithGlobalNormalization", input=["x", "m", "v", "beta", "gamma"])
    node.attr["T"].type, node.attr["variance_epsilon"].f, node.attr["scale_after_normalization"].b = 1, 1, True
    Path("net.pb").write_bytes(graph_def.SerializeToString())
    assert answers(ee.export_model("net.pb", "new"), [[[5]]]) == [{"y": [[[pytest.approx(18)]]]}]


def test_inputs_of_saved_models_and_of_keras_models_are_pinned():
    import keras

    def build():
        x, w = graphs.placeholder("float32", 2), graphs.placeholder("float32", 2)
        return {key: ({"x": x, "w": w}, {"y": x * w * sign}) for key, sign in (("serving_default", 1), ("other", -1))}

    ok("export", graphs.save("old/1", build), "new", "--set", "w=[2, 3]")
    assert ee.Predictor("new", "other").predict([[1, 1], [2, 2]]) == [{"y": [-2, -3]}, {"y": [-4, -6]}]
    x, w = keras.Input((2,), name="x"), keras.Input((2,), name="w")
    model = keras.Model([x, w], {"y": x * w})
    assert answers(ee.export_model(model, "keras", constants={"w": 2}), [1, 3]) == [{"y": [2, 6]}]
    with pytest.raises(ee.ConfigError, match="output_layer"):
        ee.export_model(model, "keras", fetches=["y"])


def test_the_advice_to_pin_a_switch_works_on_a_tensorflow_2_export():
    module = tf.Module()
    specs = [tf.TensorSpec([None, 2], name="x"), tf.TensorSpec((), tf.bool, "phase_train")]
    module.call = tf.function(lambda x, on: {"y": tf.cond(on, lambda: tf.nn.dropout(x, 0.5), lambda: x)}, specs)
    tf.saved_model.save(module, "old/1", signatures=module.call)
    assert "--set phase_train=false" in commands.inspected("old")
    ok("export", "old", "new", "--set", "phase_train=false")
    assert answers("new", [1, 2], [3, 4]) == [{"y": [1, 2]}, {"y": [3, 4]}]
    assert not commands.inspected("new")


def test_an_object_that_was_traced_for_two_kinds_of_input_needs_a_choice():
    module = tf.Module()
    module.__call__ = tf.function(lambda x: [x + x, x], autograph=False)
    for dtype in (tf.float32, tf.string):
        module.__call__.get_concrete_function(tf.TensorSpec([None], dtype))
    tf.saved_model.save(module, "old", signatures={})
    assert "'call_0', 'call_1'" in refused("export", "old", "new")
    shown = json.loads(ok("inspect", "old", "--format=json"))["signatures"]
    key = next(key for key, found in shown.items() if found["inputs"]["x"]["dtype"] == "string")
    assert answers(ee.export_model("old", "new", signature_name=key), "a") == [{"output_0": "aa", "output_1": "a"}]


def save_object(call, *traces):
    module = tf.Module()
    module.__call__ = tf.function(call, autograph=False)
    for trace in traces:
        module.__call__.get_concrete_function(tf.TensorSpec([None]), **trace)
    tf.saved_model.save(module, "old", signatures={})


def test_an_objects_arguments_keep_their_defaults():
    def call(x, factor=3.0, *, negate=False, training=True):
        return {"y": x * factor * (-1 if negate else 1) + training}

    values = [(True, False), (False, True), (False, False)]
    save_object(call, *({"factor": tf.TensorSpec(()), "negate": a, "training": b} for a, b in values))
    assert answers(ee.export_model("old", "new"), {"x": 2}) == [{"y": 6}]


def test_an_objects_tensors_of_one_key_stay_apart():
    part = {"v": tf.TensorSpec([None])}
    root = tf.Module()
    root.__call__ = tf.function(lambda x: 2 * x["query"]["v"] - x["doc"]["v"], [{"query": part, "doc": part}])
    tf.saved_model.save(root, "old", signatures={})
    [reply] = answers(ee.export_model("old", "new"), {"x_query_v": 3, "x_doc_v": 1})
    assert list(reply.values()) == [5]


def test_an_objects_flag_is_never_guessed():
    save_object(lambda x, power=1: {"y": x**power}, {"power": 2})
    assert "power=2" in refused("export", "old", "new")
    save_object(lambda x, power: {"y": x**power}, {"power": 2}, {"power": 3})
    assert "_power_3" in refused("export", "old", "new")


def test_a_saved_model_in_text_is_cut():
    with tf.Graph().as_default(), v1.Session() as session:
        tf.negative(doubling(), name="z")
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder("old/1")
        builder.add_meta_graph_and_variables(session, ["serve"])
        builder.save(as_text=True)
    assert answers(ee.export_model("old", "new", fetches={"twice": "y"}), 2) == [{"twice": 4}]


def test_a_large_frozen_graph_keeps_its_weights_out_of_the_graph(monkeypatch):
    monkeypatch.setattr(state, "_LARGE_GRAPH", 1)
    monkeypatch.setattr(state, "_LARGE_CONSTANT", 100)
    folder = ee.export_model(*old_models.frozen(Path("old")), "new")
    assert old_models.KERNEL.tobytes() not in Path(folder, "saved_model.pb").read_bytes()
    np.testing.assert_allclose([row["scores"] for row in answers(folder, *PIXELS / 255)], SCORES, atol=1e-5)
    assert not trainable(folder)


def test_variables_stay_trainable_through_two_exports():
    def build():
        frozen = v1.get_variable("frozen", initializer=3.0, trainable=False)
        return {"x": (y := doubling()).graph.get_tensor_by_name("x:0")}, {"y": y * frozen}

    folder = ee.export_model(ee.export_model(graphs.save("old/1", build), "once"), "twice")
    signature = (loaded := tf.saved_model.load(folder)).signatures["serving_default"]
    with tf.GradientTape() as tape:
        y = signature(x=tf.constant([5.0]))["y"]
    assert [float(gradient) for gradient in tape.gradient(y, signature.trainable_variables)] == [15]
    assert len(loaded.weights) == 2


@pytest.mark.parametrize("content", [None, b"", b"<html>", b"\x89PNG\r\n\x1a\n\0\0", b"node { name: "], ids=repr)
@pytest.mark.parametrize(
    ("form", "file"),
    [
        (old_models.frozen, "net.pb"),
        (old_models.frozen_text, "net.PBTXT"),
        (old_models.training_checkpoint, "model.ckpt-5.meta"),
        (old_models.training_checkpoint, "model.ckpt-5.index"),
        (old_models.training_checkpoint, "model.ckpt-5.data-00000-of-00001"),
        (old_models.hub_module, "saved_model.pb"),
        (old_models.hub_module, "variables/variables.index"),
        (old_models.hub_object, "variables/variables.data-00000-of-00001"),
    ],
    ids=lambda value: getattr(value, "__name__", value),
)
def test_a_damaged_or_unrelated_file_gets_a_short_error(form, file, content):
    model, *flags = form(Path("old"))
    whole = Path("old", file).read_bytes()
    Path("old", file).write_bytes(whole[: len(whole) // 4] if content is None else content)
    message = refused("export", model, "new", *flags)
    assert len(message) < 450
    assert "estimator-export-" not in message  # A scratch folder.


def test_half_a_model_says_what_is_missing():
    checkpoint("old/m", doubling)
    assert "export MODEL NEW_DIR" in refused("local", "predict", "--model-dir=old", "--images", "x")
    shutil.move("old/m.meta", "alone.meta")
    assert "no m.meta" in refused("export", "old", "new")
    assert "alone.index" in refused("export", "alone.meta", "new")
    with tf.Graph().as_default() as graph:
        doubling()
    tf.io.write_graph(graph, ".", "graph.pbtxt")
    assert "without its weights" in refused("export", "graph.pbtxt", "new")


def test_models_labels_and_instances_at_a_uri():
    (model,) = old_models.frozen(Path("old"))
    base = f"ram://{Path.cwd().name}"
    tf.io.gfile.copy(str(model), f"{base}/net.pb")
    tf.io.write_file(f"{base}/labels.txt", "cat\ndog\n")
    tf.io.write_file(f"{base}/rows.jsonl", json.dumps((PIXELS[0] / 255).tolist()))
    instances = ["--json-instances", f"{base}/rows.jsonl"]
    ok("export", f"{base}/net.pb", "new", "--labels-file", f"{base}/labels.txt", *instances)
    assert ok("local", "predict", "--model-dir=new", *instances).split()[:2] == ["CAT", "DOG"]


def test_a_missing_file_a_refused_one_and_an_unknown_scheme_differ():
    assert "does not exist" in refused("export", Path("absent.pb").resolve().as_uri(), "new")
    assert "no file system for the scheme 'nowhere'" in refused("export", "nowhere://bucket/net.pb", "new")
    assert "no file system" in refused("export", "old", "new", "--labels-file=nowhere://bucket/labels.txt")
    with pytest.raises(PermissionError, match="Access is denied"), uris.file_system("file:///net.pb"):
        raise tf.errors.PermissionDeniedError(None, None, "403")

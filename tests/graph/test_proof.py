"""Which whole models are proved to have independent rows, and which must never be."""

import os
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export import estimator
from estimator_export._base import tf_private
from estimator_export._base.graph.description import Description
from estimator_export._base.graph.graph import Graph
from estimator_export._base.graph.independence.proof import prove
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire.signature import Signature, TensorInfo
from support import faults

v1, columns = tf.compat.v1, tf.feature_column


def proof_of(function, dtype="float32", shape=(None, 4), *, old_control_flow=False):
    if old_control_flow:
        v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            x = v1.placeholder(dtype, shape)
            y = tf.identity(function(x))
    finally:
        v1.enable_control_flow_v2()
    infos = [
        {name: TensorInfo(tensor.name, tensor.dtype.name, size)}
        for name, tensor, size in [("x", x, shape), ("y", y, None)]
    ]
    return prove(Graph(graph.as_graph_def()), Signature("serving_default", *infos))


def proofs(folder):
    description = Description(Path(os.fsdecode(folder)))
    return {key: prove(description.graph, signature) for key, signature in description.signatures.items()}


both_control_flows = pytest.mark.parametrize("old", [False, True], ids=["2.x", "1.x"])


@both_control_flows
@pytest.mark.parametrize("decode", [tf.io.decode_jpeg, tf.io.decode_image])
def test_the_hand_written_recipe_is_proved(old, decode):
    def one(file):
        pixels = tf.image.convert_image_dtype(decode(file, 3), tf.float32)
        pixels.set_shape([None, None, 3])
        return tf.image.resize(pixels, (8, 8))

    def model(files):
        return tf.reshape(tf.map_fn(one, files, fn_output_signature=tf.float32), [-1, 8 * 8 * 3]) @ tf.ones([192, 2])

    assert proof_of(model, "string", (None,), old_control_flow=old).obstacle is None


def checked(condition):
    def model(x):
        with tf.control_dependencies([tf.debugging.Assert(condition(x), [x])]):
            return tf.identity(x)

    return model


def with_false_shape(x):
    column = tf.transpose(x)
    column.set_shape([4, 1])
    return tf.transpose(tf.nn.softmax(column))


def posing_as_the_decoder(x):
    mixed = tf.identity(tf.function(lambda x: x - tf.reduce_mean(x, 0))(x), "pixels")
    tf_private.annotate(mixed.op, "_estimator_export_image", '{"version": 1, "options": {}}')
    return mixed


def with_a_stray_write(x):
    seen = v1.Variable(0.0, use_resource=True)
    return tf.function(lambda: (seen.assign(tf.reduce_sum(x)), x * 2)[1])()


DEPENDENT = {
    "one rare value": (
        lambda x: x + tf.reduce_max(tf.cast(tf.equal(x, 1234.5), "float32")),
        "(Max), which works across",
    ),
    "a rare branch": (
        lambda x: tf.cond(tf.reduce_any(tf.equal(x, 1234.5)), lambda: -x, lambda: x),
        "for the whole batch",
    ),
    "the batch's size": (lambda x: x / tf.cast(tf.shape(x)[0], "float32"), "(Cast), which uses the batch's size"),
    "its place": (lambda x: x + tf.cast(tf.range(tf.shape(x)[0]), "float32")[:, None], "(Cast)"),
    "a weight for each place": (lambda x: x * tf.ones([3, 4]), "(Mul), which works across"),
    "a squeezed batch": (tf.squeeze, "(Squeeze)"),
    "a reshape within an instance": (lambda x: tf.reshape(x, [-1, 8]), "within an instance"),
    "more rows": (lambda x: tf.reshape(x, [-1, 2]), "does not have one row for each instance"),
    "a constant": (lambda x: tf.ones([3]), "does not have one row for each instance"),
    "a scan": (lambda x: tf.scan(tf.add, x), "stops at node"),
    "a check that one instance passes for all": (checked(lambda x: tf.reduce_any(x > 0)), "because of another"),
    "a check of the batch's size": (checked(lambda x: tf.shape(x)[0] > 1), "batch's size"),
    "a false static shape": (with_false_shape, "(Softmax)"),
    "a false annotation": (posing_as_the_decoder, "(Mean)"),
    "a write that no output reads": (with_a_stray_write, "(AssignVariableOp)"),
    "files": (lambda x: tf.map_fn(tf.io.read_file, tf.as_string(x[:, 0])), "(ReadFile)"),
}


@both_control_flows
@pytest.mark.parametrize("name", DEPENDENT)
def test_what_stops_the_proof_is_named(name, old):
    function, words = DEPENDENT[name]
    proof = proof_of(function, old_control_flow=old)
    assert not proof.holds
    assert words in str(proof)


@both_control_flows
def test_a_check_of_every_row_and_a_training_branch_that_is_off_are_proved(old):
    assert proof_of(checked(lambda x: tf.reduce_all(x > 0)), old_control_flow=old).obstacle is None
    assert proof_of(lambda x: faults.switched(x, False), old_control_flow=old).obstacle is None
    assert not proof_of(lambda x: faults.switched(x, True), old_control_flow=old).holds


MIXING = [case for case in faults.FAULTY if case.kind == "training mode"] + faults.SUBTLE + faults.SAMPLING


@pytest.mark.parametrize("case", MIXING, ids=str)
def test_no_dependent_model_of_the_catalogue_is_proved(case):
    assert not proof_of(case.function).holds


@pytest.mark.parametrize("parse", [tf.io.parse_example, v1.io.parse_example])
def test_padding_is_not_proved(parse):
    def words(records):
        return faults.bag_of_words(parse(records, {"x": tf.io.VarLenFeature(tf.string)})["x"], masked=False)

    def numbers(records):
        return parse(records, {"x": tf.io.FixedLenSequenceFeature((), tf.float32, allow_missing=True)})["x"]

    assert not proof_of(words, "string", (None,)).holds
    assert "pads to the longest" in proof_of(numbers, "string", (None,)).obstacle


def test_the_first_example_parser_and_a_mutable_table_are_proved():
    def model(records):
        parsed = tf.raw_ops.ParseExample(
            serialized=records,
            names=tf.constant([], tf.string),
            sparse_keys=[],
            dense_keys=["x"],
            dense_defaults=[tf.constant([""])],
            sparse_types=[],
            dense_shapes=[[1]],
        )
        table = tf.raw_ops.MutableHashTableV2(key_dtype=tf.string, value_dtype=tf.int64)
        return tf.raw_ops.LookupTableFindV2(table_handle=table, keys=parsed.dense_values[0], default_value=np.int64(0))

    assert proof_of(model, "string", (None,)).obstacle is None


def test_the_proof_covers_only_calls_of_the_declared_shapes():
    proof = proof_of(tf.sin)
    assert proof.covers({"x": np.zeros((2, 4))})
    assert not any(proof.covers(feeds) for feeds in [{"x": np.zeros(4)}, {"x": np.zeros((2, 1))}, {}])
    assert "not of any number of rows" in proof_of(tf.sin, shape=(2, 4)).obstacle
    assert "not of any number of rows" in proof_of(tf.sin, shape=None).obstacle


FIELDS = {"age": ee.Tensor(), "job": ee.Tensor((), "string"), "kids": ee.Tensor((), "int32", default=1)}
PEOPLE = [{"age": 20.0, "job": "cook", "kids": 0}, {"age": 64.0, "job": "", "kids": 9}, {"age": 35.0, "job": "vet"}]


def csv_by_hand():
    lines = v1.placeholder(tf.string, [None])
    cells = tf.io.decode_csv(lines[:, None], [[0.0], [""], [1]])
    return ee.ServingInputReceiver(dict(zip(FIELDS, cells, strict=True)), {"csv_row": lines})


def record(person):
    example = tf.train.Example()
    features = example.features.feature
    features["age"].float_list.value.append(person["age"])
    features["job"].bytes_list.value.append(person["job"].encode())
    if "kids" in person:
        features["kids"].int64_list.value.append(person["kids"])
    return example.SerializeToString()


@pytest.fixture(scope="module", params=["wide and deep", pytest.param("dnn", marks=pytest.mark.long)])
def canned(request, tmp_path_factory):
    age = columns.numeric_column("age")
    decade = columns.bucketized_column(age, [30, 50])
    job = columns.categorical_column_with_vocabulary_list("job", ["cook"], num_oov_buckets=2)
    kids = columns.categorical_column_with_identity("kids", 3, default_value=2)
    deep = [age, columns.embedding_column(job, 2), columns.indicator_column(kids)]
    wide = [decade, job, columns.crossed_column([decade, "job"], 10)]
    config = estimator.RunConfig(tmp_path_factory.mktemp("canned"), tf_random_seed=1)
    if request.param == "dnn":
        model = estimator.DNNClassifier([3], deep, n_classes=3, config=config)
    else:
        model = estimator.DNNLinearCombinedClassifier(
            linear_feature_columns=wide, dnn_feature_columns=deep, dnn_hidden_units=[3], config=config
        )
    features = {"age": [[20.0], [60.0]], "job": [["cook"], ["vet"]], "kids": [[0], [2]]}
    model.train(lambda: ({name: tf.constant(value) for name, value in features.items()}, tf.constant([0, 1])), steps=1)
    return model, columns.make_parse_example_spec(deep)


@pytest.mark.parametrize("form", ["parsing", "our example", "csv by hand", "our csv"])
def test_canned_models_are_proved_on_examples_and_on_csv(canned, form, tmp_path):
    model, spec = canned
    serving_input_fn = {
        "parsing": estimator.export.build_parsing_serving_input_receiver_fn(spec),
        "our example": ee.build_example_serving_input_fn(FIELDS),
        "csv by hand": csv_by_hand,
        "our csv": ee.build_csv_serving_input_fn(FIELDS),
    }[form]
    folder = os.fsdecode(model.export_saved_model(tmp_path, serving_input_fn))
    assert {proof.obstacle for proof in proofs(folder).values()} == {None}

    lines = [f"{one['age']},{one['job']},{one.get('kids', '')}".encode() for one in PEOPLE]
    batch = np.array(lines if "csv" in form else list(map(record, PEOPLE)), object)
    loaded = Model(folder)
    signature = loaded.signatures["predict"]
    [name] = signature.inputs
    alone = [loaded.run(signature, {name: batch[at : at + 1]})["logits"] for at in range(len(batch))]
    np.testing.assert_allclose(loaded.run(signature, {name: batch})["logits"], np.concatenate(alone), rtol=1e-5)


@pytest.mark.parametrize("required", [{}, {"km": ee.Tensor()}], ids=["all optional", "one required"])
def test_optional_inputs_are_proved_given_and_left_out(required, tmp_path):
    fields = {"a": ee.Tensor(default=1.0), "b": ee.Tensor(default=2.0), **required}
    folder = ee.export_model(lambda features: sum(features.values()), tmp_path, ee.build_serving_input_fn(fields))
    proof = proofs(folder)["serving_default"]
    assert proof.input_sets == {frozenset(fields), frozenset(required or fields)}


@pytest.mark.parametrize(
    "options",
    [
        {},
        pytest.param(
            {"channels": 1, "like": "pillow", "exif": True, "shorter_side": 9, "fast": True}, marks=pytest.mark.long
        ),
    ],
    ids=["default", "pillow"],
)
def test_our_decoder_is_proved_by_the_same_rules_as_any_graph(options):
    assert proof_of(ee.Image((6, 9), **options).decode, "string", (None,)).obstacle is None


@pytest.mark.long
@pytest.mark.parametrize("name", ["MobileNet", "ResNet50"])
def test_keras_applications_are_proved(name, tmp_path):
    import keras

    model = getattr(keras.applications, name)(input_shape=(32, 32, 3), weights=None, classes=3)
    folder = ee.export_model(model, tmp_path, ee.build_serving_input_fn(ee.Image((32, 32))))
    assert proofs(folder)["serving_default"].obstacle is None

"""Only `tf_private` and `keras_private` use private names of others, and each of their wrappers works."""

import ast
import functools
import re

import numpy as np
import pytest
import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.tf_private import contrib as tf_contrib
from estimator_export._base.tf_private import old_names as tf_old_names
from estimator_export._base.tf_private import training as tf_training
from support import graphs
from support.paths import ROOT

v1 = tf.compat.v1

PRIVATE = re.compile(r"_[A-Za-z]\w*(?<!__)|__internal__")
INTERNAL_MODULE = re.compile(r"(tensorflow\.(python|core|compiler|tsl)|tensorflow_estimator|(tf_)?keras\.src)\b")
# Private names that one of our files may use on an object that another file defines.
ALLOWED_ATTRIBUTES = {
    *("_asdict", "_fields", "_make", "_replace"),  # Of named tuples.
    *("_getframe", "_run_module_as_main"),  # Of Python.
    *("_call_input_fn", "_call_model_fn", "_config", "_create_and_assert_global_step", "_warm_start_settings"),
    *("_export_all_saved_models", "_validate_features_in_predict_input"),
    *("_extends", "_model_fn"),  # These and the last two lines' are of our Estimator.
    *("_loss_spec", "_metric_table", "_observed", "_signatures", "_summary_key"),  # Of our heads.
    *("_accuracy_keys", "_class_id_table", "_class_string_table", "_precision_keys", "_recall_keys"),  # The same.
    *("_example_losses", "_predict", "_stock", "_unweighted_loss_and_weights"),  # The same.
    *("_model", "_signature"),  # Of our Predictor.
    "_list",  # Each Beam file system must implement it, and only it takes a name as it is.
}
# Text that only looks private, or that the SavedModel format fixes.
ALLOWED_TEXT = {"_SUCCESS", "_api", "_bytes", "_estimator", "_output_shapes", "_v2", "_val", "saved_model_train_op"}
ALLOWED_TEXT |= {"_estimator_export_image", "_estimator_export_features"}  # Our own attributes of a node.
ALLOWED_TEXT |= {"_weighted_by_", "_X_", "_ids", "_unicode"}  # Parts of the names of columns, inputs and helpers.
ALLOWED_TEXT |= {"_exit_code"}  # The variable in which IPython documents that a `!` line leaves its result.
# Old private paths that we provide. They are not TensorFlow's any more.
TABLES_OF_OLD_NAMES = {
    "legacy/old_names/estimator_paths.py",
    "estimator/_common/overrides.py",
    "estimator/_extenders.py",
}
TABLES_OF_OLD_NAMES |= {f"estimator/_heads/{name}.py" for name in ("classification", "multi")}


@functools.cache
def all_nodes(tree):
    return list(ast.walk(tree))


def nodes(tree, *kinds):
    return [node for node in all_nodes(tree) if isinstance(node, kinds)]


def is_own(receiver):
    return ast.unparse(receiver) in ("self", "cls", "super()")


@functools.cache
def defined(tree):
    """The names that a module gives to its functions, classes, variables and its own objects' attributes."""
    stored = [node for node in nodes(tree, ast.Name, ast.Attribute) if isinstance(node.ctx, ast.Store)]
    return {
        *(node.name for node in nodes(tree, ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)),
        *(node.id for node in stored if isinstance(node, ast.Name)),
        *(node.attr for node in stored if isinstance(node, ast.Attribute) and is_own(node.value)),
    }


def private_imports(tree):
    paths = [(node, alias.name) for node in nodes(tree, ast.Import) for alias in node.names]
    paths += [(node, f"{node.module}.{alias.name}") for node in nodes(tree, ast.ImportFrom) for alias in node.names]
    for call in nodes(tree, ast.Call):
        if ast.unparse(call.func).endswith(("import_module", "__import__")) and isinstance(call.args[0], ast.Constant):
            paths.append((call, call.args[0].value))
    for node, path in paths:
        hidden = any(map(PRIVATE.fullmatch, path.split("."))) and not path.startswith("estimator_export")
        if hidden or INTERNAL_MODULE.match(path):
            yield node, path


def private_attributes(tree, in_package):
    in_file = defined(tree)
    for node in nodes(tree, ast.Attribute):
        ours = in_package if is_own(node.value) else in_file
        if PRIVATE.fullmatch(node.attr) and node.attr not in ours and node.attr not in ALLOWED_ATTRIBUTES:
            yield node, node.attr


def private_text(tree):
    """Names in strings: for `getattr`, or of an attribute of a node or a function."""
    known = defined(tree) | ALLOWED_ATTRIBUTES | ALLOWED_TEXT
    pieces = [piece for text in nodes(tree, ast.JoinedStr) for piece in text.values]
    for node in nodes(tree, ast.Constant):
        if PRIVATE.fullmatch(str(node.value)) and node.value not in known and node not in pieces:
            yield node, node.value


def unnamed_collections(tree):
    """A public collection is named by `GraphKeys`, and one of ours by a tuple. Any other is TensorFlow's own."""
    constants = {ast.unparse(node.targets[0]): node.value for node in nodes(tree, ast.Assign)}
    for call in nodes(tree, ast.Call):
        if re.search(r"\.(add_to|get)_collection(_ref)?$", ast.unparse(call.func)):
            key = constants.get(ast.unparse(call.args[0]), call.args[0])
            if isinstance(key, ast.Constant) and key.value not in ALLOWED_TEXT:
                yield call, key.value


def private_overrides(tree, used):
    """A private method that we never call is there for its base class to call."""
    for kind in nodes(tree, ast.ClassDef):
        for method in (node for node in kind.body if isinstance(node, ast.FunctionDef)):
            if PRIVATE.fullmatch(method.name) and method.name not in used:
                yield method, method.name


def private_uses(sources):
    """Each use of a private name of others in `{file: source}`."""
    trees = {file: ast.parse(source) for file, source in sources.items()}
    in_package = {name for tree in trees.values() for name in defined(tree)}
    used = ALLOWED_ATTRIBUTES | {node.attr for tree in trees.values() for node in nodes(tree, ast.Attribute)}
    used |= {node.id for tree in trees.values() for node in nodes(tree, ast.Name)}
    for file, tree in trees.items():
        found = [*private_imports(tree), *private_attributes(tree, in_package), *private_overrides(tree, used)]
        if file not in TABLES_OF_OLD_NAMES:
            found += [*private_text(tree), *unnamed_collections(tree)]
        yield from (f"{file}:{node.lineno}: {name}" for node, name in found)


def test_no_other_module_uses_a_private_name():
    package = ROOT / "estimator_export"
    sources = {path.relative_to(package).as_posix(): path.read_text(encoding="utf-8") for path in package.rglob("*.py")}
    sources = {file: source for file, source in sources.items() if not file.startswith("_base/tf_private/")}
    del sources["_base/keras_private.py"]
    del sources["_base/runtime/engines/failed_calls.py"]  # C++ symbols, used without importing TensorFlow.
    found = list(private_uses(sources))
    for cached in (all_nodes, defined):
        cached.cache_clear()
    assert not found, f"Move each of {found} into tf_private or keras_private. If it is ours, allow it in this one."


@pytest.mark.parametrize(
    "source",
    [
        "from tensorflow.python.ops import math_ops",
        "from tensorflow import python",
        "import keras.src.layers",
        "from tensorflow._api import v2",
        "importlib.import_module('tf_keras.src.engine')",
        "tf.__internal__.tf2.enabled()",
        "hook._listeners = []",
        "getattr(model, '_functional', None)",
        "tf.function(f, experimental_attributes={'_noinline': True})",
        "KEY = 'global_step_read_op_cache'\nv1.get_collection(KEY)",
        "class Hook(Base):\n    def end(self): return self._timer",
        "class Resource(Base):\n    def _create_resource(self): pass",
    ],
)
def test_each_kind_of_use_is_found(source):
    ours = "class Ours:\n    def __init__(self): self._listeners = []"
    assert len(list(private_uses({"new.py": source, "ours.py": ours}))) == 1


def test_the_real_exporter_is_found_where_it_exists():
    assert (tf_private.real_exporter_class() is not None) == tf.__version__.startswith("2.15.")


def test_a_loaded_1x_signature_names_its_inputs_in_order(tmp_path):
    def build():
        inputs = {"b": graphs.placeholder("float32"), "a": graphs.placeholder("string")}
        return inputs, {name: tf.identity(tensor) for name, tensor in inputs.items()}

    signature = tf.saved_model.load(str(graphs.save(tmp_path / "1", build))).signatures["serving_default"]
    dtypes = [tensor.dtype for tensor in signature.inputs]
    assert dict(zip(tf_private.argument_names(signature), dtypes, strict=True)) == {"a": tf.string, "b": tf.float32}


def test_an_object_based_checkpoint_can_be_given_to_a_saver():
    with tf.Graph().as_default():
        saveables = tf_private.saveables_of(tf.train.Checkpoint(weight=tf.Variable(1.0)))
    assert "weight/.ATTRIBUTES/VARIABLE_VALUE" in [spec.name for saveable in saveables for spec in saveable.specs]


def test_loss_scaling_is_switched_on_only_inside_the_block():
    strategy = tf.distribute.OneDeviceStrategy("/cpu:0")
    with tf.Graph().as_default(), strategy.scope():
        with tf_training.optimizers_scale_loss(strategy):
            assert tf.compat.v1.distribute.get_loss_reduction() == tf.distribute.ReduceOp.MEAN
        assert tf.compat.v1.distribute.get_loss_reduction() == tf.distribute.ReduceOp.SUM
        assert tf_training.reported_loss_reduction() == tf.distribute.ReduceOp.SUM


def test_the_behaviour_and_the_kinds_of_column_are_told_apart():
    ids = [tf.feature_column.categorical_column_with_identity("id", 2)]
    with tf.Graph().as_default():
        [old] = tf.compat.v1.feature_column.shared_embedding_columns(ids, 1)
        [new] = tf.feature_column.shared_embeddings(ids, 1)
    assert [tf_private.is_2x_column(column) for column in (old, new)] == [False, True]
    assert tf_old_names.behaves_as_tf2()
    assert [tf_private.is_column(value) for value in (old, new, ids)] == [True, True, False]
    assert [tf_private.is_dense_column(column) for column in (old, new, ids[0])] == [True, True, False]


def test_a_function_that_is_left_unoptimized_is_marked_as_those_of_tf_data_are():
    function = v1.GraphDef().library.function.add()
    tf_private.leave_unoptimized(function)
    with tf.Graph().as_default() as graph:
        tf.data.Dataset.range(1).map(tf.square)
    [mapped] = graph.as_graph_def().library.function
    assert [mapped.attr[name] for name in function.attr] == list(function.attr.values()) != []


def test_a_callable_takes_feeds_of_any_shape():
    with tf.Graph().as_default(), v1.Session() as session:
        pair = v1.placeholder(tf.float32, [2])
        run = tf_private.unchecked_callable(session, [pair.name], [tf.reduce_sum(pair).name])
        assert run(np.ones(3, np.float32)) == [3]


def test_an_initializer_runs_when_its_export_is_loaded(tmp_path):
    root = tf.Module()
    root.count = tf.Variable(1)
    root.initializer = tf_private.Initializer(lambda: root.count.assign_add(1))
    tf.saved_model.save(root, str(tmp_path))
    assert tf.saved_model.load(str(tmp_path)).count == 2


def test_tensorflows_decorators_are_recognised():
    assert tf_private.is_decorated(v1.nn.dropout)
    assert not tf_private.is_decorated(functools.wraps(len)(lambda: None))


def test_tensorflows_hooks_use_the_shared_read_of_the_step():
    with tf.Graph().as_default():
        v1.train.create_global_step()
        tf_training.share_step_read(read := tf.constant(7, tf.int64))
        hook = v1.train.StopAtStepHook(last_step=9)
        hook.begin()
        assert hook.before_run(None).fetches is read


def test_the_ops_that_open_summary_writers_are_found(tmp_path):
    with tf.Graph().as_default():
        tf.summary.create_file_writer(str(tmp_path))
        assert [op.type for op in tf_training.summary_writer_initializers()] == ["CreateSummaryFileWriter"]


def test_a_tracked_variable_is_saved_under_its_name(tmp_path):
    tf_private.track(owner := tf.train.Checkpoint(), tf.Variable(3), "step")
    assert tf.train.load_variable(owner.write(str(tmp_path / "one")), "step/.ATTRIBUTES/VARIABLE_VALUE") == 3


def test_listeners_are_lent_to_a_saver_hook_for_the_block(tmp_path):
    begun = []
    listener = v1.train.CheckpointSaverListener()
    listener.begin = lambda: begun.append(True)
    with tf.Graph().as_default():
        v1.train.create_global_step()
        hook = v1.train.CheckpointSaverHook(str(tmp_path), save_steps=1)
        with tf_training.extra_listeners(hook, [listener]):
            hook.begin()
        hook.begin()
    assert begun == [True]


def test_nodes_have_the_private_attributes():
    with tf.Graph().as_default() as graph:
        first = tf.constant(1.0)
        with v1.colocate_with(first), graph.gradient_override_map({"Square": "Identity"}):
            attributes = tf.square(first).op.node_def.attr
    assert {tf_private.COLOCATION_ATTRIBUTE, tf_private.GRADIENT_ATTRIBUTE} <= set(attributes)


def test_the_names_of_tensorflows_own_modules_are_recognised():
    assert tf_old_names.ROOT_MODULE.fullmatch(v1.__name__)
    assert tf_old_names.SECTION_MODULE.fullmatch(tf.train.__name__)[1] == "train"


def test_a_flat_callable_runs_ops_and_its_errors_name_theirs():
    with tf.Graph().as_default(), v1.Session() as session:
        count = tf.Variable(0)
        check = tf.raw_ops.Assert(condition=count.assign_add(1) < 2, data=["twice"])
        session.run(count.initializer)
        run = tf_training.flat_callable(session, [tf.constant(7).name], [check.name])
        assert run(v1.RunMetadata()) == [7]
        with pytest.raises(tf.errors.InvalidArgumentError) as failure:
            run(v1.RunMetadata())
    assert failure.value.op is check


def test_a_1x_optimizer_tells_its_rate():
    kinds = (tf.compat.v1.train.AdamOptimizer, tf.compat.v1.train.GradientDescentOptimizer)
    assert [tf_contrib.learning_rate_of(kind(0.25)) for kind in kinds] == [0.25, 0.25]

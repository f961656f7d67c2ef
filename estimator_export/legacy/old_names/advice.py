"""What to tell someone whose program uses a name that is not there."""

import importlib.util
import re
import sys

from estimator_export._base.alternatives import KMEANS, RNN, SDCA, TREES
from estimator_export.errors import Error, install_command
from estimator_export.legacy.dotted_names import attribute_at

_USE_TF1 = "Run the program with `estimator-export run --tf1`, or call estimator_export.install(tf1=True) first."
CONTRIB_IN_COMPAT = f"tf.compat.v1 has no contrib. Take it from `import tensorflow as tf`. {_USE_TF1}"

_NO_TPU = "Real TPUs are not supported. TPUEstimator runs on CPU and GPU with use_tpu=False."
_SLIM = f"It needs the tf-slim package, which has most of that module. {install_command('slim')}"
_NOT_IN_SLIM = "The tf-slim package lacks it too. Use its successor in tf.compat.v1."

# The first pattern that is found in a name gives the alternative.
_ALTERNATIVES = {
    r"(?i)boosted_?trees|tensor_forest": TREES,
    r"(?i)kmeans|\.factorization\b": KMEANS,
    r"(?i)sdca|linear_optimizer": SDCA,
    r"\.RNN(Classifier|Estimator)|\.canned\.rnn|contrib\.(rnn|cudnn_rnn|grid_rnn)\b": RNN,
    r"estimator\..*\.ExamplesPerSecondHook$": "Use tf.estimator.StepCounterHook, and multiply by the batch size.",
    r"\.tpu\b|TPU|_tpu_": _NO_TPU,
    r"\.timeseries\b": "Write the model as a model_fn, or use TensorFlow Probability's sts.",
    r"\.(replicate_model_fn|TowerOptimizer)$": "Use RunConfig(train_distribute=tf.distribute.MirroredStrategy()).",
    r"\.(make_best_model_export_strategy|BestModelSelector)$": "Use tf.estimator.BestExporter in an EvalSpec.",
    r"\.learn\.(.*\.)?monitors\b": "Use tf.train's hooks, and tf.estimator.experimental's for early stopping.",
    r"\.learn\.(.*\.)?datasets\b|tensorflow\.examples\b": "Use tf.keras.datasets or tensorflow-datasets.",
    r"contrib\.learn\b": "Use its successor in tf.estimator, whose methods are train, evaluate and predict.",
    r"contrib\.layers\.\w*column": "Use its successor in tf.feature_column.",
    r"contrib\.(slim|layers|framework)\b": _SLIM,
    r"contrib\.metrics\b": "Use tf.metrics, whose functions take labels before predictions.",
    r"contrib\.losses\b": "Use tf.losses, whose functions take labels before predictions.",
    r"contrib\.opt\.ScipyOptimizerInterface": "Call scipy.optimize.minimize, or tfp.optimizer.lbfgs_minimize.",
    r"contrib\.(seq2seq|opt|image|sparsemax)\b": "Its successor is in the source of TensorFlow Addons.",
    r"contrib\.crf\b": "Use tf.contrib.crf.crf_log_norm and crf_decode, which need no cell.",
    r"contrib\.tensorboard\b": "Use the tensorboard package.",
    r"contrib\.tfprof\b": "Use tf.profiler.",
    r"contrib\.(distributions|bayesflow)\b": "Use tensorflow-probability.",
    r"contrib\.(quantize|model_pruning)\b": "Use tensorflow-model-optimization.",
    r"\.graph_transforms\b": (
        "Run this step on TensorFlow 1.15, or use optimize_for_inference_lib, from tensorflow.python.tools."
    ),
    r"contrib\.summary\b": "Use tf.summary.",
    r"contrib\.distribute\b": "Use the strategies in tf.compat.v1.distribute and its experimental module.",
    r"contrib\.data\b": "Use the methods of tf.data.Dataset, or tf.data.experimental.",
    r"contrib\.lookup\b": "Use tf.lookup.",
    r"contrib\.predictor\b": "Use tf.contrib.predictor.from_saved_model, or estimator_export.Predictor.",
    r"contrib\.saved_model\b": "Use estimator_export.export_model.",
    r"contrib\.training\b": "Use tf.train. The training and evaluation loops come with the 'slim' extra.",
    r"estimator\..*(testing_utils|\.canned\.v1\b|fake_summary_writer)": (
        "It served tf.estimator's own tests. Use tf.test.TestCase, and tf.compat.v1.train.summary_iterator."
    ),
    r"\.dnn_logit_fn_builder_v2$": "Use tf.compat.v1.estimator.experimental.dnn_logit_fn_builder, or DNNEstimator.",
    r"\.(linear_logit_fn_builder_v2|canned\.linear\.LinearModel)$": (
        "Use tf.compat.v1.feature_column.linear_model, or LinearEstimator."
    ),
    r"saved_model_estimator|SavedModelEstimator": (
        "Use estimator_export.Predictor to predict, or warm_start_from to train on from an export's variables."
    ),
    r"estimator\.export\.function\b": "Use Estimator.export_saved_model, then tf.saved_model.load.",
    r"\.sequential_head\b": "Give a plain head logits of shape [batch, time, n], with the mask as its weight_column.",
    r"estimator\.inputs\.queues\b": "Use numpy_input_fn, pandas_input_fn or tf.data.Dataset.from_generator.",
    r"\.keras_lib\.(FormattedKeyError|standardize_sample_weights)$": (
        "model_to_estimator takes sample weights as it is, and raises a KeyError for a missing feature or label."
    ),
    r"\.create_per_replica_ready_for_local_init_op$": "Leave it out of the Scaffold, which has a default.",
    r"estimator\.tools\b": (
        "Open a 1.x canned model's checkpoint with its class in tf.compat.v1.estimator, or use warm_start_from. "
        "Calls to tools.analytics can be deleted."
    ),
    r"estimator\b": "Use the public names of tf.estimator or tf.compat.v1.estimator.",
    r"\.keras\.": "Use its successor in Keras 2, the tf-keras package.",
    r"^tensorflow\.python\.": "It is one of TensorFlow's internals, and has moved or gone. Use its public name.",
    r"": "Use its successor in tf.compat.v1, or copy its source from TensorFlow 1.15 into your project.",
}


class MissingNameError(Error, AttributeError):
    """An old name is not available. The message gives the alternative."""

    path: str | None = None
    """The name in full, if the message is `for_lacking`'s."""


def for_lacking(path: str) -> str:
    """The message for a name that this package does not bring back."""
    alternative = next(text for pattern, text in _ALTERNATIVES.items() if re.search(pattern, path))
    if alternative == _SLIM and importlib.util.find_spec("tf_slim"):
        alternative = _NOT_IN_SLIM
    return f"{short(path)} is not provided by estimator-export. {alternative}"


def for_tf1_name(path: str) -> str | None:
    """The hint for a name that `tensorflow` lacks, if 1.x had it."""
    parts = path.split(".")[1:]
    if any(part.startswith("_") for part in parts):
        return None
    if attribute_at(sys.modules.get("tensorflow.compat.v1"), parts) is None and parts[0] != "contrib":
        return None
    return f"{short(path)} is a TensorFlow 1.x name. {_USE_TF1}"


def for_module(name: str, *, tf1: bool) -> str | None:
    """The message for a module that cannot be imported, if we know better than Python's."""
    if name.startswith("tensorflow.tools.graph_transforms"):
        return for_lacking(name)
    if name.startswith("tensorflow.examples") and not tf1:
        return f"No module named {name!r}. It was part of TensorFlow 1.x. {_USE_TF1}"
    hint = None if tf1 or not name.startswith("tensorflow.") else for_tf1_name(name)
    return hint and f"No module named {name!r}. {hint}"


def for_uncaught(error: BaseException) -> str | None:
    """The hint for a failure on a 1.x name in an object that does not give it itself: a dataset, or `tf.losses`."""
    tf = sys.modules.get("tensorflow")
    if not tf or type(error) is not AttributeError or not error.name:
        return None
    from estimator_export._base.tf_private import old_names as tf_old_names

    if not tf_old_names.behaves_as_tf2():
        return None
    if isinstance(error.obj, tf.data.Dataset) and hasattr(tf.compat.v1.data.Dataset, error.name):
        return f"Dataset.{error.name} is a TensorFlow 1.x method. {_USE_TF1}"
    if type(error.obj) is int and error.name == "value":
        return f"In TensorFlow 1.x, the dimensions of a shape had a value. {_USE_TF1}"
    section = re.search(r"keras.*\.(losses|metrics|initializers)\b", str(getattr(error.obj, "__name__", error)))
    return for_tf1_name(f"tensorflow.{section[1]}.{error.name}") if section else None


def short(path: str) -> str:
    """A name as programs write it."""
    return re.sub(r"^tensorflow\.(?!python\b|examples\b)", "tf.", path)

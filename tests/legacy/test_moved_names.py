"""What TensorFlow, Keras, NumPy and Python have moved or removed is back at its old address."""

import importlib
import textwrap

import pytest

from estimator_export._base.tf_private import old_names as tf_old_names
from support import warm

NO_TPU = {"TPU_NAME": "", "KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS": ""}

IN_BOTH_MODES = """
    import collections, inspect, pickle, numpy as np, pytest
    import tensorflow as tf
    from tensorflow.python.distribute import distribution_strategy_context
    from tensorflow.python.framework import ops
    from tensorflow.python.keras.preprocessing.sequence import _remove_long_seq, pad_sequences
    from tensorflow.python.ops import array_ops, control_flow_ops, variables
    from tensorflow.python.training import training_ops
    from tensorflow.python.training.tracking import base, tracking
    from tensorflow.python.util import nest
    import tensorflow.python.training.tracking.util as util

    v1 = tf.compat.v1
    assert (control_flow_ops.cond, control_flow_ops.case, control_flow_ops.Assert) == (v1.cond, v1.case, v1.Assert)
    assert (ops.Tensor, ops.IndexedSlices, array_ops.stack) == (tf.Tensor, tf.IndexedSlices, tf.stack)
    assert variables.VariableV1 is v1.Variable and nest.is_sequence([]) and training_ops.resource_apply_adam
    assert util.Checkpoint is tf.compat.v2.train.Checkpoint and issubclass(tracking.AutoTrackable, base.Trackable)
    assert not distribution_strategy_context.has_strategy()
    assert pad_sequences([[1]], 2).tolist() == [[0, 1]]
    for absent in ["training.tracking.absent", "keras.preprocessing.absent", "keras.layers.absent"]:
        with pytest.raises(ModuleNotFoundError):
            exec(f"import tensorflow.python.{absent}")

    assert not hasattr(v1.data.experimental, "absent") and not hasattr(tf.data.experimental, "absent")

    assert inspect.getargspec(lambda a, b=1, *c, **d: 0)._asdict() == {
        "args": ["a", "b"], "varargs": "c", "keywords": "d", "defaults": (1,)
    }
    assert isinstance({}, collections.Mapping)
    assert np.int is int and np.product([2, 3]) == 6 and np.NINF < np.asscalar(np.ones(1)) < np.Inf
    assert np.in1d([[1, 2]], [2]).tolist() == [False, True]

    assert np.quantile([1, 2, 10], 0.6, interpolation="nearest") == np.percentile([1, 2, 10], 60, method="nearest") == 2
    assert np.reshape([1, 2], newshape=(2, 1)).shape == (2, 1) and np.unravel_index(3, dims=(2, 2)) == (1, 1)
    assert np.histogram([0, 4], 1, normed=True)[0].tolist() == [0.25]
    assert np.fromstring(b"ab", np.uint8).tolist() == [97, 98] and np.fromstring("1 2", sep=" ").tolist() == [1, 2]
    assert pickle.loads(pickle.dumps(np.quantile)) is np.quantile

    class OwnArray:  # An array library finds its version of a function in a table.
        def __array_function__(self, function, *args):
            return {np.reshape: "own"}[function]

    assert np.reshape(OwnArray(), newshape=1) == "own"

    import tensorflow.python.keras.backend as backend
    from tensorflow.python import keras as inner, tf2
    from tensorflow.python.keras.engine import Input, InputSpec, Layer
    from tensorflow.python.keras.layers import BatchNormalization
    from tensorflow.python.keras.optimizers import SGD, adam_v2

    layers = tf.keras.layers
    assert (inner.Model, backend.clear_session) == (tf.keras.Model, tf.keras.backend.clear_session) and tf2.enabled
    assert (Input, InputSpec, Layer) == (layers.Input, layers.InputSpec, layers.Layer)
    assert BatchNormalization is layers.BatchNormalization and adam_v2.Adam is tf.keras.optimizers.legacy.Adam
    assert SGD(lr=0.5).get_config()["learning_rate"] == 0.5

    from tensorflow.python.estimator.inputs.queues import feeding_functions, feeding_queue_runner
    from tensorflow.python.estimator.canned.dnn import _DNNModelV2, _LEARNING_RATE
    from tensorflow.python.tpu import error_handling, tpu_config, tpu_context, tpu_estimator, util as tpu_util

    assert tpu_config.RunConfig is v1.estimator.tpu.RunConfig
    assert tpu_estimator.TPUEstimator is v1.estimator.tpu.TPUEstimator
    assert _LEARNING_RATE == 0.05 and not hasattr(tpu_context, "_absent")
    for unavailable in (_DNNModelV2, tpu_context.TPUContext, error_handling.ErrorRendezvous):
        with pytest.raises(ValueError, match="is not provided"):
            unavailable()
    assert tpu_util.parse_iterations_per_loop("2m") == (120, "seconds")

    resolvers = tf.distribute.cluster_resolver
    assert v1.estimator.tpu.RunConfig(cluster=resolvers.TPUClusterResolver("", zone=None)).master == ""
    assert type(resolvers.TPUClusterResolver("local")) is resolvers.TPUClusterResolver
"""

WITH_TF1 = """
    import importlib, pkgutil, pydoc
    import tensorflow.python.keras.backend as K
    from keras import engine
    from keras.applications.resnet import ResNet
    from tensorflow.python import keras
    from tensorflow.python.keras.layers import core, embeddings, recurrent
    from tensorflow.python.keras.layers.normalization import BatchNormalization
    from tensorflow.python.keras.optimizer_v2 import adam
    from tensorflow.python.keras.engine.input_layer import *
    from tensorflow.python.keras.regularizers import *
    from tensorflow.python.keras.utils import conv_utils, generic_utils

    layers = tf.keras.layers
    assert tf.__version__ == "1.15.5" and Input is layers.Input
    assert (core.Dense, embeddings.Embedding, recurrent.LSTM) == (layers.Dense, layers.Embedding, layers.LSTM)
    assert BatchNormalization is layers.BatchNormalization and adam.Adam is tf.keras.optimizers.legacy.Adam
    assert generic_utils.get_custom_objects is tf.keras.utils.get_custom_objects and l2 is tf.keras.regularizers.l2
    assert engine.training.Model is keras.Model is tf.keras.Model
    assert K.get_graph() is tf.get_default_graph() and conv_utils.normalize_tuple(1, 2, "size") == (1, 1)
    K._GRAPH_MARK = 1
    assert tf.keras.backend._GRAPH_MARK == 1

    # Texar finds its classes this way.
    for path in ["keras.regularizers.L1L2", "nn.rnn_cell.LSTMCell", "contrib.seq2seq.LuongAttention"]:
        assert pydoc.locate(f"tensorflow.{path}") is eval(f"tf.{path}")
    assert pydoc.locate("tensorflow.keras.absent.Name") is None

    # Names that only 2.x has are not hidden, and those that both have keep their 1.x meaning.
    from tensorflow.keras.losses import Reduction
    from tensorflow.keras.optimizers.experimental import AdamW

    def hidden(given, real):
        for name in [name for name in dir(real) if name[0] != "_" and name not in ("compat", "estimator", "python")]:
            if not hasattr(given, name):
                yield name
            elif inspect.ismodule(getattr(real, name)) and getattr(real, name) is not getattr(given, name):
                yield from hidden(getattr(given, name), getattr(real, name))

    assert list(hidden(tf, sys.modules["tensorflow"])) == []
    assert tf.nn is v1.nn and tf.losses.Reduction.SUM == "weighted_sum" and Reduction.SUM == "sum"

    # Nothing is hidden that TensorFlow's own copy of Keras has.
    for section in ["", ".engine", ".layers", ".optimizer_v2", ".saving", ".utils"]:
        package = importlib.import_module(f"tensorflow.python.keras{section}")
        for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            if module := sys.modules.get(found.name):
                given = __import__(found.name, fromlist=("__name__",))
                assert [name for name in vars(module) if not hasattr(given, name)] == [], found.name
"""


@pytest.mark.parametrize("tf1", [False, True], ids=["plain", "tf1"])
def test_old_addresses_work(tf1, tmp_path):
    source = IN_BOTH_MODES + WITH_TF1 if tf1 else IN_BOTH_MODES
    (tmp_path / "main.py").write_text("import sys\n" + textwrap.dedent(source))
    warm.run_command(*(["--tf1"] if tf1 else []), "main.py", cwd=tmp_path, env=NO_TPU)


def test_every_moved_name_and_module_is_where_the_tables_say():
    def internal(path):
        return importlib.import_module(f"{tf_old_names.INTERNALS}.{path}")

    for successors in tf_old_names.MOVED_MODULES.values():
        assert all(map(internal, successors))
    for old, homes in tf_old_names._MOVED_NAMES.items():
        for home, names in homes.items():
            lost = [
                name for name in names.split() if not hasattr(internal(old), name) and not hasattr(internal(home), name)
            ]
            assert lost == [], old

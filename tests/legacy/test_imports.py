"""What `import` gives. Each test is one process, which asserts many things, since importing TensorFlow is slow."""

import importlib
import importlib.metadata
import sys
import textwrap

import pytest

from estimator_export.legacy.old_names import estimator_paths
from support.commands import CLI, first_on_python_path, run

HAS_REAL = importlib.metadata.version("tensorflow").startswith("2.15.")

PRELUDE = """\
def failure(source, kind):
    try:
        exec(source, globals())
    except kind as error:
        return str(error)
    raise AssertionError(source)
"""


def write(path, source):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(PRELUDE + textwrap.dedent(source))
    return path


def test_every_spelling_resolves_and_what_is_missing_says_why(tmp_path):
    script = write(
        tmp_path / "main.py",
        """
        from tensorflow.compat.v1 import estimator as first
        import importlib, pickle
        import tensorflow as tf, tensorflow.compat.v1 as tf1, tensorflow.compat.v2 as tf2
        import estimator_export as ee

        assert first is tf1.estimator is tf.compat.v1.estimator is tf1.compat.v1.estimator is ee.estimator.v1
        assert tf.estimator is tf2.estimator is importlib.import_module("tensorflow.estimator") is ee.estimator
        assert ee.estimator.__spec__.name == "estimator_export.estimator"
        from tensorflow import estimator
        from tensorflow.estimator.export import ServingInputReceiver
        import tensorflow.compat.v1.estimator.tpu as tpu
        from tensorflow.python.estimator import exporter, estimator as core
        from tensorflow.python.estimator.canned.dnn import *
        import tensorflow_estimator as tfe
        assert (estimator, ServingInputReceiver, tpu) == (ee.estimator, ee.ServingInputReceiver, first.tpu)
        assert exporter.BestExporter is tfe.python.estimator.exporter.BestExporter is estimator.BestExporter
        assert (DNNClassifier, DNNClassifierV2) == (first.DNNClassifier, estimator.DNNClassifier)
        assert core._load_global_step_from_checkpoint_dir("absent") == 0
        assert pickle.loads(b"ctensorflow_estimator.python.estimator.run_config\\nRunConfig\\n.") is estimator.RunConfig

        from estimator_export.legacy.old_names import estimator_paths
        for path in estimator_paths.modules():
            module = importlib.import_module(path)
            for name in dir(module):
                getattr(module, name)

        from tensorflow.keras.layers import Dense
        assert Dense is tf.keras.layers.Dense and hasattr(Dense(1), "updates")
        assert tf.executing_eagerly() and "__getattr__" not in tf1.__all__

        assert not hasattr(tf, "placeholder") and not hasattr(tf, "contrib") and not hasattr(exporter, "absent")
        for source in ["tf.placeholder", "tf.train.AdamOptimizer", "tf.contrib.layers", "tf1.contrib"]:
            assert "--tf1" in failure(source, AttributeError)
        for source in ["from tensorflow import gfile", "import tensorflow.contrib.slim", "import tensorflow.logging"]:
            assert "--tf1" in failure(source, ImportError)
        assert failure("tf.train.absent", AttributeError) == "module 'tensorflow.train' has no attribute 'absent'"
        assert "XGBoost" in failure("from tensorflow.estimator import BoostedTreesClassifier", ImportError)
        assert "scikit-learn" in failure("from tensorflow.python.estimator.canned import kmeans", ImportError)
        assert "scikit-learn" in failure("import tensorflow_estimator.python.estimator.canned.kmeans", ImportError)
        assert "not provided" in failure("import tensorflow.estimator.core", ImportError)
        assert "TPU" in failure("tpu.experimental.EmbeddingConfigSpec", AttributeError)

        from estimator_export.legacy.old_names import advice
        for source in ["tf.losses.get_total_loss", "tf.metrics.auc", "tf.zeros([1]).shape[0].value"]:
            try:
                exec(source)
            except AttributeError as error:
                assert "--tf1" in advice.for_uncaught(error), source
            else:
                raise AssertionError(source)
        print("done")
        tf.data.Dataset.range(1).make_one_shot_iterator()
        """,
    )
    done = run(*CLI, "run", "--force", script, check=False)
    assert (done.stdout, done.returncode) == ("done\n", 1), done.stderr
    assert done.stderr.splitlines()[-1].startswith("Dataset.make_one_shot_iterator is a TensorFlow 1.x method. Run")


def test_tf1_is_given_to_the_users_code_and_to_1x_libraries_only(tmp_path):
    libraries = tmp_path / "site-packages"
    write(libraries / "modern.py", "import tensorflow as tf\ndef f(): tf.compat.v1.Session(); tf.Session()")
    write(libraries / "neutral.py", "import tensorflow as tf")
    write(libraries / "dated" / "__init__.py", "import tensorflow as tf")
    write(libraries / "dated" / "model.py", "def f(): tf.get_variable('w')")
    write(libraries / "trainer" / "util.py", "import tensorflow as tf  # compat.v1")
    write(tmp_path / "helper.py", "def load():\n    import tensorflow\n    return tensorflow")
    write(
        libraries / "trainer" / "task.py",
        f"""
        import importlib, os, site, sys
        site.USER_SITE = {str(libraries)!r}
        assert "tensorflow" not in sys.modules
        import tensorflow as tf
        import dated, helper, modern, neutral, trainer.util
        import estimator_export as ee, estimator_export.estimator._estimator as ours
        real = sys.modules["tensorflow"]

        assert tf is dated.tf is helper.load() is trainer.util.tf and real is modern.tf is neutral.tf is ours.tf
        assert tf.__version__ == tf.VERSION == tf.version.VERSION == "1.15.5" and real.__version__.startswith("2.")
        assert tf.estimator is ee.estimator.v1 and real.estimator is tf.compat.v2.estimator is ee.estimator
        assert not tf.executing_eagerly() and tf.placeholder(tf.float32, [3]).shape[0].value == 3
        assert type(tf.get_variable("v", [])).__name__ == "RefVariable"

        import numpy as np
        import tensorflow.contrib.layers as layers, tensorflow.train as train, keras
        from tensorflow import gfile, contrib
        from tensorflow.app import flags
        from tensorflow.nn.rnn_cell import LSTMCell
        from tensorflow.contrib.training.python.training import hparam
        from tensorflow.keras.optimizers import Adam
        from tensorflow.python import keras as inner
        from tensorflow.python.keras.layers import Dense
        from tensorflow.python.feature_column import feature_column
        from tensorflow.python.ops import array_ops
        from keras.utils.generic_utils import Progbar
        assert (layers, train, gfile, flags) == (tf.contrib.layers, tf.train, tf.gfile, tf.flags)
        assert keras.Model is inner.Model is tf.keras.Model and Dense is keras.layers.Dense
        assert hasattr(Adam(), "get_updates") and LSTMCell is contrib.rnn.LSTMCell
        assert hparam.HParams is contrib.training.HParams and array_ops.stack is tf.stack and np.int is int
        assert isinstance(tf.feature_column.numeric_column("x"), feature_column._NumericColumn)
        assert not hasattr(real, "placeholder") and not hasattr(real, "contrib")

        from estimator_export.legacy.old_names import contrib_paths
        for path in contrib_paths.modules():
            module = importlib.import_module(path)
            for name in dir(module):
                getattr(module, name)
        assert contrib.tpu.TPUEstimator is ee.estimator.v1.tpu.TPUEstimator
        assert contrib.learn.RunConfig(tf_random_seed=3).tf_random_seed == 3

        assert not hasattr(contrib, "gan") and not hasattr(layers, "bow_encoder")
        assert "tf-slim package lacks it" in failure("contrib.slim.bow_encoder", AttributeError)
        assert "model-optimization" in failure("import tensorflow.contrib.quantize as quantize", ImportError)
        assert "tf.estimator" in failure("from tensorflow.contrib.learn import DNNClassifier", ImportError)
        assert "optimize_for_inference" in failure("import tensorflow.tools.graph_transforms", ImportError)
        assert "tf.keras.datasets" in failure("from tensorflow.examples.tutorials import layers", ImportError)
        assert failure("tf.absent", AttributeError) == "module 'tensorflow' has no attribute 'absent'"
        """,
    )
    run(*CLI, "run", "--tf1", "--force", "-m", "trainer.task", cwd=tmp_path, env=first_on_python_path(libraries))


def test_install_after_tensorflow_works_and_says_what_it_is_too_late_for(tmp_path):
    script = write(
        tmp_path / "main.py",
        """
        import os
        os.environ.pop("TF_USE_LEGACY_KERAS", None)
        import tensorflow as tf
        import estimator_export as ee
        ee.install()
        ee.install()
        print(tf.estimator.Estimator.__module__.partition(".")[0], os.getenv("TF_USE_LEGACY_KERAS"))
        ee.install(force=True, tf1=True)
        assert tf.estimator is ee.estimator
        from tensorflow.python.estimator.estimator import Estimator
        import tensorflow as tf
        assert Estimator is tf.estimator.Estimator is ee.estimator.v1.Estimator and tf.contrib.training.HParams
        """,
    )
    done = run(sys.executable, script)
    assert done.stdout == ("tensorflow_estimator None\n" if HAS_REAL else "estimator_export None\n")
    assert done.stderr.count("too late to switch Keras 2 on") == (0 if HAS_REAL else 1)


@pytest.mark.oracle
def test_each_internal_name_was_really_there():
    for path, table in estimator_paths.modules().items():
        if path.endswith((".keras", ".estimator_lib")):  # One is 1.x's; the other gathers the rest, and a few more.
            continue
        if path.startswith("tensorflow_estimator.python") and isinstance(table, dict):
            module = importlib.import_module(path)
            assert [name for name in table if not hasattr(module, name)] == [], path

"""The session that runs a model has the process's own settings for devices."""

from estimator_export._base.runtime.model import Model
from support import warm
from support.paths import DATA

MODEL = DATA / "gcloud" / "models" / "vocab"

PROGRAM = """
import sys
import tensorflow as tf
import estimator_export as ee
from estimator_export._base.runtime.engines import c_engine

tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
tf.config.threading.set_intra_op_parallelism_threads(3)
tf.config.optimizer.set_experimental_options({"constant_folding": False})
config = tf.compat.v1.ConfigProto.FromString(c_engine.session_config())
assert dict(config.device_count) == {"GPU": 0}, config
assert config.HasField("gpu_options") and config.intra_op_parallelism_threads == 3, config
assert not config.allow_soft_placement and not config.graph_options.rewrite_options.constant_folding, config
print(ee.local_predict(sys.argv[1], ["dog"]))
"""


def test_what_tf_config_was_told_about_gpus_and_threads_is_passed_on_and_nothing_else():
    assert warm.python("-c", PROGRAM, MODEL).stdout == "{'predictions': [{'id': 1}]}\n"


def test_an_engine_names_its_devices():
    assert "/job:localhost/replica:0/task:0/device:CPU:0" in Model(MODEL).engine.devices()

import gc
import importlib.metadata
import os
import random

import pytest
from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin in every process that imports NumPy.

settings.register_profile(
    "seeded", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Leaves out the comparisons with the real tf.estimator where it does not exist."""
    if not importlib.metadata.version("tensorflow").startswith("2.15."):
        items[:] = [item for item in items if not item.get_closest_marker("oracle")]


def pytest_collection():
    gc.disable()  # Imports make many objects and little garbage.


def pytest_collection_finish():
    """Takes what the imports made out of the garbage collector's sight, which would else scan it again and again.

    `gc.get_objects` no longer lists those objects, so a test must not make TensorFlow resources at module level.
    """
    gc.freeze()
    gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup():
    random.seed(0)  # Keras draws its initializers' seeds from here, so a test gets the same weights in every run.

import importlib.metadata
import os

from hypothesis import HealthCheck, settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

settings.register_profile(
    "seeded", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Leaves out the comparisons with the real tf.estimator where it does not exist."""
    if not importlib.metadata.version("tensorflow").startswith("2.15."):
        items[:] = [item for item in items if not item.get_closest_marker("oracle")]

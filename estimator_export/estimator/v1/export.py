"""What `tf.compat.v1.estimator.export` was: the same names as in 2.x."""

from estimator_export.estimator.export import *  # noqa: F403
from estimator_export.estimator.export import __all__  # noqa: F401

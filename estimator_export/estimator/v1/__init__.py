"""What `tf.compat.v1.estimator` was."""

from estimator_export.estimator._canned import v1 as _canned
from estimator_export.estimator._canned.v1 import *  # noqa: F403
from estimator_export.estimator._keras.model_to_estimator import model_to_estimator_v1 as model_to_estimator
from estimator_export.estimator._namespaces import shared_names as _shared_names
from estimator_export.estimator._namespaces.refusals import module_getattr as _module_getattr
from estimator_export.estimator._namespaces.shared_names import *  # noqa: F403
from estimator_export.estimator.v1 import experimental, export, inputs, tpu

__all__ = ["experimental", "export", "inputs", "model_to_estimator", "tpu"]
__all__ += _canned.__all__
__all__ += _shared_names.__all__

__getattr__ = _module_getattr(__name__)

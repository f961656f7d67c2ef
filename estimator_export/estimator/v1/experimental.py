"""What `tf.compat.v1.estimator.experimental` was: the 2.x names, and two more."""

from estimator_export.estimator import experimental as _v2
from estimator_export.estimator._canned.logit_fns import dnn_logit_fn_builder, linear_logit_fn_builder
from estimator_export.estimator._namespaces.refusals import module_getattr as _module_getattr
from estimator_export.estimator.experimental import *  # noqa: F403

__all__ = ["dnn_logit_fn_builder", "linear_logit_fn_builder"]
__all__ += _v2.__all__

__getattr__ = _module_getattr(__name__)

"""What `tf.estimator.experimental` was."""

from estimator_export.estimator._canned.logit_fns import call_logit_fn
from estimator_export.estimator._hooks.early_stopping import (
    make_early_stopping_hook,
    stop_if_higher_hook,
    stop_if_lower_hook,
    stop_if_no_decrease_hook,
    stop_if_no_increase_hook,
)
from estimator_export.estimator._hooks.evaluating import InMemoryEvaluatorHook, make_stop_at_checkpoint_step_hook
from estimator_export.estimator._modes.supervised import build_raw_supervised_input_receiver_fn
from estimator_export.estimator._namespaces.refusals import module_getattr as _module_getattr

__all__ = [
    "InMemoryEvaluatorHook",
    "build_raw_supervised_input_receiver_fn",
    "call_logit_fn",
    "make_early_stopping_hook",
    "make_stop_at_checkpoint_step_hook",
    "stop_if_higher_hook",
    "stop_if_lower_hook",
    "stop_if_no_decrease_hook",
    "stop_if_no_increase_hook",
]

__getattr__ = _module_getattr(__name__)

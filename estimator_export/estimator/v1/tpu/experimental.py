"""What `tf.compat.v1.estimator.tpu.experimental` was. Its one name needs a real TPU, and is refused."""

from estimator_export.estimator._namespaces.refusals import module_getattr as _module_getattr

__all__: list[str] = []
__getattr__ = _module_getattr(__name__)

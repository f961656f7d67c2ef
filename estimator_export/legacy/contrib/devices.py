"""tf.contrib's ways of choosing devices: its strategies' arguments, and a TPU resolver that finds none."""

import os
from collections.abc import Sequence
from typing import TypeAlias

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export.errors import ConfigError

_Communication: TypeAlias = v1.distribute.experimental.CollectiveCommunication


class TPUClusterResolver(tf.distribute.cluster_resolver.SimpleClusterResolver):
    """Resolves to this process, for programs that make one even with `use_tpu=False`. It asks no server."""

    def __init__(self, tpu: str | bytes | list[str] | None = None, *args: object, **kwargs: object) -> None:
        if tpu and tpu != "local":
            raise ConfigError(f"Real TPUs are not supported, but TPUClusterResolver got {tpu!r}. Pass '' or None.")
        super().__init__(tf.train.ClusterSpec({}))

    def get_master(self) -> str:
        """The empty address, which means this process."""
        return self.master()


def let_tensorflows_resolver_take_no_tpu() -> None:
    """Makes `tf.distribute.cluster_resolver.TPUClusterResolver("")` resolve to this process, as it did in 1.x.

    Every other call is left to TensorFlow: programs find out that there is no TPU from the error that `None` gives.
    """

    def new(kind: type, tpu: str | bytes | list[str] | None = None, *args: object, **kwargs: object) -> object:
        named_elsewhere = os.environ.get("TPU_NAME") or os.environ.get("KUBE_GOOGLE_CLOUD_TPU_ENDPOINTS")
        if kind is original and tpu in ("", b"") and not named_elsewhere:
            return TPUClusterResolver()
        return object.__new__(kind)

    original = tf.distribute.cluster_resolver.TPUClusterResolver
    original.__new__ = staticmethod(new)


class MirroredStrategy(v1.distribute.MirroredStrategy):
    """Mirrors a model on the given devices, on the first `num_gpus` GPUs, or by default on every GPU."""

    def __init__(
        self,
        devices: Sequence[str] | None = None,
        num_gpus: int | None = None,
        num_gpus_per_worker: int | None = None,
        cross_device_ops: tf.distribute.CrossDeviceOps | None = None,
        auto_shard_dataset: bool = False,
        cross_tower_ops: tf.distribute.CrossDeviceOps | None = None,
    ) -> None:
        counts = [count for count in (num_gpus, num_gpus_per_worker) if count is not None]
        if len(counts) + (devices is not None) > 1:
            raise ConfigError("MirroredStrategy takes one of devices, num_gpus and num_gpus_per_worker, got several.")
        if counts:
            devices = [f"/device:GPU:{index}" for index in range(counts[0])] or ["/device:CPU:0"]
        super().__init__(devices, cross_device_ops or cross_tower_ops)


def CollectiveAllReduceStrategy(
    num_gpus_per_worker: int = 0, communication: _Communication = _Communication.AUTO
) -> tf.distribute.Strategy:
    """The later `MultiWorkerMirroredStrategy`."""
    _check_gpus(num_gpus_per_worker)
    return v1.distribute.experimental.MultiWorkerMirroredStrategy(communication or _Communication.AUTO)


def ParameterServerStrategy(num_gpus_per_worker: int = 0) -> tf.distribute.Strategy:
    """The 1.x strategy of that name."""
    _check_gpus(num_gpus_per_worker)
    return v1.distribute.experimental.ParameterServerStrategy()


def _check_gpus(wanted: int) -> None:
    """A cluster's strategy has a replica on every GPU, and their number decides the size of a step's batch."""
    present = len(tf.config.get_visible_devices("GPU"))
    if wanted != present:
        raise ConfigError(
            f"num_gpus_per_worker is {wanted}, but the strategy would use all {present} visible GPUs. "
            f"Pass {present}, or choose GPUs with CUDA_VISIBLE_DEVICES."
        )


def AllReduceCrossDeviceOps(
    all_reduce_alg: str = "nccl",
    num_packs: int = 1,
    agg_small_grads_max_bytes: int = 0,
    agg_small_grads_max_group: int = 10,
) -> tf.distribute.CrossDeviceOps:
    """The all-reduce of that name. The last two arguments only tuned its speed, and are not used."""
    kinds = {"nccl": tf.distribute.NcclAllReduce, "hierarchical_copy": tf.distribute.HierarchicalCopyAllReduce}
    if all_reduce_alg not in kinds:
        raise ConfigError(f"all_reduce_alg must be one of {list(kinds)}, got {all_reduce_alg!r}.")
    return kinds[all_reduce_alg](num_packs)


def list_devices() -> list[str]:
    """The full names of this machine's devices."""
    return [f"/job:localhost/replica:0/task:0{device.name}" for device in tf.config.list_logical_devices()]


def num_gpus() -> int:
    """How many GPUs this machine has."""
    return len(tf.config.list_logical_devices("GPU"))

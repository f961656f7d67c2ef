"""Running one `model_fn` on several devices of one machine, or on those of a cluster."""

import contextlib
import copy
from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.tensor_types import Tensors
from estimator_export._base.tf_private import training as tf_training
from estimator_export.errors import ConfigError
from estimator_export.estimator import _graphs
from estimator_export.estimator._distribute import task_server
from estimator_export.estimator._protocol import EstimatorLike
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec
from estimator_export.estimator._specs.run_config import RunConfig
from estimator_export.estimator._specs.strategy_kinds import is_lockstep, spans_machines


def prepare_training(config: RunConfig) -> tuple[str, v1.ConfigProto]:
    """Brings the training strategy into its cluster, if any. Returns the target and the config of its sessions.

    Call it within a graph: told of a cluster eagerly, a strategy would try to set up the eager runtime for it.
    """
    strategy = config.train_distribute
    if not spans_machines(strategy):
        return config.master, session_config(config.session_config, strategy)
    if config.cluster_spec and not tf_training.knows_cluster(strategy):  # It was made before TF_CONFIG was set.
        strategy.configure(cluster_spec=config.cluster_spec, task_type=config.task_type, task_id=config.task_id)
    if tf_training.knows_cluster(strategy) and not config.cluster_spec:
        raise ConfigError(
            f"The {type(strategy).__name__} has a cluster, but the RunConfig has none. "
            "Describe the cluster in TF_CONFIG before making the RunConfig."
        )
    adapted = copy.deepcopy(config.session_config)
    strategy.configure(adapted)
    target = task_server.serve_strategy(config, adapted) if config.cluster_spec else config.master
    return target, adapted


def in_lockstep(config: RunConfig) -> bool:
    """Whether there are other workers, which wait for this one wherever the graph combines their values."""
    return is_lockstep(config.train_distribute) and config.num_worker_replicas > 1


def for_evaluation(config: RunConfig) -> tf.distribute.Strategy | None:
    """The strategy whose first device evaluates. A cluster's strategy has none: one task evaluates alone."""
    return None if spans_machines(config.eval_distribute) else config.eval_distribute


def session_config(config: v1.ConfigProto, strategy: tf.distribute.Strategy | None) -> v1.ConfigProto:
    """`config`, with as many logical CPUs as the strategy uses. A session does not inherit them from `tf.config`."""
    if strategy is None or "CPU" in config.device_count:
        return config
    devices = [tf.DeviceSpec.from_string(name) for name in strategy.extended.worker_devices]
    cpus = max((device.device_index or 0 for device in devices if device.device_type == "CPU"), default=0) + 1
    widened = v1.ConfigProto(device_count={"CPU": cpus})
    widened.MergeFrom(config)
    return widened


@contextlib.contextmanager
def training_scope(strategy: tf.distribute.Strategy) -> Iterator[None]:
    """The strategy's scope, in which a 1.x optimizer divides a mean loss among the replicas."""
    with strategy.scope(), tf_training.optimizers_scale_loss(strategy):
        yield


def read_input(
    estimator: EstimatorLike, strategy: tf.distribute.Strategy, input_fn: Callable[..., object], mode: str
) -> tuple[tf.distribute.DistributedIterator, list[_graphs.Initializer]]:
    """An iterator that gives each replica a whole batch of its own, and the hook that starts it."""

    def dataset_fn(context: tf.distribute.InputContext) -> tf.data.Dataset:
        dataset = estimator._call_input_fn(input_fn, mode, context)
        if not (isinstance(dataset, tf.data.Dataset) or callable(dataset)):
            raise ConfigError(f"With a strategy, input_fn must return a tf.data.Dataset, got {type(dataset).__name__}.")
        return dataset

    iterator = strategy.make_input_fn_iterator(dataset_fn)
    return iterator, [_graphs.Initializer(iterator.initializer)]


def replicate(
    strategy: tf.distribute.Strategy, batch: object, build: Callable[[Tensors, Tensors], EstimatorSpec]
) -> EstimatorSpec:
    """Calls `build(features, labels)` on each replica, and returns one spec that runs them all."""
    specs: list[EstimatorSpec] = []  # Replicas take turns, so this fills in their order.

    def on_replica(features: Tensors, labels: Tensors) -> tf.Tensor:
        specs.append(build(features, labels))
        return specs[-1].loss

    losses = strategy.extended.call_for_each_replica(on_replica, args=_graphs.split_batch(batch))
    first = specs[0]
    return first._replace(
        loss=strategy.reduce(tf_training.reported_loss_reduction(), losses, axis=None),
        train_op=_group(strategy, [spec.train_op for spec in specs]),
        scaffold=v1.train.Scaffold(
            init_op=_group(strategy, [spec.scaffold.init_op for spec in specs]),
            local_init_op=_group(strategy, [spec.scaffold.local_init_op for spec in specs]),
            copy_from_scaffold=first.scaffold,
        ),
    )


def _group(strategy: tf.distribute.Strategy, ops: Sequence[tf.Operation]) -> tf.Operation | None:
    parts = [part for op in ops if op is not None for part in strategy.experimental_local_results(op)]
    return tf.group(parts) if parts else None

"""Networks, their optimizers and a head, put together as a `model_fn`."""

import contextlib
import dataclasses
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.graph.building.tensors import nodes_behind, tensor_names
from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.tensor_types import (
    FeatureColumn,
    Optimizer,
    OptimizerLike,
    Partitioner,
    Tensors,
    WeightColumn,
)
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._canned import columns, naming, networks, optimizers
from estimator_export.estimator._canned.api_versions import V2, ApiVersion
from estimator_export.estimator._canned.missing_slots import MissingSlotsHook
from estimator_export.estimator._common import arguments, keras_support, optimizer_loans
from estimator_export.estimator._estimator import Estimator
from estimator_export.estimator._heads import steps
from estimator_export.estimator._heads.base import Head
from estimator_export.estimator._heads.checks import count
from estimator_export.estimator._saving.warm_start import WarmStart
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec, ModeKeys
from estimator_export.estimator._specs.run_config import RunConfig

_LARGE_SLICE = 64 << 20


@dataclasses.dataclass(frozen=True)
class Part:
    """A network, its optimizer as the user gave it, and the function that readies that for a graph."""

    network: networks.Network
    optimizer: OptimizerLike
    new_optimizer: Callable[[], Optimizer]


@dataclasses.dataclass(frozen=True)
class CannedModel:
    """A canned model. Its logits are the sum of its parts'.

    Attributes:
        api: the API that it belongs to.
        head: a head of either API.
        parts: one part, or the deep and the linear one.
        own_step: whether the model makes the training step, or hands its one optimizer to the head. In 1.x this
            decides the scope, and so the name, of every optimizer variable.
        partitioner: the user's partitioner for the variables that grow with a vocabulary.
    """

    api: ApiVersion
    head: Any
    parts: Sequence[Part]
    own_step: bool
    partitioner: Partitioner | None

    def model_fn(self, features: Tensors, labels: Tensors | None, mode: str, config: RunConfig | None) -> EstimatorSpec:
        """Builds the model in the current graph."""
        training = mode == ModeKeys.TRAIN
        servers = config.num_ps_replicas if config else 0
        large = self.partitioner or v1.min_max_variable_partitioner(servers, min_slice_size=_LARGE_SLICE)
        partitioners = {"dnn": v1.min_max_variable_partitioner(servers), "linear": large}
        chosen = self._optimizers() if training else []
        built = []
        with contextlib.ExitStack() as scope:
            for network in (part.network for part in self.parts):
                scope.close()
                prefix = scope.enter_context(self._scope(network.scope, partitioners.get(network.scope)))
                built.append(network.build(features, self.head.logits_dimension, training, prefix, large))
                if self.api.scoped:
                    built[-1].variables = v1.trainable_variables(f"{re.escape(v1.get_variable_scope().name)}/")
                if self.own_step and isinstance(network, networks.Linear):
                    networks.summarize_layer(built[-1].logits, "linear/" if self.api.scoped else "")
            if self.own_step or not self.api.scoped:
                scope.close()
            adopted = _adopt_variables(built, features) if training and not self.api.scoped else []
            logits = sum((one.logits for one in built[1:]), built[0].logits)
            spec = self.head.create_estimator_spec(
                features=features, mode=mode, logits=logits, labels=labels, **self._head_arguments(chosen, built)
            )
        hooks: list[v1.train.SessionRunHook] = [loan for one in chosen for loan in optimizer_loans.hooks_for(one)]
        if adopted:
            hooks.append(MissingSlotsHook(adopted))
        return spec._replace(training_hooks=[*spec.training_hooks, *hooks]) if hooks else spec

    @contextlib.contextmanager
    def _scope(self, name: str, partitioner: Callable[..., object] | None) -> Iterator[str]:
        """Opens a network's scope, and gives the prefix of its variables."""
        if self.api.scoped:
            with v1.variable_scope(name, partitioner=partitioner):
                yield ""
        else:
            # A shared embedding takes its kind from the scope, and a Keras optimizer cannot train the 1.x kind.
            outer = v1.get_default_graph().get_name_scope()
            with v1.name_scope(name) as opened:
                getter = None if name == networks.Linear.scope else naming.by_name_scope(name, outer, opened)
                current = v1.get_variable_scope()
                with v1.variable_scope(current, custom_getter=getter, use_resource=True, auxiliary_name_scope=False):
                    yield f"{name}/"

    def _optimizers(self) -> list[Optimizer]:
        chosen = [part.new_optimizer() for part in self.parts]
        if len(chosen) > 1 and any(isinstance(one, v1.train.SyncReplicasOptimizer) for one in chosen):
            raise ConfigError("SyncReplicasOptimizer cannot share a model with a second optimizer. Use a plain one.")
        if not keras_support.is_graph_optimizer(chosen[0]):
            return chosen
        if len(chosen) > 1 and chosen[1] is chosen[0]:  # It would count each step twice.
            chosen[1] = optimizer_loans.twin_of(chosen[0])
        global_step = v1.train.get_or_create_global_step()
        if not any(weight is global_step for weight in chosen[0].weights):  # Another replica may have been first.
            chosen[0].iterations = global_step
        return chosen

    def _head_arguments(self, chosen: Sequence[Optimizer], built: Sequence[networks.Built]) -> dict[str, object]:
        """What the head needs to make the training step.

        As in tf.estimator, it is given the same arguments in the other modes, where `chosen` is empty. One that is of
        no use is left out if the head does not take it.
        """
        create = self.head.create_estimator_spec
        updates = [update for one in built for update in one.updates]
        is_2x_head = isinstance(self.head, Head) or "trainable_variables" in arguments.argument_names(create)
        if not is_2x_head:
            for update in updates:
                v1.add_to_collection(v1.GraphKeys.UPDATE_OPS, update)
            updates = []

        offered: dict[str, object] = {}
        if self.own_step:
            offered["train_op_fn"] = lambda loss: steps.with_updates(self._step(loss, chosen, built), updates)
        else:
            offered["optimizer"] = chosen[0] if chosen else self.parts[0].optimizer
            if is_2x_head:
                offered["trainable_variables"] = built[0].variables
            if is_2x_head and isinstance(self.parts[0].network, networks.Deep):
                offered["update_ops"] = updates
        needed = [name for name in offered if chosen and (name != "update_ops" or updates)]
        return {name: value for name, value in offered.items() if name in needed or arguments.takes(create, name)}

    def _step(self, loss: tf.Tensor, chosen: Sequence[Optimizer], built: Sequence[networks.Built]) -> tf.Operation:
        reduction = getattr(self.head, "loss_reduction", steps.SUM_OVER_BATCH_SIZE)
        global_step = v1.train.get_or_create_global_step()
        counts_itself = keras_support.is_graph_optimizer(chosen[0])
        if isinstance(self.parts[0].network, networks.Constant):
            variables = built[0].variables if counts_itself else None
            return steps.minimize(chosen[0], loss, variables, reduction, global_step)
        each = [steps.minimize(own, loss, one.variables, reduction) for own, one in zip(chosen, built, strict=True)]
        if counts_itself:
            return tf.group(each)
        with tf.control_dependencies(each):
            return tf.group(v1.assign_add(global_step, 1))


class Canned(Estimator):
    """What the canned estimators share. `canned.v1` sets the two class attributes for the 1.x forms."""

    _api = V2
    _partitioner: Partitioner | None = None

    def _assemble(
        self,
        head: Head,
        parts: Sequence[Part],
        model_dir: PathLike | None,
        config: RunConfig | None,
        warm_start_from: WarmStart | None = None,
        *,
        own_step: bool = False,
    ) -> None:
        if isinstance(head, type) or not hasattr(head, "create_estimator_spec"):
            raise ConfigTypeError(f"head must be a head, such as RegressionHead(), got {type(head).__name__}.")
        if not parts:
            raise ConfigError("The model needs linear_feature_columns, dnn_feature_columns or both, got neither.")
        model = CannedModel(self._api, head, parts, own_step, self._partitioner)
        Estimator.__init__(self, model.model_fn, model_dir, config, warm_start_from=warm_start_from)

    def _part(
        self, network: networks.Network, optimizer: OptimizerLike, rate: float | None, role: str = "optimizer"
    ) -> Part:
        if not self._api.scoped:
            _check_2x_columns(network.columns)
        return Part(network, optimizer, optimizers.factory(optimizer, role, rate, keras=not self._api.scoped))

    def _classifier_head(
        self, n_classes: int, weight_column: WeightColumn, vocabulary: Sequence[str] | None, loss_reduction: str
    ) -> Any:
        options = {"weight_column": weight_column, "label_vocabulary": vocabulary, "loss_reduction": loss_reduction}
        if count(n_classes, "n_classes", 2) == 2:
            return self._api.binary_head(**options)
        return self._api.multi_class_head(n_classes, **options)

    def _regressor_head(self, label_dimension: int, weight_column: WeightColumn, loss_reduction: str) -> Any:
        return self._api.regression_head(
            label_dimension=label_dimension, weight_column=weight_column, loss_reduction=loss_reduction
        )


def _check_2x_columns(feature_columns: Sequence[FeatureColumn]) -> None:
    if old := columns.first_old_style(feature_columns):
        raise ConfigError(
            f"The feature column {old.name!r} is of a kind that only the 1.x models read. Use estimator.v1 "
            "(or `estimator-export run --tf1`), or the column's 2.x form, such as tf.feature_column.shared_embeddings."
        )


def _adopt_variables(built: Sequence[networks.Built], features: Tensors) -> list[tf.Variable]:
    """Adds each trainable variable that no network made, such as a shared embedding, to the first that reads it."""
    owned = {variable.ref() for one in built for variable in one.variables}
    others = [variable for variable in v1.trainable_variables() if variable.ref() not in owned]
    given = tensor_names(features)
    copies_of = tf.distribute.get_strategy().experimental_local_results
    adopted = []
    for one in built:
        read = nodes_behind([one.logits.name], given) if others else {}
        for variable in others:
            if variable.ref() not in owned and any(copy.op.name in read for copy in copies_of(variable)):
                owned.add(variable.ref())
                one.variables.append(variable)
                adopted.append(variable)
    return adopted

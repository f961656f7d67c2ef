"""Several objectives on one model."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from estimator_export._base.tensor_types import KerasLayer, Tensors
from estimator_export._base.tf_private import ExportOutput, PredictOutput
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE
from estimator_export.errors import ConfigError
from estimator_export.estimator._heads import checks, steps
from estimator_export.estimator._heads.base import Head, SpecBuilder, TensorDict, regularized
from estimator_export.estimator._heads.keys import MetricKeys
from estimator_export.estimator._heads.metrics import Metric
from estimator_export.estimator._specs.estimator_spec import ModeKeys

NOT_CALLED = dict.fromkeys(
    ["_split_logits", "_check_logits_and_labels", "_merge_predict_export_outputs"], "create_estimator_spec"
)


class Group:
    """Named heads of either API: how their inputs are split, and their results merged."""

    def __init__(self, heads: Sequence[Any], weights: Sequence[float] | None) -> None:
        self.heads = tuple(heads or ())
        self.weights = tuple(weights or [1.0] * len(self.heads))
        self._names = [head.name for head in self.heads]
        if not (self._names and all(self._names)) or len(set(self._names)) < len(self._names):
            raise ConfigError(f"heads must be one or more heads with different names, got the names {self._names}.")
        if len(self.weights) != len(self.heads):
            raise ConfigError(f"head_weights must have one weight per head, {len(heads)}, got {len(self.weights)}.")
        self.name = "_".join(self._names)
        self.width = sum(head.logits_dimension for head in self.heads)

    def split(
        self, logits: Tensors, labels: tf.Tensor | None = None, scope: str = "split_logits"
    ) -> list[tuple[Any, tf.Tensor, tf.Tensor | None]]:
        """Each head with its logits and its labels. `scope` names the slices, as they were named in tf.estimator."""
        if isinstance(logits, Mapping):
            own_logits = self._by_name(logits, "logits")
        else:
            logits = checks.checked_logits(logits, self.width)
            edges = itertools.accumulate((head.logits_dimension for head in self.heads), initial=0)
            with tf.name_scope(scope):
                own_logits = [tf.identity(logits[..., start:end], "Slice") for start, end in itertools.pairwise(edges)]
        own_labels = [None] * len(self.heads) if labels is None else self._by_name(labels, "labels")
        return list(zip(self.heads, own_logits, own_labels, strict=True))

    def total(self, losses: Iterable[tf.Tensor]) -> tf.Tensor:
        """The weighted sum of the heads' losses."""
        return tf.add_n([loss * weight for loss, weight in zip(losses, self.weights, strict=True)])

    def predictions(self, each: Iterable[TensorDict]) -> TensorDict:
        """The heads' predictions under the keys `(head name, key)`."""
        return {(name, key): value for name, own in zip(self._names, each, strict=True) for key, value in own.items()}

    def signatures(self, each: Sequence[Mapping[str, ExportOutput]]) -> dict[str, ExportOutput]:
        """The heads' signatures under their names, the first head's default, and one `predict` with every output."""
        merged, outputs = {DEFAULT_SIGNATURE: each[0][DEFAULT_SIGNATURE]}, {}
        for name, own in zip(self._names, each, strict=True):
            merged.update({name if key == DEFAULT_SIGNATURE else f"{name}/{key}": own[key] for key in own})
            if isinstance(own.get("predict"), PredictOutput):
                outputs.update({f"{name}/{key}": tensor for key, tensor in own["predict"].outputs.items()})
        return {**merged, "predict": PredictOutput(outputs)}

    def _by_name(self, values: Tensors, role: str) -> list[tf.Tensor]:
        if not isinstance(values, Mapping) or not set(self._names) <= set(values):
            got = f"the keys {list(values)}" if isinstance(values, Mapping) else type(values).__name__
            raise ConfigError(f"{role} must be a dict with an entry for each of the heads {self._names}, got {got}.")
        return [values[name] for name in self._names]


class MultiHead(SpecBuilder):
    """Trains several heads together, on the weighted sum of their losses.

    Labels are a dict by head name. Logits are such a dict too, or one tensor that is split in the heads' order.
    Predictions have the keys `(head name, key)`, and the first head gives the default signature.

    Args:
        heads: heads with different names.
        head_weights: the weight of each head's loss. By default, 1.

    Examples:
        >>> fare, tipped = ee.estimator.RegressionHead(name="fare"), ee.estimator.BinaryClassHead(name="tipped")
        >>> head = ee.estimator.MultiHead([fare, tipped])
        >>> head.predictions(tf.constant([[3.0, 0.0]]))["tipped", "logistic"].numpy().tolist()
        [[0.5]]
    """

    def __init__(self, heads: Sequence[Head], head_weights: Sequence[float] | None = None) -> None:
        checks.refuse_overrides(self, NOT_CALLED)
        self._group = Group(heads, head_weights)
        self._heads = self._group.heads  # These two are for subclasses that were written for tf.estimator.
        self._head_weights = tuple(head_weights or ())

    @property
    def name(self) -> str:
        return self._group.name

    @property
    def logits_dimension(self) -> int:
        return self._group.width

    @property
    def loss_reduction(self) -> str:
        reductions = [head.loss_reduction for head in self._group.heads]
        if len(set(map(steps.reduction_of, reductions))) > 1:
            raise ConfigError(f"The heads of a MultiHead must share one loss_reduction, got {reductions}.")
        return reductions[0]

    def loss(
        self,
        labels: tf.Tensor,
        logits: tf.Tensor,
        features: Tensors | None = None,
        mode: str | None = None,
        regularization_losses: Sequence[tf.Tensor] | None = None,
    ) -> tf.Tensor:
        losses = self._losses(features, logits, labels, mode)
        with tf.name_scope("merge_losses"):
            return regularized(self._group.total(losses.values()), regularization_losses)

    def predictions(self, logits: Tensors, keys: Collection[str] | None = None) -> TensorDict:
        """The heads' predictions. Each of `keys` is a pair `(head name, key)`, or a key of any of the heads."""
        split = self._group.split(logits, scope="split_logits_1")  # The first are the signatures'.
        with tf.name_scope("merge_pred"):
            found = self._group.predictions(head.predictions(own) for head, own, _ in split)
        if not keys:
            return found
        known = {*found, *(key for _, key in found)}
        if unknown := [key for key in keys if key not in known]:
            raise ConfigError(f"keys must be among this head's predictions, {list(found)}, got {unknown}.")
        return {pair: value for pair, value in found.items() if pair in keys or pair[1] in keys}

    def metrics(self, regularization_losses: Sequence[tf.Tensor] | None = None) -> dict[str, KerasLayer]:
        keys = [f"{MetricKeys.LOSS}/{head.name}" for head in self._group.heads]
        if regularization_losses:
            keys.append(self._summary_key(MetricKeys.LOSS_REGULARIZATION))
        return {key: Metric("mean", key).as_keras(key) for key in keys}

    def update_metrics(  # type: ignore[override]
        self,
        eval_metrics: dict[str, KerasLayer],
        features: Tensors,
        logits: Tensors,
        labels: Tensors,
        regularization_losses: Sequence[tf.Tensor] | None = None,
    ) -> dict[str, KerasLayer]:
        for key, loss in self._losses(features, logits, labels).items():
            eval_metrics[key].update_state(loss)
        if regularization_losses:
            key = self._summary_key(MetricKeys.LOSS_REGULARIZATION)
            eval_metrics[key].update_state(tf.add_n(regularization_losses))
        for head, own_logits, own_labels in self._group.split(logits, labels):
            # Those of an earlier call are kept, so that a loop over batches adds up.
            metrics = {key: eval_metrics.get(key, new) for key, new in head.metrics().items()}
            eval_metrics.update(head.update_metrics(metrics, features, own_logits, own_labels) or {})
        return eval_metrics

    def _losses(self, features: Tensors, logits: Tensors, labels: Tensors, mode: str | None = None) -> TensorDict:
        return {
            f"{MetricKeys.LOSS}/{head.name}": head.loss(labels=own_labels, logits=own, features=features, mode=mode)
            for head, own, own_labels in self._group.split(logits, labels)
        }

    def _signatures(self, logits: Tensors, predictions: TensorDict, features: Tensors) -> dict[str, ExportOutput]:
        specs = [
            head.create_estimator_spec(features=features, mode=ModeKeys.PREDICT, logits=own)
            for head, own, _ in self._group.split(logits)
        ]
        return self._group.signatures([spec.export_outputs for spec in specs])

    def _before_training(self, features: Tensors, logits: Tensors, labels: Tensors) -> None:
        # Each head adds its summaries. It also uses up a name scope, which is why tf.estimator's checkpoints keep the
        # optimizer of three heads under `training_3`.
        for head, own, own_labels in self._group.split(logits, labels):
            head.create_estimator_spec(features, ModeKeys.TRAIN, own, own_labels, train_op_fn=lambda loss: tf.no_op())

    def _summaries(self, scalars: TensorDict) -> TensorDict:
        return scalars

"""The binary, multi-class and multi-label heads."""

from collections.abc import Callable, Iterable, Sequence

import tensorflow as tf

from estimator_export._base.tensor_types import Tensors, WeightColumn
from estimator_export._base.tf_private import ClassificationOutput, ExportOutput, RegressionOutput
from estimator_export._base.tf_private.contrib import lookup_ops
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._heads import checks
from estimator_export.estimator._heads.base import SingleHead, TensorDict
from estimator_export.estimator._heads.keys import MetricKeys, PredictionKeys
from estimator_export.estimator._heads.metrics import Metric
from estimator_export.estimator._heads.steps import SUM_OVER_BATCH_SIZE

ONE_LABEL = " Give each example one class, not a one-hot row."
_NOT_CALLED = {
    "_class_id_table": "_processed_labels",
    "_class_string_table": "predictions",
    "_update_accuracy_baseline": "update_metrics",
    "_update_auc": "update_metrics",
}


class _Classifier(SingleHead):
    # Clients and `freeze_graph` spell out the predictions' tensor names, so those stay tf.estimator's.
    _class_ids_name = "ExpandDims"

    def _set_classes(self, n_classes: int, vocabulary: Sequence[str] | None) -> None:
        checks.refuse_overrides(self, _NOT_CALLED)
        self._n_classes = n_classes
        self._label_vocabulary = vocabulary
        if vocabulary is None:
            return
        if not isinstance(vocabulary, list | tuple):
            raise ConfigTypeError(f"label_vocabulary must be a list of strings, got {type(vocabulary).__name__}.")
        if others := [type(label).__name__ for label in vocabulary if not isinstance(label, str | bytes)]:
            raise ConfigTypeError(f"label_vocabulary must hold strings, got {others[0]}. Class numbers need none.")
        if len(set(vocabulary)) < len(vocabulary):
            raise ConfigError("label_vocabulary must name each class once, but it repeats a label.")
        if len(vocabulary) != n_classes:
            raise ConfigError(
                f"label_vocabulary has {len(vocabulary)} labels, but n_classes is {n_classes}. Make them agree. "
                "A checkpoint needs the n_classes that it was trained with, so in that case add or remove last labels."
            )

    def _set_thresholds(self, thresholds: Iterable[float] | None) -> None:
        self._thresholds = () if thresholds is None else tuple(map(float, thresholds))
        if outside := [threshold for threshold in self._thresholds if not 0 < threshold < 1]:
            raise ConfigError(f"thresholds must lie strictly between 0 and 1, got {outside[0]}.")

    # These five are for subclasses that were written for tf.estimator.

    @property
    def _class_id_table(self) -> tf.lookup.StaticHashTable:
        return checks.id_table(self._label_vocabulary or ())

    @property
    def _class_string_table(self) -> tf.lookup.StaticHashTable:
        return lookup_ops.index_to_string_table_from_tensor(self._label_vocabulary, name="class_string_lookup")

    @property
    def _accuracy_keys(self) -> tuple[str, ...]:
        return self._threshold_keys(MetricKeys.ACCURACY_AT_THRESHOLD)

    @property
    def _precision_keys(self) -> tuple[str, ...]:
        return self._threshold_keys(MetricKeys.PRECISION_AT_THRESHOLD)

    @property
    def _recall_keys(self) -> tuple[str, ...]:
        return self._threshold_keys(MetricKeys.RECALL_AT_THRESHOLD)

    def _threshold_keys(self, pattern: str) -> tuple[str, ...]:
        return tuple(self._summary_key(pattern % threshold) for threshold in self._thresholds)

    def _label_ids(self, labels: tf.Tensor, *, whole: bool) -> tf.Tensor:
        if self._label_vocabulary:
            labels = checks.ids_in_vocabulary(labels, self._label_vocabulary)
        elif whole and (labels.dtype.is_floating or labels.dtype.is_bool):
            raise ConfigError(f"labels must be integer class numbers, got {labels.dtype.name}. Cast them in input_fn.")
        return checks.in_range(labels, self._n_classes - 1, " For more classes, set n_classes.")

    def _class_names(self) -> tf.Tensor:
        if self._label_vocabulary:
            return tf.constant(list(self._label_vocabulary))
        return tf.strings.as_string(tf.range(self._n_classes))

    def _choice(self, class_logits: tf.Tensor) -> TensorDict:
        """The predictions of a head that picks one class."""
        probabilities = tf.nn.softmax(class_logits, name=PredictionKeys.PROBABILITIES)
        ids = tf.expand_dims(tf.argmax(class_logits, axis=-1, name=PredictionKeys.CLASS_IDS), -1, self._class_ids_name)
        if self._label_vocabulary:
            classes = tf.gather(list(self._label_vocabulary), ids, name="hash_table_Lookup/LookupTableFindV2")
        else:
            classes = tf.strings.as_string(ids, name="str_classes")
        return {
            PredictionKeys.PROBABILITIES: probabilities,
            PredictionKeys.CLASS_IDS: ids,
            PredictionKeys.CLASSES: classes,
            PredictionKeys.ALL_CLASS_IDS: _for_each_row(tf.range(self._n_classes), class_logits),
            PredictionKeys.ALL_CLASSES: _for_each_row(self._class_names(), class_logits),
        }

    def _typed_signatures(self, predictions: TensorDict) -> dict[str, ExportOutput]:
        scores = predictions[PredictionKeys.PROBABILITIES]
        return {"classification": ClassificationOutput(scores, _for_each_row(self._class_names(), scores))}


class BinaryClassHead(_Classifier):
    """Two classes from one logit, with sigmoid cross-entropy.

    Args:
        weight_column: the name of the feature that weighs each example, or a `numeric_column`.
        thresholds: probabilities at which to report accuracy, precision and recall as well.
        label_vocabulary: the two labels, as strings. Without it, labels are numbers from 0 to 1.
        loss_reduction: a `Reduction` other than `NONE`.
        loss_fn: takes `labels`, `logits` and, if it likes, `features`; returns losses of shape `[batch, ..., 1]`.
        name: the suffix of the metrics' keys.

    Examples:
        >>> head = ee.estimator.BinaryClassHead(label_vocabulary=["ham", "spam"])
        >>> head.predictions(tf.constant([[2.0]]))["classes"].numpy().tolist()
        [[b'spam']]
    """

    def __init__(
        self,
        weight_column: WeightColumn = None,
        thresholds: Iterable[float] | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        loss_fn: Callable[..., tf.Tensor] | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(1, weight_column, loss_reduction, loss_fn, name)
        self._set_classes(2, label_vocabulary)
        self._set_thresholds(thresholds)

    def _processed_labels(self, logits: tf.Tensor, labels: Tensors) -> tf.Tensor:
        return tf.cast(self._label_ids(checks.dense_labels(labels, logits, 1, ONE_LABEL), whole=False), tf.float32)

    def _example_losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        return tf.nn.sigmoid_cross_entropy_with_logits(labels, logits)

    def _predict(self, logits: tf.Tensor) -> TensorDict:
        return {
            PredictionKeys.LOGITS: logits,
            PredictionKeys.LOGISTIC: tf.sigmoid(logits, name=PredictionKeys.LOGISTIC),
            **self._choice(tf.concat([tf.zeros_like(logits), logits], -1, name="two_class_logits")),
        }

    def _own_metrics(self) -> dict[str, Metric]:
        return {
            MetricKeys.ACCURACY: Metric("accuracy", PredictionKeys.CLASS_IDS),
            MetricKeys.PRECISION: Metric("precision", PredictionKeys.CLASS_IDS),
            MetricKeys.RECALL: Metric("recall", PredictionKeys.CLASS_IDS),
            MetricKeys.PREDICTION_MEAN: Metric("mean", PredictionKeys.LOGISTIC),
            MetricKeys.LABEL_MEAN: Metric("mean", "labels"),
            MetricKeys.ACCURACY_BASELINE: Metric("majority", "labels"),
            MetricKeys.AUC: Metric("ROC", PredictionKeys.LOGISTIC),
            MetricKeys.AUC_PR: Metric("PR", PredictionKeys.LOGISTIC),
            **_threshold_metrics(self._thresholds, PredictionKeys.LOGISTIC),
        }

    def _typed_signatures(self, predictions: TensorDict) -> dict[str, ExportOutput]:
        regression = RegressionOutput(predictions[PredictionKeys.LOGISTIC])
        return {**super()._typed_signatures(predictions), "regression": regression}


class MultiClassHead(_Classifier):
    """One of three or more classes, with softmax cross-entropy.

    Args:
        n_classes: how many classes there are, and so how many logits.
        label_vocabulary: the classes' names, if labels are strings. Otherwise labels are class numbers.
        weight_column: as for `BinaryClassHead`, like `loss_reduction`, `loss_fn` and `name`.

    Examples:
        >>> head = ee.estimator.MultiClassHead(3, label_vocabulary=["cat", "dog", "fox"])
        >>> head.predictions(tf.constant([[0.0, 2.0, 1.0]]))["classes"].numpy().tolist()
        [[b'dog']]
    """

    def __init__(
        self,
        n_classes: int,
        weight_column: WeightColumn = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        loss_fn: Callable[..., tf.Tensor] | None = None,
        name: str | None = None,
    ) -> None:
        n_classes = checks.count(n_classes, "n_classes", 3, " Two classes take the binary head.")
        super().__init__(n_classes, weight_column, loss_reduction, loss_fn, name)
        self._set_classes(n_classes, label_vocabulary)

    def _processed_labels(self, logits: tf.Tensor, labels: Tensors | None) -> tf.Tensor:
        return self._label_ids(checks.dense_labels(labels, logits, 1, ONE_LABEL), whole=True)

    def _example_losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        ids = tf.cast(tf.squeeze(labels, -1), tf.int64)
        return tf.expand_dims(tf.nn.sparse_softmax_cross_entropy_with_logits(ids, logits), -1)

    def _predict(self, logits: tf.Tensor) -> TensorDict:
        return {PredictionKeys.LOGITS: logits, **self._choice(logits)}

    def _own_metrics(self) -> dict[str, Metric]:
        return {MetricKeys.ACCURACY: Metric("accuracy", PredictionKeys.CLASS_IDS)}


class MultiLabelHead(_Classifier):
    """Any number of classes at once, with sigmoid cross-entropy averaged over the classes.

    Labels are multi-hot rows, or a `SparseTensor` of class numbers or names.

    Args:
        n_classes: how many classes there are, and so how many logits.
        label_vocabulary: the classes' names, if labels are strings.
        classes_for_class_based_metrics: the classes, by number or name, that get their own AUC and mean probability.
        weight_column: as for `BinaryClassHead`, like `thresholds`, `loss_reduction`, `loss_fn` and `name`.

    Examples:
        >>> head = ee.estimator.MultiLabelHead(2)
        >>> head.predictions(tf.constant([[0.0, 100.0]]))["probabilities"].numpy().tolist()
        [[0.5, 1.0]]
    """

    def __init__(
        self,
        n_classes: int,
        weight_column: WeightColumn = None,
        thresholds: Iterable[float] | None = None,
        label_vocabulary: Sequence[str] | None = None,
        loss_reduction: str = SUM_OVER_BATCH_SIZE,
        loss_fn: Callable[..., tf.Tensor] | None = None,
        classes_for_class_based_metrics: Iterable[int | str] | None = None,
        name: str | None = None,
    ) -> None:
        n_classes = checks.count(n_classes, "n_classes", 2, " One label takes the binary head.")
        super().__init__(n_classes, weight_column, loss_reduction, loss_fn, name)
        self._set_classes(n_classes, label_vocabulary)
        self._set_thresholds(thresholds)
        self._classes_for_class_based_metrics = classes_for_class_based_metrics
        self._chosen_metrics = _threshold_metrics(self._thresholds, PredictionKeys.PROBABILITIES)
        for chosen in () if classes_for_class_based_metrics is None else classes_for_class_based_metrics:
            self._chosen_metrics.update(self._class_metrics(chosen))

    def _class_metrics(self, chosen: int | str) -> dict[str, Metric]:
        known: Sequence[int | str] = (
            (self._label_vocabulary or ()) if isinstance(chosen, str) else range(self._n_classes)
        )
        if chosen not in known:
            raise ConfigError(
                f"classes_for_class_based_metrics must hold numbers below {self._n_classes} or names from "
                f"label_vocabulary, got {chosen!r}."
            )
        column = known.index(chosen)
        label = self._label_vocabulary[column] if self._label_vocabulary else f"class{column}"
        scores = PredictionKeys.PROBABILITIES
        return {
            MetricKeys.PROBABILITY_MEAN_AT_NAME % label: Metric("mean", scores, column=column),
            MetricKeys.AUC_AT_NAME % label: Metric("ROC", scores, column=column),
            MetricKeys.AUC_PR_AT_NAME % label: Metric("PR", scores, column=column),
        }

    def _processed_labels(self, logits: tf.Tensor, labels: Tensors) -> tf.Tensor:
        labels = checks.present_labels(labels)
        advice = " Dense labels are multi-hot rows; give class numbers or names as a SparseTensor."
        if isinstance(labels, tf.SparseTensor):
            numbered = labels.dtype.is_integer  # Class numbers are welcome beside a vocabulary.
            ids = labels.values if numbered else self._label_ids(labels.values, whole=True)
            ids = tf.cast(checks.in_range(ids, self._n_classes - 1), tf.int64)
            labels = tf.cast(tf.sparse.to_indicator(labels.with_values(ids), self._n_classes), tf.int64)
        elif labels.dtype == tf.string:
            raise ConfigError(f"labels are a dense tensor of strings.{advice}")
        return checks.in_range(checks.dense_labels(labels, logits, self._n_classes, advice), 1, advice)

    def _example_losses(self, labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.cast(labels, tf.float32), logits)
        return tf.reduce_mean(losses, -1, keepdims=True)

    def _predict(self, logits: tf.Tensor) -> TensorDict:
        return {
            PredictionKeys.LOGITS: logits,
            PredictionKeys.PROBABILITIES: tf.sigmoid(logits, name=PredictionKeys.PROBABILITIES),
            PredictionKeys.CLASSES: _for_each_row(self._class_names(), logits),
        }

    def _own_metrics(self) -> dict[str, Metric]:
        return {
            MetricKeys.AUC: Metric("ROC", PredictionKeys.PROBABILITIES),
            MetricKeys.AUC_PR: Metric("PR", PredictionKeys.PROBABILITIES),
            **self._chosen_metrics,
        }


def _for_each_row(values: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
    return tf.tile(tf.expand_dims(values, 0), [tf.shape(batch)[0], 1])


def _threshold_metrics(thresholds: Iterable[float], scores: str) -> dict[str, Metric]:
    found = {}
    for threshold in thresholds:
        found[MetricKeys.ACCURACY_AT_THRESHOLD % threshold] = Metric("accuracy", scores, threshold)
        found[MetricKeys.PRECISION_AT_THRESHOLD % threshold] = Metric("precision", scores, threshold)
        found[MetricKeys.RECALL_AT_THRESHOLD % threshold] = Metric("recall", scores, threshold)
    return found

"""What `tf.io.parse_example` needs in order to read a canned model's features, label and weight."""

from collections.abc import Iterable

import tensorflow as tf

from estimator_export._base.tensor_types import FeatureColumn, WeightColumn
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._canned.columns import first_old_style


def classifier_parse_example_spec(
    feature_columns: Iterable[FeatureColumn],
    label_key: str,
    label_dtype: tf.DType = tf.int64,
    label_default: object = None,
    weight_column: WeightColumn = None,
) -> dict[str, object]:
    """The parsing spec of a classifier's columns, label and weight.

    Args:
        feature_columns: the model's feature columns.
        label_key: the label's key in a record.
        label_dtype: the label's type.
        label_default: the label of a record that has none. Without it, such a record is an error.
        weight_column: the name of the feature that weighs each example, or a `numeric_column`.

    Returns:
        A dict for `tf.io.parse_example`. Pop the label from what that gives.

    Examples:
        >>> columns = [tf.feature_column.numeric_column("km")]
        >>> ee.estimator.classifier_parse_example_spec(columns, "tipped")["tipped"]
        FixedLenFeature(shape=(1,), dtype=tf.int64, default_value=None)
    """
    return regressor_parse_example_spec(feature_columns, label_key, label_dtype, label_default, 1, weight_column)


def regressor_parse_example_spec(
    feature_columns: Iterable[FeatureColumn],
    label_key: str,
    label_dtype: tf.DType = tf.float32,
    label_default: object = None,
    label_dimension: int = 1,
    weight_column: WeightColumn = None,
) -> dict[str, object]:
    """The parsing spec of a regressor's columns, label and weight.

    Args:
        feature_columns: the model's feature columns.
        label_key: the label's key in a record.
        label_dtype: the label's type.
        label_default: the label of a record that has none. Without it, such a record is an error.
        label_dimension: how many numbers a label has.
        weight_column: the name of the feature that weighs each example, or a `numeric_column`.

    Returns:
        A dict for `tf.io.parse_example`. Pop the label from what that gives.

    Examples:
        >>> columns = [tf.feature_column.numeric_column("km")]
        >>> ee.estimator.regressor_parse_example_spec(columns, "fare")["fare"]
        FixedLenFeature(shape=(1,), dtype=tf.float32, default_value=None)
    """
    feature_columns = list(feature_columns)
    api = tf.compat.v1 if first_old_style(feature_columns) else tf.compat.v2
    spec = api.feature_column.make_parse_example_spec(feature_columns)
    added = [("label_key", label_key, tf.io.FixedLenFeature((label_dimension,), label_dtype, label_default))]
    if isinstance(weight_column, str):
        added.append(("weight_column", weight_column, tf.io.FixedLenFeature((1,), tf.float32)))
    elif weight_column is not None and hasattr(weight_column, "normalizer_fn"):
        added.append(("weight_column", weight_column.key, weight_column.parse_example_spec[weight_column.key]))
    elif weight_column is not None:
        raise ConfigTypeError(
            f"weight_column must be a feature's name or a numeric_column, got {type(weight_column).__name__}."
        )
    for role, key, feature in added:
        if key in spec:
            raise ConfigError(f"{role} must have a key of its own, but {key!r} is already among {list(spec)}.")
        spec[key] = feature
    return spec

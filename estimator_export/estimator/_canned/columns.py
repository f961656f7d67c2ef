"""Feature columns as tensors, with their variables under the names that tf.estimator's checkpoints use."""

import collections
import inspect
import re
from collections.abc import Iterable, Mapping, Sequence

import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.tensor_types import FeatureColumn, Initializer, Tensors
from estimator_export.errors import ConfigError, ConfigTypeError

v1 = tf.compat.v1


def checked(columns: Iterable[FeatureColumn] | None, role: str, *, dense: bool) -> tuple[FeatureColumn, ...]:
    """`columns` in order of name, which is the order of a first layer's inputs."""
    if isinstance(columns, Mapping | str) or tf_private.is_column(columns):
        raise ConfigTypeError(f"{role} must be a list of feature columns, got one {type(columns).__name__}.")
    columns = tuple(columns or ())
    if not columns:
        raise ConfigError(f"{role} must hold at least one feature column, got none.")
    for index, column in enumerate(columns):
        if not tf_private.is_column(column):
            raise ConfigTypeError(f"{role}[{index}] must come from tf.feature_column, got {type(column).__name__}.")
        if dense and not tf_private.is_dense_column(column):
            raise ConfigError(
                f"{role}[{index}], {column.name!r}, is categorical, but a DNN needs dense columns. "
                "Wrap it in embedding_column or indicator_column."
            )
    if repeated := [name for name, times in collections.Counter(c.name for c in columns).items() if times > 1]:
        raise ConfigError(f"{role} must have different names, but {repeated[0]!r} appears more than once.")
    return tuple(sorted(columns, key=lambda column: column.name))


def first_old_style(columns: Iterable[FeatureColumn]) -> FeatureColumn | None:
    """The first column that only the 1.x layers can read, such as a 1.x shared embedding; or `None`."""
    return next((column for column in columns if not tf_private.is_2x_column(column)), None)


def scope_name(column: FeatureColumn) -> str:
    """The column's name, as far as a variable's name can hold it."""
    return re.sub(r"[^A-Za-z0-9_.-]", "_", column.name)


def slices(variable: tf.Variable) -> list[tf.Variable]:
    """The parts of a partitioned variable, or a whole one alone."""
    return [variable] if isinstance(variable, tf.Variable) else list(variable)


class ColumnReader(tf_private.StateManager):
    """Reads columns from one batch of features, and owns their variables and tables.

    Args:
        features: the batch.
        scopes: for each column, the prefix of its variables' names.
    """

    def __init__(self, features: Tensors, scopes: Mapping[FeatureColumn, str]) -> None:
        super().__init__(layer=None, trainable=True)
        self.trainable: list[tf.Variable] = []
        self._cache = tf_private.FeatureTransformationCache(features)
        self._scopes = scopes
        self._made: dict[tuple[FeatureColumn, str], tf.Variable] = {}

    def create_variable(
        self,
        feature_column: FeatureColumn,
        name: str,
        shape: Sequence[int],
        dtype: tf.DType | None = None,
        trainable: bool = True,
        use_resource: bool = True,
        initializer: Initializer = None,
    ) -> tf.Variable:
        """Called by a column for each variable that it needs."""
        path = f"{self._scopes[feature_column]}/{name}"
        variable = v1.get_variable(path, shape, dtype, initializer, trainable=trainable, use_resource=True)
        self._made[feature_column, name] = variable
        if trainable:
            self.trainable += slices(variable)
        return variable

    def get_variable(self, feature_column: FeatureColumn, name: str) -> tf.Variable:
        """What `create_variable` gave."""
        return self._made[feature_column, name]

    def add_resource(self, feature_column: FeatureColumn, resource_name: str, resource: object) -> None:
        """Called by a column with a table, or with a layer of its own such as a TensorFlow Hub module."""
        super().add_resource(feature_column, resource_name, resource)
        self.trainable += getattr(resource, "trainable_variables", [])

    def dense(self, column: FeatureColumn, training: bool = False) -> tf.Tensor:
        """A dense column as a matrix."""
        extra = {"training": training} if "training" in inspect.signature(column.get_dense_tensor).parameters else {}
        tensor = column.get_dense_tensor(self._cache, self, **extra)
        return tf.reshape(tensor, [tf.shape(tensor)[0], column.variable_shape.num_elements()])

    def weighted_sum(self, column: FeatureColumn, units: int, combiner: str) -> tf.Tensor:
        """A column's term in a linear model."""
        categorical = hasattr(column, "get_sparse_tensors")
        rows = column.num_buckets if categorical else column.variable_shape.num_elements()
        weights = self.create_variable(column, "weights", [rows, units], tf.float32, initializer=v1.zeros_initializer())
        if not categorical:
            return tf.matmul(self.dense(column), weights, name="weighted_sum")
        ids, id_weights = (
            None if part is None else tf.sparse.reshape(part, [tf.shape(part)[0], -1])
            for part in column.get_sparse_tensors(self._cache, self)
        )
        return tf.nn.safe_embedding_lookup_sparse(weights, ids, id_weights, combiner, name="weighted_sum")

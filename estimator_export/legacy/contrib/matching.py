"""tf.contrib.image's greedy matching, in stock ops."""

import tensorflow as tf

from estimator_export._base.tensor_types import TensorLike


def bipartite_match(
    distance_mat: TensorLike, num_valid_rows: TensorLike, top_k: int = -1, name: str = "bipartite_match"
) -> tuple[tf.Tensor, tf.Tensor]:
    """Pairs rows with columns, the nearest free pair first. Of equal distances, the first in row order wins.

    Args:
        distance_mat: the distance of each row from each column.
        num_valid_rows: how many rows, from the first, take part. A negative number means all.
        top_k: if positive, the most pairs to make.
        name: the name scope.

    Returns:
        The column of each row, and the row of each column. Both have -1 where there is no partner.
    """
    with tf.name_scope(name):
        distances = tf.convert_to_tensor(distance_mat, tf.float32)
        rows, columns = tf.unstack(tf.shape(distances), 2)
        valid_rows = tf.cast(tf.reshape(num_valid_rows, []), tf.int32)
        valid_rows = tf.where(valid_rows < 0, rows, tf.minimum(valid_rows, rows))
        pairs = tf.minimum(valid_rows, columns)
        if top_k > 0:
            pairs = tf.minimum(pairs, top_k)

        def add_pair(column_of_row: tf.Tensor, row_of_column: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            free = tf.where((column_of_row[:valid_rows, None] < 0) & (row_of_column < 0))
            nearest = free[tf.argmin(tf.gather_nd(distances, free))]
            row, column = tf.unstack(tf.cast(nearest, tf.int32), 2)
            return (
                tf.tensor_scatter_nd_update(column_of_row, [[row]], [column]),
                tf.tensor_scatter_nd_update(row_of_column, [[column]], [row]),
            )

        unmatched = (tf.fill([rows], -1), tf.fill([columns], -1))
        column_of_row, row_of_column = tf.while_loop(lambda *_: True, add_pair, unmatched, maximum_iterations=pairs)
        return column_of_row, row_of_column

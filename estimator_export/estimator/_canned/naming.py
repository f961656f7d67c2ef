"""The names of a 2.x deep or baseline network's variables, when a library builds it inside a scope of its own.

tf.estimator made them as Keras does, after the name scope and whatever the variable scope says. A deep network's
layers each had the whole outer scope in their own name too, so it stands twice: `outer/dnn/outer/logits/bias`.
"""

import functools
import re
from collections.abc import Callable

import tensorflow as tf

v1 = tf.compat.v1
_REPLICA = re.compile(r"(^|(?<=/))replica_\d+/")


def by_name_scope(network: str, outer: str, opened: str) -> Callable[..., tf.Variable]:
    """A custom getter that renames the variables of one network.

    Args:
        network: the prefix under which the network asks for them, in the current variable scope.
        outer: the name scope around the network.
        opened: the network's own name scope.
    """
    prefix = f"{v1.get_variable_scope().name}/{network}/".removeprefix("/")

    @functools.cache
    def layer_name(layer: str) -> str:
        with v1.name_scope(f"{outer}/" if outer else ""):
            return v1.get_default_graph().unique_name(layer)

    def get_renamed(getter: Callable[..., tf.Variable], name: str, **options: object) -> tf.Variable:
        if not name.startswith(prefix):  # A shared embedding does follow the variable scope.
            return getter(name, **options)
        path = name.removeprefix(prefix)
        layer, _, weight = path.partition("/")
        if weight:
            path = f"{layer_name(layer)}/{weight}"
        # The name is new, except to a strategy's later replicas.
        options.update(reuse=v1.AUTO_REUSE, partitioner=None, regularizer=None)
        return getter(_REPLICA.sub("", opened + path), **options)

    return get_renamed

"""Marks on a graph's nodes that say which tensors a `serving_input_fn` gave as features.

Nothing else in an export shows where that function ends and the model begins.
"""

import collections
import contextlib
import json
from collections.abc import Iterator, Mapping

import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.graph.building.tensors import tensor_names
from estimator_export._base.graph.graph import Scope, node_name
from estimator_export._base.tensor_types import Feature

FEATURES_ATTRIBUTE = "_estimator_export_features"
"""Of the node that gives some features' values: JSON with `version`, that `node`'s name, and each feature's tensors."""
_VERSION = 1


def mark_features(features: Mapping[str, Feature]) -> None:
    """Marks the dense and the sparse ones among some features of a graph that is being built."""
    by_op: dict[tf.Operation, dict[str, list[str]]] = collections.defaultdict(dict)
    for name, feature in features.items():
        values = feature.values if isinstance(feature, tf.SparseTensor) else feature
        if tf.is_symbolic_tensor(values):
            by_op[values.op][str(name)] = tensor_names(feature)
    for op, named in by_op.items():
        tf_private.annotate(
            op, FEATURES_ATTRIBUTE, json.dumps({"version": _VERSION, "node": op.name, "features": named})
        )


def marked_features(scope: Scope) -> Iterator[tuple[str, tuple[str, ...]]]:
    """Each marked feature's name, with its tensor or with the indices, values and shape of a sparse one."""
    for name, node in scope.nodes.items():
        if FEATURES_ATTRIBUTE in node.attr:
            with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
                mark = json.loads(node.attr[FEATURES_ATTRIBUTE].s)
                if mark["version"] == _VERSION and name.endswith(mark["node"]):
                    prefix = name.removesuffix(mark["node"])  # Importing and inlining put scopes in front.
                    for feature, tensors in mark["features"].items():
                        if all(node_name(prefix + tensor) in scope.nodes for tensor in tensors):
                            yield feature, tuple(prefix + tensor for tensor in tensors)

"""`Session.run` for fetches that keep coming back."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base.tf_private import training as tf_training

MOST_CALLABLES = 16


class _NeedsSession(Exception):
    """The fetches are left to `Session.run`, which knows every kind, and explains what is wrong with one."""


class CallableCache:
    """Runs fetches through one callable for each set of tensors and ops, however these are nested or named.

    Making a callable optimizes the whole graph, so none is ever dropped for another. Once there are `MOST_CALLABLES`,
    further sets go through `Session.run`.
    """

    def __init__(self, session: v1.Session) -> None:
        self._session = session
        self._callables: dict[frozenset[str], tuple[list[str], Callable[..., list[object]]]] = {}
        # By a fetch's text or id. It holds the fetch too, so that no other object can get that id.
        self._names: dict[str | int, tuple[str, object]] = {}

    def run(self, fetches: object, metadata: v1.RunMetadata) -> Any:
        """What `session.run(fetches, run_metadata=metadata)` gives."""
        wanted: set[str] = set()

        def note(fetch: object) -> str:
            known = self._names.get(fetch if type(fetch) is str else id(fetch))
            name = known[0] if known else self._learn_name(fetch)
            wanted.add(name)
            return name

        try:
            named = _map(note, fetches)
            names = frozenset(wanted)
            tensors, call = self._callables.get(names) or self._make_callable(names)
        except _NeedsSession:
            pass
        else:
            values = dict(zip(tensors, call(metadata), strict=True))
            return _map(values.get, named)  # An op has no value, and gives None.
        return self._session.run(fetches, run_metadata=metadata)

    def _learn_name(self, fetch: object) -> str:
        if not isinstance(fetch, str | tf.Tensor | tf.Operation | tf.Variable):
            raise _NeedsSession
        graph = self._session.graph
        try:
            element = graph.as_graph_element(fetch)
        except (KeyError, TypeError, ValueError):
            raise _NeedsSession from None
        op = element if isinstance(element, tf.Operation) else element.op
        if not graph.is_fetchable(op) or op.type.startswith("GetSessionHandle"):
            raise _NeedsSession
        self._names[fetch if type(fetch) is str else id(fetch)] = element.name, fetch
        return element.name

    def _make_callable(self, names: frozenset[str]) -> tuple[list[str], Callable[..., list[object]]]:
        if len(self._callables) >= MOST_CALLABLES:
            raise _NeedsSession
        tensors = sorted(name for name in names if ":" in name)
        ops = sorted(names.difference(tensors))
        self._callables[names] = tensors, tf_training.flat_callable(self._session, tensors, ops)
        return self._callables[names]


def _map(function: Callable[[Any], Any], nested: Any) -> Any:
    """Like `tf.nest.map_structure`, for plain dicts, lists and tuples alone, and several times as fast."""
    kind = type(nested)
    if kind is dict:
        return {key: _map(function, item) for key, item in nested.items()}
    if kind is list or kind is tuple:
        return kind([_map(function, item) for item in nested])
    return function(nested)

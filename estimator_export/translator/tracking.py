"""Finds the state that traced functions really use, whoever owns it and whether or not the owner tracks it."""

import gc
from collections.abc import Iterable

import tensorflow as tf

_OWNERS = (tf.Variable, tf.saved_model.experimental.TrackableResource, tf.saved_model.Asset)


def captured_state(functions: Iterable[tf.types.experimental.ConcreteFunction]) -> list[object]:
    """The variables, lookup tables, other resources and asset files that some concrete functions capture."""
    state: dict[int, object] = {}
    unexplained = set()
    for function in functions:
        state |= {id(variable.handle): variable for variable in function.variables}
        unexplained |= {
            id(tensor)
            for tensor in function.captured_inputs
            if tensor.dtype == tf.resource or (tensor.dtype == tf.string and tensor.shape.rank == 0)
        }
    return [*state.values(), *_owners(unexplained - state.keys())]


def _owners(tensors: set[int]) -> list[object]:
    """A tensor does not lead back to its owner, which a closure or an untracked attribute may hide. The heap has it."""
    if not tensors:
        return []
    objects = gc.get_objects()
    kinds = {kind for kind in set(map(type, objects)) if any(owner in kind.__mro__ for owner in _OWNERS)}
    owners: dict[int, object] = {}
    for candidate in objects:
        if type(candidate) in kinds:
            owners |= {id(value): candidate for value in vars(candidate).values() if id(value) in tensors}
    return list(owners.values())


def holder(state: Iterable[object]) -> tf.Module:
    """An object to save that tracks `state` and nothing else: no optimizer, and no second copy of anything."""
    root = tf.Module()
    unique = {id(item): item for item in state}.values()
    root.weights = [item for item in unique if isinstance(item, tf.Variable)]
    root.resources = [item for item in unique if not isinstance(item, tf.Variable)]
    return root

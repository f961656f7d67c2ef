"""Which shapes a request's tensors may have.

TF Serving checks none, so a tensor of the wrong shape is broadcast. Its own examples change the size of the batch axis,
and widen or leave out an axis of size 1. Those stay free here.
"""

import contextlib
import functools

import numpy as np

from estimator_export._base.checks import answers, compare
from estimator_export._base.graph import ops
from estimator_export._base.runtime.faults import RejectedError
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire import mismatch
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import Shape, Signature, TensorInfo, show_shape
from estimator_export.errors import Instance, RequestError


def reshaped(signature: Signature, feeds: Feeds, in_rows: bool) -> Feeds:
    """The feeds that lack an axis of size 1 or have one too many, in their declared shapes.

    Raises:
        RequestError: the signature rules out a feed's shape.
    """
    changed, ruled_out = {}, {}
    for name, array in feeds.items():
        declared = _as_declared(signature, signature.inputs[name], array)
        if declared is None:
            ruled_out[name] = array
        elif declared.shape != array.shape:
            changed[name] = declared
    if ruled_out:
        raise _refusal(signature, ruled_out, in_rows)
    return changed


def check_answer(model: Model, signature: Signature, feeds: Feeds, changed: Feeds, got: Feeds, in_rows: bool) -> None:
    """Refuses a request whose outputs, `got`, do not hold the values that its `reshaped` feeds give."""
    with contextlib.suppress(RejectedError):
        expected = model.run(signature, feeds | changed)
        if all(got[name].size == array.size for name, array in expected.items()):
            alike = {name: got[name].reshape(array.shape) for name, array in expected.items()}
            differs = functools.partial(answers.of_batches, expected, alike, compare.TOLERANCE)
            if not differs() or not differs(half=ops.in_half_precision(model.description.path(signature))):
                return
    raise _refusal(signature, {name: feeds[name] for name in changed}, in_rows)


def _as_declared(signature: Signature, info: TensorInfo, array: np.ndarray) -> np.ndarray | None:
    """The same values with the declared number of axes, if the signature allows them."""
    if info.shape is None:
        return array
    if info.shape == ():
        return _as_scalar(signature, array)
    count, *sizes = array.shape or (1,)
    if count != info.shape[0] and not _counts_instances(signature, info):
        return None
    shape = _instance_shape(info.shape[1:], sizes)
    return None if shape is None else array.reshape((count, *shape))


def _as_scalar(signature: Signature, array: np.ndarray) -> np.ndarray | None:
    """In rows, a scalar input gets a value from each instance. A wider input's last axis would be paired with those."""
    if array.ndim <= 1 and all(info.shape in ((), (None,), (1,)) for info in signature.inputs.values()):
        return array
    is_one_value = array.size == 1 or (array.ndim == 1 and array.size > 1 and (array == array[0]).all())
    return array.ravel()[:1].reshape(()) if is_one_value else None


def _counts_instances(signature: Signature, info: TensorInfo) -> bool:
    """Whether an input's first axis is the batch. A fixed one is not if it is time, or if another input's is open."""
    if not info.shape or info.shape[0] in (None, 1):
        return True
    has_open_batch = any(other.shape and other.shape[0] is None for other in signature.inputs.values())
    return signature.has_batch_axis(info) and not has_open_batch and info.content.kind != "series"


def _instance_shape(declared: Shape, sizes: list[int]) -> list[int] | None:
    if mismatch.has_shape(tuple(None if size == 1 else size for size in declared), tuple(sizes)):
        return sizes
    if len(sizes) == len(declared):
        return None
    required = tuple(size for size in declared if size != 1)
    while len(sizes) > len(required) and 1 in sizes:
        sizes.remove(1)
    if not mismatch.has_shape(required, tuple(sizes)):
        return None
    return [1 if size == 1 else sizes.pop(0) for size in declared]


def _refusal(signature: Signature, feeds: Feeds, in_rows: bool) -> RequestError:
    problems = []
    for name, array in feeds.items():
        info = signature.inputs[name]
        if in_rows and not mismatch.fits(info, array.shape[1:]):
            problems.append(mismatch.wrong_shape(name, info, array.shape[1:]))
        elif in_rows and info.shape == ():
            problems.append(f'Input {name!r} is one value for a whole call. Send it in columns, as {{"inputs": ...}}.')
        else:
            problems.append(f"Input {name!r} is {info}, but got shape {show_shape(array.shape)}.")
    return mismatch.as_error(Instance(0) if in_rows else "The request", signature, problems)

"""Which of the old graph's tensors each of the new model's outputs stands for."""

from collections.abc import Mapping

import numpy as np

from estimator_export._base.checks import compare
from estimator_export._base.wire.signature import show_names, show_shape
from estimator_export.errors import ExportError
from estimator_export.export.replacing.old_graph import OldGraph
from estimator_export.export.replacing.successor import LINEAR, ending

Arrays = Mapping[str, np.ndarray]

_SQUASHING = ("Softmax", "Sigmoid", "LogSoftmax")


def row_shape(shape: tuple[int | None, ...]) -> tuple[int | None, ...]:
    """A shape in which `[batch]` and `[batch, 1]` are the same."""
    return shape[:1] if shape[1:] == (1,) else shape


def are_equal(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two batches hold the same numbers in each row, in whatever shape and type."""
    if not first.ndim or first.shape[:1] != second.shape[:1] or first.size != second.size or not first.size:
        return False
    before, after = (list(array.reshape(len(array), -1).astype(np.float64)) for array in (first, second))
    return compare.measure(before, after, compare.TOLERANCE, equal_nan=True).ok


class OutputMatcher:
    """Matches outputs for one signature.

    Args:
        named: The outputs of all the old signatures, by name.
        given: The tensors that the user has named, by the new model's keys.
    """

    def __init__(self, old: OldGraph, named: Mapping[str, str], given: Mapping[str, str]) -> None:
        self._old, self._given = old, dict(given)
        sources = {key: old.flat.source(tensor) for key, tensor in {**named, **old.outputs}.items()}
        computed = old.weighted or old.path
        self._candidates = old.numbers(computed)
        self._named = {key: tensor for key, tensor in sources.items() if tensor in self._candidates}

    def by_value(self, answers: Arrays) -> dict[str, str] | None:
        """The tensors whose values the new model reproduces, if all the outputs follow from those."""
        old, found = self._old, {}
        for key, answer in answers.items():
            tensor = self._given.get(key) or self._named.get(key)
            fitting = self._fitting(answer) if compare.is_float(answer) and key not in self._given else []
            values = old.values([*filter(None, [tensor]), *fitting])
            equal = [name for name, value in values.items() if _fits(value, answer) and are_equal(value, answer)]
            if tensor in equal:
                found[key] = tensor
            elif tensor and _fits(values[tensor], answer) and not equal:
                return None
            elif equal:  # A bias of zeros, or a ReLU of positive numbers, makes several equal.
                found[key] = min(equal, key=lambda name: len(old.weights_left([name])))
        return found if found and not old.bypassing(found.values(), keeps_later_layers=True) else None

    def by_meaning(self, answers: Arrays, endings: Mapping[str, str], *, has_keys: bool) -> dict[str, str]:
        """The tensors for a model whose answers are new: by name, or else by shape and last op.

        Raises:
            ExportError: Some old output would not follow from them.
        """
        old, found, misfits = self._old, {}, []
        for key, answer in answers.items():
            if tensor := self._given.get(key) or self._named.get(key):
                misfit = self._misfit(tensor, answer, endings[key], is_given=key in self._given)
                if not misfit:
                    found[key] = tensor
                elif key in self._given or (has_keys and _fits(old.values([tensor])[tensor], answer)):
                    raise ExportError(f"The new model's output {key!r} {misfit}.")
                else:
                    misfits.append(f"Its output {key!r} {misfit}.")
        keeps_later_layers = bool(found) and found.keys() <= self._given.keys()
        for key in (key for key in answers if key not in found and compare.is_float(answers[key])):
            if not found or old.bypassing(found.values(), keeps_later_layers=keeps_later_layers):
                last = self._last_tensors(answers[key], endings[key])
                if len(last) == 1 and last[0] not in found.values():
                    found[key] = last[0]
                elif last:
                    misfits.append(f"Its output {key!r} could be any of {show_names(map(old.flat.shown, last))}.")
        lacking = old.bypassing(found.values(), keeps_later_layers=keeps_later_layers) if found else list(old.outputs)
        if lacking:
            shown = ", ".join(f"{key!r} {_shown(one)}" for key, one in answers.items())
            values = old.values([old.outputs[key] for key in lacking])
            needed = ", ".join(f"{key!r} {_shown(values[old.outputs[key]])}" for key in lacking)
            raise ExportError(
                " ".join([f"The new model gives {shown}, from which the old outputs {needed} do not follow.", *misfits])
                + " Return a dict with the old names and shapes, or name the old tensor that an output stands for "
                "(fetches=, --fetch OUTPUT=TENSOR)."
            )
        return found

    def _fitting(self, answer: np.ndarray) -> list[str]:
        """The float tensors that have an answer's shape."""
        shape = row_shape(answer.shape)
        options = [shape, (*shape, 1)] if len(shape) == 1 else [shape]
        tensors = (tensor for tensor in map(self._old.flat.tensor, self._candidates) if tensor.dtype.is_floating)
        likely = [tensor.name for tensor in tensors if any(map(tensor.shape.is_compatible_with, options))]
        return [name for name, value in self._old.values(likely).items() if _fits(value, answer)]

    def _last_tensors(self, answer: np.ndarray, new_ending: str) -> list[str]:
        """The different tensors after the old layers that an answer may stand for."""
        old = self._old
        values = old.values(list(filter(old.is_past_the_layers, self._fitting(answer))))
        distinct: list[str] = []
        for name, value in values.items():
            if not any(np.array_equal(value.ravel(), values[other].ravel()) for other in distinct):
                distinct.append(name)
        if len(distinct) > 1:
            distinct = [name for name in distinct if ending(old.flat.scope, name) == new_ending] or distinct
        return [name for name in distinct if not self._misfit(name, answer, new_ending, is_given=False)]

    def _misfit(self, tensor: str, answer: np.ndarray, new_ending: str, *, is_given: bool) -> str | None:
        """The end of a sentence that says why an answer cannot stand for a tensor."""
        value, old_ending = self._old.values([tensor])[tensor], ending(self._old.flat.scope, tensor)
        if not _fits(value, answer):
            return f"has the shape {_shown(answer)}, and the old one {_shown(value)}"
        if compare.is_float(value) != compare.is_float(answer):
            return f"is {answer.dtype.name}, and the old one {value.dtype.name}"
        if is_given or old_ending == new_ending:
            return None
        if not {old_ending, new_ending} & {*_SQUASHING}:
            is_alike = _adds_up_to_one(value) == _adds_up_to_one(answer)
            return None if is_alike else "and the old one are not both probabilities"
        is_plainly_other = LINEAR in (old_ending, new_ending) or {old_ending, new_ending} <= {*_SQUASHING}
        if is_plainly_other or _is_share(value) != _is_share(answer):  # A softmax may be written by hand.
            return f"comes from {new_ending}, and the old one from {old_ending}"
        return None


def _fits(value: np.ndarray, answer: np.ndarray) -> bool:
    return row_shape(value.shape) == row_shape(answer.shape)


def _adds_up_to_one(array: np.ndarray) -> bool:
    return array.ndim > 1 and array.shape[-1] > 1 and _is_share(array) and np.allclose(array.sum(-1), 1, atol=1e-3)


def _is_share(array: np.ndarray) -> bool:
    return bool(((array >= 0) & (array <= 1)).all())


def _shown(array: np.ndarray) -> str:
    return show_shape([None, *array.shape[1:]][: array.ndim])

"""Where the new model joins the old graph: the tensors that it is given, and those that it stands for.

A model that reproduces the old answers shows that by itself. One that has learned since is matched by names and by
what its first layers are given, and is refused if those leave a doubt.
"""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping

import numpy as np
import tensorflow as tf

from estimator_export._base.checks.answers import vary
from estimator_export._base.checks.compare import TOLERANCE
from estimator_export._base.models.binding import is_castable
from estimator_export._base.models.inlined.feature_places import Place
from estimator_export._base.models.inlined.feature_samples import Value
from estimator_export._base.wire.signature import show_names
from estimator_export.errors import ExportError
from estimator_export.export.replacing.old_graph import OldGraph
from estimator_export.export.replacing.outputs import OutputMatcher, are_equal, row_shape
from estimator_export.export.replacing.successor import Successor

Inputs = dict[str, tuple[str, ...]]
"""For each input of the new model, a dense tensor or the parts of a sparse one."""

_MOST_TRIED = 128
_SURE = ("marked", "given")


@dataclasses.dataclass(frozen=True)
class Seam:
    """`outputs` has a tensor for some of the new model's keys, and `specs` its type and the sample's shape."""

    inputs: Inputs
    outputs: dict[str, str]
    specs: dict[str, tf.TensorSpec]
    same_answers: bool


def find(old: OldGraph, successor: Successor, matcher: OutputMatcher) -> Seam:
    """Raises `ExportError` if the new model does not fit."""
    places = {place.name: place for place in old.places}
    specs = successor.adapter.inputs
    if specs is None:
        options = {name: [place.tensors] for name, place in places.items()}
    else:
        others = [place for name, place in places.items() if name not in specs]
        options = {name: _options(old, name, spec, places.get(name), others) for name, spec in specs.items()}
    tried = list(_assignments(options))
    for inputs in tried:
        answers = successor.answers(_features(old, inputs))
        if outputs := matcher.by_value(answers):
            rivals = (successor.answers(_features(old, other)) for other in tried if other != inputs)
            is_flat = not any(vary(list(rows), TOLERANCE) for rows in answers.values() if rows.ndim)
            if is_flat and any(map(matcher.by_value, rivals)):  # Saturated answers show nothing.
                break
            return Seam(inputs, outputs, _specs(old, outputs), same_answers=True)
    inputs = _chosen(old, successor, options, tried)
    features = _features(old, inputs)
    answers = successor.answers(features)
    outputs = matcher.by_meaning(answers, successor.endings(features), has_keys=successor.has_keys)
    return Seam(inputs, outputs, _specs(old, outputs), same_answers=False)


def _specs(old: OldGraph, outputs: Mapping[str, str]) -> dict[str, tf.TensorSpec]:
    values = old.values(list(outputs.values()))
    return {key: tf.TensorSpec(values[tensor].shape, values[tensor].dtype) for key, tensor in outputs.items()}


def _options(old: OldGraph, name: str, spec: object, own: Place | None, others: list[Place]) -> list[tuple[str, ...]]:
    """What an input could be given: the feature of its name or else any other, as it is or further prepared."""
    places = [own] if own else others
    if not isinstance(spec, tf.TensorSpec):  # It takes a feature as feature columns do, dense or sparse.
        dtype = getattr(spec, "dtype", None)
        found = [place.tensors for place in places if dtype is None or is_castable(place.spec.dtype, dtype)]
    else:
        dense = [place.values for place in places if not place.is_sparse]
        elsewhere = old.prepared_from(place.values for place in old.places if place not in places)
        later = old.numbers(old.prepared_from(dense) - elsewhere)
        tensors = [one for one in [*dense, *later] if is_castable(old.flat.tensor(one).dtype.base_dtype, spec.dtype)]
        rows = len(next(iter(old.values(dense).values()), ()))
        fitting = {one: value for one, value in old.values(tensors).items() if _fits(value, spec.shape, rows)}
        kept = [place.values for place in places if place is own and place.evidence in _SURE]
        found = [(tensor,) for tensor in _distinct(old, fitting, kept)]
    if not found:
        shown = ", ".join(f"{place.name!r} ({_shown(place.spec, place.is_sparse)})" for place in old.places)
        raise ExportError(
            f"The new model's input {name!r} ({_shown(spec, False)}) fits none of the old export's features, which are "
            f"{shown}. Give it one of those, or name the old tensor that it takes (feeds=, --feed INPUT=TENSOR)."
        )
    return found[:1] if own and own.evidence == "given" else found


def _fits(value: np.ndarray, shape: tf.TensorShape, rows: int) -> bool:
    if value.shape[:1] != (rows,):
        return False
    return shape.rank is None or tf.TensorShape(row_shape((None, *shape[1:]))).is_compatible_with(
        row_shape(value.shape)
    )


def _distinct(old: OldGraph, values: Mapping[str, np.ndarray], kept: list[str]) -> list[str]:
    """One of each run of equal tensors. That is the last, since a step such as clipping may change no sample."""
    found: list[str] = []
    for tensor, value in values.items():
        equal = (one for one in found if np.array_equal(values[one].ravel(), value.ravel()))
        twin = next((one for one in equal if _are_twins(old, one, tensor)), None)
        if twin is None:
            found.append(tensor)
        elif twin not in kept:
            found[found.index(twin)] = tensor
    return found


def _are_twins(old: OldGraph, first: str, second: str) -> bool:
    """Whether two tensors are computed from the same features."""
    features = [place.values for place in old.places]
    return old.flat.scope.used([first], features) == old.flat.scope.used([second], features)


def _assignments(options: Mapping[str, list[tuple[str, ...]]]) -> Iterator[Inputs]:
    """Ways to give each input a tensor of its own. The first takes each feature as it is."""
    choices: Iterator[tuple[tuple[str, ...], ...]] = itertools.product(*options.values())
    choices = (one for one in itertools.islice(choices, _MOST_TRIED**2) if len(set(one)) == len(one))
    for choice in itertools.islice(choices, _MOST_TRIED):
        yield dict(zip(options, choice, strict=True))


def _features(old: OldGraph, inputs: Inputs) -> dict[str, Value]:
    sparse = {place.tensors: old.sample.features[place.name] for place in old.places if place.is_sparse}
    values = old.values([tensors[0] for tensors in inputs.values() if tensors not in sparse])
    return {name: sparse[tensors] if tensors in sparse else values[tensors[0]] for name, tensors in inputs.items()}


def _chosen(
    old: OldGraph, successor: Successor, options: Mapping[str, list[tuple[str, ...]]], tried: list[Inputs]
) -> Inputs:
    """The inputs for a model whose answers are new."""
    evidence = {place.name: place.evidence for place in old.places}
    open_inputs = [name for name, found in options.items() if len(found) > 1 and evidence.get(name) not in _SURE]
    if tried and not open_inputs:
        return tried[0]
    settled = {name: found[0] for name, found in options.items() if name not in open_inputs}
    wanted = old.first_operands()
    alike = []
    for inputs in (inputs for inputs in tried if settled.items() <= inputs.items()):
        operands = [one for one in successor.first_operands(_features(old, inputs)) if one.dtype != object]
        if operands and all(any(are_equal(one, other) for other in wanted) for one in operands):
            alike.append(inputs)
    if tried and all(evidence.get(name) == "named" for name in open_inputs):
        if tried[0] in alike:
            return tried[0]
    elif len(alike) == 1 and math.prod(map(len, options.values())) <= _MOST_TRIED:
        return alike[0]
    name = (open_inputs or list(options))[0]
    tensors = [old.flat.shown(tensors[len(tensors) // 2]) for tensors in options[name]]
    raise ExportError(
        f"The new model's input {name!r} could be any of the old graph's {show_names(tensors)}, and its answers do not "
        f"show which. Name the one that it was trained on: feeds={{{name!r}: {tensors[0]!r}}} (--feed INPUT=TENSOR)."
    )


def _shown(spec: object, is_sparse: bool) -> str:
    if not isinstance(spec, tf.TensorSpec | tf.SparseTensorSpec):
        return "of any type"
    return f"{'sparse ' if is_sparse else ''}{spec.dtype.name} {spec.shape}"

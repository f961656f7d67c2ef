"""Instances that reach a model's vocabularies, buckets, defaults and decoders, which synthetic ones do not.

They come from a seeded walk: each changes one value of an instance that the export has accepted.
"""

import contextlib
import copy
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.message import DecodeError

from estimator_export._base.checks import sample_images, sample_values
from estimator_export._base.checks.sample_requests import KNOWN_READERS
from estimator_export._base.checks.sample_values import CELLS, FLOATS, INTEGERS, TEXTS
from estimator_export._base.graph import ops
from estimator_export._base.models.batching import Batcher, Row
from estimator_export._base.models.inlined import known_values
from estimator_export._base.models.inlined.working_graph import WorkingGraph
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire import arrays, binary, csv_lines, examples, named_features, protos
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import Content, TensorInfo
from estimator_export.errors import Error, Instance, RequestError

_STEPS_FOR_EACH, _LEAST_STEPS, _MOST_STEPS = 16, 40, 400
_MOST_VALUES = 256
_MOST_KNOWN = 100
_LONGEST_ROW = 4

Origins = Mapping[str, Mapping[str, object]]
"""For each tensor that a request carries, the `input`, the `feature` or the `csv_column` that it is."""


@dataclasses.dataclass(frozen=True)
class Trial:
    """An instance as JSON values, and the export's reply or else its refusal."""

    instance: Any
    reply: Row | None
    refusal: str = ""
    is_given: bool = False


@dataclasses.dataclass(frozen=True)
class _Slot:
    """A value of an instance that can be changed: an input, or a `feature` of its record.

    Attributes:
        known: The keys and boundaries that the model compares it with; for a CSV line, those of each cell.
    """

    input: str
    feature: str | None
    info: TensorInfo
    shape: tuple[int | None, ...]
    known: Sequence[Any]

    def holder(self, instance: dict[str, Any]) -> tuple[dict[str, Any], str]:
        return (instance, self.input) if self.feature is None else (instance[self.input], self.feature)


def make(model: Model, flat: WorkingGraph, origins: Origins, batch: Feeds, given: Sequence[Any]) -> list[Trial]:
    """Tries the user's own instances, those of a batch that the export answers, and variations of the latter."""
    signature = model.signatures[flat.signature.key]
    batcher, walk = Batcher(model, signature), _Walk(flat, origins)

    def attempt(instance: object) -> Trial:
        try:
            return Trial(instance, next(batcher.predict([instance])))
        except Error as error:
            return Trial(instance, None, _without_place(error))

    trials = [dataclasses.replace(attempt(instance), is_given=True) for instance in given]
    accepted = list(walk.rows(batch))
    trials += map(attempt, accepted)
    for step, instance in enumerate(walk.variations(accepted)):
        sent = instance
        if step % 2 and signature.record_inputs:
            with contextlib.suppress(Error):
                sent = binary.wrap_all(named_features.to_record(signature, instance, "A trial"))
        trials.append(attempt(sent))
        if trials[-1].reply is not None:
            accepted.append(instance)
    return trials


class _Walk:
    def __init__(self, flat: WorkingGraph, origins: Origins) -> None:
        self._flat, self._origins = flat, origins
        self._random = np.random.default_rng(0)
        self._is_fragile = any(map(ops.trusts_a_length, flat.graph.path(*flat.signature.tensors)))

    def rows(self, batch: Feeds) -> Iterator[dict[str, Any]]:
        """The first instances of a batch, with the features of a record by name."""
        signature = self._flat.signature
        whole = {name for name, array in batch.items() if not array.ndim or name in signature.series}
        for row in range(min([_LONGEST_ROW, *(len(batch[name]) for name in batch.keys() - whole)])):
            instance = {}
            for name, array in batch.items():
                value = array if name in whole else array[row, ...]
                instance[name] = self._features(signature.inputs[name], value) or arrays.to_json(value)
            yield instance

    def variations(self, accepted: list[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        """`accepted` may grow between the steps."""
        slots = [slot for slot in self._slots(accepted[0]) if self._can_change(slot)]
        values = []
        for slot in slots:
            if not (files := self._files(slot.info.content)):
                values.append(slot)
            for file in files:
                instance = copy.deepcopy(accepted[0])
                holder, key = slot.holder(instance)
                holder[key] = _filled(slot.shape, 1, lambda file=file: file)
                yield instance
        count = sum(len(slot.known) if slot.info.content.kind == "csv" else 1 for slot in values)
        for _ in range(min(max(count * _STEPS_FOR_EACH, _LEAST_STEPS), _MOST_STEPS) if values else 0):
            instance = copy.deepcopy(self._pick(accepted[-_LONGEST_ROW:]))
            slot = self._pick(values)
            holder, key = slot.holder(instance)
            chance, length = self._random.random(), int(self._random.integers(0, _LONGEST_ROW + 1))
            if chance < 0.2:  # Ids and their weights change length together.
                for one in (one for one in values if None in one.shape):
                    self._change(one, instance, length)
            if chance > 0.9 and (slot.info.optional or slot.feature):
                holder.pop(key, None)
            elif chance > 0.8 or key not in holder:
                self._change(slot, instance, length)
            else:
                self._change(slot, instance, len(holder[key]) if isinstance(holder[key], list) else 1)
            yield instance

    def _features(self, info: TensorInfo, record: np.ndarray) -> dict[str, Any] | None:
        content = info.content
        if content.kind != "example" or content.lists or not content.fields or record.size != 1:
            return None
        try:
            example = protos.Example.FromString(
                binary.decode(record.item().decode()) if content.base64 else record.item()
            )
        except DecodeError:
            return None
        found = {name: examples.values_of(one) for name, one in sorted(example.features.feature.items())}
        lists = {name: values for name, values in found.items() if name in content.fields and values is not None}
        return {name: binary.wrap_all(values.tolist()) for name, values in lists.items()}

    def _slots(self, instance: Mapping[str, Any]) -> Iterator[_Slot]:
        for name, info in self._flat.signature.inputs.items():
            if info.name not in self._flat.requested or info.content.kind == "series":
                continue
            if info.content.kind == "csv":
                cells = range(len(info.content.fields))
                yield _Slot(name, None, info, (info.shape or ())[1:], [self._known("csv_column", at) for at in cells])
            elif info.content.kind != "example":
                yield _Slot(name, None, info, (info.shape or ())[1:], self._known("input", name))
            elif isinstance(instance.get(name), dict) and not binary.is_wrapper(instance[name]):
                for key, field in info.content.fields.items():
                    yield _Slot(name, key, field, field.shape or (), self._known("feature", key))

    def _can_change(self, slot: _Slot) -> bool:
        content = slot.info.content
        if content.reader not in KNOWN_READERS or (self._is_fragile and "int" in slot.info.dtype):
            return False
        is_picture = slot.info.dtype != "string" and content.length
        return not is_picture and math.prod(size or _LONGEST_ROW for size in slot.shape) <= _MOST_VALUES

    def _known(self, role: str, name: object) -> list[Any]:
        """Some keys of the nearest table that a value is looked up in, and the boundaries of its buckets."""
        flat = self._flat
        tensors = [tensor for tensor, origin in self._origins.items() if origin.get(role) == name]
        readers = list(map(flat.op, flat.scope.after(tensors)))
        keys = itertools.islice(known_values.table_keys(flat, readers), _MOST_KNOWN)
        return [*known_values.boundaries(readers), *keys]

    def _change(self, slot: _Slot, instance: dict[str, Any], length: int) -> None:
        holder, key = slot.holder(instance)
        if slot.info.content.kind == "csv":
            line = np.ravel(np.array(holder.get(key, ""), object))[0]
            holder[key] = _filled(slot.shape, 1, lambda: self._line(slot, line))
        else:
            holder[key] = _filled(slot.shape, length, lambda: self._value(slot))

    def _value(self, slot: _Slot) -> Any:
        dtype = slot.info.dtype
        if dtype == "bool":
            return self._pick([False, True])
        if dtype != "string":
            kinds, usual = (int, INTEGERS) if "int" in dtype else (float, FLOATS)
            known = [kinds(value) for value in slot.known if not isinstance(value, bytes) and math.isfinite(value)]
            return self._pick(self._pick([known or usual, usual]))
        if slot.info.content.reader == "StringToNumber":
            return self._pick(CELLS)
        words = [value.decode(errors="replace") for value in slot.known if isinstance(value, bytes)] or TEXTS
        chance = self._random.random()
        if chance < 0.5:
            return self._pick(words)
        if chance < 0.7:
            return self._pick(TEXTS)
        count = 3_000 if chance > 0.95 else 6  # Longer than any model's limit on tokens or bytes.
        sentence = " ".join(self._pick(self._pick([words, words, TEXTS])) for _ in range(count))
        return sentence.title() + "." if chance > 0.85 else sentence

    def _line(self, slot: _Slot, line: object) -> object:
        if not isinstance(line, str):
            return line
        delimiter = slot.info.content.delimiter
        cells = csv_lines.split(line, delimiter) or [""]
        at = int(self._random.integers(min(len(cells), len(slot.known))))
        known = [value.decode(errors="replace") if isinstance(value, bytes) else str(value) for value in slot.known[at]]
        cells[at] = self._pick(self._pick([known or CELLS, CELLS]))
        return csv_lines.join(cells, delimiter)

    def _files(self, content: Content) -> list[Any]:
        if content.kind == "image":
            sizes = [content.image_size] * 4 if content.image_size else [(300, 211), (37, 52), (96, 160), (96, 96)]
            gray = sample_images.png(sample_images.patches(self._random, sizes[1])[..., :1])
            files = [*sample_images.photos(sizes[:3], tf.io.encode_jpeg), gray]
            files += [sample_images.photos([size] * 3, tf.io.encode_jpeg)[0] for size in sizes[1:]]
        elif content.reader == "DecodeWav":
            files = sample_values.sounds()
        else:
            return []
        return [content.as_sent(file) for file in files]

    def _pick(self, options: Sequence[Any]) -> Any:
        return options[int(self._random.integers(len(options)))]


def _filled(shape: tuple[int | None, ...], length: int, draw: Callable[..., object]) -> object:
    """Nested lists of drawn values, in which each open axis has some length."""
    if not shape:
        return draw()
    return [_filled(shape[1:], length, draw) for _ in range(length if shape[0] is None else shape[0])]


def _without_place(error: Error) -> str:
    parts = error.parts if isinstance(error, RequestError) else [error]
    return "".join(str(part) for part in parts if not isinstance(part, Instance)).lstrip(": ")

"""Feeds the same instances to sides whose inputs may have other names, or take pixels in place of a file."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from estimator_export._base.runtime.isolation import isolate
from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.wire import arrays, mismatch, rows
from estimator_export._base.wire.instances import Feeds, filled, group, to_feeds, without_batch_axes
from estimator_export._base.wire.readers import image_files
from estimator_export._base.wire.signature import Signature, TensorInfo
from estimator_export._tools.verify.cases import BARE, Case
from estimator_export._tools.verify.loader import UserLoader
from estimator_export._tools.verify.sides.base import Side
from estimator_export.errors import ConfigError, Instance, RequestError, located

Pixels = list[np.ndarray] | np.ndarray
Edit = Callable[[Feeds], Feeds]

_BATCH_SIZE = 16
_MOST_ORDERS = 5040


@dataclasses.dataclass(frozen=True)
class Context:
    """What all the sides share.

    Attributes:
        known: The inputs of every side, by name.
        keys: Those that some side copies to its outputs.
        loader: The user's loader.
        described: The `Image` of the `serving_input_fn`, for a side that takes pixels when there is no loader.
        picture: Where to show different pixels.
    """

    known: Mapping[str, TensorInfo]
    keys: frozenset[str]
    loader: UserLoader | None
    described: UserLoader | None
    picture: PathLike | None = None


class Caller:
    """One side, and the way from the cases' fields to its inputs.

    Attributes:
        renamed: The input for each field that goes by another name here.
        loader: What makes the pixels that the model gets, if they can be replaced.
        ranges: The least and the greatest value that each float input was fed.
    """

    def __init__(self, side: Side, cases: Sequence[Case], context: Context) -> None:
        self.side, self.name, self.context = side, side.name, context
        self.signature = side.signature
        self.ranges: dict[str, tuple[float, float]] = {}
        self.only_apart = False
        first = cases[0]
        fields = {name: value for case in reversed(cases) for name, value in case.fields.items()}
        self._layout = None if first.file is None else self._place_for_file(first, fields)
        self.takes_pixels = first.file is not None and self._layout is None
        self.loader = (context.loader or context.described) if self.takes_pixels or side.decodes else None
        self.loads = self.takes_pixels or (self.loader is not None and self.loader is context.loader)
        if self.takes_pixels:
            if self.loader is None:
                raise ConfigError(
                    f"{self.name} takes numbers, and the instances hold image files. Give the function that read "
                    "images in training (--loader module:function, or loader=), or the serving_input_fn."
                )
            fields[first.file_field] = self.loader(first)
        if not self.signature.inputs:
            self.signature = self._undeclared(fields)
        self.renamed = self._match(fields, first)

    @property
    def takes_files(self) -> bool:
        return self._layout is not None

    def on(self, side: Side, cases: Sequence[Case]) -> "Caller":
        """A caller for another side."""
        return Caller(side, cases, self.context)

    def answers(
        self,
        cases: Sequence[Case],
        *,
        edit: Edit | None = None,
        pixels: Pixels | None = None,
        size: int = _BATCH_SIZE,
    ) -> dict[str, list[np.ndarray]]:
        """Each output's value for each case. `edit` changes the feeds, and `pixels` take the place of the loader's."""
        results: dict[str, list[Any]] = {}
        size = self.signature.fixed_batch or size
        for start in range(0, len(cases), size):
            some = cases[start : start + size]
            images = None if pixels is None else pixels[start : start + size]
            if images is None and self.loads and self.loader:
                images = [self.loader(case) for case in some]
            try:
                answered = list(self._batches(some, images, edit))
            except RequestError as error:
                if images is not None and pixels is None:
                    error.reword(f"{error} The pixels are the loader's, of shape {list(images[0].shape)}.")
                raise
            for at, answer in answered:
                for name, value in answer.items():
                    results.setdefault(name, [None] * len(cases))[start + at] = value
        return results

    def _batches(self, cases: Sequence[Case], images: Pixels | None, edit: Edit | None) -> Iterator[tuple[int, Feeds]]:
        instances = [self._instance(case, None if images is None else images[at]) for at, case in enumerate(cases)]

        def run(indexes: Sequence[int]) -> list[Feeds]:
            call = filled(self.signature, instances, indexes)
            feeds = to_feeds(self.signature, [instances[index] for index in call])
            pixels = None if images is None or self.takes_pixels else [images[index] for index in call]
            try:
                outputs = self._run(feeds, pixels, edit)
            except RequestError:
                self.only_apart |= len(indexes) > 1 and edit is None
                raise
            return [self._row(outputs, row, len(call)) for row in range(len(indexes))]

        for batch in group(self.signature, instances):
            for indexes, outcome in isolate(batch, run):  # Their lengths may differ. If one is bad, this names it.
                if isinstance(outcome, RequestError) and outcome.index is None:
                    outcome.reword(Instance(0), f": {outcome}")
                if isinstance(outcome, Exception):
                    with located(lambda _, case=cases[indexes[0]]: case.location):  # type: ignore[misc]
                        raise outcome
                yield from zip(indexes, outcome, strict=True)

    def _run(self, feeds: Feeds, pixels: list[np.ndarray] | None, edit: Edit | None) -> Feeds:
        if edit:
            feeds = edit(feeds)
        for name, array in (feeds | ({} if pixels is None else {"the model's pixels": np.stack(pixels)})).items():
            if not edit and array.dtype.kind == "f" and array.size:
                low, high = self.ranges.get(name, (np.inf, -np.inf))
                self.ranges[name] = min(low, float(array.min())), max(high, float(array.max()))
        feeds = without_batch_axes(self.signature, feeds)
        return self.side.run(feeds) if pixels is None else self.side.run_with_pixels(feeds, np.stack(pixels))

    def _row(self, outputs: Feeds, row: int, count: int) -> Feeds:
        """An instance's part of each output, which is all of one that has no batch axis."""
        return {
            name: array[row, ...] if rows.is_per_row(self.signature, name, array, count) else array
            for name, array in outputs.items()
        }

    def _instance(self, case: Case, pixels: np.ndarray | None) -> dict[str, object]:
        inputs = self.signature.inputs
        fields = {**case.fields, **({case.file_field: pixels} if self.takes_pixels else {})}
        row = {self.renamed.get(name, name): value for name, value in fields.items()}
        # A field that is another side's is left out. One that is nobody's stays, to be refused.
        row = {name: value for name, value in row.items() if name in inputs or name not in self.context.known}
        if self._layout and case.file is not None:
            row = self._layout.instance(case.file, case.location) | row
        for name, info in inputs.items():
            if name in row:
                row[name] = _with_last_axis(row[name], info)
            elif self._is_key(name) and not info.optional:
                row[name] = case.location if info.dtype == "string" else 0
        return row

    def _is_key(self, name: str) -> bool:
        return name in self.context.keys or name in self.signature.outputs

    def _place_for_file(self, case: Case, fields: Mapping[str, object]) -> image_files.Layout | None:
        inputs = self.signature.inputs
        if not inputs and not (self.context.loader or self.context.described):
            known = (name for name, info in self.context.known.items() if info.content.kind == "image")
            field = case.file_field or next(known, "image_bytes")
            self.signature = self._undeclared({**fields, field: case.file})
            return image_files.Layout(field, None)
        free = [name for name, info in inputs.items() if info.dtype == "string" and name not in fields]
        if not (free := [name for name in free if not self._is_key(name) and not inputs[name].optional]):
            return None
        named = [case.file_field] if case.file_field in free else free
        is_plain = len(named) == 1 and inputs[named[0]].content.kind != "example"
        return image_files.layout(self.signature, field=named[0] if is_plain else None)

    def _undeclared(self, fields: Mapping[str, object]) -> Signature:
        """The inputs of a callable that declares none: the fields, with the types that the other sides give them."""
        inputs = {}
        wanted = [name for name in self.context.known if name not in self.context.keys]
        for field, value in fields.items():
            if field not in self.context.keys or self.side.wants_keys:
                name = field or (wanted[0] if len(wanted) == 1 else "input")
                dtype = _natural_dtype(value)
                if name in self.context.known and (self.context.known[name].dtype == "string") == (dtype == "string"):
                    dtype = self.context.known[name].dtype
                elif isinstance(value, np.ndarray) and self.takes_pixels:
                    dtype = "float32"
                inputs[name] = TensorInfo("live", dtype, None)
        return Signature(self.name, inputs, {})

    def _match(self, fields: Mapping[str, object], first: Case) -> dict[str, str]:
        """Pairs the inputs that no field is named after with the fields that are another side's, in order."""
        inputs = self.signature.inputs
        filled = self._layout.instance(b"", "") if self._layout else {}
        unfed = [name for name in inputs if name not in fields and name not in filled and not inputs[name].optional]
        unfed = [name for name in unfed if not self._is_key(name)] or (unfed if BARE in fields else [])
        known = dict.fromkeys([BARE, *self.context.known, *([first.file_field] if self.takes_pixels else [])])
        spare = [name for name in known if name in fields and name not in inputs and name not in self.context.keys]
        if len(unfed) == len(spare) == 1:
            return {spare[0]: unfed[0]}
        for order in itertools.islice(itertools.permutations(spare, len(unfed)), _MOST_ORDERS):
            if all(_fits(fields[field], inputs[name]) for field, name in zip(order, unfed, strict=True)):
                return dict(zip(order, unfed, strict=True))
        return {}


def _with_last_axis(value: object, info: TensorInfo) -> object:
    """A number or a gray image, with the last axis of size 1 that Keras inputs declare and requests need not."""
    if info.shape and info.shape[-1] == 1:
        if isinstance(value, np.ndarray) and value.ndim == 2 and len(info.shape) == 4:
            return value[..., np.newaxis]
        if info.name == "live" and len(info.shape) == 2 and (isinstance(value, Mapping) or np.isscalar(value)):
            return [value]
    return value


def _fits(value: object, info: TensorInfo) -> bool:
    try:
        return mismatch.fits(info, arrays.from_json(_with_last_axis(value, info), info.dtype).shape)
    except RequestError:
        return False


def _natural_dtype(value: object) -> str:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    if isinstance(value, np.ndarray | np.generic):
        return "string" if value.dtype.kind in "OSU" else value.dtype.name.replace("float64", "float32")
    return "bool" if isinstance(value, bool) else "float32" if isinstance(value, int | float) else "string"

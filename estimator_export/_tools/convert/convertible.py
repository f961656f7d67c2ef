"""A checked export, cut down to the part that a converted file holds."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.models.inlined.working_graph import WorkingGraph
from estimator_export._base.wire.instances import Feeds, count_of, take
from estimator_export._tools.convert import numeric_part, outputs, sizes
from estimator_export._tools.convert.columns import column_inputs
from estimator_export._tools.convert.columns.column_inputs import ColumnInput
from estimator_export._tools.convert.formats import ConverterError, Format
from estimator_export._tools.convert.obstacles import Obstacles, no_outputs
from estimator_export._tools.convert.outputs import Output
from estimator_export._tools.convert.preparation import Preparations, plain
from estimator_export.errors import ExportError


class Convertible:
    """The numeric part of an export.

    Args:
        request: A batch that the graph answers.
        sources: Describes the inputs.
        fed: Inner tensors that become inputs, by their new names.
        columns: The ids and weights of feature columns, which become inputs too if the outputs need them.
        names_ids: Whether the name of each input of ids ends in `_ids`, or only where a feature's name is taken.

    Attributes:
        preparations: For each input, how to get its values.
        columns: The inputs that belong to feature columns.
        batch: The batch size that the file was given, if the converter needed one.
    """

    def __init__(
        self,
        flat: WorkingGraph,
        request: Feeds,
        sources: Preparations,
        outputs: Mapping[str, Output],
        fed: Mapping[str, str],
        columns: Sequence[ColumnInput],
        *,
        names_ids: bool,
    ) -> None:
        self.flat, self.request, self.outputs, self._fed = flat, request, outputs, fed
        self._columns, self._names_ids = {one.tensor: one for one in columns}, names_ids
        starts = [*fed.values(), *self._columns]
        if not outputs:
            raise no_outputs(flat, starts)
        self._found = numeric_part.find_inputs(flat, outputs, starts)
        self._inside = [input for input in self._found if self._stays_inside(input)]
        self.sources = sources
        self.inputs: dict[str, numeric_part.Input] = {}
        self.preparations: dict[str, dict[str, Any]] = {}
        self.columns: dict[str, ColumnInput] = {}
        self.batch: int | None = None

    def convert(self, format: Format, file: Path) -> None:
        given = [tensor for input in self._found for tensor in input.tensors]
        fetched = [output.tensor for output in self.outputs.values()]
        sizes.refuse_past_limit(sizes.of_nodes(self.flat.scope.upstream(fetched, given).values()), format.title)
        obstacles = Obstacles(self.flat, fetched, given, format)
        obstacles.refuse_sparse()
        self._name_inputs()
        freeze = functools.partial(
            numeric_part.freeze,
            self.flat,
            outputs=self.outputs,
            inside=self._inside,
            weights_apart=format.takes_weights_apart,
        )
        try:
            format.write(freeze(self.inputs), file)
        except ConverterError as error:
            if format.may_need_fixed_batch and all(
                input.spec.shape.rank and not input.spec.shape[0] for input in self.inputs.values()
            ):
                with contextlib.suppress(ConverterError):
                    single = {name: input.with_batch(1) for name, input in self.inputs.items()}
                    format.write(numeric_part.for_one_instance(freeze(single)), file)
                    self.inputs, self.batch = single, 1
                    return
            raise obstacles.explained(error) from error

    def prepared(self, request: Feeds) -> Feeds:
        """The file's inputs for a request."""
        values = self.flat.run([input.tensors[0] for input in self.inputs.values()], request)
        return {name: values[input.tensors[0]] for name, input in self.inputs.items()}

    @property
    def images(self) -> list[str]:
        """The inputs that hold pixels."""
        return [name for name, how in self.preparations.items() if how["kind"] == "image"]

    def requests(self, request: Feeds) -> list[Feeds]:
        """The whole batch, and instances alone: a converter can bake a batch size into a file."""
        signature = self.flat.signature
        if (signature.fixed_batch or 1) > 1 or signature.series or not all(value.ndim for value in request.values()):
            return [request]
        takes_one = self.batch or signature.fixed_batch
        count = count_of(request)
        singles = [take(request, row, row + 1) for row in range(count if takes_one else 1)]
        return singles if takes_one else [request, *singles]

    def description(self) -> dict[str, Any]:
        """The inputs and outputs, as data for JSON."""
        inputs = {
            name: {**_typed(input.spec), "preparation": self.preparations[name]} for name, input in self.inputs.items()
        }
        described = {name: _typed(self.flat.tensor(output.tensor)) for name, output in self.outputs.items()}
        class_labels = outputs.class_labels(self.flat)
        for name, output in self.outputs.items():
            if output.original in class_labels and output.labels is None:
                described[name]["labels"] = plain(class_labels[name])
            elif output.labels is not None:
                described[name] |= {"stands_for": output.original, "labels": plain(list(output.labels))}
        return {"inputs": inputs, "outputs": described}

    def example_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the inputs for a small request."""
        return {name: array.shape for name, array in self.prepared(self.requests(self.request)[-1]).items()}

    def _stays_inside(self, input: numeric_part.Input) -> bool:
        if set(input.tensors).intersection(self._fed.values()):
            return False
        return self.flat.is_constant(input.tensors[0]) or numeric_part.counts_instances(self.flat, input)

    def _name_inputs(self) -> None:
        """A feature that is also given as it is keeps its name, so its ids are named last."""
        fed = {tensor: name for name, tensor in self._fed.items()}
        given = [input for input in self._found if input not in self._inside]
        for input in sorted(given, key=lambda input: any(tensor in self._columns for tensor in input.tensors)):
            column = next((self._columns[tensor] for tensor in input.tensors if tensor in self._columns), None)
            if tensor := next((tensor for tensor in input.tensors if tensor in fed), None):
                name, how = fed[tensor], {"kind": "tensor", "tensor": self.flat.shown(tensor)}
            elif column:
                name, how = column_inputs.describe(self.flat, self.sources, column)
                if not column.weight_key and (self._names_ids or name in self.inputs):
                    name += "_ids"
            else:
                name, how = self.sources.describe(input)
            while name in self.inputs or name in self.outputs:
                name += "_"
            self.inputs[name], self.preparations[name] = input, how
            if column:
                self.columns[name] = column
        if not self.inputs:
            raise ExportError(
                "The model's outputs depend on no numbers that a caller could give. Choose some with --feed."
            )


def _typed(tensor: tf.Tensor | tf.TensorSpec) -> dict[str, object]:
    return {
        "dtype": np.dtype(tensor.dtype.as_numpy_dtype).name,
        "shape": tensor.shape.as_list() if tensor.shape else None,
    }

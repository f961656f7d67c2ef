"""A checked export, cut down to the part that a converted file holds."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from estimator_export._base.models.flat_graph import FlatGraph
from estimator_export._base.wire.instances import Feeds, take
from estimator_export._tools.convert import numeric_part, outputs
from estimator_export._tools.convert.edge_cases import Difference, EdgeCases, Run
from estimator_export._tools.convert.formats import ConverterError, Format
from estimator_export._tools.convert.obstacles import Obstacles, no_outputs
from estimator_export._tools.convert.outputs import Output
from estimator_export._tools.convert.preparation import Preparations, plain
from estimator_export.errors import ExportError
from estimator_export.export.check import Check


class Convertible:
    """The numeric part of an export.

    Args:
        request: The batch that the export passed its check with.
        feeds: Inner tensors that become inputs, by their new names.
        fetches: Inner tensors that replace the outputs.

    Attributes:
        preparations: For each input, how to get its values.
        batch: The batch size that the file was given, if the converter needed one.
    """

    def __init__(self, flat: FlatGraph, request: Feeds, feeds: Mapping[str, str], fetches: Mapping[str, str]) -> None:
        self._flat, self._request = flat, request
        fed = flat.find(feeds, "--feed")
        fetched = {name: Output(tensor) for name, tensor in flat.find(fetches, "--fetch").items()}
        self.outputs = fetched or outputs.of_signature(flat, list(fed.values()))
        if not self.outputs:
            raise no_outputs(flat, list(fed.values()))
        found = numeric_part.find_inputs(flat, self.outputs, fed.values())
        self._counts = [input for input in found if numeric_part.counts_instances(flat, input)]
        self.inputs: dict[str, numeric_part.Input] = {}
        self.preparations: dict[str, dict[str, Any]] = {}
        self.batch: int | None = None
        self._found, self._fed = found, fed

    def convert(self, format: Format) -> bytes:
        """The contents of a file."""
        given = [tensor for input in self._found for tensor in input.tensors]
        obstacles = Obstacles(self._flat, [output.tensor for output in self.outputs.values()], given, format)
        obstacles.refuse_sparse()
        self._name_inputs()
        try:
            return format.write(numeric_part.freeze(self._flat, self.inputs, self.outputs, self._counts))
        except ConverterError as error:
            if format.may_need_fixed_batch and all(
                input.spec.shape.rank and not input.spec.shape[0] for input in self.inputs.values()
            ):
                with contextlib.suppress(ConverterError):
                    single = {name: input.with_batch(1) for name, input in self.inputs.items()}
                    frozen = numeric_part.freeze(self._flat, single, self.outputs, self._counts)
                    contents = format.write(numeric_part.for_one_instance(frozen))
                    self.inputs, self.batch = single, 1
                    return contents
            raise obstacles.explained(error) from error

    def difference(self, run: Run, check: Check, batches: Sequence[Feeds]) -> str | None:
        """How a file's answers to some batches differ from the export's, if they do."""
        requests = (request for batch in batches for request in self._requests(batch))
        return next(filter(None, (self._difference(run, check, request) for request in requests)), None)

    def edge_differences(self, run: Run, check: Check, tolerance: float) -> Iterator[Difference]:
        """The edge cases to which a file does not give the export's answers."""
        probe = check.probe(self._flat.signature.key, self._request)
        cases = EdgeCases(self._flat, self.inputs, self.outputs, probe, run, tolerance)
        images = [name for name, how in self.preparations.items() if how["kind"] == "image"]
        return cases.differences(self._requests(self._request)[-1], images)

    def prepared(self, request: Feeds) -> Feeds:
        """The file's inputs for a request."""
        values = self._flat.run([input.tensors[0] for input in self.inputs.values()], request)
        return {name: values[input.tensors[0]] for name, input in self.inputs.items()}

    def _difference(self, run: Run, check: Check, request: Feeds) -> str | None:
        probe = check.probe(self._flat.signature.key, request)
        inputs = {name: input.tensors[0] for name, input in self.inputs.items()}
        values = self._flat.run([*inputs.values(), *(output.tensor for output in self.outputs.values())], request)
        answered = run({name: values[tensor] for name, tensor in inputs.items()})
        wanted, got = {}, {}
        for name, output in self.outputs.items():
            # An output of the signature is taken from the export as it is served, with nothing inlined.
            wanted[name] = probe.outputs[output.original] if output.original else values[output.tensor]
            got[name] = output.as_original(np.asarray(answered[name]))
        return check.difference(probe, wanted, got)

    def description(self) -> dict[str, Any]:
        """The inputs and outputs, as data for JSON."""
        inputs = {
            name: {**_typed(input.spec), "preparation": self.preparations[name]} for name, input in self.inputs.items()
        }
        described = {name: _typed(self._flat.tensor(output.tensor)) for name, output in self.outputs.items()}
        for name, output in self.outputs.items():
            if output.labels is not None:
                described[name] |= {"stands_for": output.original, "labels": plain(list(output.labels))}
        return {"inputs": inputs, "outputs": described}

    def example_shapes(self) -> dict[str, tuple[int, ...]]:
        """The shapes of the inputs for a small request."""
        return {name: array.shape for name, array in self.prepared(self._requests(self._request)[-1]).items()}

    def _name_inputs(self) -> None:
        preparations = Preparations(self._flat, self._request)
        fed = {tensor: name for name, tensor in self._fed.items()}
        for input in (input for input in self._found if input not in self._counts):
            if given := next((tensor for tensor in input.tensors if tensor in fed), None):
                name, how = fed[given], {"kind": "tensor", "tensor": self._flat.shown(given)}
            else:
                name, how = preparations.describe(input)
            while name in self.inputs or name in self.outputs:
                name += "_"
            self.inputs[name], self.preparations[name] = input, how
        if not self.inputs:
            raise ExportError(
                "The model's outputs depend on no numbers that a caller could give. Choose some with --feed."
            )

    def _requests(self, request: Feeds) -> list[Feeds]:
        """The whole batch, and instances alone: a converter can bake a batch size into a file."""
        signature = self._flat.signature
        if signature.fixed_batch or signature.series or not all(value.ndim for value in request.values()):
            return [request]
        count = min(map(len, request.values()))
        singles = [take(request, row, row + 1) for row in range(count if self.batch else 1)]
        return singles if self.batch else [request, *singles]


def _typed(tensor: Any) -> dict[str, object]:
    return {
        "dtype": np.dtype(tensor.dtype.as_numpy_dtype).name,
        "shape": tensor.shape.as_list() if tensor.shape else None,
    }

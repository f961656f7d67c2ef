"""What a script computes: the file's inputs from an instance, and the reply from the file's outputs."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import tensorflow as tf

from estimator_export._base.graph import pixels, weights
from estimator_export._base.graph.graph import node_name
from estimator_export._base.graph.inputs import contents
from estimator_export._base.models.inlined.working_graph import WorkingGraph
from estimator_export._tools.convert import string_work
from estimator_export._tools.convert.convertible import Convertible
from estimator_export._tools.convert.outputs import Output
from estimator_export._tools.convert.script import (
    array_forms,
    column_forms,
    media_forms,
    request_forms,
    string_forms,
)
from estimator_export._tools.convert.script.code import Code, call, form, listed
from estimator_export._tools.convert.script.translation import NoFormError, Translation
from estimator_export.errors import ExportError

_FORMS = array_forms.FORMS | string_forms.FORMS | media_forms.FORMS
_OUTPUTS = Code("outputs")


@dataclasses.dataclass(frozen=True)
class Program:
    """The parts of `predict_one`.

    Attributes:
        request: Reads and checks the instance.
        checks: Calls that refuse an instance as the export does.
    """

    request: Code
    inputs: Mapping[str, Code]
    dtypes: Mapping[str, str]
    replies: Mapping[str, Code]
    checks: tuple[Code, ...] = ()


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    try:
        yield
    except NoFormError as error:
        raise ExportError(
            f"Nothing was written, since a script cannot do the work of {error}. Convert without a script, and do "
            "that work as the JSON file says."
        ) from error


class Programmer:
    """Writes the reply's code when it is made, since that may need more outputs than a file has by itself.

    Args:
        fed: The tensors at which the file starts in any case.

    Attributes:
        outputs: Those that were given, and the numbers from which the signature's other outputs are made.
    """

    def __init__(self, flat: WorkingGraph, outputs: Mapping[str, Output], fed: Collection[str]) -> None:
        self._fed = fed
        self._flat, self.outputs = flat, dict(outputs)
        self._wanted_by = ""  # The output of the signature whose code is being written.
        with _refusing():
            self._request, self._carried = request_forms.of_request(flat)
            self._names = {flat.source(output.tensor): name for name, output in reversed(self.outputs.items())}
            self._weighted = weights.dependents(flat.graph, flat.scope.nodes, every_layer=True)
            self._translation = Translation(flat, _FORMS, self._from_request)
            self._after_the_file = Translation(
                flat, _FORMS, lambda one: self._from_request(one) or self._from_file(one)
            )
            self._replies = {name: self._reply(name) for name in flat.signature.outputs}

    def program(self, part: Convertible) -> Program:
        with _refusing():
            inputs = {name: self._input(part, name) for name in part.inputs}
        dtypes = {name: input.spec.dtype.name for name, input in part.inputs.items()}
        return Program(self._request, inputs, dtypes, self._replies)

    def condition(self, tensor: str) -> Code | None:
        """The code for the condition of an assertion about the request, if there is any."""
        if node_name(tensor) not in self._weighted:
            with contextlib.suppress(NoFormError):
                return self._translation.of(self._flat.tensor(tensor))
        return None

    def _reply(self, name: str) -> Code:
        signature = self._flat.signature
        info = signature.outputs[name]
        self._wanted_by = name
        if name in self.outputs:
            value = form("{}[{}]", _OUTPUTS, name)
        else:
            value = self._after_the_file.of(self._flat.tensor(info.name))
        is_bare = info.shape is None and signature.takes_scalars and not signature.series
        if not is_bare and name not in signature.unbatched_alone(is_series=bool(signature.series)):
            value = form("{}[{}]", value, 0, hint=name) if info.shape else call("only_row", value, hint=name)
        options: dict[str, Any] = {"as_base64": True} if name.endswith("_bytes") else {}
        return call("to_json", value, hint=name, **options)

    def _from_request(self, tensor: tf.Tensor) -> Code | None:
        """What a request carries, and the pixels of an `Image`."""
        if tensor.name in self._carried:
            return self._carried[tensor.name]
        if (options := pixels.stored_options(tensor.op.node_def)) and not options.get("fast"):
            return form("{}[np.newaxis]", media_forms.image(self._file(tensor), options), hint="pixels")
        return None

    def _from_file(self, tensor: tf.Tensor) -> Code | None:
        """An output of the file. Numbers that weights go into become one."""
        source = self._flat.source(tensor.name)
        if source not in self._names:
            if tensor.op.name not in self._weighted or tensor.dtype == tf.string or self._flat.is_constant(source):
                return None
            if string_work.holds_weights(self._flat, string_work.nodes(self._flat, [source], self._fed), self._fed):
                return None  # It is computed from strings again, as an output that is cut to a text's length.
            name = f"{self._wanted_by}_values"
            while name in self.outputs or name in self._flat.signature.outputs:
                name += "_"
            self._names[source], self.outputs[name] = name, Output(source)
        return form("{}[{}]", _OUTPUTS, self._names[source])

    def _input(self, part: Convertible, name: str) -> Code:
        translation, how = self._translation, part.preparations[name]
        tensor = self._flat.tensor(part.inputs[name].tensors[0])
        if name in part.columns:
            return column_forms.of_input(translation, part.columns[name], name)
        if how["kind"] == "numbers" and (cells := self._own_cells(part, how)):
            defaults = [how["if_empty"]] if how["if_empty"] else []
            numbers = call("cell_numbers", listed(cells), tensor.dtype.name, *defaults)
            return form("{}.reshape({})", numbers, [1, *tensor.shape.as_list()[1:]], hint=name)
        try:
            return translation.of(tensor)
        except NoFormError:
            if how["kind"] != "image" or not how["exact"]:
                raise
        found = media_forms.image(self._file(tensor), how["Image"], how["then"])
        is_batch = part.inputs[name].spec.shape.rank == (3 if how["then"] == "image[..., 0]" else 4)
        return form("{}[np.newaxis]", found, hint=name) if is_batch else found

    def _own_cells(self, part: Convertible, how: Mapping[str, Any]) -> list[Code] | None:
        """The cells that an input's numbers are read from, if our own builder reads them. Its checks are long."""
        if not any(info.content.columns for info in self._flat.signature.inputs.values()):
            return None
        tensors = {str(origin.words): tensor for tensor, origin in part.sources.origins.items()}
        if not all("csv_column" in words for words in how["from"]):
            return None
        return [self._translation.of(self._flat.tensor(tensors[str(words)])) for words in how["from"]]

    def _file(self, decoded: tf.Tensor) -> Code:
        """The bytes of the one image file from which a tensor is computed."""
        flat = self._flat
        read = flat.scope.used([decoded.name], self._carried, by_value=True)
        files = [tensor for tensor in map(flat.tensor, read) if tensor.dtype == tf.string]
        if len(files) != 1:
            raise NoFormError(decoded.op, " on several inputs")
        file = self._carried[files[0].name]
        is_encoded = contents.of_string(flat.graph, files[0].name).base64
        return form("each(from_base64, {})", file, hint="file") if is_encoded else file

"""A signature as plain data."""

import dataclasses
import functools
from collections.abc import Collection, Iterable, Mapping
from typing import Any, Literal

from estimator_export._base.wire import binary, dtypes
from estimator_export._base.wire.messages import Message
from estimator_export.errors import ModelError, RequestError

DEFAULT_SIGNATURE = "serving_default"

_LONGEST_NAME = 250
"""Enough for a variable deep in its scopes, or a path."""
_MOST_NAMES = 20

Shape = tuple[int | None, ...]


@dataclasses.dataclass(frozen=True)
class Content:
    """What the graph does with the values of one input, as far as its ops show."""

    kind: Literal["image", "example", "csv", "series", "other"] = "other"
    """A series is numbers or encoded frames along one axis that is time, and not the batch."""
    base64: bool = False
    """The graph decodes base64 itself."""
    image_size: tuple[int, int] | None = None
    """The size that the graph declares for an image. It may be the only one that is accepted."""
    jpeg_only: bool = False
    """The graph reads an image with an op that knows no other format."""
    fields: Mapping[str, "TensorInfo"] = dataclasses.field(default_factory=dict)
    """The features of a `tf.Example`, or the columns of a CSV line."""
    lists: frozenset[str] = frozenset()
    """In a `tf.SequenceExample`, those of the features that have a value for each step. Their first axis is that."""
    delimiter: str = ","
    length: int = 0
    """A length that a series, an open axis or an image's side may have, where 1 may be too short."""
    reader: str = ""
    """For another kind: the op that takes only some strings, or that needs a rank which the input does not declare."""
    columns: tuple[str, ...] = ()
    """The name of each cell of a CSV line, in lower case, if the graph holds them."""
    inferred_columns: tuple[str, ...] = ()
    """Where it does not: their names as far as its feature columns show them."""
    image: Mapping[str, Any] | None = None
    """The options of the `Image` that decodes the input, if the export stores them."""

    def as_sent(self, data: bytes) -> object:
        """A file or a record as a JSON request has it."""
        return binary.url_safe(data) if self.base64 else binary.wrap(data)

    @property
    def record_type(self) -> str:
        """The kind of record, for a message."""
        return "tf.SequenceExample" if self.lists else "tf.Example"


@dataclasses.dataclass(frozen=True)
class TensorInfo:
    """One input or output."""

    name: str
    """The tensor's name in the graph. Empty for a sparse or ragged tensor, which is several."""
    dtype: str
    shape: Shape | None
    """`None` for an unknown rank; `None` inside for an unknown size."""
    optional: bool = False
    """The graph runs without this input."""
    content: Content = dataclasses.field(default_factory=Content)

    @property
    def is_switch(self) -> bool:
        """Whether it is one value with a default, such as `is_training`, which samples and converted files keep."""
        return self.optional and self.shape == ()

    @property
    def holds_files(self) -> bool:
        """Whether the graph decodes the values as image or WAV files."""
        kind = self.content.kind
        return self.dtype == "string" and (kind in ("image", "series") or self.content.reader == "DecodeWav")

    def __str__(self) -> str:
        return f"{self.dtype} {show_shape(self.shape)}"


@dataclasses.dataclass(frozen=True)
class Signature:
    """A named way to call a model. Inputs and outputs are sorted by name."""

    key: str
    inputs: Mapping[str, TensorInfo]
    outputs: Mapping[str, TensorInfo]
    method: str = ""

    @functools.cached_property
    def needed(self) -> Mapping[str, TensorInfo]:
        """The inputs that have no default, or all of them if each has one."""
        return {name: info for name, info in self.inputs.items() if not info.optional} or self.inputs

    @functools.cached_property
    def record_inputs(self) -> dict[str, TensorInfo]:
        """The inputs that take a `tf.Example` whose features the graph shows."""
        records = {name: info for name, info in self.inputs.items() if info.content.kind == "example"}
        return {name: info for name, info in records.items() if info.content.fields}

    @functools.cached_property
    def series(self) -> list[str]:
        """The inputs whose only axis is time."""
        return [name for name, info in self.inputs.items() if info.content.kind == "series"]

    @functools.cached_property
    def has_several_files(self) -> bool:
        """Whether one instance may give an input or a feature several encoded files, as a clip does."""
        sizes: list[int | None] = []
        for info in self.inputs.values():
            if info.holds_files:
                shape = info.shape or ()
                sizes += shape if info.content.kind == "series" else shape[1:]
            for feature in info.content.fields.values():
                if feature.holds_files:
                    sizes += feature.shape or ()
        return any(size != 1 for size in sizes)

    @property
    def takes_scalars(self) -> bool:
        """Whether a needed input has shape `()`, so that one call can serve just one instance."""
        return any(info.shape == () for info in self.needed.values())

    @property
    def fixed_batch(self) -> int | None:
        """The one batch size that the needed inputs allow, if they allow only one."""
        return 1 if self.takes_scalars else self.fixed_rows

    @property
    def fixed_rows(self) -> int | None:
        """The size at which the needed inputs fix their first axis. Beside a scalar, one instance fills those rows."""
        return next((info.shape[0] for info in self.needed.values() if info.shape and info.shape[0]), None)

    @property
    def why_not_callable(self) -> str | None:
        """What the signature holds other than plain tensors, if anything."""
        if not self.outputs:
            return f"Signature {self.key!r} has no outputs."
        for role, infos in (("Input", self.inputs), ("Output", self.outputs)):
            for name, info in infos.items():
                if not info.name or info.dtype not in dtypes.DTYPES:
                    kind = info.dtype if info.name else "sparse or ragged"
                    return (
                        f"{role} {name!r} of signature {self.key!r} is a {kind} tensor, which no request or reply "
                        "can carry. Export it as dense tensors."
                    )
        return None

    @property
    def tensors(self) -> tuple[list[str], list[str]]:
        """The graph's names of the outputs, and of the inputs."""
        return [info.name for info in self.outputs.values()], [info.name for info in self.inputs.values()]

    def has_batch_axis(self, info: TensorInfo) -> bool:
        """Whether a tensor's declared shape lets its first axis count the instances.

        A first size that is fixed at another number equals that count only by chance, as when three labels meet
        three instances.
        """
        return info.shape is None or info.shape[:1] in ((None,), (1,), (self.fixed_rows,))

    @functools.cached_property
    def unbatched(self) -> dict[str, TensorInfo]:
        """The outputs that have no batch axis."""
        return {name: info for name, info in self.outputs.items() if not self.has_batch_axis(info)}

    @functools.cached_property
    def has_open_axis(self) -> bool:
        """Whether instances may differ in some input's shape."""
        return any(info.shape is None or None in info.shape[1:] for info in self.inputs.values())

    def unbatched_alone(self, *, is_series: bool) -> Collection[str]:
        """The `unbatched` outputs of a lone instance. For a series, an open first axis is time too, except in a key."""
        if not is_series:
            return self.unbatched
        keys = self.inputs.keys() - self.series
        return {name for name, info in self.outputs.items() if (info.shape or ())[:1] != (1,)} - keys


def show_shape(shape: Iterable[int | None] | None) -> str:
    """A shape as TensorFlow's tools print it, with -1 for an unknown size."""
    return "(any shape)" if shape is None else str([-1 if size is None else size for size in shape])


def show_names(names: Iterable[object]) -> str:
    """Names for a message. They may come from a request, so both their count and their length are bounded."""
    shown = [
        repr(name) if len(str(name)) <= _LONGEST_NAME else f"a name of {len(str(name))} characters" for name in names
    ]
    if len(shown) > _MOST_NAMES:
        return f"{', '.join(shown[:_MOST_NAMES])} and {len(shown) - _MOST_NAMES} more"
    return ", ".join(shown) or "none"


def shape_from_proto(proto: Message) -> Shape | None:
    """Reads a `TensorShapeProto`."""
    return None if proto.unknown_rank else tuple(None if dim.size < 0 else dim.size for dim in proto.dim)


def signatures_from_proto(signature_defs: Mapping[str, Message]) -> dict[str, Signature]:
    """Reads a map of `SignatureDef`s, without the entries in which TensorFlow keeps its init and train ops."""

    def read(infos: Mapping[str, Message], defaults: Iterable[str] = ()) -> dict[str, TensorInfo]:
        return {
            key: TensorInfo(
                info.name, dtypes.from_number(info.dtype), shape_from_proto(info.tensor_shape), key in defaults
            )
            for key, info in sorted(infos.items())
        }

    return {
        key: Signature(key, read(proto.inputs, proto.defaults), read(proto.outputs), proto.method_name)
        for key, proto in sorted(signature_defs.items())
        if not key.startswith("__saved_model_")
    }


class UnknownSignatureError(RequestError):
    """The model has no signature of the name that was asked for."""


def choose(signatures: Mapping[str, Signature], name: str | None) -> Signature:
    """The signature called `name`. With no name, as in gcloud: the only one, or else `serving_default`."""
    if not name and len(signatures) == 1:
        return next(iter(signatures.values()))
    name = name or DEFAULT_SIGNATURE
    if name not in signatures:
        raise UnknownSignatureError(
            f"The model has no signature {show_names([name])}. It has: {show_names(signatures)}. "
            'Choose one with --signature-name, or "signature_name" in the request.'
        )
    return signatures[name]


def check_callable(signature: Signature) -> None:
    """Refuses a signature that no request can call."""
    if reason := signature.why_not_callable:
        raise ModelError(reason)

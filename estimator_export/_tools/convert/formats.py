"""ONNX and LiteRT: how the makers' converters write a frozen graph, and how their runtimes run the result."""

import abc
import contextlib
import copy
import io
import logging
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path, PurePath
from typing import Any

import tensorflow as tf

from estimator_export._base.graph.ops import SELECTS
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.messages import Message
from estimator_export._tools.convert import onnx_weights, rewrites
from estimator_export._tools.convert.numeric_part import Frozen
from estimator_export.errors import ConfigError, ExportError, first_line, needs_extra

v1 = tf.compat.v1

KERAS_SUFFIX = ".keras"
_OPSET = 17
_ONNX_FLOATS = (1, 10, 11)
"""The numbers of `FLOAT`, `FLOAT16` and `DOUBLE` in ONNX's `TensorProto`."""


class ConverterError(ExportError):
    """A converter refused a graph.

    Attributes:
        ops: The types of the ops that it has no form for, if it says.
    """

    def __init__(self, reason: str, ops: frozenset[str] = frozenset()) -> None:
        super().__init__(reason)
        self.ops = ops


class Format(abc.ABC):
    """A kind of file. Making one checks that its packages are installed.

    Attributes:
        may_need_fixed_batch: Whether some graphs, such as recurrent ones, convert only with a known batch size.
        takes_weights_apart: Whether the large weights are added after the converter has done its work.
    """

    key: str
    title: str
    may_need_fixed_batch = False
    takes_weights_apart = False

    @abc.abstractmethod
    def write(self, frozen: Frozen, file: Path) -> None:
        """Converts a graph."""

    @abc.abstractmethod
    def load(self, file: Path) -> Callable[[Feeds], Feeds]:
        """A function that runs a file in the format's own runtime."""

    @abc.abstractmethod
    def usage(self, path: str, inputs: str) -> str:
        """Python that runs a file, given a statement that sets `inputs`."""


class Onnx(Format):
    key, title = "onnx", "ONNX"
    takes_weights_apart = True

    def __init__(self) -> None:
        with needs_extra("onnx", "Writing ONNX"):
            import onnx
            import onnxruntime
            import tf2onnx
        self._onnx, self._runtime, self._converter = onnx, onnxruntime, tf2onnx.convert

    def write(self, frozen: Frozen, file: Path) -> None:
        names = {tensor: name for name, tensor in (*frozen.inputs.items(), *frozen.outputs.items())}
        try:
            with _quiet("tf2onnx"):
                model, _ = self._converter.from_graph_def(
                    rewrites.apply(frozen.graph_def, rewrites.FOR_ONNX),
                    name="model",
                    input_names=[*frozen.inputs.values(), *frozen.weights],
                    output_names=list(frozen.outputs.values()),
                    opset=_OPSET,
                    custom_rewriter=[_choose_exact_ops],
                    tensors_to_rename=names,
                )
        except Exception as error:
            raise ConverterError(first_line(error)) from error
        # The converter leaves an op that it does not know as it is.
        if unknown := {node.op_type for node in onnx_weights.all_nodes(model.graph) if not self._is_standard(node)}:
            raise ConverterError("It has no such op.", frozenset(unknown))
        self._keep_negative_ids_off(model.graph)
        onnx_weights.write(self._onnx, model, frozen.weights, file)

    def load(self, file: Path) -> Callable[[Feeds], Feeds]:
        options = self._runtime.SessionOptions()
        options.log_severity_level = 4  # Its errors are raised too.
        session = self._runtime.InferenceSession(str(file), options, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda feeds: dict(zip(names, session.run(names, feeds), strict=True))

    def usage(self, path: str, inputs: str) -> str:
        return (
            f"import numpy as np\nimport onnxruntime\n\nsession = onnxruntime.InferenceSession({path!r})\n{inputs}\n"
            "names = [output.name for output in session.get_outputs()]\n"
            "print(dict(zip(names, session.run(names, inputs))))"
        )

    def _keep_negative_ids_off(self, graph: Message) -> None:
        """ONNX's `OneHot` counts a negative id from the end. For TensorFlow's it is no class, and so is padding."""
        make, nodes = self._onnx.helper.make_node, []
        for node in graph.node:
            for attribute in (attribute for attribute in node.attribute if attribute.HasField("g")):
                self._keep_negative_ids_off(attribute.g)
            if node.op_type == "OneHot":
                ids, depth, _ = node.input
                names = (f"{node.output[0]}/{part}" for part in ("0", "zero", "depth", "is_negative", "ids"))
                number, zero, past_the_end, is_negative, node.input[0] = names
                nodes += [
                    make("Constant", [], [number], value_int=0),
                    make("CastLike", [number, ids], [zero]),
                    make("CastLike", [depth, ids], [past_the_end]),
                    make("Less", [ids, zero], [is_negative]),
                    make("Where", [is_negative, past_the_end, ids], [node.input[0]]),
                ]
            nodes.append(copy.deepcopy(node))
        del graph.node[:]
        graph.node.extend(nodes)

    def _is_standard(self, node: Message) -> bool:
        return not node.domain and self._onnx.defs.has(node.op_type, _OPSET)


class LiteRt(Format):
    key, title = "litert", "LiteRT"
    may_need_fixed_batch = True

    def __init__(self) -> None:
        with needs_extra("litert", "Writing LiteRT"):
            from ai_edge_litert.interpreter import Interpreter
        self._interpreter = Interpreter

    def write(self, frozen: Frozen, file: Path) -> None:
        try:
            file.write_bytes(self._converted(frozen, rewrites.FOR_LITERT))
        except ConverterError as error:
            if not error.ops.intersection(rewrites.WHERE_LITERT_FINDS_NO_GELU):
                raise
            file.write_bytes(self._converted(frozen, rewrites.FOR_LITERT | rewrites.WHERE_LITERT_FINDS_NO_GELU))

    def _converted(self, frozen: Frozen, replacements: Mapping[str, rewrites.Rewrite]) -> bytes:
        # Only a SavedModel gives the file a signature, and so the inputs and outputs their names.
        with tempfile.TemporaryDirectory() as folder:
            with tf.Graph().as_default() as graph, v1.Session() as session:
                tf.graph_util.import_graph_def(rewrites.apply(frozen.graph_def, replacements), name="")
                v1.saved_model.simple_save(
                    session, folder, _tensors(graph, frozen.inputs), _tensors(graph, frozen.outputs)
                )
            try:
                with _quiet("absl"):
                    converter = tf.lite.TFLiteConverter.from_saved_model(folder)
                    converter.canonicalizing_inf_as_min_max_float = False  # Or `x == inf` would never hold.
                    return bytes(converter.convert())
            except Exception as error:
                named = (one.operator.name for one in getattr(error, "errors", ()))
                ops = frozenset(name.removeprefix("tf.") for name in named if name.startswith("tf.")) - {"Const"}
                raise ConverterError(first_line(error), ops) from error

    def load(self, file: Path) -> Callable[[Feeds], Feeds]:
        run = self._interpreter(model_content=file.read_bytes()).get_signature_runner()
        return lambda feeds: run(**feeds)

    def usage(self, path: str, inputs: str) -> str:
        return (
            "import numpy as np\nfrom ai_edge_litert.interpreter import Interpreter\n\n"
            f"run = Interpreter({path!r}).get_signature_runner()\n{inputs}\nprint(run(**inputs))"
        )


_BY_SUFFIX: dict[str, Callable[[], Format]] = {".onnx": Onnx, ".tflite": LiteRt}


def for_path(path: str) -> Format:
    """The format that a file's name asks for."""
    if make := _BY_SUFFIX.get(PurePath(path).suffix.lower()):
        return make()
    raise ConfigError(
        f"The file to write must end in {' or '.join(_BY_SUFFIX)} or {KERAS_SUFFIX}, which chooses its format, "
        f"got {path!r}."
    )


def _choose_exact_ops(graph: Any, nodes: list[Any]) -> list[Any]:
    """A pass of tf2onnx's. Without it, `Select` becomes a sum of products, in which a NaN that is not chosen counts."""
    for node in nodes:
        if node.type in SELECTS and graph.get_dtype(node.output[0]) in _ONNX_FLOATS:
            node.set_attr("handles_nan", True)
        if node.type == "TruncateMod" and graph.get_dtype(node.output[0]) in _ONNX_FLOATS:
            node.type, node.skip_conversion = "Mod", True
            node.set_attr("fmod", 1)
    return nodes


def _tensors(graph: tf.Graph, names: Mapping[str, str]) -> dict[str, tf.Tensor]:
    return {name: graph.get_tensor_by_name(tensor) for name, tensor in names.items()}


@contextlib.contextmanager
def _quiet(logger: str) -> Iterator[None]:
    """Keeps a converter's progress and tracebacks to itself, unless this package's log is at `debug`."""
    if logging.getLogger(__name__).isEnabledFor(logging.DEBUG):
        yield
        return
    with contextlib.ExitStack() as stack:
        for log in map(logging.getLogger, (logger, "tensorflow")):
            stack.callback(log.setLevel, log.level)
            log.setLevel(logging.CRITICAL)
        stack.enter_context(contextlib.redirect_stdout(io.StringIO()))
        yield

"""`convert`: any model to a checked ONNX or LiteRT file, and a JSON file that says how to feed it."""

import contextlib
import dataclasses
import functools
import json
import logging
import os
import secrets
import shlex
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.checks import compare
from estimator_export._base.checks.probe import largest_batch
from estimator_export._base.files import paths
from estimator_export._base.graph.candidates import UnclearGraphError
from estimator_export._base.graph.findings import Fault
from estimator_export._base.graph.training_mode import Clues
from estimator_export._base.models.base import ModelAdapter
from estimator_export._base.models.loading import load_model
from estimator_export._base.models.sources.cut import Cut, Tensors, UnknownTensorError
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.forms import Kind
from estimator_export._base.wire.instances import Feeds, group, take
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, show_names
from estimator_export._tools.convert import estimators, formats
from estimator_export._tools.convert.convertible import Convertible
from estimator_export._tools.convert.edge_cases import Run
from estimator_export._tools.convert.estimators import Source
from estimator_export._tools.convert.flat_graph import FlatGraph
from estimator_export._tools.convert.preparation import plain
from estimator_export._tools.keras import keras3
from estimator_export.errors import ConfigError, ExportError
from estimator_export.estimator._common.reporting import without_our_deprecations
from estimator_export.export.plan import ExportPlan, InputFn
from estimator_export.export.writer import AnyPath

FORMAT_VERSION = 1
"""That of the JSON file."""

_log = logging.getLogger(__name__)
_gfile = tf.io.gfile
_OTHER_WAYS = "Try the other format, or cut the op at fault off with --feed or --fetch."
_GIVE_INSTANCES = (
    f"If your inputs hold no such values, show that with real instances (probe=, --json-instances). {_OTHER_WAYS}"
)
_WITHIN_RANGE = f"The given instances span such values. {_OTHER_WAYS}"


def convert(
    model: Any,
    out: AnyPath,
    serving_input_fn: InputFn | None = None,
    *,
    input_fn: Callable[..., Any] | None = None,
    feeds: Tensors | None = None,
    fetches: Tensors | None = None,
    constants: Mapping[str, Any] | None = None,
    output_layer: str | None = None,
    weights: AnyPath | None = None,
    signature_name: str | None = None,
    allow_code: bool = False,
    probe: Sequence[Any] | None = None,
    tolerance: float = compare.TOLERANCE,
) -> str:
    """Writes a model's numeric part as ONNX or LiteRT, after running it there and comparing the answers.

    Decoding, parsing, hashing and lookups are cut off. `out + ".json"` says how to do them.

    Args:
        model: An Estimator, or anything that `export_model` takes.
        out: The file to write. It ends in `.onnx` or `.tflite`.
        serving_input_fn: What a request carries, for a model that is not yet an export.
        input_fn: One of an Estimator's input functions. Its first batch shows the features, and joins the check.
        feeds: `{name: tensor}`. These tensors become inputs, and what came before them is cut off.
        fetches: `{name: tensor}`. These tensors become the outputs.
        output_layer: As for `export_model`, and so are `constants`, `weights`, `signature_name` and `allow_code`.
        probe: Real instances to compare with, as a request to the model has them. By default they are synthetic.
            A difference on an edge case, such as NaN, refuses the file unless the case is outside their range.
        tolerance: How far the file's answers may be from the model's.

    Returns:
        The path of the file.

    Raises:
        ExportError: An op cannot be converted, or the answers differ. No file is written.

    Examples:
        >>> import json, keras, pathlib
        >>> model = keras.Sequential([keras.Input((2,), name="size"), keras.layers.Dense(1, name="weight")])
        >>> ee.convert(model, "model.onnx")
        'model.onnx'
        >>> json.loads(pathlib.Path("model.onnx.json").read_text())["inputs"]["size"]["shape"]
        [None, 2]
    """
    loading = {"output_layer": output_layer, "weights": weights, "signature_name": signature_name}
    options = Options({**loading, "allow_code": allow_code}, Cut.of(feeds, fetches, constants), probe, tolerance)
    return write(model, out, options, serving_input_fn, input_fn).path


@dataclasses.dataclass(frozen=True)
class Options:
    """`convert`'s arguments. `loading` are those for `load_model`."""

    loading: Mapping[str, Any]
    cut: Cut
    probe: Sequence[Any] | None
    tolerance: float


@dataclasses.dataclass(frozen=True)
class Written:
    """A file, and a few lines of Python that run it."""

    path: str
    usage: str


def write(
    model: Any,
    out: AnyPath,
    options: Options,
    serving_input_fn: InputFn | None = None,
    input_fn: Callable[..., Any] | None = None,
) -> Written:
    """See `convert`."""
    path = paths.expand_home(os.fsdecode(out))
    format = formats.for_path(path)
    if options.tolerance is None:
        raise ConfigError("A converted file is always compared with its model, so tolerance must be a number.")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.enter_context(without_our_deprecations())
        scratch = Path(folder)
        source = _source(model, serving_input_fn, input_fn, scratch / "estimator")
        with _advising_convert(path):
            adapter, inner = _load(source.model, options)
        plan = ExportPlan()
        plan.add(DEFAULT_SIGNATURE, adapter, source.serving_input_fn, None)
        check = plan.write(scratch / "export", probe=options.probe or source.instances, tolerance=options.tolerance)
        if DEFAULT_SIGNATURE not in check.accepted:
            reasons = " ".join(" ".join(one.details) for one in check.findings if one.fault is Fault.NOT_PROBED)
            raise ExportError(f"The file could not be checked. {reasons} Give instances (probe=, --json-instances).")
        signature = check.model.signatures[DEFAULT_SIGNATURE]
        if Clues.of(check.model.description, signature).changed:
            raise ExportError("The model changes its own state with each call, which a converted file cannot do.")
        flat = FlatGraph(scratch / "export", signature, scratch / "flat")
        stack.callback(flat.session.close)
        part = Convertible(flat, check.accepted[DEFAULT_SIGNATURE], inner.feeds, inner.fetches)
        contents = part.convert(format)
        run = _runner(format, contents)
        instances = check.instances.get(DEFAULT_SIGNATURE, ())
        groups = ([instances[index] for index in indexes] for indexes in group(signature, instances))
        batches = [largest_batch(signature, one) for one in groups] or [check.accepted[DEFAULT_SIGNATURE]]
        refusal = f"{path} was not written. In {format.title}, it does not answer as the model does"
        if difference := part.difference(run, check, batches):
            raise ExportError(f"{refusal}: {difference}")
        description = part.description()
        own_inputs = [part.prepared(batch) for batch in batches] if options.probe else []
        for edge in part.edge_differences(run, check, options.tolerance):
            if not (own_inputs and edge.is_beyond(own_inputs)):
                advice = _WITHIN_RANGE if own_inputs else _GIVE_INSTANCES
                raise ExportError(
                    f"{refusal} for {edge.kind} values of {show_names(edge.inputs)}. {edge.words} {advice}"
                )
            for name in edge.inputs:
                kinds = description["inputs"][name].setdefault("must_not_be", [])
                if edge.kind not in kinds:
                    kinds.append(edge.kind)
        if parts := source.parts:
            has_own_inputs = not source.serving_input_fn
            if has_own_inputs and not (options.cut or options.loading["output_layer"]):
                parts.check(_row_by_row(run) if part.batch else run, f"The {format.title} file", options.tolerance)
            if has_own_inputs:
                parts.add_preparations(description["inputs"])
            if not options.cut.fetches:
                parts.add_labels(description["outputs"])
        usage = format.usage(path, _zeros(part.example_shapes(), description["inputs"], path))
    description = plain({"version": FORMAT_VERSION, "format": format.key, **description})
    text = json.dumps(description, indent=2, ensure_ascii=False)
    _publish(path, contents, f"{text}\n".encode())
    if part.batch:
        _log.warning(
            "%s converts this model only with a known batch size, so the file takes one instance.", format.title
        )
    return Written(path, usage)


def _source(model: Any, serving_input_fn: InputFn | None, input_fn: Callable[..., Any] | None, scratch: Path) -> Source:
    if estimators.is_estimator(model):
        source = estimators.as_source(model, serving_input_fn, input_fn, scratch)
    elif input_fn:
        raise ConfigError("input_fn goes with an Estimator. For another model, give probe=.")
    else:
        source = Source(model, serving_input_fn)
    keras3.run_eagerly("convert")
    return source


@contextlib.contextmanager
def _advising_convert(path: str) -> Iterator[None]:
    """The command that is suggested for a graph with no plain outputs is `export`'s, whose flags `convert` shares."""
    try:
        yield
    except UnclearGraphError as error:
        program, _, model, _, *flags = shlex.split(error.command)
        error.command = shlex.join([program, "convert", model, path, *flags])
        lines = [
            f"The inputs and outputs of {model} are not plain. The candidates are:",
            *(f"  {role:6} {name}  {info}" for role, found in error.candidates.items() for name, info in found.items()),
            "Check this command, and run it (in Python: feeds=, fetches= and constants=):",
            f"  {error.command}",
            "If an Estimator wrote it, ee.convert(estimator, ...) needs none of this.",
        ]
        error.args = ("\n".join(lines),)
        raise


def _load(model: Any, options: Options) -> tuple[ModelAdapter, Cut]:
    """The model, and the feeds and fetches that have names only once its functions are inlined."""
    cut = options.cut
    if (cut.feeds or cut.fetches) and isinstance(model, AnyPath):
        form = locate.find_any(model)
        if form.kind is not Kind.KERAS_FILE:
            try:
                return load_model(model, **options.loading, **vars(cut)), Cut()
            except UnknownTensorError:
                if form.kind is not Kind.SAVED_MODEL:
                    raise
    return load_model(model, **options.loading, constants=cut.constants), cut


def _runner(format: formats.Format, contents: bytes) -> Run:
    """Runs a file. Each runtime has error types of its own."""

    def run(feeds: Feeds) -> Feeds:
        try:
            return load()(feeds)
        except Exception as error:
            reason = formats.first_line(error)
            raise ExportError(f"The converted model does not run in {format.title}: {reason}") from error

    load = functools.cache(lambda: format.load(contents))
    return run


def _row_by_row(run: Run) -> Run:
    def run_each(feeds: Feeds) -> Feeds:
        rows = [run(take(feeds, row, row + 1)) for row in range(min(map(len, feeds.values())))]
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}

    return run_each


def _zeros(shapes: Mapping[str, tuple[int, ...]], inputs: Mapping[str, Any], path: str) -> str:
    """A statement that sets `inputs`."""
    lines = [f"    {name!r}: np.zeros({shape}, {inputs[name]['dtype']!r}),\n" for name, shape in shapes.items()]
    return f"inputs = {{  # Prepare yours as {f'{path}.json'!r} says.\n{''.join(lines)}}}"


def _publish(out: str, model: bytes, description: bytes) -> None:
    """Writes a model and then its JSON file, so that a failure or a kill never leaves an old one beside a new one."""
    files = {out: model, f"{out}.json": description}
    staged = {path: f"{path}.temp-{secrets.token_hex(4)}" for path in files}
    try:
        for path, contents in files.items():
            if _gfile.isdir(path):
                raise ExportError(f"{path} is a folder. Give the name of a file to write.")
            _gfile.makedirs(path.rpartition("/")[0] or ".")
            with _gfile.GFile(staged[path], "wb") as file:
                file.write(contents)
        if _gfile.exists(path := f"{out}.json"):
            _gfile.remove(path)
        for path in files:
            _gfile.rename(staged[path], path, overwrite=True)
    except tf.errors.OpError as error:
        raise ExportError(f"{path} cannot be written: {error.message}") from error
    finally:
        for temporary in staged.values():
            with contextlib.suppress(tf.errors.OpError):
                _gfile.remove(temporary)

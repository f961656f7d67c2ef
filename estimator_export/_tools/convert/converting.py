"""`convert`: any model to a checked ONNX or LiteRT file, and a JSON file that says how to feed it."""

import contextlib
import dataclasses
import functools
import json
import logging
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from estimator_export._base.checks import compare
from estimator_export._base.checks.probe import largest_batch
from estimator_export._base.files import paths, writing
from estimator_export._base.graph.candidates import UnclearGraphError
from estimator_export._base.graph.findings import Fault
from estimator_export._base.graph.training_mode import TrainingModeFindings
from estimator_export._base.models.base import ModelAdapter, is_estimator
from estimator_export._base.models.flat_graph import FlatGraph
from estimator_export._base.models.opening import open_model
from estimator_export._base.models.options import ModelOptions, Tensors
from estimator_export._base.models.sources.cut import UnknownTensorError
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.forms import Kind
from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.wire.instances import Feeds, group, take
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, show_names
from estimator_export._tools.convert import estimators, formats
from estimator_export._tools.convert.convertible import Convertible
from estimator_export._tools.convert.edge_cases import Run
from estimator_export._tools.convert.estimators import ModelToConvert
from estimator_export._tools.convert.preparation import plain
from estimator_export._tools.keras import keras3
from estimator_export.errors import ConfigError, ExportError, first_line
from estimator_export.estimator._common.reporting import without_our_deprecations
from estimator_export.export.plan import ExportPlan, InputFn

FORMAT_VERSION = 1
"""That of the JSON file."""

_log = logging.getLogger(__name__)
_OTHER_WAYS = "Try the other format, or cut the op at fault off with --feed or --fetch."
_GIVE_INSTANCES = (
    f"If your inputs hold no such values, show that with real instances (probe=, --json-instances). {_OTHER_WAYS}"
)
_WITHIN_RANGE = f"The given instances span such values. {_OTHER_WAYS}"


def convert(
    model: object,
    out: PathLike,
    serving_input_fn: InputFn | None = None,
    *,
    input_fn: Callable[..., object] | None = None,
    feeds: Tensors | None = None,
    fetches: Tensors | None = None,
    constants: Mapping[str, object] | None = None,
    output_layer: str | None = None,
    weights: PathLike | None = None,
    signature_name: str | None = None,
    allow_code: bool = False,
    allow_outside_files: bool = False,
    moving_averages: bool | None = None,
    probe: Sequence[object] | None = None,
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
        output_layer: As for `export_model`, and so are `constants`, `weights`, `signature_name`, `allow_code`,
            `allow_outside_files` and `moving_averages`.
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
    options = ModelOptions.among(locals())
    return write(model, out, options, probe, tolerance, serving_input_fn, input_fn).path


@dataclasses.dataclass(frozen=True)
class Written:
    """A file, and a few lines of Python that run it."""

    path: str
    usage: str


def write(
    model: object,
    out: PathLike,
    options: ModelOptions,
    probe: Sequence[object] | None,
    tolerance: float,
    serving_input_fn: InputFn | None = None,
    input_fn: Callable[..., object] | None = None,
) -> Written:
    """See `convert`."""
    path = paths.expand_home(os.fsdecode(out))
    format = formats.for_path(path)
    if tolerance is None:
        raise ConfigError("A converted file is always compared with its model, so tolerance must be a number.")
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        stack.enter_context(without_our_deprecations())
        scratch = Path(folder)
        source = _source(model, serving_input_fn, input_fn, scratch / "estimator")
        with _advising_convert(source.model, path):
            adapter, inner = _load(source.model, options)
        plan = ExportPlan()
        plan.add(DEFAULT_SIGNATURE, adapter, source.serving_input_fn, None)
        check = plan.write(scratch / "export", probe=probe or source.instances, tolerance=tolerance)
        if DEFAULT_SIGNATURE not in check.accepted:
            reasons = " ".join(" ".join(one.details) for one in check.findings if one.fault is Fault.NOT_PROBED)
            raise ExportError(f"The file could not be checked. {reasons} Give instances (probe=, --json-instances).")
        signature = check.model.signatures[DEFAULT_SIGNATURE]
        if TrainingModeFindings.of(check.model.description, signature).changed:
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
        own_inputs = [part.prepared(batch) for batch in batches] if probe else []
        for edge in part.edge_differences(run, check, tolerance):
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
            if has_own_inputs and not (options.cuts or options.output_layer):
                parts.check(_row_by_row(run) if part.batch else run, f"The {format.title} file", tolerance)
            if has_own_inputs:
                parts.add_preparations(description["inputs"])
            if not options.fetches:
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


def _source(
    model: object, serving_input_fn: InputFn | None, input_fn: Callable[..., object] | None, scratch: Path
) -> ModelToConvert:
    if is_estimator(model):
        source = estimators.to_convert(model, serving_input_fn, input_fn, scratch)
    elif input_fn:
        raise ConfigError("input_fn goes with an Estimator. For another model, give probe=.")
    else:
        source = ModelToConvert(model, serving_input_fn)
    keras3.run_eagerly("convert")
    return source


@contextlib.contextmanager
def _advising_convert(model: Any, path: str) -> Iterator[None]:
    """The command that is suggested for a graph with no plain outputs is `export`'s, whose flags `convert` shares."""
    try:
        yield
    except UnclearGraphError as error:
        name, afterword = os.fsdecode(model), "If an Estimator wrote it, ee.convert(estimator, ...) needs none of this."
        error.advise(f"The inputs and outputs of {name} are not plain.", "convert", name, path, afterword=afterword)
        raise


def _load(model: object, options: ModelOptions) -> tuple[ModelAdapter, ModelOptions]:
    """The model, and the feeds and fetches that have names only once its functions are inlined."""
    if (options.feeds or options.fetches) and isinstance(model, PathLike):
        form = locate.find_any(model)
        if form.kind is not Kind.KERAS_FILE:
            try:
                return open_model(model, options), ModelOptions()
            except UnknownTensorError:
                if form.kind is not Kind.SAVED_MODEL:
                    raise
    return open_model(model, dataclasses.replace(options, feeds={}, fetches={})), options


def _runner(format: formats.Format, contents: bytes) -> Run:
    """Runs a file. Each runtime has error types of its own."""

    def run(feeds: Feeds) -> Feeds:
        try:
            return load()(feeds)
        except Exception as error:
            reason = first_line(error)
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
    files = {out: model, f"{out}.json": description}
    try:
        writing.write_whole(files)
    except IsADirectoryError as error:
        raise ExportError(f"{error.filename} is a folder. Give the name of a file to write.") from error
    except OSError as error:
        raise ExportError(f"{out} cannot be written: {error.strerror}.") from error

"""`convert`: any model to a checked ONNX, LiteRT or Keras file, and the files that say how to feed it."""

import contextlib
import dataclasses
import gc
import json
import logging
import os
import shlex
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

import tensorflow as tf

from estimator_export._base.checks import compare
from estimator_export._base.files import paths, writing
from estimator_export._base.graph.candidates import UnclearGraphError
from estimator_export._base.graph.findings import Fault
from estimator_export._base.graph.training_mode import TrainingModeFindings
from estimator_export._base.models.base import ModelAdapter
from estimator_export._base.models.inlined import trials
from estimator_export._base.models.inlined.working_graph import WorkingGraph
from estimator_export._base.models.kinds import is_estimator
from estimator_export._base.models.opening import open_to_cut
from estimator_export._base.models.options import ModelOptions, Tensors
from estimator_export._base.runtime.engines import heap
from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.wire.instances import take
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, show_names
from estimator_export._tools.convert import estimators, formats, one_instance, outputs, sizes
from estimator_export._tools.convert.checks.file_check import FileCheck
from estimator_export._tools.convert.columns import column_inputs, dense_columns, keras_ids
from estimator_export._tools.convert.convertible import Convertible
from estimator_export._tools.convert.estimators import ModelToConvert
from estimator_export._tools.convert.outputs import Output
from estimator_export._tools.convert.preparation import Preparations, plain
from estimator_export._tools.convert.script.checking import ScriptCheck
from estimator_export._tools.convert.script.program import Programmer
from estimator_export._tools.job import Job
from estimator_export._tools.keras import conversion, keras3
from estimator_export.errors import ConfigError, ExportError
from estimator_export.estimator._common.reporting import without_our_deprecations
from estimator_export.export.check import Check
from estimator_export.export.plan import ExportPlan, InputFn
from estimator_export.inputs.builder import build_serving_input_fn
from estimator_export.inputs.tensor import Tensor

FORMAT_VERSION = 1
"""That of the JSON file."""

_log = logging.getLogger(__name__)


def convert(
    model: object,
    out: PathLike,
    serving_input_fn: InputFn | None = None,
    *,
    script: PathLike | None = None,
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
    training_graph: PathLike | None = None,
    dropout_rates: Mapping[str, float] | None = None,
    probe: Sequence[object] | None = None,
    tolerance: float = compare.TOLERANCE,
) -> str:
    """Writes a model as an ONNX, LiteRT or Keras file, after running it there and comparing the answers.

    For ONNX and LiteRT, decoding, parsing, hashing and lookups are cut off, and `out + ".json"` says how to do them.
    A Keras file holds the model that `to_keras` gives.

    Args:
        model: An Estimator, or anything that `export_model` takes.
        out: The file to write. It ends in `.onnx`, `.tflite` or `.keras`.
        serving_input_fn: What a request carries, for a model that is not yet an export.
        script: A Python file to write beside an ONNX or LiteRT file. Its `predict(instances)` gives the model's replies
            to its requests without TensorFlow, and is compared with the model first.
        input_fn: One of an Estimator's input functions. Its first batch shows the features, and joins the check.
        feeds: `{name: tensor}`. These tensors become inputs, and what came before them is cut off.
        fetches: `{name: tensor}`. These tensors become the outputs.
        output_layer: As for `export_model`, and so are `constants`, `weights`, `signature_name`, `allow_code`,
            `allow_outside_files` and `moving_averages`.
        training_graph: For a Keras file, as for `to_keras`, and so is `dropout_rates`.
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
    return write(Job.among(locals()), out, script).path


@dataclasses.dataclass(frozen=True)
class Written:
    """A file, and a few lines that run it."""

    path: str
    usage: str


def write(job: Job, out: PathLike, script: PathLike | None = None) -> Written:
    """See `convert`."""
    path = paths.expand_home(os.fsdecode(out))
    script_path = None if script is None else _script_path(script, path)
    if job.tolerance is None:
        raise ConfigError("A converted file is always compared with its model, so tolerance must be a number.")
    is_keras = PurePath(path).suffix.lower() == formats.KERAS_SUFFIX
    if is_keras and script_path:
        raise ConfigError(
            "A script goes with an .onnx or a .tflite file. To answer the old requests with a Keras model: "
            "estimator-export export MODEL NEW_DIR --replaces OLD_EXPORT"
        )
    if (job.training_graph is not None or job.dropout_rates) and not is_keras:
        raise ConfigError("A training graph and dropout rates go with a .keras file, since no other can be trained.")
    with tempfile.TemporaryDirectory() as folder, without_our_deprecations():
        if is_keras:
            return _write_keras(job, path, Path(folder))
        return _write_numeric(job, path, script_path, Path(folder))


def _write_keras(job: Job, path: str, scratch: Path) -> Written:
    with _advising_convert(job.model, path):
        model = conversion.converted(job)
    model.save(file := scratch / "model.keras")
    _publish({path: file.read_bytes()})
    return Written(path, f"import keras\n\nmodel = keras.saving.load_model({path!r})\nmodel.summary()")


def _write_numeric(job: Job, path: str, script_path: str | None, scratch: Path) -> Written:
    format, file = formats.for_path(path), scratch / "converted"
    sizes.refuse_past_limit(sizes.before_opening(job.model, job.options), format.title)
    source = _source(job, scratch / "estimator", needs_replies=bool(script_path))
    check, inner = _export(job, source, path, format, scratch / "export")
    _free_memory()
    part, programmer = _cut(job, check, inner, scratch, has_script=bool(script_path))
    with contextlib.closing(part.flat.session):
        _free_memory()
        part.convert(format, file)
        _free_memory()
        given = list(job.probe or source.instances or ())
        tried = []
        if programmer or part.columns:
            origins = {tensor: origin.words for tensor, origin in part.sources.origins.items()}
            tried = trials.make(check.model, part.flat, origins, check.accepted[DEFAULT_SIGNATURE], given)
        description = _checked(job, source, FileCheck(part, check, format, file, path), given, tried)
        usage = format.usage(path, _zeros(part.example_shapes(), description["inputs"], path))
        description = plain({"version": FORMAT_VERSION, "format": format.key, **description})
        beside = {f"{path}.json": f"{json.dumps(description, indent=2, ensure_ascii=False)}\n".encode()}
        if programmer and script_path:
            half = TrainingModeFindings.of(check.model.description, part.flat.signature).half_precision
            script = ScriptCheck(part, programmer, format, file, job.tolerance, half=half)
            beside[script_path] = script.text(tried, _seen_from(script_path, path), description["inputs"]).encode()
            usage = shlex.join(["python", script_path, "instances.jsonl"])
    _publish({path: file.read_bytes(), **beside})
    if part.batch:
        _log.warning(
            "%s converts this model only with a known batch size, so the file takes one instance.", format.title
        )
    return Written(path, usage)


def _checked(
    job: Job, source: ModelToConvert, check: FileCheck, given: Sequence[object], tried: Sequence[trials.Trial]
) -> dict[str, Any]:
    """The description of a file that has passed its checks."""
    check.compare(given, [trial.instance for trial in tried if trial.reply is not None])
    description = check.description(given if job.probe else (), job.tolerance)
    if parts := source.parts:
        has_own_inputs = not source.serving_input_fn
        if has_own_inputs and not (job.options.cuts or job.options.output_layer):
            check.compare_with_estimator(parts, job.tolerance)
        if has_own_inputs:
            for input in description["inputs"].values():  # The file takes the numeric part's inputs as given.
                input["preparation"] = parts.preparations.get(input["preparation"].get("input"), input["preparation"])
        if not job.options.fetches:
            for name, labels in parts.canned.labels().items():
                if name in description["outputs"]:
                    description["outputs"][name]["labels"] = labels
    return description


def _free_memory() -> None:
    """Each step leaves a copy of the weights behind, in cycles and in the allocator."""
    gc.collect()
    heap.trim()


def _script_path(script: PathLike, model: str) -> str:
    path = paths.expand_home(os.fsdecode(script))
    if PurePath(path).suffix != ".py":
        raise ConfigError(f"The script's name must end in .py, got {path!r}.")
    if paths.is_uri(path) != paths.is_uri(model):
        raise ConfigError("A script finds its file by a relative path, so write both to one folder, disk or bucket.")
    return path


def _seen_from(script: str, model: str) -> str:
    """The path from a script's folder to its file."""
    return Path(
        os.path.relpath(Path(model).parent.resolve() / Path(model).name, Path(script).parent.resolve())
    ).as_posix()


def _source(job: Job, scratch: Path, *, needs_replies: bool) -> ModelToConvert:
    if is_estimator(job.model):
        source = estimators.to_convert(job, scratch, needs_replies=needs_replies)
    elif job.input_fn:
        raise ConfigError("input_fn goes with an Estimator. For another model, give probe=.")
    else:
        source = ModelToConvert(job.model, job.serving_input_fn)
    keras3.run_eagerly("convert")
    return source


def _export(
    job: Job, source: ModelToConvert, path: str, format: formats.Format, folder: Path
) -> tuple[Check, ModelOptions]:
    """Writes the export that a file is made from. Also gives the feeds and fetches that are still to be cut."""
    options = dataclasses.replace(job.options, signature_name=job.options.signature_name or source.signature_name)
    with _advising_convert(source.model, path):
        adapter, inner = open_to_cut(source.model, options)
    plan = ExportPlan()
    plan.add(DEFAULT_SIGNATURE, adapter, source.serving_input_fn or _dense_request(adapter), None)
    if not (inner.feeds or inner.fetches):
        sizes.refuse_past_limit(sizes.before_exporting(adapter, plan.endpoints[DEFAULT_SIGNATURE]), format.title)
    check = plan.write(folder, probe=job.probe or source.instances, tolerance=job.tolerance)
    if DEFAULT_SIGNATURE not in check.accepted:
        reasons = " ".join(" ".join(one.details) for one in check.findings if one.fault is Fault.NOT_PROBED)
        raise ExportError(f"The file could not be checked. {reasons} Give instances (probe=, --json-instances).")
    if TrainingModeFindings.of(check.model.description, check.model.signatures[DEFAULT_SIGNATURE]).changed:
        raise ExportError("The model changes its own state with each call, which a converted file cannot do.")
    return dataclasses.replace(check, live=None), inner


def _dense_request(adapter: ModelAdapter) -> InputFn | None:
    """A model that `to_keras` made declares a categorical feature as sparse and `[batch, 1]`, and takes any width."""
    specs = adapter.inputs or {}
    sparse = {name for name, spec in specs.items() if isinstance(spec, tf.SparseTensorSpec)}
    if not sparse or any(specs[name].shape[1:] != [1] for name in sparse):
        return None
    shapes = {name: (None,) if name in sparse else spec.shape[1:] for name, spec in specs.items()}
    return build_serving_input_fn({name: Tensor(shapes[name], spec.dtype) for name, spec in specs.items()})


def _cut(
    job: Job, check: Check, inner: ModelOptions, scratch: Path, *, has_script: bool
) -> tuple[Convertible, Programmer | None]:
    """The export's numeric part, and what writes the code around it."""
    if has_script and (inner.feeds or inner.fetches):
        raise ConfigError("A script takes the model's requests and gives its replies, so leave --feed and --fetch out.")
    flat = WorkingGraph(scratch / "export", check.model.signatures[DEFAULT_SIGNATURE], scratch / "flat")
    request = check.accepted[DEFAULT_SIGNATURE]
    if single := one_instance.unrolled(flat):
        flat, request = single, take(request, 0, 1)
    fed, fetched = flat.find(inner.feeds, "--feed"), flat.find(inner.fetches, "--fetch")
    keras_columns = keras_ids.find(flat)
    flat = keras_ids.measuring_ids(flat, keras_columns)
    cell_names = column_inputs.cell_names(flat)
    flat, columns = dense_columns.rewritten(flat)
    columns += keras_columns
    starts = [*fed.values(), *(column.tensor for column in columns)]
    kept = {name: Output(tensor) for name, tensor in fetched.items()} or outputs.of_signature(flat, starts)
    programmer = Programmer(flat, kept, starts) if has_script else None
    dropped = flat.signature.outputs.keys() - {output.original for output in kept.values()}
    if dropped and kept and not (fetched or programmer):
        _log.info("Left out as keys or string work: %s.", show_names(sorted(dropped)))
    names_ids = bool(keras_columns) or is_estimator(job.model)
    sources = Preparations(flat, request, cell_names if columns else {})
    wanted = programmer.outputs if programmer else kept
    part = Convertible(flat, request, sources, wanted, fed, columns, names_ids=names_ids)
    return part, programmer


@contextlib.contextmanager
def _advising_convert(model: Any, path: str) -> Iterator[None]:
    """The command that is suggested for a graph with no plain outputs is `export`'s, whose flags `convert` shares."""
    try:
        yield
    except UnclearGraphError as error:
        name, afterword = os.fsdecode(model), "If an Estimator wrote it, ee.convert(estimator, ...) needs none of this."
        error.advise(f"The inputs and outputs of {name} are not plain.", "convert", name, path, afterword=afterword)
        raise


def _zeros(shapes: Mapping[str, tuple[int, ...]], inputs: Mapping[str, Any], path: str) -> str:
    """A statement that sets `inputs`."""
    lines = [f"    {name!r}: np.zeros({shape}, {inputs[name]['dtype']!r}),\n" for name, shape in shapes.items()]
    return f"inputs = {{  # Prepare yours as {f'{path}.json'!r} says.\n{''.join(lines)}}}"


def _publish(files: Mapping[str, bytes]) -> None:
    try:
        writing.write_whole(files)
    except IsADirectoryError as error:
        raise ExportError(f"{error.filename} is a folder. Give the name of a file to write.") from error
    except OSError as error:
        raise ExportError(f"{' and '.join(files)} cannot be written: {error.strerror}.") from error

"""Anything that `export` takes, and any Estimator, as a loaded graph."""

import contextlib
import copy
import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path

from estimator_export._base.checks.probe import largest_batch
from estimator_export._base.models import training_graphs
from estimator_export._base.models.base import ModelAdapter
from estimator_export._base.models.inlined.flat_graph import FlatGraph, flatten
from estimator_export._base.models.keras_models import in_training
from estimator_export._base.models.kinds import is_estimator
from estimator_export._base.models.opening import open_model, open_to_cut
from estimator_export._base.models.options import ModelOptions
from estimator_export._base.models.saved_models import SavedModelAdapter
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.forms import Kind
from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.wire.messages import GraphDef
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, UnknownSignatureError
from estimator_export._tools import estimator_models
from estimator_export._tools.estimator_models import Outputs
from estimator_export._tools.job import Job
from estimator_export._tools.keras import keras3
from estimator_export._tools.keras.graph.source import Source
from estimator_export.errors import ConfigError
from estimator_export.export.plan import ExportPlan, InputFn
from estimator_export.translator import saving

_TRAINING = "training"
_ALL_PREDICTIONS = "predict"


@contextlib.contextmanager
def opened(job: Job) -> Iterator[Source]:
    model, options, serving_input_fn = job.model, job.options, job.serving_input_fn
    training = training_graphs.read(job.training_graph) if job.training_graph else None
    request, structure = None, None
    with tempfile.TemporaryDirectory(prefix="estimator-export-") as folder:
        scratch = Path(folder)
        if is_estimator(model):
            with keras3.as_the_program_began():
                saved, batch = estimator_models.save(
                    model,
                    Outputs.PREDICTIONS,
                    scratch / "estimator",
                    job.input_fn,
                    serving_input_fn,
                    job.checkpoint_path,
                )
                training = training or estimator_models.training_graph(model, job.input_fn, job.checkpoint_path)
            model, serving_input_fn = saved, None
            if batch:
                request, structure = batch.request, batch.structure
        elif job.input_fn or job.checkpoint_path:
            raise ConfigError("input_fn and checkpoint_path go with an Estimator. For another model, give probe=.")
        keras3.run_eagerly("to_keras")
        adapter, inner = _with_all_predictions(model, options)
        if isinstance(model, PathLike) and not training:
            form = locate.find_in_place(model)
            training = training_graphs.read(form.path) if form.kind is Kind.CHECKPOINT else None
        if serving_input_fn or not isinstance(adapter, SavedModelAdapter):
            adapter = _traced(adapter, serving_input_fn, scratch / "traced")
        flat = FlatGraph(adapter.model.folder, adapter.signature, scratch / "flat")
        with contextlib.closing(flat.session):
            inputs, outputs = flat.signature.inputs, flat.signature.outputs
            feeds = flat.find(inner.feeds, "--feed") or {name: inputs[name].name for name in options.feeds}
            fetches = flat.find(inner.fetches, "--fetch")
            if not fetches and (options.fetches or options.output_layer):
                fetches = {name: info.name for name, info in outputs.items()}
            if job.probe:
                request = largest_batch(flat.signature, job.probe)
            elif request:  # A feed has cut off what the batch went into.
                request = {name: request[name] for name in inputs} if inputs.keys() <= request.keys() else None
            source = Source.of(flat, feeds, fetches, request)
            training = training or _traced_training(adapter, flat)
            yield dataclasses.replace(source, training_graph=training, structure=structure)


def _with_all_predictions(model: object, options: ModelOptions) -> tuple[ModelAdapter, ModelOptions]:
    """`open_to_cut`. A canned model's default signature is for classifying, or is missing. Another has the logits."""
    if options.signature_name:
        return open_to_cut(model, options)
    try:
        adapter, inner = open_to_cut(model, options)
    except UnknownSignatureError as error:
        try:
            return open_to_cut(model, dataclasses.replace(options, signature_name=_ALL_PREDICTIONS))
        except UnknownSignatureError:
            raise error from None
    is_limited = isinstance(adapter, SavedModelAdapter) and adapter.signature.method.endswith(("/classify", "/regress"))
    if isinstance(adapter, SavedModelAdapter) and is_limited and _ALL_PREDICTIONS in adapter.model.signatures:
        return SavedModelAdapter(adapter.saved, adapter.model.signatures[_ALL_PREDICTIONS]), inner
    return adapter, inner


def _traced(adapter: ModelAdapter, serving_input_fn: InputFn | None, folder: Path) -> SavedModelAdapter:
    """A model as a SavedModel. A Keras model's has a second signature, which shows what it does in training."""
    plan = ExportPlan()
    plan.add(DEFAULT_SIGNATURE, adapter, serving_input_fn, None)
    endpoints = {DEFAULT_SIGNATURE: plan.endpoints[DEFAULT_SIGNATURE]}
    if training := in_training(adapter):
        endpoints[_TRAINING] = dataclasses.replace(endpoints[DEFAULT_SIGNATURE], adapter=training)
    saving.save(endpoints, folder)
    traced = open_model(folder)
    assert isinstance(traced, SavedModelAdapter)
    return traced


def _traced_training(adapter: SavedModelAdapter, flat: FlatGraph) -> GraphDef | None:
    if _TRAINING not in adapter.model.signatures or adapter.signature.key == _TRAINING:
        return None
    graph_def = copy.deepcopy(flat.graph_def)
    flatten(graph_def, adapter.model.signatures[_TRAINING].tensors[0])
    return graph_def

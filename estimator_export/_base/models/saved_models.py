"""A finished SavedModel, from TensorFlow 1 or 2, as a model. It is read as TF Serving reads it: by its graph."""

import contextlib
import copy
import functools
import gc
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.checks import sample_requests, weights
from estimator_export._base.graph import pixels
from estimator_export._base.graph.assets import possible_assets
from estimator_export._base.graph.building import collections
from estimator_export._base.graph.building.loops import map_rows
from estimator_export._base.graph.building.program import Program
from estimator_export._base.graph.building.snapshot import Snapshot, read_tables, refuse_computed_default
from estimator_export._base.graph.description import init_ops
from estimator_export._base.graph.graph import Scope, node_name, tensor_name
from estimator_export._base.graph.ops import MUTABLE_TABLES, VARIABLE_OPS
from estimator_export._base.graph.training_mode import TrainingModeFindings
from estimator_export._base.models.base import ModelAdapter
from estimator_export._base.models.binding import bind
from estimator_export._base.models.sources import reading
from estimator_export._base.models.sources.files import declared_assets
from estimator_export._base.models.sources.staging import Staged
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.locate import FAULTS_FILE, WARMUP_FILE
from estimator_export._base.runtime.model import Model
from estimator_export._base.runtime.variables import loaded
from estimator_export._base.wire.instances import to_feeds, without_batch_axes
from estimator_export._base.wire.signature import Signature, TensorInfo, check_callable
from estimator_export.errors import ConfigError, ExportError, RequestError

PIN_THE_MODE = "If a tensor switches the mode, pin it (constants=, --set NAME=VALUE)."
_WORTH_COLLECTING = 8 * 2**20
"""In bytes. For a smaller model, a run of the garbage collector takes longer than the export."""


class LoadedSavedModel:
    """A SavedModel, loaded once for all of its signatures."""

    def __init__(self, source: Staged | locate.PathLike) -> None:
        self._source = source  # Its folder lasts only as long as it does.
        self.model = source.load() if isinstance(source, Staged) else Model(source)
        self.name = source.name if isinstance(source, Staged) else str(self.model.folder)
        self.fetches = {
            info.name for signature in self.model.signatures.values() for info in signature.outputs.values()
        }

    @functools.cached_property
    def program(self) -> Program:
        return Program(self.snapshot())

    def snapshot(self) -> Snapshot:
        """The graph with the state that it has after loading."""
        folder = self.model.folder
        meta_graph = reading.serving_graph(folder)
        trainable = collections.trainable(meta_graph)
        restore = meta_graph.saver_def.restore_op_name
        restored = set(Scope(meta_graph.graph_def.node).upstream([restore]))
        fetches = [name for name in self.fetches if name]
        assets = declared_assets(meta_graph, folder)
        if isinstance(self._source, Staged):
            for tensor, path in possible_assets(meta_graph.graph_def, [*fetches, *init_ops(meta_graph)]).items():
                if tensor not in assets and Path(path).is_file():
                    assets[tensor] = str(self._source.files.checked(Path(path), copy_helps=False))
        snapshot = Snapshot(meta_graph.graph_def, init_ops(meta_graph), assets, trainable=trainable)
        variables = [node.name for node in snapshot.nodes_needed(fetches, VARIABLE_OPS)]
        snapshot.variables = dict(loaded(self.model, variables))
        if tables := [node for node in snapshot.nodes_needed(fetches, MUTABLE_TABLES) if node.name in restored]:
            with reading.in_session(folder) as session:
                contents = read_tables(session, tables)
            snapshot.init_ops += [snapshot.fill_table(table, *pair) for table, pair in contents.items()]
        return snapshot

    def declares_scalar(self, key: str, name: str) -> bool:
        """Whether the model came with this signature, and it gives one of its inputs the shape `()`."""
        if isinstance(self._source, Staged) and not self._source.has_own_signatures:
            return False
        return not self.model.description.meta_graph.signature_def[key].inputs[name].tensor_shape.unknown_rank

    def extra_assets(self) -> dict[str, Path]:
        """The files of `assets.extra`, except the warm-up requests and the faults, which are this export's own."""
        extra = self.model.folder / "assets.extra"
        assert isinstance(self._source, Staged)
        found = self._source.files.under(extra)
        return {
            file.relative_to(extra).as_posix(): file for file in found if file.name not in (WARMUP_FILE, FAULTS_FILE)
        }

    def inner_signature(self, signature: Signature, name: str) -> Signature:
        """A signature that ends at one of its outputs or at a node of the graph, with just the inputs that it needs."""
        scope = self.model.description.graph.top
        tensor = signature.outputs[name].name if name in signature.outputs else tensor_name(name)
        if node_name(tensor) not in scope.nodes:
            raise ConfigError(
                f"{self.name} has no output or graph node {name!r}, and no keras_metadata.pb that would "
                "describe layers. If it came from Keras, give the .keras or .h5 file instead, which model.save writes."
            )
        self.fetches.add(tensor)
        used = scope.used([tensor], [info.name for info in signature.inputs.values()])
        inputs = {key: info for key, info in signature.inputs.items() if info.name in used}
        return Signature(signature.key, inputs, {name: TensorInfo(tensor, "float32", None)})


class SavedModelAdapter(ModelAdapter):
    """One signature. Called eagerly it runs in the C++ runtime, so a new export is checked against the old one."""

    def __init__(self, saved: LoadedSavedModel, signature: Signature) -> None:
        check_callable(signature)
        if fault := next(weights.after_loading(saved.model, signature), None):
            raise ExportError(f"{saved.name} cannot be exported again. {fault}")
        self.saved, self.signature, self.model = saved, signature, saved.model
        self._declared = {name: tf.TensorSpec(info.shape, info.dtype) for name, info in signature.inputs.items()}
        self._clips = [name for name in signature.series if signature.inputs[name].dtype == "string"]
        self.inputs = self._declared
        self._adds_batch_axis = False

    def __call__(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        optional = [name for name, info in self.signature.inputs.items() if info.optional]
        if self._adds_batch_axis or (self.signature.fixed_batch == 1 and _is_batch(features, self.signature)):
            return self._row_by_row(features)
        return self._run(bind(features, self._declared, optional=optional))

    def with_batch_axis(self) -> "SavedModelAdapter":
        """The model with a row for each instance, if a whole call takes just one file or one clip.

        A scalar that the model's own signature declares stays one, since its clients were written for that.
        """
        needed = self.signature.needed
        scalars = [name for name, info in needed.items() if info.dtype == "string" and info.shape == ()]
        if not self._clips and all(self.saved.declares_scalar(self.signature.key, name) for name in scalars):
            return self
        others = (info for name, info in needed.items() if name not in self._clips)
        if any(info.shape is None or info.shape[:1] not in ((), (1,), (None,)) for info in others):
            return self
        batched = copy.copy(self)
        batched._adds_batch_axis = True
        batched.inputs = self._declared | {name: self._in_rows(name) for name in needed}
        return batched

    def _in_rows(self, name: str) -> tf.TensorSpec:
        info = self.signature.inputs[name]
        shape = None if info.shape is None else [None, *info.shape[name not in self._clips :]]
        return tf.TensorSpec(shape, info.dtype)

    def _row_by_row(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        """Gives a batch of any size to a signature that takes one instance, with or without a batch axis."""
        assert self.inputs is not None
        inputs, outputs = self.signature.inputs, self.signature.outputs
        optional = [name for name, info in inputs.items() if info.optional]
        shared = [name for name in optional if name not in self.signature.needed and self._adds_batch_axis]
        specs = {name: self._declared[name] if name in shared else self._in_rows(name) for name in inputs}
        bound = bind(features, specs, optional=optional)
        for_all = {name: bound.pop(name) for name in shared if name in bound}
        bare = [name for name, info in inputs.items() if info.shape == () or name in self._clips]
        whole = self._whole_outputs

        def one(row: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            results = self._run(for_all | {name: value if name in bare else value[None] for name, value in row.items()})
            return {name: value if name in whole else tf.squeeze(value, [0]) for name, value in results.items()}

        return map_rows(one, bound, {name: tf.as_dtype(info.dtype) for name, info in outputs.items()})

    @functools.cached_property
    def _whole_outputs(self) -> set[str]:
        """The outputs that are one instance's answer as they are. A sample shows that where the first axis is open."""
        whole = set(self.signature.unbatched)
        if self.signature.takes_scalars and (sample := sample_requests.instance(self.signature)):
            with contextlib.suppress(RequestError):
                feeds = without_batch_axes(self.signature, to_feeds(self.signature, [sample]))
                answers = self.model.run(self.signature, feeds)
                whole.update(name for name, array in answers.items() if array.shape[:1] != (1,))
        return whole

    def _run(self, bound: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        if tf.executing_eagerly():
            arrays = {name: np.asarray(tensor, tensor.dtype.as_numpy_dtype) for name, tensor in bound.items()}
            return {name: tf.constant(array) for name, array in self.model.run(self.signature, arrays).items()}
        feeds = {self.signature.inputs[name].name: tensor for name, tensor in bound.items()}
        outputs = self.signature.outputs
        try:
            results = self.saved.program.run(feeds, [info.name for info in outputs.values()])
        except ExportError as error:  # No function can update a 1.x variable, as batch normalisation does in training.
            training_mode = TrainingModeFindings.of(self.model.description, self.signature)
            if not (training_mode.written and (found := next(training_mode.findings(), None))):
                raise
            raise ExportError(f"{self.saved.name} may be in training mode. {found} {PIN_THE_MODE}") from error
        for info, result in zip(outputs.values(), results, strict=True):
            result.set_shape(info.shape)
        return dict(zip(outputs, results, strict=True))

    def rescales_pixels(self, name: str | None = None) -> bool:
        top = self.model.description.frame
        starts = {node_name(info.name) for key, info in self.signature.inputs.items() if name in (None, key)}
        return pixels.is_rescaled(
            top, self.signature.tensors[0], lambda frame, node: frame is top and node.name in starts
        )

    def state(self) -> list[Any]:
        return self.saved.program.state

    def release(self) -> None:
        """Frees the program's copy of the weights. Eager calls do not use it."""
        size = locate.size(self.model.folder, [*locate.GRAPH_FILES, "variables"])
        if vars(self.saved).pop("program", None) and size > _WORTH_COLLECTING:
            gc.collect()  # Traced functions hold the variables, in cycles.

    def defaults(self) -> dict[str, np.ndarray]:
        """The values of the inputs that have a default."""
        scope = self.model.description.graph.top
        defaults = {}
        for name, info in self.signature.inputs.items():
            node = scope.nodes[node_name(info.name)]
            if node.op == "PlaceholderWithDefault":
                refuse_computed_default(list(scope.upstream(node.input[:1]).values()), f"the input {name!r}")
                defaults[name] = self.model.engine.run({}, [info.name])[0]
        return defaults


def _is_batch(features: dict[str, tf.Tensor], signature: Signature) -> bool:
    """Whether some features are a batch that may have several rows."""
    shapes = [feature.shape for feature in tf.nest.flatten(features)]
    return all(shape.rank for shape in shapes) and any(shape[0] != 1 or signature.takes_scalars for shape in shapes)

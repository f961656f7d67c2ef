"""The old export's signatures, each with the new model between its preparation and its labels."""

import contextlib
import dataclasses
import functools
import logging
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tensorflow as tf

from estimator_export._base.checks.probe import largest_batch
from estimator_export._base.graph import weights
from estimator_export._base.graph.building.cutting import drop_waits
from estimator_export._base.graph.building.program import Program
from estimator_export._base.graph.graph import Graph, node_name, tensor_name
from estimator_export._base.models.base import ModelAdapter
from estimator_export._base.models.inlined.flat_graph import FlatGraph, flatten, is_pivot
from estimator_export._base.models.opening import open_model
from estimator_export._base.models.options import ModelOptions
from estimator_export._base.models.saved_models import LoadedSavedModel, SavedModelAdapter
from estimator_export._base.models.sources.staging import Staged
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.forms import Kind
from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, Signature, show_names
from estimator_export.errors import ConfigError, ExportError, RequestError
from estimator_export.export.plan import ExportPlan, Probe, direct_preprocessor
from estimator_export.export.replacing import seams
from estimator_export.export.replacing.old_graph import OldGraph
from estimator_export.export.replacing.outputs import OutputMatcher
from estimator_export.export.replacing.seams import Seam
from estimator_export.export.replacing.successor import Successor
from estimator_export.translator.endpoint import PREDICT, Endpoint

_log = logging.getLogger(__name__)


class Replacement:
    """An old export, and the model that is to take the place of its numeric part.

    Args:
        options: Their `feeds` and `fetches` name the old export's tensors, by the new model's inputs and outputs.
    """

    def __init__(self, model: object, old: PathLike, options: ModelOptions) -> None:
        self._options = options
        self.successor = Successor(open_model(model, dataclasses.replace(options, feeds={}, fetches={})))
        name = os.fsdecode(old)
        form = locate.find_in_place(name)
        if form.kind is not Kind.SAVED_MODEL:
            raise ConfigError(f"{name} is {form.kind.value}. What a model replaces is an export, which has signatures.")
        self.saved = LoadedSavedModel(Staged(form, name, ModelOptions(allow_outside_files=options.allow_outside_files)))
        self.seams: dict[str, Seam] = {}
        self.results: dict[str, str] = {}
        """The tensor of each output, by its name before the calls were inlined."""

    def plan(self, probe: Probe | None) -> ExportPlan:
        """Raises `ExportError` if the new model does not fit some signature."""
        signatures, plan = self.saved.model.signatures, ExportPlan()
        kept = {key: SavedModelAdapter(self.saved, signature) for key, signature in signatures.items()}
        if unknown := self._options.feeds.keys() - (self.successor.adapter.inputs or self._options.feeds).keys():
            raise ConfigError(f"--feed: the new model has no input {show_names(sorted(unknown))}.")
        unused = {*self._options.feeds.values(), *self._options.fetches.values()}
        weightless = []
        for key in sorted(signatures, key=lambda key: -len(signatures[key].outputs)):
            with tempfile.TemporaryDirectory(prefix="estimator-export-") as folder:
                flat = FlatGraph(self.saved.model.folder, signatures[key], Path(folder, "flat"))
                with contextlib.closing(flat.session):
                    feeds = _found(flat, self._options.feeds, "--feed")
                    fetches = _found(flat, self._options.fetches, "--fetch")
                    unused -= {self._options.feeds[name] for name in feeds}
                    unused -= {self._options.fetches[name] for name in fetches}
                    old = OldGraph(flat, feeds, self._request(signatures[key], probe))
                    try:
                        self._join(key, old, fetches)
                    except ExportError as error:
                        if old.weighted:
                            _refuse_unknown(unused)
                            raise ExportError(
                                f"{self.saved.name} cannot be replaced. Signature {key!r}: {error}"
                            ) from error
                        weightless.append(error)  # Such a signature may only decode, or list the labels.
        _refuse_unknown(unused)
        if not self.seams:
            raise ExportError(f"{self.saved.name} cannot be replaced. {weightless[0]}")
        for key, signature in signatures.items():
            method = signature.method or PREDICT
            plan.put(key, Endpoint(direct_preprocessor(kept[key]), _Joined(self, signature), None, method))
        return plan

    @functools.cached_property
    def program(self) -> Program:
        """The old graph, with no weight that the new model stands in for."""
        snapshot, signatures = self.saved.snapshot(), self.saved.model.signatures
        self.results = flatten(snapshot.graph_def, [name for one in signatures.values() for name in one.tensors[0]])
        graph = Graph(snapshot.graph_def)
        scope = graph.top
        snapshot.nodes = scope.nodes
        replaced = [node_name(tensor) for seam in self.seams.values() for tensor in seam.outputs.values()]
        old = weights.dependents(graph, scope.nodes).union(scope.downstream(replaced))
        # A check of the request stays. Waiting for an old layer would keep that.
        drop_waits(scope.nodes.values(), lambda name: name in old and not is_pivot(scope.nodes, name))
        needed = {node.name for node in snapshot.upstream(snapshot.init_ops)}
        for key, signature in signatures.items():
            seam = self.seams.get(key, _NO_SEAM)
            targets = [*(self.results[name] for name in signature.tensors[0]), *tf.nest.flatten(seam.inputs)]
            needed.update(node.name for node in snapshot.upstream(targets, list(seam.outputs.values())))
        snapshot.variables = {name: value for name, value in snapshot.variables.items() if name in needed}
        return Program(snapshot)

    def _join(self, key: str, old: OldGraph, fetches: Mapping[str, str]) -> None:
        signatures = self.saved.model.signatures.values()
        named = {
            name: info.name
            for one in signatures
            for name, info in one.outputs.items()
            if node_name(info.name) in old.path
        }
        seam = self.seams[key] = seams.find(old, self.successor, OutputMatcher(old, named, fetches))
        shown = old.flat.shown
        inputs = ", ".join(f"{name}={shown(tensors[len(tensors) // 2])}" for name, tensors in seam.inputs.items())
        outputs = ", ".join(f"{name}={shown(tensor)}" for name, tensor in seam.outputs.items())
        answers = "as before" if seam.same_answers else "new"
        _log.info("Signature %r: the model takes %s, and gives %s. Its answers are %s.", key, inputs, outputs, answers)
        if left := old.weights_left(seam.outputs.values()):
            _log.info("Signature %r keeps the old %s, which come after it.", key, show_names(sorted(left)))

    def _request(self, signature: Signature, probe: Probe | None) -> Feeds | None:
        """The user's instances for a signature. Those for the default one serve any other with the same inputs."""
        if isinstance(probe, Mapping):
            probe = probe.get(signature.key) or probe.get(DEFAULT_SIGNATURE)
        if isinstance(probe, Sequence) and not isinstance(probe, str | bytes) and probe:
            with contextlib.suppress(RequestError):  # The check says why instances do not fit their own signature.
                return largest_batch(signature, probe)
        return None


_NO_SEAM = Seam({}, {}, {}, same_answers=True)


class _Joined(ModelAdapter):
    """One old signature around the new model. Its features are the request's tensors."""

    def __init__(self, replacement: Replacement, signature: Signature) -> None:
        self._replacement, self._signature = replacement, signature
        self.model = replacement.successor.adapter.model

    def __call__(self, features: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        replacement, signature = self._replacement, self._signature
        program, seam = replacement.program, replacement.seams.get(signature.key, _NO_SEAM)
        feeds = {tensor_name(signature.inputs[name].name): tensor for name, tensor in features.items()}
        if seam.outputs:
            names = list(dict.fromkeys(tf.nest.flatten(seam.inputs)))
            feeds |= zip(names, program.run(feeds, names), strict=True)
            answers = replacement.successor({name: _feature(feeds, parts) for name, parts in seam.inputs.items()})
            feeds |= {tensor: _like(answers[key], seam.specs[key]) for key, tensor in seam.outputs.items()}
        results = program.run(feeds, [replacement.results[info.name] for info in signature.outputs.values()])
        for info, result in zip(signature.outputs.values(), results, strict=True):
            result.set_shape(info.shape)
        return dict(zip(signature.outputs, results, strict=True))

    def state(self) -> list[Any]:
        return [*self._replacement.program.state, *self._replacement.successor.adapter.state()]


def _feature(values: Mapping[str, tf.Tensor], parts: tuple[str, ...]) -> tf.Tensor | tf.SparseTensor:
    return values[parts[0]] if len(parts) == 1 else tf.SparseTensor(*map(values.get, parts))


def _like(answer: tf.Tensor, spec: tf.TensorSpec) -> tf.Tensor:
    """An answer in the type of the old tensor, and as `[batch]` or `[batch, 1]` if that was."""
    if spec.shape.rank == 1 or spec.shape[1:].as_list() == [1]:
        answer = tf.reshape(answer, [-1, *spec.shape[1:]])
    return tf.cast(answer, spec.dtype)


def _found(flat: FlatGraph, wanted: Mapping[str, str], flag: str) -> dict[str, str]:
    """Those of the tensors that the user has named which lie in this signature."""
    found: dict[str, str] = {}
    for name, text in wanted.items():
        with contextlib.suppress(ConfigError):
            found |= flat.find({name: text}, flag)
    return found


def _refuse_unknown(tensors: set[str]) -> None:
    if tensors:
        raise ConfigError(
            f"The old export's outputs are not computed from one tensor named {show_names(sorted(tensors))}."
        )

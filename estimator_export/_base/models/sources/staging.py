"""From a frozen graph, a checkpoint, a TF Hub module or a faulty SavedModel to a valid one in a scratch folder."""

import logging
import shutil
import tempfile
import weakref
from pathlib import Path

import tensorflow as tf

from estimator_export._base.graph.building import collections, cutting
from estimator_export._base.graph.description import INIT_COLLECTIONS, Description, init_ops
from estimator_export._base.graph.graph import node_name
from estimator_export._base.models import repairs
from estimator_export._base.models.options import ModelOptions
from estimator_export._base.models.repairs import Repair
from estimator_export._base.models.sources import (
    averages,
    cut,
    features,
    objects,
    old_graphs,
    pipelines,
    reading,
    scratch_models,
    state,
)
from estimator_export._base.models.sources.editor import Editor
from estimator_export._base.models.sources.files import ModelFiles, declared_assets
from estimator_export._base.runtime.forms import Form, Kind
from estimator_export._base.runtime.locate import WEIGHTS
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire.messages import MetaGraphDef
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE
from estimator_export.errors import ConfigError

v1 = tf.compat.v1
_log = logging.getLogger(__name__)

_HUB_SIGNATURE = "default"


class Staged:
    """A model as a SavedModel that loads. A scratch folder lasts as long as this object.

    Args:
        name: The model as the user named it.

    Attributes:
        folder: The SavedModel, which is the original if that needed no change.
        signature_name: The signature that is the model.
        repairs: What was wrong with a SavedModel.
        files: Which files the model may use.
    """

    def __init__(self, form: Form, name: str, options: ModelOptions) -> None:
        self.name, self.folder, self.signature_name = name, form.path, options.signature_name
        self._original, self._options = form.path, options
        self.files = ModelFiles(form, name, options.allow_outside_files)
        self.has_own_signatures = form.kind is Kind.SAVED_MODEL and not (options.feeds or options.fetches)
        self.repairs: list[Repair] = []
        if form.kind is Kind.SAVED_MODEL:
            self._from_saved_model()
        elif options.signature_name:
            raise ConfigError(f"{name} is {form.kind.value}, which has no signatures. Use --feed and --fetch.")
        elif form.kind is Kind.CHECKPOINT:
            self._from_graph(reading.checkpoint_graph(form.prefix, name), form.path.parent, form.prefix, {})
        else:
            meta_graph, constants = _frozen(form.path, name)
            self._from_graph(meta_graph, form.path.parent, None, constants)

    def load(self) -> Model:
        """The model in memory. An error names the original, since the user knows no scratch folder."""
        name = None if self.folder == self._original else self.name
        return Model(self.folder, Description(self.folder, name=name))

    def _from_saved_model(self) -> None:
        self.repairs = repairs.needed(self.folder)
        self.files.check_assets()
        for repair in self.repairs:
            _log.info("%s %s.", self.name, repair.value)
        if {Repair.OBJECTS, Repair.CALL} & set(self.repairs):
            source, self.folder = self.folder, self._scratch()
            for meta_graph in reading.meta_graphs(source):  # Python's loader takes any name.
                declared_assets(meta_graph, source)
            objects.save_again(source, self.folder)
            scratch_models.link(source, self.folder, "assets.extra")
        if not (self._options.cuts or self.repairs):
            return
        source = self.folder
        meta_graphs = reading.meta_graphs(source)
        meta_graph = meta_graphs[repairs.inference_graph(meta_graphs, source)]
        definitions = meta_graph.signature_def
        if Repair.TAGS in self.repairs and _HUB_SIGNATURE in definitions and DEFAULT_SIGNATURE not in definitions:
            definitions[DEFAULT_SIGNATURE].CopyFrom(definitions[_HUB_SIGNATURE])
            del definitions[_HUB_SIGNATURE]
            self.signature_name = None if self.signature_name == _HUB_SIGNATURE else self.signature_name
        if Repair.TAGS in self.repairs and not meta_graph.HasField("saver_def"):  # A module's go by their names.
            self._from_graph(meta_graph, source, str(source / WEIGHTS), {})
            return
        editor = self._edited(meta_graph, source)
        scratch_models.link(source, self.folder, "variables")
        scratch_models.write_graph(self.folder, editor.meta_graph)

    def _from_graph(
        self, meta_graph: MetaGraphDef, source: Path, checkpoint: str | None, constants: dict[str, bytes]
    ) -> None:
        """Keeps only what serves, so that the rest may hold ops that no longer exist."""
        editor = self._edited(meta_graph, source)
        if self.files.form.kind is Kind.CHECKPOINT:
            averages.choose(editor, self._options.moving_averages)
        saver = state.write_variables(editor, self.folder, checkpoint, constants)
        inputs = [info.name for one in meta_graph.signature_def.values() for info in one.inputs.values()]
        kept = editor.upstream([*inputs, *editor.signature_outputs(), *init_ops(meta_graph), *saver])
        graph_def = cutting.part_of(meta_graph.graph_def, (node for name, node in editor.nodes.items() if name in kept))
        part = v1.MetaGraphDef(graph_def=graph_def, signature_def=meta_graph.signature_def)
        if saver:
            part.saver_def.CopyFrom(meta_graph.saver_def)
        assets = collections.asset_files(meta_graph)
        part.asset_file_def.extend(asset for asset in assets if node_name(asset.tensor_info.name) in kept)
        part.collection_def[INIT_COLLECTIONS[0]].node_list.value.extend(init_ops(meta_graph))
        if trainable := collections.trainable(meta_graph).intersection(kept):
            part.collection_def[collections.TRAINABLE_NODES].node_list.value.extend(sorted(trainable))
        scratch_models.write_graph(self.folder, part)

    def _edited(self, meta_graph: MetaGraphDef, source: Path) -> Editor:
        """Cuts a graph and fixes it, and starts a new folder with its files."""
        editor = Editor(meta_graph, self.name)
        old_graphs.modernize(editor)
        if not self._options.feeds:
            pipelines.run_in_each_call(editor)
        cut.apply(editor, self._options, self.signature_name)
        if self._options.feeds or self._options.fetches:
            self.signature_name = None
        if self._options.features:
            features.take_off(editor, self.signature_name)
            self.signature_name = None
        self.folder = self._scratch()
        if collections.asset_files(meta_graph):
            self.files.check_assets()
            (self.folder / "assets").mkdir()
            scratch_models.link(
                source / "assets", self.folder / "assets", *(file.name for file in source.glob("assets/*"))
            )
        scratch_models.link(source, self.folder, "assets.extra")
        state.initialise_tables(editor, self.folder, self.files)
        return editor

    def _scratch(self) -> Path:
        folder = tempfile.mkdtemp(prefix="estimator-export-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return Path(folder)


def _frozen(file: Path, name: str) -> tuple[MetaGraphDef, dict[str, bytes]]:
    """A frozen graph, and apart from it its large constants. Only a copy of a message frees what was cleared in it."""
    graph_def = reading.frozen_graph(file, name)
    constants = state.take_out_constants(graph_def)
    return v1.MetaGraphDef(graph_def=graph_def), constants

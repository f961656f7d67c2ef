"""`Estimator.export_saved_model` and its relatives."""

import functools
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export._base import tf_private
from estimator_export._base.graph import variable_names
from estimator_export._base.graph.assets import possible_assets
from estimator_export._base.graph.building.callbacks import refuse_python_callbacks
from estimator_export._base.graph.findings import Fault
from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.wire.signature import show_names
from estimator_export.errors import ConfigError, ExportError
from estimator_export.estimator import _graphs
from estimator_export.estimator._common.arguments import check_callable
from estimator_export.estimator._common.reporting import inform
from estimator_export.estimator._modes.untrained import refuse_first_checkpoint, start_warm
from estimator_export.estimator._protocol import EstimatorLike
from estimator_export.estimator._saving import warm_start
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec, ModeKeys
from estimator_export.export import writer
from estimator_export.export.check import TRAINING_MODE, Check, training_mode_is_meant
from estimator_export.export.signatures import build_signatures
from estimator_export.inputs.calling import call_serving_input_fn
from estimator_export.inputs.receivers import builder_of

_log = logging.getLogger(__name__)

# The first of these that is exported writes the variables, so training, which has the most, leads.
_TAGS = {ModeKeys.TRAIN: "train", ModeKeys.EVAL: "eval", ModeKeys.PREDICT: "serve"}


def export(
    estimator: EstimatorLike,
    export_dir_base: PathLike,
    receiver_fns: Mapping[str, Callable[[], Any]],
    assets_extra: Mapping[str, PathLike] | None,
    as_text: bool,
    checkpoint_path: str | None,
    strip_default_attrs: bool,
    *,
    is_chosen: bool,
) -> bytes:
    """Writes one SavedModel with a graph for each mode in `receiver_fns`, and returns its folder.

    Args:
        is_chosen: Whether the user named the checkpoint, which may then be untrained.
    """
    modes = [mode for mode in _TAGS if receiver_fns.get(mode) is not None]
    if not modes:
        raise ConfigError(f"An export needs an input receiver function for one of the modes {list(_TAGS)}, got none.")
    for mode in modes:
        check_callable(receiver_fns[mode], "serving_input_receiver_fn")
    settings = estimator._warm_start_settings
    if not checkpoint_path:
        if not settings:
            raise ExportError(f"There is no checkpoint to export in {estimator.model_dir}. Train the model first.")
        if settings[1:] == warm_start.WarmStartSettings(settings[0])[1:]:  # Nothing is chosen, renamed or remapped.
            checkpoint_path = warm_start.source_checkpoint(settings)

    with writer.new_version(export_dir_base) as version:
        builder = v1.saved_model.Builder(version.staging)
        faults = []
        for mode in modes:
            with _graphs.seeded_graph(estimator) as graph:
                estimator._create_and_assert_global_step(graph)
                receiver = _receiver(receiver_fns[mode])
                scaffold, contents = _build(estimator, mode, receiver)
                contents.update(strip_default_attrs=strip_default_attrs)
                if checkpoint_path and not is_chosen:
                    refuse_first_checkpoint(estimator, scaffold, _answers(contents, mode), checkpoint_path)
                if untrained := add_graph(builder, estimator, scaffold, contents, checkpoint_path, mode, modes[0]):
                    faults.append(
                        f"There is no checkpoint in {estimator.model_dir}, and the warm start leaves out "
                        f"{show_names(untrained)}, so the export has them untrained. Train the model first."
                    )
        builder.save(as_text)
        writer.copy_extra_assets(version.staging, assets_extra)
        if ModeKeys.PREDICT in modes:  # It is built last.
            faults += _check(version.staging, dict.fromkeys(contents["signature_def_map"], builder_of(receiver)))
        version.faults = faults
    inform("Exported %s", version.path, headline=True)
    return os.fsencode(version.path)


def add_graph(
    builder: v1.saved_model.Builder,
    estimator: EstimatorLike,
    scaffold: v1.train.Scaffold,
    contents: Mapping[str, Any],
    checkpoint_path: str | None,
    mode: str = ModeKeys.PREDICT,
    first_mode: str = ModeKeys.PREDICT,
) -> list[str]:
    """Adds the current graph to a SavedModel, with the variables if it is the first. Gives those left untrained."""
    untrained = []
    with v1.Session(config=_session_config(estimator, checkpoint_path)) as session:
        if checkpoint_path:
            _restore(contents["saver"], session, checkpoint_path, mode)
        else:
            untrained = start_warm(estimator._warm_start_settings, scaffold, session, _answers(contents, mode))
        if mode == first_mode:
            builder.add_meta_graph_and_variables(session, [_TAGS[mode]], **contents)
        else:
            builder.add_meta_graph([_TAGS[mode]], **contents)
    return untrained


def _answers(contents: Mapping[str, Any], mode: str) -> list[str]:
    """The tensors that need trained weights. A graph for training is there to train them."""
    signatures = contents["signature_def_map"].values() if mode != ModeKeys.TRAIN else ()
    return [info.name for signature in signatures for info in signature.outputs.values() if info.name]


def _session_config(estimator: EstimatorLike, checkpoint_path: str | None) -> v1.ConfigProto:
    """The user's, but a session that only restores and saves does without the graph optimizer."""
    config = v1.ConfigProto()
    config.CopyFrom(estimator._config.session_config)
    if checkpoint_path:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


def _check(folder: str, input_fns: Mapping[str, object]) -> list[str]:
    """The faults that reject an export. What else the check finds is logged."""
    check, faults = Check(Path(folder), input_fns), []
    try:
        check.run()
    except Exception as error:
        _log.debug("The check failed.", exc_info=True)
        faults.append(f"It could not be checked. {type(error).__name__}: {error}")
    for finding in check.findings:
        if rejection := check.rejection(finding):
            faults.append(rejection)
            continue
        is_meant = finding.fault in TRAINING_MODE and training_mode_is_meant()
        # Many a hand-written serving_input_fn takes only real data, and there is no way to give it any.
        level = logging.INFO if is_meant or finding.fault is Fault.NOT_PROBED else logging.WARNING
        _log.log(level, "%s", check.sentence(finding))
    return faults


def _receiver(receiver_fn: Callable[[], object]) -> Any:
    once = functools.cache(lambda: receiver_fn())
    call_serving_input_fn(once)  # Explains the usual mistakes. The receiver itself may have more, such as labels.
    return once()


def _build(estimator: EstimatorLike, mode: str, receiver: Any) -> tuple[v1.train.Scaffold, dict[str, Any]]:
    """Builds one mode in the current graph. Returns its scaffold, and what the SavedModel records."""
    spec = estimator._call_model_fn(receiver.features, getattr(receiver, "labels", None), mode, estimator.config)
    signatures = build_signatures(receiver, _outputs(spec), serving=mode == ModeKeys.PREDICT)
    if spec.train_op is not None:
        v1.add_to_collection("saved_model_train_op", spec.train_op)
    main_op = main_op_of(spec.scaffold)
    graph_def = v1.get_default_graph().as_graph_def()
    refuse_python_callbacks(graph_def)
    return spec.scaffold, {"signature_def_map": signatures, **stored_with(spec.scaffold, graph_def, main_op)}


def main_op_of(scaffold: v1.train.Scaffold) -> tf.Operation:
    """What a SavedModel of the current graph runs as it loads."""
    return v1.train.Scaffold.default_local_init_op() if scaffold.local_init_op is None else scaffold.local_init_op


def stored_with(scaffold: v1.train.Scaffold, graph_def: v1.GraphDef, main_op: tf.Operation) -> dict[str, Any]:
    """What a SavedModel of the current graph needs beside its signatures: its `main_op`, assets and `saver`."""
    graph = v1.get_default_graph()
    assets = graph.get_collection_ref(v1.GraphKeys.ASSET_FILEPATHS)
    known = {tensor.name for tensor in assets}
    for name, path in possible_assets(graph_def, [main_op.name]).items():
        if name not in known and tf.io.gfile.exists(path):
            assets.append(graph.get_tensor_by_name(name))
    saver = scaffold.saver
    if isinstance(saver, tf.train.Checkpoint):
        saver = v1.train.Saver(tf_private.saveables_of(saver), sharded=True)
    return {"main_op": main_op, "assets_collection": list(assets), "saver": saver or v1.train.Saver(sharded=True)}


def _outputs(spec: EstimatorSpec) -> Mapping[str, object]:
    if spec.mode == ModeKeys.PREDICT:
        return spec.export_outputs
    kind = tf_private.TrainOutput if spec.mode == ModeKeys.TRAIN else tf_private.EvalOutput
    return {spec.mode: kind(spec.loss, spec.predictions, spec.eval_metric_ops)}


def _restore(saver: v1.train.Saver, session: v1.Session, checkpoint_path: str, mode: str) -> None:
    """Restores the current graph, and names the variables that the checkpoint lacks."""
    try:
        saver.restore(session, checkpoint_path)
    except tf.errors.NotFoundError as error:
        saved = {name for name, _ in tf.train.list_variables(checkpoint_path)}
        names = (variable.op.name for variable in v1.global_variables())
        missing = [name for name in names if saved.isdisjoint([name, variable_names.whole(name)])]
        raise ExportError(
            f"In mode {mode!r}, model_fn has variables that {checkpoint_path} lacks: {missing[:10]}. "
            "It must create the same variables, under the same names, as it did in training."
        ) from error

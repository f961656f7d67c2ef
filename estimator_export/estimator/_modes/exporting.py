"""`Estimator.export_saved_model` and its relatives."""

import functools
import logging
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf
import tensorflow.compat.v1 as v1

from estimator_export import _tf_private
from estimator_export.errors import ConfigError, ExportError
from estimator_export.estimator import _graphs
from estimator_export.estimator._common.arguments import check_callable
from estimator_export.estimator._common.reporting import inform
from estimator_export.estimator._protocol import EstimatorLike
from estimator_export.estimator._saving import warm_start
from estimator_export.estimator._specs.estimator_spec import EstimatorSpec, ModeKeys
from estimator_export.export import writer
from estimator_export.export.signatures import build_signatures
from estimator_export.export.validate.callbacks import refuse_python_callbacks
from estimator_export.export.validate.check import Check
from estimator_export.inputs import call_serving_input_fn
from estimator_export.inputs.receivers import builder_of
from estimator_export.runtime.analysis.findings import Fault
from estimator_export.wire.signature import show_names

_log = logging.getLogger(__name__)

# The first of these that is exported writes the variables, so training, which has the most, leads.
_TAGS = {ModeKeys.TRAIN: "train", ModeKeys.EVAL: "eval", ModeKeys.PREDICT: "serve"}
_CANNOT_SERVE = (Fault.DOES_NOT_RUN, Fault.WRONG_STATE, Fault.NAN)


def export(
    estimator: EstimatorLike,
    export_dir_base: writer.AnyPath,
    receiver_fns: Mapping[str, Callable[[], Any]],
    assets_extra: Mapping[str, writer.AnyPath] | None,
    as_text: bool,
    checkpoint_path: str | None,
    strip_default_attrs: bool,
) -> bytes:
    """Writes one SavedModel with a graph for each mode in `receiver_fns`, and returns its folder."""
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
        for mode in modes:
            with _graphs.seeded_graph(estimator) as graph:
                estimator._create_and_assert_global_step(graph)
                receiver = _receiver(receiver_fns[mode])
                scaffold, saver, contents = _build(estimator, mode, receiver)
                contents.update(tags=[_TAGS[mode]], saver=saver, strip_default_attrs=strip_default_attrs)
                with v1.Session(config=_session_config(estimator, checkpoint_path)) as session:
                    if checkpoint_path:
                        _restore(saver, session, checkpoint_path, mode)
                    else:
                        _start_warm(settings, scaffold, session)
                    if mode == modes[0]:
                        builder.add_meta_graph_and_variables(session, **contents)
                    else:
                        builder.add_meta_graph(**contents)
        builder.save(as_text)
        writer.copy_extra_assets(version.staging, assets_extra)
        if ModeKeys.PREDICT in modes:  # It is built last.
            _check(version.staging, dict.fromkeys(contents["signature_def_map"], builder_of(receiver)))
    inform("Exported %s", version.path, headline=True)
    return os.fsencode(version.path)


def _session_config(estimator: EstimatorLike, checkpoint_path: str | None) -> v1.ConfigProto:
    """The user's, but a session that only restores and saves does without the graph optimizer."""
    config = v1.ConfigProto()
    config.CopyFrom(estimator._config.session_config)
    if checkpoint_path:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


def _check(folder: str, input_fns: Mapping[str, Any]) -> None:
    """Warns of each fault. tf.estimator refused none of them, and an error here would end a training run."""
    check = Check(Path(folder), input_fns)
    try:
        check.run()
    except Exception as error:
        _log.warning("The export could not be checked. %s: %s", type(error).__name__, error)
    for finding in check.findings:
        # Many a hand-written serving_input_fn takes only real data, and there is no way to give it any.
        _log.log(logging.INFO if finding.fault is Fault.NOT_PROBED else logging.WARNING, "%s", check.sentence(finding))
    if fatal := [finding for finding in check.findings if finding.certain and finding.fault in _CANNOT_SERVE]:
        writer.mark_faulty(folder, "\n".join(map(check.sentence, fatal)))
        _log.warning("The export is written all the same. It does not count towards exports_to_keep.")


def _receiver(receiver_fn: Callable[[], Any]) -> Any:
    once = functools.cache(lambda: receiver_fn())
    call_serving_input_fn(once)  # Explains the usual mistakes. The receiver itself may have more, such as labels.
    return once()


def _build(
    estimator: EstimatorLike, mode: str, receiver: Any
) -> tuple[v1.train.Scaffold, v1.train.Saver, dict[str, Any]]:
    """Builds one mode in the current graph. Returns its scaffold and saver, and what else the SavedModel records."""
    spec = estimator._call_model_fn(receiver.features, getattr(receiver, "labels", None), mode, estimator.config)
    refuse_python_callbacks(v1.get_default_graph().as_graph_def())
    signatures = build_signatures(receiver, _outputs(spec), serving=mode == ModeKeys.PREDICT)
    if spec.train_op is not None:
        v1.add_to_collection("saved_model_train_op", spec.train_op)
    main_op = spec.scaffold.local_init_op
    contents = {
        "signature_def_map": signatures,
        "main_op": v1.train.Scaffold.default_local_init_op() if main_op is None else main_op,
        "assets_collection": v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS),
    }
    saver = spec.scaffold.saver
    if isinstance(saver, tf.train.Checkpoint):
        saver = v1.train.Saver(_tf_private.saveables_of(saver), sharded=True)
    return spec.scaffold, saver or v1.train.Saver(sharded=True), contents


def _outputs(spec: EstimatorSpec) -> Mapping[str, Any]:
    if spec.mode == ModeKeys.PREDICT:
        return spec.export_outputs
    kind = _tf_private.TrainOutput if spec.mode == ModeKeys.TRAIN else _tf_private.EvalOutput
    return {spec.mode: kind(spec.loss, spec.predictions, spec.eval_metric_ops)}


def _start_warm(
    settings: warm_start.WarmStartSettings | None, scaffold: v1.train.Scaffold, session: v1.Session
) -> None:
    """Gives the variables the values that `predict` gives them before any training."""
    initializers = [(variable, variable.initializer) for variable in v1.trainable_variables()]
    warm_start.apply(settings)
    init_op = v1.global_variables_initializer() if scaffold.init_op is None else scaffold.init_op
    session.run(init_op, scaffold.init_feed_dict)
    if scaffold.init_fn:
        scaffold.init_fn(session)
    elif cold := [variable.op.name for variable, initializer in initializers if variable.initializer is initializer]:
        _log.warning("The warm start leaves out %s, so the export has them untrained. Train first.", show_names(cold))


def _restore(saver: v1.train.Saver, session: v1.Session, checkpoint_path: str, mode: str) -> None:
    try:
        saver.restore(session, checkpoint_path)
    except tf.errors.NotFoundError as error:
        saved = {name for name, _ in tf.train.list_variables(checkpoint_path)}
        missing = [variable.op.name for variable in v1.global_variables() if variable.op.name not in saved]
        raise ExportError(
            f"In mode {mode!r}, model_fn has variables that {checkpoint_path} lacks: {missing[:10]}. "
            "It must create the same variables, under the same names, as it did in training."
        ) from error

"""Exporters: what `train_and_evaluate` does with a checkpoint after evaluating it."""

import abc
from collections.abc import Callable, Mapping
from typing import Any, Protocol

import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.runtime.locate import WEIGHTS
from estimator_export.estimator._common.arguments import check_callable, check_steps
from estimator_export.estimator._saving.checkpoints import global_step_of
from estimator_export.export import writer

# The real EvalSpec takes only subclasses of the real Exporter.
_Base: Any = tf_private.real_exporter_class() or object


class Exportable(Protocol):
    """What an exporter needs of an Estimator, ours or the real one."""

    @property
    def model_dir(self) -> str: ...

    @property
    def export_saved_model(self) -> Callable[..., bytes]: ...


class Exporter(_Base):
    """The base of exporters. Subclasses give `name` and `export`.

    Examples:
        >>> class Announcer(ee.estimator.Exporter):
        ...     name = "announcer"
        ...     def export(self, estimator, export_path, checkpoint_path, eval_result, is_the_final_export):
        ...         print(checkpoint_path, eval_result["loss"])
        >>> eval_spec = ee.estimator.EvalSpec(lambda: ({"km": [1.0]}, [3.0]), steps=1, exporters=Announcer())
        >>> [exporter.name for exporter in eval_spec.exporters]
        ['announcer']
    """

    @property
    @abc.abstractmethod
    def name(self) -> str:
        """The folder under `<model_dir>/export` that this exporter writes to."""

    @abc.abstractmethod
    def export(
        self,
        estimator: Exportable,
        export_path: str,
        checkpoint_path: str,
        eval_result: Mapping[str, float],
        is_the_final_export: bool,
    ) -> object:
        """Called after each evaluation. Returns the new export's folder, or `None` if it wrote none.

        Args:
            estimator: the Estimator being trained.
            export_path: the folder for this exporter's versions.
            checkpoint_path: the checkpoint that was evaluated.
            eval_result: what `evaluate` returned.
            is_the_final_export: whether the checkpoint has reached `TrainSpec.max_steps`.
        """


def is_exporter(value: object) -> bool:
    """Whether `value` is one of our exporters or the real tf.estimator's."""
    return isinstance(value, Exporter if _Base is object else _Base)


def exported_step(version: str) -> int | None:
    """The global step among an export's variables, if it is there."""
    variables = tf.io.gfile.join(version, WEIGHTS)
    if not tf.io.gfile.exists(f"{variables}.index"):
        return None
    return global_step_of(variables) or None


class VersionExporter(Exporter):
    """Writes SavedModel versions, and keeps the newest few."""

    def __init__(
        self,
        name: str,
        receiver_fn: Callable[[], object] | None,
        assets_extra: Mapping[str, str] | None,
        as_text: bool,
        exports_to_keep: int | None,
    ) -> None:
        check_steps(exports_to_keep, "exports_to_keep")
        if receiver_fn is not None:
            check_callable(receiver_fn, "serving_input_receiver_fn")
        self._name = name
        self._serving_input_receiver_fn = receiver_fn
        self._assets_extra = assets_extra
        self._as_text = as_text
        self._exports_to_keep = exports_to_keep

    @property
    def name(self) -> str:
        return self._name

    def export(
        self,
        estimator: Exportable,
        export_path: str,
        checkpoint_path: str,
        eval_result: Mapping[str, float],
        is_the_final_export: bool,
    ) -> bytes | None:
        return self._write(estimator, export_path, checkpoint_path) if self._is_due(is_the_final_export) else None

    def _is_due(self, is_final: bool) -> bool:
        return True

    def _write(self, estimator: Exportable, export_path: str, checkpoint_path: str, **more_assets: str) -> bytes:
        version = estimator.export_saved_model(
            export_path,
            self._serving_input_receiver_fn,
            assets_extra={**(self._assets_extra or {}), **more_assets} or None,
            as_text=self._as_text,
            checkpoint_path=checkpoint_path,
        )
        if self._exports_to_keep is not None:
            writer.keep_newest(export_path, self._exports_to_keep)
        return version


class LatestExporter(VersionExporter):
    """Exports after every evaluation.

    Args:
        name: the folder under `<model_dir>/export`.
        serving_input_receiver_fn: as for `Estimator.export_saved_model`, like `assets_extra` and `as_text`.
        exports_to_keep: how many versions to keep; `None` keeps all.

    Examples:
        >>> serving_input_fn = ee.build_serving_input_fn({"km": ee.Tensor()})
        >>> latest = ee.estimator.LatestExporter("latest", serving_input_fn, exports_to_keep=2)
        >>> eval_spec = ee.estimator.EvalSpec(lambda: ({"km": [1.0]}, [3.0]), steps=1, exporters=latest)
        >>> [exporter.name for exporter in eval_spec.exporters]
        ['latest']
    """

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: Callable[[], object],
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, exports_to_keep)


class FinalExporter(VersionExporter):
    """Exports once, when training ends.

    Args:
        name: the folder under `<model_dir>/export`.
        serving_input_receiver_fn: as for `Estimator.export_saved_model`, like `assets_extra` and `as_text`.

    Examples:
        >>> serving_input_fn = ee.build_serving_input_fn({"km": ee.Tensor()})
        >>> final = ee.estimator.FinalExporter("final", serving_input_fn)
        >>> eval_spec = ee.estimator.EvalSpec(lambda: ({"km": [1.0]}, [3.0]), steps=1, exporters=final)
        >>> [exporter.name for exporter in eval_spec.exporters]
        ['final']
    """

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: Callable[[], object],
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, None)

    def _is_due(self, is_final: bool) -> bool:
        return is_final

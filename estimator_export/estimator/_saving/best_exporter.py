"""`BestExporter`, and its memory of the best result so far."""

import json
import math
import tempfile
from collections.abc import Callable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.files import uris
from estimator_export._base.runtime.locate import newest_valid
from estimator_export.estimator._common.arguments import MissingKeyError, check_function
from estimator_export.estimator._common.reporting import inform
from estimator_export.estimator._saving import events
from estimator_export.estimator._saving.exporters import Exportable, VersionExporter, exported_step
from estimator_export.export import writer

Metrics = Mapping[str, Any]

_RECORD = "eval_result.json"
_DEFAULT_PATTERN = "eval/*.tfevents.*"


def _loss_smaller(best_eval_result: Metrics, current_eval_result: Metrics) -> bool:
    return current_eval_result["loss"] < best_eval_result["loss"]


class BestExporter(VersionExporter):
    """Exports when an evaluation beats that of its newest export, made by this process or an earlier one.

    Each version holds the metrics that earned it, in `assets.extra/eval_result.json`.

    Args:
        name: the folder under `<model_dir>/export`.
        serving_input_receiver_fn: as for `Estimator.export_saved_model`, like `assets_extra` and `as_text`.
        event_file_pattern: where, under `model_dir`, to find the metrics of exports that tf.estimator wrote.
        compare_fn: takes `best_eval_result` and `current_eval_result`, and returns true if the current one is
            better. By default, the smaller loss wins.
        exports_to_keep: how many versions to keep; `None` keeps all.

    Examples:
        >>> def more_accurate(best_eval_result, current_eval_result):
        ...     return current_eval_result["accuracy"] > best_eval_result["accuracy"]
        >>> serving_input_fn = ee.build_serving_input_fn({"km": ee.Tensor()})
        >>> best = ee.estimator.BestExporter("best", serving_input_fn, compare_fn=more_accurate)
        >>> eval_spec = ee.estimator.EvalSpec(lambda: ({"km": [1.0]}, [3.0]), steps=1, exporters=best)
        >>> [exporter.name for exporter in eval_spec.exporters]
        ['best']
    """

    def __init__(
        self,
        name: str = "best_exporter",
        serving_input_receiver_fn: Callable[[], object] | None = None,
        event_file_pattern: str | None = _DEFAULT_PATTERN,
        compare_fn: Callable[..., object] = _loss_smaller,
        assets_extra: Mapping[str, str] | None = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        check_function(compare_fn, "compare_fn", required=["best_eval_result", "current_eval_result"])
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, exports_to_keep)
        self._event_file_pattern = event_file_pattern
        self._compare_fn = compare_fn

    def export(
        self,
        estimator: Exportable,
        export_path: str,
        checkpoint_path: str,
        eval_result: Mapping[str, float],
        is_the_final_export: bool,
    ) -> bytes | None:
        best = self._best_so_far(estimator, export_path, eval_result)
        # The first result is compared with itself, so that a misspelt metric is refused now and not hours later.
        better, names = self._compare(best or eval_result, eval_result)
        now = _describe(eval_result, names)
        if not best:
            verdict = f"{now} is the first result: exporting"
        elif better:
            verdict = f"{now} is better than the best so far, {_describe(best, names)}: exporting"
        else:
            verdict = f"{now} is not better than the best so far, {_describe(best, names)}: not exporting"
        inform("BestExporter %r: %s.", self.name, verdict, headline=True)
        if best and not better:
            return None
        with tempfile.TemporaryDirectory() as folder:
            record = Path(folder, _RECORD)
            record.write_text(json.dumps(_as_json(eval_result)), encoding="utf-8")
            return self._write(estimator, export_path, checkpoint_path, **{_RECORD: str(record)})

    def _compare(self, best: Metrics, current: Metrics) -> tuple[bool, list[str]]:
        """Whether `current` is better, and the metrics that decided it."""
        read: list[str] = []
        better = self._compare_fn(
            best_eval_result=_Watched(best, read, f"BestExporter {self.name!r}: the best export's evaluation"),
            current_eval_result=_Watched(current, read, f"BestExporter {self.name!r}: the evaluation"),
        )
        names = [name for name in dict.fromkeys(read or current) if name in best and name in current]
        # Every comparison with NaN is false, which would make it the best for ever, or let it in through a `not`.
        was_nan = any(_is_nan(best[name]) for name in names)
        is_nan = any(_is_nan(current[name]) for name in names)
        if read and was_nan != is_nan:
            return was_nan, names
        return bool(better), names

    def _best_so_far(self, estimator: Exportable, export_path: str, current: Metrics) -> Metrics | None:
        best_version = newest_valid(writer.timestamped_versions(export_path))
        if not best_version:
            return None
        record = tf.io.gfile.join(best_version, "assets.extra", _RECORD)
        if tf.io.gfile.exists(record):
            with tf.io.gfile.GFile(record) as file:
                saved = json.load(file)
            return {name: np.array(value) if isinstance(value, list) else value for name, value in saved.items()}

        best = None
        last_step = exported_step(best_version) or math.inf  # A later evaluation's export may have been rejected.
        for step, metrics in self._history(estimator.model_dir, current).items():
            if step > last_step:
                continue
            result = {**metrics, "global_step": step}
            if step != current.get("global_step") and (best is None or self._compare(best, result)[0]):
                best = result
        return best

    def _history(self, model_dir: str, current: Metrics) -> dict[int, dict[str, float]]:
        """The earlier evaluations in the event files."""
        if not self._event_file_pattern:
            return {}
        if self._event_file_pattern != _DEFAULT_PATTERN:
            return events.read_metrics(tf.io.gfile.glob(tf.io.gfile.join(model_dir, self._event_file_pattern)))
        # A named EvalSpec writes to eval_<name>. Ours is the folder that holds the current result.
        for name in (name for name in uris.names(model_dir) if name.startswith("eval")):
            history = events.read_metrics(events.files_in(tf.io.gfile.join(model_dir, name)))
            if history.get(current.get("global_step", -1), {}).get("loss") == current.get("loss"):
                return history
        return events.read_metrics(events.files_in(tf.io.gfile.join(model_dir, "eval")))


class _Watched(dict):
    """Metrics that note which of them are read."""

    def __init__(self, metrics: Metrics, read: list[str], location: str) -> None:
        super().__init__(metrics)
        self._read = read
        self._location = location

    def __getitem__(self, name: str) -> object:
        if name not in self:
            raise MissingKeyError(
                f"{self._location} has no metric {name!r} to compare. It has {sorted(self)}. Use one of those in "
                "compare_fn, or add the metric to eval_metric_ops."
            )
        self._read.append(name)
        return super().__getitem__(name)

    def get(self, name: str, default: object = None) -> object:
        self._read.append(name)
        return super().get(name, default)


def _describe(metrics: Metrics, names: list[str]) -> str:
    text = ", ".join(f"{name} = {metrics[name]:.7g}" if isinstance(metrics[name], Real) else name for name in names)
    return f"{text} at step {metrics['global_step']}" if "global_step" in metrics else text


def _is_nan(value: object) -> bool:
    return isinstance(value, float | np.floating) and math.isnan(value)


def _as_json(metrics: Metrics) -> dict[str, object]:
    arrays = {name: np.asarray(value) for name, value in metrics.items()}
    return {name: array.tolist() for name, array in arrays.items() if array.dtype.kind in "biuf"}

"""`TrainSpec` and `EvalSpec`, the two halves of `train_and_evaluate`."""

import collections
from collections.abc import Callable, Iterable
from typing import Any

from estimator_export._base.tensor_types import Hook, Listener
from estimator_export.errors import ConfigError, ConfigTypeError
from estimator_export.estimator._common.arguments import check_callable, check_steps, checked_hooks, checked_listeners
from estimator_export.estimator._saving.exporters import Exporter, is_exporter


class TrainSpec(collections.namedtuple("TrainSpec", "input_fn max_steps hooks saving_listeners")):
    """What `train_and_evaluate` trains on, and for how long.

    Args:
        input_fn: as for `Estimator.train`, like `hooks` and `saving_listeners`.
        max_steps: the global step to stop at. With `None`, training goes on until the input ends.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0])).repeat()
        >>> ee.estimator.TrainSpec(input_fn, max_steps=1000).max_steps
        1000
    """

    def __new__(
        cls,
        input_fn: Callable[..., object],
        max_steps: int | None = None,
        hooks: Iterable[Hook] | None = None,
        saving_listeners: Iterable[Listener] | None = None,
    ) -> "TrainSpec":
        check_callable(input_fn, "TrainSpec.input_fn")
        check_steps(max_steps, "TrainSpec.max_steps")
        return super().__new__(cls, input_fn, max_steps, checked_hooks(hooks), checked_listeners(saving_listeners))


class EvalSpec(
    collections.namedtuple("EvalSpec", "input_fn steps name hooks exporters start_delay_secs throttle_secs")
):
    """What to evaluate on, how often, and what to export afterwards.

    Args:
        input_fn: as for `Estimator.evaluate`, like `name` and `hooks`.
        steps: how many batches each evaluation reads; `None` reads all.
        exporters: an `Exporter`, or several with different names.
        start_delay_secs: how long a cluster's evaluator waits before it starts.
        throttle_secs: the least time from the start of one evaluation to the next. The last is never skipped.

    Examples:
        >>> def input_fn():
        ...     return tf.data.Dataset.from_tensors(({"km": [1.0, 2.0]}, [3.0, 5.0]))
        >>> ee.estimator.EvalSpec(input_fn, steps=None, throttle_secs=60).throttle_secs
        60
    """

    def __new__(
        cls,
        input_fn: Callable[..., object],
        steps: int | None = 100,
        name: str | None = None,
        hooks: Iterable[Hook] | None = None,
        exporters: object = None,
        start_delay_secs: float = 120,
        throttle_secs: float = 600,
    ) -> "EvalSpec":
        check_callable(input_fn, "EvalSpec.input_fn")
        check_steps(steps, "EvalSpec.steps")
        if not isinstance(name, str | None):
            raise ConfigTypeError(f"EvalSpec.name must be a string, got {type(name).__name__}.")
        for setting, seconds in {"start_delay_secs": start_delay_secs, "throttle_secs": throttle_secs}.items():
            if seconds < 0:
                raise ConfigError(f"EvalSpec.{setting} must be 0 or more, got {seconds}.")
        return super().__new__(
            cls, input_fn, steps, name, checked_hooks(hooks), _exporters(exporters), start_delay_secs, throttle_secs
        )


def _exporters(given: Any) -> tuple[Exporter, ...]:
    if not isinstance(given, Iterable):
        given = [given] if given else []
    exporters = tuple(given)
    for exporter in exporters:
        if not is_exporter(exporter):
            raise ConfigTypeError(
                f"EvalSpec.exporters must be an Exporter or a list of them, got {type(exporter).__name__}. "
                'Wrap a serving_input_fn as LatestExporter("exporter", serving_input_fn).'
            )
    names = [exporter.name for exporter in exporters]
    if not all(name and isinstance(name, str) for name in names) or len(set(names)) < len(names):
        raise ConfigError(f"Each exporter needs a name of its own, which becomes its folder, got {names}.")
    return exporters

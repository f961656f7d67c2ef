"""The helpers of tf.estimator's `tpu.util`, which need no TPU."""

import collections
import numbers
import re

from estimator_export.errors import ConfigError, ConfigTypeError

IterationsPerLoopCounter = collections.namedtuple("IterationsPerLoopCounter", "value unit")

_SECONDS = {"s": 1, "m": 60, "h": 3600}


def check_positive_integer(value: object, name: str) -> None:
    """Refuses what is not a whole number above 0."""
    if not isinstance(value, numbers.Integral):
        raise ConfigTypeError(f"{name} must be a whole number, got {type(value).__name__}.")
    if int(value) < 1:
        raise ConfigError(f"{name} must be above 0, got {value}.")


def parse_iterations_per_loop(iterations_per_loop: int | str) -> IterationsPerLoopCounter:
    """A count of steps, or the seconds in a time such as `5m`."""
    found = re.fullmatch(r"([1-9]\d*)([smh]?)", str(iterations_per_loop))
    if not found:
        raise ConfigError(f"iterations_per_loop must be like 100, '30s', '5m' or '1h', got {iterations_per_loop!r}.")
    number, unit = int(found[1]), found[2]
    if not unit:
        return IterationsPerLoopCounter(number, "count")
    return IterationsPerLoopCounter(number * _SECONDS[unit], "seconds")

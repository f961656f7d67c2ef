"""Arguments that NumPy's functions took in the days of tf.estimator, and have since removed."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

# For each function, its old keywords and their successors. One that has none had no effect by the time it went.
_KEYWORDS: dict[str, dict[str, str | None]] = {
    **{name: {"interpolation": "method"} for name in ("nanpercentile", "nanquantile", "percentile", "quantile")},
    **{name: {"normed": "density"} for name in ("histogram", "histogram2d", "histogramdd")},
    "array2string": {"style": None},
    "corrcoef": {"bias": None, "ddof": None},
    "reshape": {"newshape": "shape"},
    "save": {"fix_imports": None},
    "unravel_index": {"dims": "shape"},
}


class _StandIn:
    """Takes a function's place in NumPy. It equals the function, since array libraries keep tables by function."""

    def __init__(self, original: Callable[..., object], call: Callable[..., object]) -> None:
        functools.update_wrapper(self, original)
        self._original = original
        self._call = call

    def __call__(self, *args: object, **kwargs: object) -> object:
        return self._call(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._original

    def __hash__(self) -> int:
        return hash(self._original)

    def __getattr__(self, name: str) -> object:
        return getattr(self._original, name)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce__(self) -> str:
        return self._original.__name__


def restore() -> None:
    """Has each function take the arguments that this NumPy, which it imports, has removed."""
    import numpy as np

    for name, keywords in _KEYWORDS.items():
        function = getattr(np, name)
        removed = {old: new for old, new in keywords.items() if old not in _parameters(function)}
        if removed:
            setattr(np, name, _StandIn(function, functools.partial(_call_renamed, function, removed)))
    if np.lib.NumpyVersion(np.__version__) >= "2.3.0":
        vars(np)["fromstring"] = _StandIn(np.fromstring, functools.partial(_from_text_or_bytes, np.fromstring))


def _parameters(function: Callable[..., object]) -> list[str]:
    try:
        return list(inspect.signature(function).parameters)
    except ValueError:  # Before NumPy 2.4, a function written in C has no signature.
        return []


def _call_renamed(
    function: Callable[..., object], removed: dict[str, str | None], /, *args: object, **kwargs: object
) -> object:
    for old, new in removed.items():
        value = kwargs.pop(old, None)
        if value is not None and new is not None:
            if kwargs.get(new) is not None:
                raise TypeError(f"{function.__name__}() takes {old} or {new}, got both.")
            kwargs[new] = value
    return function(*args, **kwargs)


def _from_text_or_bytes(
    from_text: Callable[..., object],
    /,
    string: str | bytes,
    dtype: Any = float,
    count: int = -1,
    sep: str = "",
    **kwargs: object,
) -> object:
    import numpy as np

    if sep:
        return from_text(string, dtype, count, sep=sep, **kwargs)
    return np.frombuffer(string.encode() if isinstance(string, str) else string, dtype, count).copy()

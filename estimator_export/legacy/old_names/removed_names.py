"""Names that Python and NumPy had in the days of tf.estimator, and have since removed."""

import base64
import collections
import collections.abc
import inspect
import math
import time
from types import ModuleType
from typing import NamedTuple

_ABSTRACT_COLLECTIONS = (
    "Callable Collection Container Generator Hashable ItemsView Iterable Iterator KeysView Mapping MappingView "
    "MutableMapping MutableSequence MutableSet Reversible Sequence Set Sized ValuesView"
)
_RENAMED_IN_NUMPY = {
    "alltrue": "all",
    "complex_": "complex128",
    "cumproduct": "cumprod",
    "float_": "float64",
    "mat": "asmatrix",
    "product": "prod",
    "round_": "round",
    "row_stack": "vstack",
    "sometrue": "any",
    "string_": "bytes_",
    "trapz": "trapezoid",
    "unicode_": "str_",
}


class ArgSpec(NamedTuple):
    """What `inspect.getargspec` gave."""

    args: list[str]
    varargs: str | None
    keywords: str | None
    defaults: tuple[object, ...] | None


def getargspec(func: object) -> ArgSpec:
    """A function's positional parameters. Python's refused annotations, which TensorFlow's functions now have."""
    return ArgSpec(*inspect.getfullargspec(func)[:4])


def restore_in_python() -> None:
    """Completes the standard library."""
    _add(base64, decodestring=base64.decodebytes, encodestring=base64.encodebytes)
    _add(collections, **{name: getattr(collections.abc, name) for name in _ABSTRACT_COLLECTIONS.split()})
    _add(inspect, ArgSpec=ArgSpec, getargspec=getargspec)
    _add(time, clock=time.process_time)


def restore_in_numpy() -> None:
    """Completes NumPy, which it imports."""
    import numpy as np

    _add(np, bool=bool, complex=complex, float=float, int=int, long=int, object=object, str=str, unicode=str)
    _add(np, Inf=np.inf, Infinity=np.inf, NAN=np.nan, NINF=-np.inf, NaN=np.nan, PINF=np.inf, infty=np.inf, math=math)
    _add(np, **{old: getattr(np, new) for old, new in _RENAMED_IN_NUMPY.items() if hasattr(np, new)})
    _add(np, asfarray=lambda a, dtype=float: np.asarray(a, dtype if np.issubdtype(dtype, np.inexact) else float))
    _add(np, asscalar=lambda a: a.item(), in1d=lambda ar1, ar2, *args, **kw: np.isin(ar1, ar2, *args, **kw).ravel())


def _add(module: ModuleType, **names: object) -> None:
    for name, value in names.items():
        vars(module).setdefault(name, value)

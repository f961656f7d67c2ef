"""The functions of TensorFlow's C API that we call, from the library in its wheel."""

import contextlib
import ctypes
import functools
import importlib.util
import os
import types
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_void_p
from pathlib import Path
from typing import Any

STRING_SIZE = 24
"""The size of a `TF_TString`, of which a string tensor's buffer is an array."""


class Output(ctypes.Structure):
    """`TF_Output`: one output of an operation."""

    _fields_ = (("operation", c_void_p), ("index", c_int))


_P = c_void_p
# The result type, then the argument types.
_QUICK: dict[str, tuple[Any, ...]] = {
    "TF_NewStatus": (_P,),
    "TF_DeleteStatus": (None, _P),
    "TF_GetCode": (c_int, _P),
    "TF_Message": (c_char_p, _P),
    "TF_NewGraph": (_P,),
    "TF_GraphOperationByName": (_P, _P, c_char_p),
    "TF_NewSessionOptions": (_P,),
    "TF_SetConfig": (None, _P, c_char_p, c_size_t, _P),
    "TF_DeleteSessionOptions": (None, _P),
    "TF_NewBufferFromString": (_P, c_char_p, c_size_t),
    "TF_DeleteBuffer": (None, _P),
    "TF_SessionListDevices": (_P, _P, _P),
    "TF_DeviceListCount": (c_int, _P),
    "TF_DeviceListName": (c_char_p, _P, c_int, _P),
    "TF_DeleteDeviceList": (None, _P),
    "TF_CheckpointReaderSize": (c_int, _P),
    "TF_CheckpointReaderGetVariable": (c_char_p, _P, c_int),
    "TF_CheckpointReaderGetVariableDataType": (c_int, _P, c_char_p),
    "TF_DeleteCheckpointReader": (None, _P),
    "TF_AllocateTensor": (_P, c_int, _P, c_int, c_size_t),
    "TF_TensorMaybeMove": (_P, _P),
    "TF_DeleteTensor": (None, _P),
    "TF_TensorType": (c_int, _P),
    "TF_NumDims": (c_int, _P),
    "TF_Dim": (c_int64, _P, c_int),
    "TF_TensorData": (_P, _P),
    "TF_StringInit": (None, _P),
    "TF_StringCopy": (None, _P, c_char_p, c_size_t),
    "TF_StringGetDataPointer": (_P, _P),
    "TF_StringGetSize": (c_size_t, _P),
    "TF_StringDealloc": (None, _P),
}
_SLOW: dict[str, tuple[Any, ...]] = {
    "TF_LoadSessionFromSavedModel": (_P, _P, _P, c_char_p, _P, c_int, _P, _P, _P),
    "TF_NewSession": (_P, _P, _P, _P),
    "TF_SessionRun": (None, _P, _P, _P, _P, c_int, _P, _P, c_int, _P, c_int, _P, _P),
    "TF_NewCheckpointReader": (_P, c_char_p, _P),
    "TF_CheckpointReaderGetTensor": (_P, _P, c_char_p, _P),
    "TF_CloseSession": (None, _P, _P),
    "TF_DeleteSession": (None, _P, _P),
    "TF_DeleteGraph": (None, _P),
}


around_opening: list[Callable[[], contextlib.AbstractContextManager]] = []
"""Each is taken out and entered for the time that the library takes to open, during which it writes to stderr."""


def find_library() -> Path | None:
    """The C library of the installed TensorFlow, found without importing it."""
    spec = importlib.util.find_spec("tensorflow")
    folders = spec.submodule_search_locations or [] if spec else []
    candidates = (
        Path(folder, name) for folder in folders for name in ("libtensorflow_cc.so.2", "libtensorflow_cc.2.dylib")
    )
    return next((path for path in candidates if path.exists()), None)


def preload_lazily() -> None:
    """Opens the library without first resolving each of its 400,000 functions, as `ctypes` would.

    This is only for a process that goes on to load no other native code: a function that is resolved late could be
    taken from a library that was loaded in between.
    """
    if path := find_library():
        with _opening():
            ctypes.CDLL(None).dlopen(os.fsencode(path), os.RTLD_LAZY | os.RTLD_LOCAL)


def _opening() -> contextlib.ExitStack:
    stack = contextlib.ExitStack()
    while around_opening:
        stack.enter_context(around_opening.pop()())
    return stack


@functools.cache
def functions() -> Any:
    """The C functions, as attributes.

    Slow calls release the interpreter lock. Quick ones keep it: a busy server would wait longer to get it back than
    they take.
    """
    bound = types.SimpleNamespace()
    bind(bound, ctypes.CDLL, _SLOW)
    bind(bound, ctypes.PyDLL, _QUICK)
    return bound


def bind(bound: object, loader: type[ctypes.CDLL], prototypes: Mapping[str, Sequence[Any]]) -> None:
    """Gives `bound` an attribute for each function. A prototype is its result's type, and then its arguments'."""
    with _opening():
        library = loader(str(find_library()), mode=ctypes.RTLD_LOCAL)
    for name, (result, *arguments) in prototypes.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
        setattr(bound, name, function)

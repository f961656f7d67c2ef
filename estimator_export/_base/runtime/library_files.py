"""TensorFlow's file systems, read through its C library. They are those of `tf.io.gfile`, without the import."""

import contextlib
import ctypes
import functools
import os
import types
from collections.abc import Iterator
from ctypes import c_bool, c_char_p, c_int, c_int64, c_void_p
from pathlib import Path
from typing import Any

from estimator_export._base.files import uris
from estimator_export._base.runtime.engines import c_api
from estimator_export._base.runtime.engines.base import Code
from estimator_export._base.wire import dtypes

_P = c_void_p
# The result type, then the argument types.
_PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "TF_FileStat": (None, c_char_p, _P, _P),
    "TF_GetChildren": (_P, c_char_p, _P),
    "TF_StringStreamNext": (c_bool, _P, _P),
    "TF_StringStreamDone": (None, _P),
    "TFE_NewContextOptions": (_P,),
    "TFE_DeleteContextOptions": (None, _P),
    "TFE_NewContext": (_P, _P, _P),
    "TFE_NewOp": (_P, _P, c_char_p, _P),
    "TFE_DeleteOp": (None, _P),
    "TFE_NewTensorHandle": (_P, _P, _P),
    "TFE_DeleteTensorHandle": (None, _P),
    "TFE_OpAddInput": (None, _P, _P, _P),
    "TFE_Execute": (None, _P, _P, _P, _P),
    "TFE_TensorHandleResolve": (_P, _P, _P),
}


class _Statistics(ctypes.Structure):
    """`TF_FileStatistics`."""

    _fields_ = (("length", c_int64), ("mtime_nsec", c_int64), ("is_directory", c_bool))


class LibraryFiles:
    """A `uris.Reader` on the C API."""

    def stat(self, path: str) -> Any:
        facts = _Statistics()
        with _status(path) as status:
            _functions().TF_FileStat(os.fsencode(path), ctypes.byref(facts), status)
        return facts

    def exists(self, path: str) -> bool:
        try:
            self.stat(path)
        except FileNotFoundError:
            return False
        return True

    def listdir(self, path: str) -> list[str]:
        if not self.stat(path).is_directory:
            raise uris.failure(Code.NOT_FOUND, "", path)
        tf, name, names = _functions(), c_char_p(), []
        with _status(path) as status:
            stream = tf.TF_GetChildren(os.fsencode(path), status)
            while tf.TF_StringStreamNext(stream, ctypes.byref(name)):
                names.append(os.fsdecode(name.value or b""))
            tf.TF_StringStreamDone(stream)
        return names

    def copy(self, source: str, target: str) -> None:
        """The C API has no function that reads, so this runs the op `ReadFile`, which holds the file in memory."""
        tf = _functions()
        with contextlib.ExitStack() as cleanup:

            def made(make: Any, delete: Any, *arguments: object) -> int:
                with _status(source) as status:
                    thing = make(*arguments, status)
                cleanup.callback(delete, thing)
                return thing

            name = cleanup.enter_context(_string_tensor(os.fsencode(source)))
            argument = made(tf.TFE_NewTensorHandle, tf.TFE_DeleteTensorHandle, name)
            op = made(tf.TFE_NewOp, tf.TFE_DeleteOp, _context(), b"ReadFile")
            result = c_void_p()
            with _status(source) as status:
                tf.TFE_OpAddInput(op, argument, status)
            with _status(source) as status:
                tf.TFE_Execute(op, ctypes.byref(result), ctypes.byref(c_int(1)), status)
            cleanup.callback(tf.TFE_DeleteTensorHandle, result)
            string = tf.TF_TensorData(made(tf.TFE_TensorHandleResolve, tf.TF_DeleteTensor, result))
            contents = (ctypes.c_char * tf.TF_StringGetSize(string)).from_address(tf.TF_StringGetDataPointer(string))
            Path(target).write_bytes(memoryview(contents))


@functools.cache
def _functions() -> Any:
    """Those of `c_api`, and the ones above. These wait for the network, and so release the interpreter lock."""
    bound = types.SimpleNamespace(**vars(c_api.functions()))
    c_api.bind(bound, ctypes.CDLL, _PROTOTYPES)
    return bound


@functools.cache
def _context() -> int:
    tf = _functions()
    options = tf.TFE_NewContextOptions()
    with _status("TensorFlow") as status:
        context = tf.TFE_NewContext(options, status)
        tf.TFE_DeleteContextOptions(options)
    return context


@contextlib.contextmanager
def _string_tensor(value: bytes) -> Iterator[int]:
    tf = _functions()
    tensor = tf.TF_AllocateTensor(dtypes.DTYPES["string"].number, None, 0, c_api.STRING_SIZE)
    string = tf.TF_TensorData(tensor)
    tf.TF_StringInit(string)
    tf.TF_StringCopy(string, value, len(value))
    try:
        yield tensor
    finally:
        tf.TF_StringDealloc(string)
        tf.TF_DeleteTensor(tensor)


@contextlib.contextmanager
def _status(path: str) -> Iterator[int]:
    tf = _functions()
    status = tf.TF_NewStatus()
    try:
        yield status
        if code := tf.TF_GetCode(status):
            raise uris.failure(code, tf.TF_Message(status).decode(errors="replace"), path)
    finally:
        tf.TF_DeleteStatus(status)

"""Runs a SavedModel through the C++ loader that TF Serving uses, without importing TensorFlow."""

import collections
import contextlib
import ctypes
import math
import os
import sys
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from estimator_export._base.graph.description import SERVE
from estimator_export._base.runtime.engines import c_api, failed_calls, heap
from estimator_export._base.runtime.engines.base import Code, EngineError
from estimator_export._base.wire import dtypes, protos

_LARGEST_COPY = 16 * 2**20
_NO_MEMORY_PASS = 1


class CEngine:
    """An `Engine` on the C API."""

    def __init__(self, folder: Path) -> None:
        self._tf = tf = c_api.functions()
        self._graph = tf.TF_NewGraph()
        self._outputs: dict[tuple[str, ...], Any] = {}
        self._fed_strings: collections.deque[tuple[int, int]] = collections.deque()
        tags, path = (ctypes.c_char_p * 1)(SERVE.encode()), os.fsencode(folder.resolve())
        try:
            with _session_options(tf, session_config()) as options, _status(tf) as status:
                self._session = tf.TF_LoadSessionFromSavedModel(options, None, path, tags, 1, self._graph, None, status)
        except EngineError:
            tf.TF_DeleteGraph(self._graph)
            raise
        weakref.finalize(self, _unload, tf, self._session, self._graph, self._fed_strings).atexit = False

    def devices(self) -> list[str]:
        """See `Engine.devices`."""
        tf = self._tf
        with _status(tf) as status:
            found = tf.TF_SessionListDevices(self._session, status)
            names = [tf.TF_DeviceListName(found, index, status) for index in range(tf.TF_DeviceListCount(found))]
        tf.TF_DeleteDeviceList(found)
        return [name.decode() for name in names]

    def run(self, feeds: Mapping[str, np.ndarray], fetches: Sequence[str], timeout_ms: int = 0) -> list[np.ndarray]:
        """See `Engine.run`."""
        tf = self._tf
        fed, fetched = self._find(tuple(feeds)), self._find(tuple(fetches))
        inputs: Any = (ctypes.c_void_p * len(feeds))()
        results: Any = (ctypes.c_void_p * len(fetches))()
        options = _run_options(tf, timeout_ms) if timeout_ms else None
        try:
            for index, array in enumerate(feeds.values()):
                inputs[index] = _to_tensor(tf, array)
            with _status(tf) as status:
                tf.TF_SessionRun(
                    self._session, options, fed, inputs, len(fed), fetched, results, len(fetched), None, 0, None, status
                )
            return [_take_array(tf, results, index) for index in range(len(results))]
        except EngineError:
            failed_calls.release()
            raise
        finally:
            tf.TF_DeleteBuffer(options)
            for tensor in results:
                tf.TF_DeleteTensor(tensor)
            for tensor, array in zip(inputs, feeds.values(), strict=True):
                if tensor and array.dtype == object:
                    self._fed_strings.append((tensor, array.size))
                else:
                    tf.TF_DeleteTensor(tensor)
            _free_strings(tf, self._fed_strings)

    def _find(self, tensors: tuple[str, ...]) -> Any:
        if tensors not in self._outputs:
            outputs = (c_api.Output * len(tensors))()
            for position, tensor in enumerate(tensors):
                name, _, index = tensor.partition(":")
                if not (operation := self._tf.TF_GraphOperationByName(self._graph, name.encode())):
                    raise EngineError(Code.NOT_FOUND, f"The graph has no tensor {tensor!r}")
                outputs[position] = c_api.Output(operation, int(index or 0))
            self._outputs[tensors] = outputs
        return self._outputs[tensors]


def stored_numbers(prefix: Path) -> Iterator[tuple[str, np.ndarray]]:
    """The numeric tensors of a checkpoint, read one at a time."""
    tf = c_api.functions()
    with _status(tf) as status:
        reader = tf.TF_NewCheckpointReader(os.fsencode(prefix.resolve()), status)
    try:
        names = [
            tf.TF_CheckpointReaderGetVariable(reader, index) for index in range(tf.TF_CheckpointReaderSize(reader))
        ]
        for name in names:
            dtype = dtypes.from_number(tf.TF_CheckpointReaderGetVariableDataType(reader, name))
            if dtype in dtypes.DTYPES and dtype != "string":
                with _status(tf) as status:
                    tensors = [tf.TF_CheckpointReaderGetTensor(reader, name, status)]
                try:
                    yield name.decode(errors="replace"), _take_array(tf, tensors, 0)
                finally:
                    tf.TF_DeleteTensor(tensors[0])
    finally:
        tf.TF_DeleteCheckpointReader(reader)


def start_for_serving() -> None:
    """Makes TensorFlow find its devices and start its thread pools now, and not when the first model loads.

    An idle thread of these pools sleeps at once. By default it spins first, on a core that a busy server needs.
    """
    tf = c_api.functions()
    graph = tf.TF_NewGraph()
    config = protos.Config.FromString(session_config())
    config.experimental.disable_thread_spinning = True
    with _batch_scheduling(), _session_options(tf, config.SerializeToString()) as options, _status(tf) as status:
        session = tf.TF_NewSession(graph, options, status)
    _unload(tf, session, graph, collections.deque())


@contextlib.contextmanager
def _batch_scheduling() -> Iterator[None]:
    """On Linux, threads that start meanwhile get their share of the cores, but interrupt no other as they wake."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # A sandbox may refuse.
            if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


def session_config() -> bytes:
    """The `ConfigProto` of a new session.

    A process has one set of GPUs, which its first session sets up. So where TensorFlow's Python package is in use, ours
    must ask for what `tf.config` was told: the same visible devices, memory growth and memory limits.
    """
    # The optimizer's MLIR passes tidy up functions and do no arithmetic. They take a quarter of a model's start-up if
    # it has many, as an image decoder does. The passes that fold and fuse ops stay on, so the digits are any loader's.
    # Its memory pass makes room on a GPU for gradients, and copies the whole graph to find that there are none.
    passes = {"disable_tfg_optimizer": True, "memory_optimization": _NO_MEMORY_PASS}
    config = protos.Config(graph_options={"rewrite_options": passes})
    if "tensorflow" in sys.modules:
        from estimator_export._base import tf_private

        config.MergeFromString(tf_private.device_settings().SerializeToString())
    return config.SerializeToString()


@contextlib.contextmanager
def _session_options(tf: ModuleType, config: bytes) -> Iterator[int]:
    options = tf.TF_NewSessionOptions()
    try:
        with _status(tf) as status:
            tf.TF_SetConfig(options, config, len(config), status)
        yield options
    finally:
        tf.TF_DeleteSessionOptions(options)


def _run_options(tf: ModuleType, timeout_ms: int) -> int:
    options = protos.RunOptions(timeout_in_ms=timeout_ms).SerializeToString()
    return tf.TF_NewBufferFromString(options, len(options))


@contextlib.contextmanager
def _status(tf: ModuleType) -> Iterator[int]:
    status = tf.TF_NewStatus()
    try:
        yield status
        if code := tf.TF_GetCode(status):
            raise EngineError(code, tf.TF_Message(status).decode(errors="replace"))
    finally:
        tf.TF_DeleteStatus(status)


def _unload(tf: ModuleType, session: int, graph: int, fed_strings: collections.deque[tuple[int, int]]) -> None:
    with _status(tf) as status:
        tf.TF_CloseSession(session, status)
        tf.TF_DeleteSession(session, status)
    tf.TF_DeleteGraph(graph)
    _free_strings(tf, fed_strings)
    heap.trim()


def _slots(tf: ModuleType, tensor: int, count: int) -> range:
    """The addresses of a tensor's strings."""
    start = tf.TF_TensorData(tensor) or 0
    return range(start, start + count * c_api.STRING_SIZE, c_api.STRING_SIZE)


def _free_strings(tf: ModuleType, tensors: collections.deque[tuple[int, int]]) -> None:
    """Frees fed string tensors, whose bytes TensorFlow leaves to us. One that a variable still holds waits."""
    with contextlib.suppress(IndexError):  # Another thread took the last.
        for _ in range(len(tensors)):
            tensor, count = tensors.popleft()
            if count and not tf.TF_TensorMaybeMove(tensor):
                tensors.append((tensor, count))
                continue
            for slot in _slots(tf, tensor, count):
                tf.TF_StringDealloc(slot)
            tf.TF_DeleteTensor(tensor)


def _to_tensor(tf: ModuleType, array: np.ndarray) -> int:
    dtype = dtypes.from_array(array)
    size = array.size * c_api.STRING_SIZE if dtype == "string" else array.nbytes
    shape = (ctypes.c_int64 * array.ndim)(*array.shape)
    tensor = tf.TF_AllocateTensor(dtypes.DTYPES[dtype].number, shape, array.ndim, size)
    if not tensor or (size and not tf.TF_TensorData(tensor)):
        raise EngineError(Code.RESOURCE_EXHAUSTED, f"There is no memory for an input of {size} bytes")
    if dtype == "string":
        for slot, value in zip(_slots(tf, tensor, array.size), array.flat, strict=True):
            tf.TF_StringInit(slot)
            tf.TF_StringCopy(slot, value, len(value))
    elif size:
        array = np.ascontiguousarray(array, dtypes.to_numpy(dtype))
        ctypes.memmove(tf.TF_TensorData(tensor), array.ctypes.data, size)
    return tensor


def _take_array(tf: ModuleType, tensors: Any, position: int) -> np.ndarray:
    """One of some tensors as an array. A large one is not copied: the array takes it over, and leaves `None`."""
    tensor = tensors[position]
    dtype = dtypes.from_number(tf.TF_TensorType(tensor))
    shape = [tf.TF_Dim(tensor, axis) for axis in range(tf.TF_NumDims(tensor))]
    size = math.prod(shape) * dtypes.to_numpy(dtype).itemsize
    if dtype != "string" and size > _LARGEST_COPY:
        buffer = (ctypes.c_char * size).from_address(tf.TF_TensorData(tensor))
        weakref.finalize(buffer, tf.TF_DeleteTensor, tensor).atexit = False
        tensors[position] = None
        return np.frombuffer(memoryview(buffer), dtypes.to_numpy(dtype)).reshape(shape)
    array = np.empty(shape, dtypes.to_numpy(dtype))
    if dtype == "string":
        flat = array.reshape(-1)
        for index, slot in enumerate(_slots(tf, tensor, array.size)):
            flat[index] = ctypes.string_at(tf.TF_StringGetDataPointer(slot), tf.TF_StringGetSize(slot))
    elif array.size:
        ctypes.memmove(array.ctypes.data, tf.TF_TensorData(tensor), array.nbytes)
    return array

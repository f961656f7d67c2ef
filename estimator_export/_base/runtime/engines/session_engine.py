"""Runs a SavedModel through a `tf.compat.v1.Session`, where TensorFlow's wheel has no C library (native Windows)."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.graph.description import SERVE
from estimator_export._base.runtime.engines.base import Code, EngineError


class SessionEngine:
    """An `Engine` on TensorFlow's Python package."""

    def __init__(self, folder: Path) -> None:
        self._session = tf.compat.v1.Session(graph=tf.Graph())
        self._callables: dict[Any, Any] = {}
        with _engine_errors(), self._session.graph.as_default():
            tf.compat.v1.saved_model.load(self._session, [SERVE], str(folder.resolve()))

    def devices(self) -> list[str]:
        """See `Engine.devices`."""
        return [device.name for device in self._session.list_devices()]

    def run(self, feeds: Mapping[str, np.ndarray], fetches: Sequence[str], timeout_ms: int = 0) -> list[np.ndarray]:
        """See `Engine.run`."""
        if timeout_ms:  # Each timeout needs a callable, so there are only four to each power of two.
            step = 2 ** max(0, timeout_ms.bit_length() - 3)
            timeout_ms += -timeout_ms % step
        key = tuple(feeds), tuple(fetches), timeout_ms
        with _engine_errors():
            if key not in self._callables:
                self._callables[key] = tf_private.unchecked_callable(
                    self._session, feeds, fetches, timeout_ms=timeout_ms
                )
            results = self._callables[key](*feeds.values())
        return [np.array(result, object) if isinstance(result, bytes) else np.asarray(result) for result in results]


@contextlib.contextmanager
def _engine_errors() -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise EngineError(error.error_code, error.message.partition("\n\nOriginal stack trace")[0]) from error
    except (ValueError, KeyError) as error:
        raise EngineError(Code.INVALID_ARGUMENT, str(error)) from error

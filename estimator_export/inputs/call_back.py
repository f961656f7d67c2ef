"""Keeps the rarely needed part of a function out of the datasets that will run only in this process.

tf.data rewrites and copies all that a dataset could call, each time that it starts: half a second for the readers of
unusual images, and for an Estimator at every evaluation. Such a dataset calls back to one session that holds them.
"""

import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export.inputs.tracing import Traced

v1 = tf.compat.v1

_LONG_LIVED = contextvars.ContextVar[bool | None]("long_lived", default=None)  # `None` outside of `local_datasets`


@contextlib.contextmanager
def local_datasets(*, long_lived: bool) -> Iterator[None]:
    """Promises that the datasets which are built meanwhile will run only in this process.

    A call back costs 0.2 ms, so a `long_lived` dataset that could make one for each example makes none.
    """
    token = _LONG_LIVED.set(long_lived)
    try:
        yield
    finally:
        _LONG_LIVED.reset(token)


def is_allowed(batch: tf.Tensor) -> bool:
    """Whether the function that is being traced may call back with this batch."""
    long_lived = _LONG_LIVED.get()
    if long_lived is None or not tf.inside_function():
        return False
    return not long_lived or batch.shape.num_elements() != 1


class CalledBack(Traced):
    """Stands for another traced function, which no graph then holds."""

    def __init__(self, function: Traced) -> None:
        super().__init__(self._call_back, *function.specs)
        self._kept = function
        self._starting = threading.Lock()

    def _call_back(self, *arguments: tf.Tensor) -> Any:
        return self._kept.as_results(tf.numpy_function(self._run, arguments, self._kept.dtypes, stateful=False))

    def _run(self, *arrays: object) -> Any:
        with self._starting:
            run = self._session_call
        try:
            return run(*arrays)
        except tf.errors.InvalidArgumentError as error:
            raise ValueError(error.message) from None  # The caller's session makes this an InvalidArgumentError again.

    @functools.cached_property
    def _session_call(self) -> Callable[..., Any]:
        """Starts the session. That waits for the first call, since a process's first session sizes the thread pools."""
        # It has threads of its own, since the caller's may all be waiting for it.
        config = v1.ConfigProto(device_count={"GPU": 0}, use_per_session_threads=True)
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        with tf.Graph().as_default():
            feeds = [v1.placeholder(spec.dtype, spec.shape) for spec in self.specs]
            fetches = tf.nest.flatten(self._kept.only_if(True, *feeds))
            session = v1.Session(config=config)
        return tf_private.unchecked_callable(session, [feed.name for feed in feeds], [fetch.name for fetch in fetches])

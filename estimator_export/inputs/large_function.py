"""A traced function of hundreds of nodes, which must not slow down each new graph that calls it."""

import contextlib
import contextvars
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export.inputs import compaction
from estimator_export.inputs.tracing import Traced

v1 = tf.compat.v1

_LONG_LIVED = contextvars.ContextVar[bool | None]("long_lived", default=None)  # `None` outside of `local_datasets`


@contextlib.contextmanager
def local_datasets(*, long_lived: bool) -> Iterator[None]:
    """Promises that the datasets which are built meanwhile will run only in this process.

    Their functions then call back to one session that holds the `LargeFunction`, and is kept. Otherwise tf.data would
    spend seconds on rewriting it each time a dataset starts, which for an Estimator is at every evaluation.

    A call back costs 0.2 ms, so a `long_lived` dataset that would make one for each example gets its own copy.
    """
    token = _LONG_LIVED.set(long_lived)
    try:
        yield
    finally:
        _LONG_LIVED.reset(token)


def _calls_back(batch: tf.Tensor) -> bool:
    long_lived = _LONG_LIVED.get()
    if long_lived is None or not tf.inside_function():
        return False
    return not long_lived or batch.shape.num_elements() != 1


class LargeFunction(Traced):
    """A `Traced` function of a batch, that graphs hold in compact form, and that their optimizer leaves alone."""

    def __init__(self, function: Callable[..., object], *specs: tf.TensorSpec) -> None:
        # A wrapper that only calls the function keeps its loops parallel under `only_if`.
        super().__init__(Traced(function, *specs), *specs)
        self._starting = threading.Lock()

    def __call__(self, *arguments: tf.Tensor) -> Any:
        if tf.executing_eagerly():
            return super().__call__(*arguments)
        if _calls_back(arguments[0]):
            return self.as_results(tf.numpy_function(self._run_in_session, arguments, self.dtypes, stateful=False))
        return self.only_if(True, *arguments)  # A plain call would be inlined, and then optimized.

    def add_to_graph(self) -> str:
        holder, name = self._library
        holder.add_to_graph()
        return name

    @functools.cached_property
    def _library(self) -> tuple[tf.types.experimental.ConcreteFunction, str]:
        """An empty function that brings the compacted ones with it, and the name of the one to call."""
        functions = compaction.compact(self.concrete)
        for function in functions:
            tf_private.leave_unoptimized(function)
        graph_def = v1.GraphDef(library={"function": functions})
        with tf.Graph().as_default():
            return v1.wrap_function(lambda: tf.graph_util.import_graph_def(graph_def), []), functions[-1].signature.name

    def _run_in_session(self, *arrays: object) -> Any:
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
            fetches = tf.nest.flatten(super().__call__(*feeds))
            session = v1.Session(config=config)
        return tf_private.unchecked_callable(session, [feed.name for feed in feeds], [fetch.name for fetch in fetches])

"""The check after export: the new folder, loaded afresh by the C++ loader, against the live model."""

import dataclasses
import hashlib
import logging
import re
from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from estimator_export.errors import Error, ExportError, RequestError
from estimator_export.export.models.saved_models import SavedModelAdapter
from estimator_export.export.translator.endpoint import Endpoint
from estimator_export.runtime.analysis.description import samples, writes_state
from estimator_export.runtime.model import Model
from estimator_export.runtime.variables import read_variables
from estimator_export.wire.instances import Feeds
from estimator_export.wire.signature import Signature, show_names

TOLERANCE = 1e-4

_log = logging.getLogger(__name__)
_RUNNING_STATISTIC = re.compile(r"moving_(mean|var)")
_HALF_PRECISION = (tf.float16.as_datatype_enum, tf.bfloat16.as_datatype_enum)
_HALF_PRECISION_TOLERANCE = 0.02
_ROUNDING = 1e-6
_TRACING = (
    "The model computes something else when it is traced, as Python state or NumPy randomness would. If this is only "
    "rounding, raise the tolerance."
)
_ON_PURPOSE = "If the answers are random on purpose, pass tolerance=None (--no-compare)."


def compare_variables(model: Model, variables: list[tf.Variable]) -> None:
    """Refuses an export in which, once it has loaded, some variable of the live model is not found with its value."""
    nodes = model.description.graph.top.nodes
    loaded = read_variables(model, [name for name, node in nodes.items() if node.op == "VarHandleOp"])
    digests = {_digest(value) for value in loaded.values()}
    if differing := [variable.name for variable in variables if _digest(variable.numpy()) not in digests]:
        raise ExportError(
            f"After loading, the export does not hold the model's values for {show_names(differing)}. Something "
            "assigns them when the export is initialised, or changed them while it was written."
        )


def compare_answers(
    model: Model, signature: Signature, endpoint: Endpoint, feeds: Feeds, variables: list[tf.Variable], tolerance: float
) -> None:
    """Refuses an export that answers a probe otherwise than the live model.

    Raises:
        RequestError: The live model refuses the probe, so it shows nothing.
    """
    live = None
    try:
        live = _live_answers(model, signature, endpoint, feeds, variables)
    except _InTraining:
        raise
    except (Error, tf.errors.OpError) as error:
        live_failure = error
    try:
        served = model.run(signature, feeds)
    except Error as error:
        if live is None and isinstance(error, RequestError):
            raise
        raise ExportError(f"The export fails on the probe batch, so it was not written. {error}") from error
    if live is None:
        raise RequestError(str(live_failure).strip().splitlines()[0]) from live_failure
    if any("T" in node.attr and node.attr["T"].type in _HALF_PRECISION for node in model.description.path(signature)):
        tolerance = max(tolerance, _HALF_PRECISION_TOLERANCE)
    random = _random_node(model, signature)
    # With a saved seed, the export's first answer equals the model's, and only a second one shows the randomness.
    for answers in [served, model.run(signature, feeds)] if random else [served]:
        for name, expected in live.items():
            difference = _difference(expected, answers[name], tolerance)
            if difference and (random or not _is_close_call(endpoint, feeds, name, expected)):
                cause = f"{random} Is a layer called with training=True? {_ON_PURPOSE}" if random else _TRACING
                raise ExportError(
                    f"Signature {signature.key!r} does not answer as the live model does, so the export was not "
                    f"written: output {name!r} {difference}. {cause}"
                )


def refuse_random(model: Model, signature: Signature, endpoint: Endpoint) -> None:
    """Does without a probe what the graph allows."""
    if random := _random_node(model, signature):
        message = f"Signature {signature.key!r}: {random} Is a layer called with training=True?"
        if not isinstance(endpoint.adapter, SavedModelAdapter):
            raise ExportError(f"{message} {_ON_PURPOSE}")
        _log.warning(message)  # An old graph holds its training branch too, and may never take it.


class _InTraining(ExportError):
    """Calling the model trains it."""


def _live_answers(
    model: Model, signature: Signature, endpoint: Endpoint, feeds: Feeds, variables: list[tf.Variable]
) -> Mapping[str, np.ndarray]:
    """Calls the live model eagerly, and leaves its variables as they were."""
    writes = any(writes_state(node) for node in model.description.path(signature))
    before = [(variable, np.array(variable.numpy())) for variable in variables] if writes else []
    try:
        answers = _call(endpoint, feeds)
    finally:
        changed = [(variable, value) for variable, value in before if _digest(variable.numpy()) != _digest(value)]
        for variable, value in changed:
            variable.assign(value)
    if statistics := [variable.name for variable, _ in changed if _RUNNING_STATISTIC.search(variable.name)]:
        raise _InTraining(
            f"Each call updates {show_names(statistics[:2])}: batch normalisation is in training mode, so a row's "
            "answer would depend on the other rows in its batch. Remove training=True from that layer's call."
        )
    if changed:
        names = show_names(variable.name for variable, _ in changed)
        _log.warning("Signature %r changes %s, so one request can alter the next one's answer.", signature.key, names)
    return answers


def _call(endpoint: Endpoint, feeds: Feeds) -> dict[str, np.ndarray]:
    specs, values = endpoint.preprocessor.specs, endpoint.preprocessor.defaults | feeds
    results = endpoint({name: tf.constant(value, specs[name].dtype) for name, value in values.items()})
    return {name: np.asarray(tensor, tensor.dtype.as_numpy_dtype) for name, tensor in results.items()}


def _is_close_call(endpoint: Endpoint, feeds: Feeds, name: str, expected: np.ndarray) -> bool:
    """Whether rounding in the predictions can change a label or a class, as it does when scores are all but tied."""
    outputs = endpoint.outputs
    if outputs is None or tf.as_dtype(expected.dtype).is_floating:
        return False
    noise = np.random.default_rng(0)

    def shaken(tensor: tf.Tensor) -> tf.Tensor:
        return tensor * noise.normal(1, _ROUNDING, tensor.shape) if tensor.dtype.is_floating else tensor

    rounded = dataclasses.replace(endpoint, outputs=lambda results: outputs(tf.nest.map_structure(shaken, results)))
    return any(not np.array_equal(_call(rounded, feeds)[name], expected) for _ in range(3))


def _random_node(model: Model, signature: Signature) -> str | None:
    node = next(filter(samples, model.description.path(signature)), None)
    return f"It draws random numbers at node {node.name!r} ({node.op})." if node else None


def _difference(expected: np.ndarray, served: np.ndarray, tolerance: float) -> str | None:
    """How two answers differ, if by more than `tolerance` times the largest value (or times 1, if that is more)."""
    if expected.shape != served.shape:
        return f"has shape {served.shape} and not {expected.shape}"
    if not tf.as_dtype(expected.dtype).is_floating:
        differing = np.count_nonzero(expected != served)
        return f"differs in {differing} of {expected.size} values" if differing else None
    expected, served = expected.astype(np.float64), served.astype(np.float64)
    allowed = tolerance * np.abs(expected[np.isfinite(expected)]).max(initial=1)
    close = np.isclose(served, expected, rtol=0, atol=allowed, equal_nan=True)
    return None if close.all() else f"differs by up to {np.abs(served[~close] - expected[~close]).max():.3g}"


def _digest(value: np.ndarray | bytes) -> tuple[tuple[int, ...], bytes]:
    array = np.asarray(value, object if isinstance(value, bytes) else None)
    data = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    return array.shape, hashlib.sha256(data).digest()

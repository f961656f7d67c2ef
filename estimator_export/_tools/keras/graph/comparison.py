"""Holds a Keras model to the graph that it was read from."""

from collections.abc import Mapping

import numpy as np
import tensorflow as tf

from estimator_export._base.checks import answers
from estimator_export._base.models.inlined.feature_samples import Sample, Sampler, as_tensors
from estimator_export._base.tensor_types import KerasModel
from estimator_export._base.wire.instances import joined
from estimator_export._tools.keras import keras3
from estimator_export._tools.keras.canned.preparation import of_any_width
from estimator_export._tools.keras.graph import sizes
from estimator_export._tools.keras.graph.source import Source
from estimator_export._tools.keras.graph.translation import Translated, Translation
from estimator_export.errors import ConfigError, ExportError, first_line

Arrays = Mapping[str, np.ndarray]


def checked_model(source: Source, tolerance: float, dropout_rates: Mapping[str, float]) -> KerasModel:
    """The model of a source. It takes batches of any size, unless the graph's one size is part of its arithmetic."""
    sampler = Sampler(source.flat, source.places, source.outputs.values())
    translation = Translation(source, dropout_rates)
    try:
        translated = _checked(translation.model(None), source, sampler, tolerance, is_widened=bool(sampler.fixed_rows))
    except (ConfigError, ExportError):
        if not sampler.fixed_rows:
            raise
        translated = _checked(translation.model(sampler.fixed_rows), source, sampler, tolerance, is_widened=False)
    translated.builder.training.refuse_lost_dropouts(translated.builder.placed)
    return translated.model


def _checked(
    translated: Translated, source: Source, sampler: Sampler, tolerance: float, *, is_widened: bool
) -> Translated:
    cases = []
    for sample in sampler.samples(source.real):
        values = sampler.run(source.outputs.values(), sample)
        cases.append((sample, {key: values[tensor] for key, tensor in source.outputs.items()}))
        if words := _difference(translated.model, source.packed(as_tensors(sample.features)), cases[-1][1], tolerance):
            start = _start(translated, source, sampler, sample, tolerance)
            raise ExportError(
                f"The Keras model does not reproduce the original: {words}{start} Cut that part off with --feed or "
                "--fetch, or write the model in Keras and fill it with load_checkpoint."
            )
    if is_widened:  # Two batches as one must give what each gave alone.
        features, expected = _joined([sample.features for sample, _ in cases]), _joined([one for _, one in cases])
        if (
            not features
            or not expected
            or _difference(translated.model, source.packed(as_tensors(features)), expected, tolerance)
        ):
            raise ExportError("The model takes batches of one size only.")
    return translated


def _joined(batches: list[Arrays]) -> dict[str, np.ndarray] | None:
    """The last batch, after the first that has its shapes."""
    last = batches[-1]
    if not all(isinstance(value, np.ndarray) and value.ndim for value in last.values()):
        return None
    first = next(one for one in batches if all(np.shape(one[name]) == value.shape for name, value in last.items()))
    return joined([first, last])


def _difference(model: KerasModel, features: object, expected: Arrays, tolerance: float) -> str | None:
    try:
        got = model(features, training=False)
    except (tf.errors.OpError, ValueError) as error:
        return f"it fails on a batch that the original takes ({first_line(error)})."
    return answers.batch_difference(expected, got, tolerance)


def _start(translated: Translated, source: Source, sampler: Sampler, sample: Sample, tolerance: float) -> str:
    """A sentence that names the first layer whose result differs."""
    builder = translated.builder
    inner = {name: builder.values[name] for name in builder.layer_outputs if sizes.is_symbolic(builder.values[name])}
    try:
        # The outputs are there to keep every input connected.
        outputs = {**translated.model.output, **{f"inner {at}": one for at, one in enumerate(inner.values())}}
        got = keras3.functional(of_any_width(translated.inputs), outputs)(as_tensors(sample.features), training=False)
        expected = sampler.run(inner, sample)
    except (tf.errors.OpError, ValueError):
        return ""
    for at, name in enumerate(inner):
        if answers.batch_difference({name: expected[name]}, {name: got[f"inner {at}"]}, tolerance):
            return f" The first layer that differs gives {source.flat.shown(name)}."
    return ""

"""`to_keras`: any model as a Keras 3 model of stock layers."""

from collections.abc import Callable, Mapping, Sequence

from estimator_export._base.checks import compare
from estimator_export._base.models.options import ModelOptions, Tensors
from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.tensor_types import KerasModel
from estimator_export._tools.job import Job
from estimator_export._tools.keras import keras3
from estimator_export._tools.keras.canned import blueprint, conversion
from estimator_export.errors import ConfigError
from estimator_export.estimator._common.reporting import without_our_deprecations
from estimator_export.export.plan import InputFn


def to_keras(
    model: object,
    *,
    input_fn: Callable[..., object] | None = None,
    serving_input_fn: InputFn | None = None,
    checkpoint_path: PathLike | None = None,
    training_graph: PathLike | None = None,
    dropout_rates: Mapping[str, float] | None = None,
    feeds: Tensors | None = None,
    fetches: Tensors | None = None,
    constants: Mapping[str, object] | None = None,
    output_layer: str | None = None,
    weights: PathLike | None = None,
    signature_name: str | None = None,
    allow_code: bool = False,
    allow_outside_files: bool = False,
    moving_averages: bool | None = None,
    probe: Sequence[object] | None = None,
    tolerance: float = compare.TOLERANCE,
) -> KerasModel:
    """A trained model as a Keras 3 model of stock, trainable layers, which is compared with the original.

    Args:
        model: Any Estimator, or anything that `export_model` takes.
        input_fn: One of an Estimator's input functions. Its first batch shows the features, and joins the comparison.
            A canned model needs it only for what its columns leave open, such as the type of a crossed feature.
        serving_input_fn: Shows the features of a model that has no `input_fn` and declares no inputs.
        checkpoint_path: The checkpoint to take an Estimator's weights from. By default, the latest.
        training_graph: A model folder, a checkpoint or a `graph.pbtxt` that shows the dropout rates and the momenta of
            an export. An Estimator and a checkpoint have their own.
        dropout_rates: `{name: rate}` for the dropouts whose rates were fed at run time. 0 leaves a dropout out.
        feeds: Inner tensors to start at, as `{name: tensor}` or as a list.
        fetches: Inner tensors to end at, in the same form.
        output_layer: As for `export_model`, and so are `constants`, `weights`, `signature_name`, `allow_code`,
            `allow_outside_files` and `moving_averages`.
        probe: Instances, as a request has them, that join the comparison.
        tolerance: How far the answers may be from the original's, as in `verify`.

    Returns:
        A model that is not compiled. It takes the features dict, and returns the numeric predictions by their keys.

    Raises:
        ConfigError: Stock layers cannot reproduce something. The message names it, and how to cut it off.
        ExportError: The result does not give the original's answers.

    Examples:
        >>> fares = ee.estimator.LinearRegressor([tf.feature_column.numeric_column("km")], model_dir="model")
        >>> model = ee.to_keras(fares.train(lambda: ({"km": [1.0, 2.0]}, [3.0, 5.0]), steps=5))
        >>> model({"km": tf.constant([1.5])})["predictions"].shape
        TensorShape([1, 1])
    """
    return converted(Job.among(locals()))


def converted(job: Job) -> KerasModel:
    """See `to_keras`."""
    keras3.require_for_building("to_keras")
    tolerance, probe, rates = job.tolerance, job.probe, job.dropout_rates or {}
    if not isinstance(tolerance, int | float) or not tolerance >= 0:
        raise ConfigError(f"The model is always compared, so tolerance must be a number from 0 up, got {tolerance!r}.")
    if probe is not None and (isinstance(probe, str | bytes | Mapping) or not len(probe)):
        raise ConfigError("probe must be a list of instances, as a request has them.")
    if not isinstance(rates, Mapping) or not all(map(_is_rate, rates.values())):
        raise ConfigError(f"dropout_rates must be a dict of rates from 0 up to but not including 1, got {rates!r}.")
    model = _built(job, rates)
    keras3.make_safe_to_save(model)
    return model


def _built(job: Job, rates: Mapping[str, float]) -> KerasModel:
    if blueprint.is_convertible(job.model) and job.options == ModelOptions() and not (job.probe or rates):
        return conversion.from_columns(job.model, job.input_fn, job.checkpoint_path, job.tolerance)
    from estimator_export._tools.keras.graph import comparison, opening  # They name layers that only Keras 3 has.

    with without_our_deprecations(), opening.opened(job) as source:
        return comparison.checked_model(source, job.tolerance, rates)


def _is_rate(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < 1

"""`export_model`: any model and any `serving_input_fn` to a checked version folder."""

from collections.abc import Iterable, Mapping

from estimator_export._base.checks import compare
from estimator_export._base.models.base import ModelAdapter, Outputs
from estimator_export._base.models.opening import open_model
from estimator_export._base.models.options import ModelOptions, Tensors
from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE
from estimator_export.errors import ConfigError
from estimator_export.export.plan import ExportPlan, InputFn, Probe
from estimator_export.export.replacing.planning import Replacement


def export_model(
    model: object,
    export_dir_base: PathLike,
    serving_input_fn: InputFn | Mapping[str, InputFn] | None = None,
    *,
    replaces: PathLike | None = None,
    outputs: Outputs | None = None,
    output_layer: str | None = None,
    weights: PathLike | None = None,
    signature_name: str | None = None,
    allow_code: bool = False,
    allow_outside_files: bool = False,
    moving_averages: bool | None = None,
    feeds: Tensors | None = None,
    fetches: Tensors | None = None,
    constants: Mapping[str, object] | None = None,
    classify: bool | Iterable[str] | Outputs = False,
    regress: bool | Outputs = False,
    probe: Probe | None = None,
    tolerance: float | None = compare.TOLERANCE,
    allow_batch_dependence: bool = False,
    warmup: bool = False,
    assets_extra: Mapping[str, PathLike] | None = None,
) -> str:
    """Exports a model in inference mode, checks the export against it, and returns the new version's folder.

    Args:
        model: A Keras 3 or tf-keras model, a `tf.Module` or a callable; or the path of a `.keras` or `.h5` file, an
            architecture's JSON file, a SavedModel, a TF Hub module, a frozen graph, or a checkpoint with its `.meta`.
        export_dir_base: The folder that holds the numbered versions.
        serving_input_fn: What a request carries; its features are bound to the model's inputs by name. A mapping
            gives several signatures. `None` takes the model's own inputs.
        replaces: An export whose numeric part the model takes the place of. Its signatures, names, preparation, labels
            and keys stay. `feeds` and `fetches` then name its tensors, where the model leaves a doubt.
        outputs: A function from the predictions to a dict of tensors, such as `label_scores(labels)`.
        output_layer: The layer whose output to export. Inputs and layers that it does not need are dropped.
        weights: The weights file that goes with an architecture.
        signature_name: Which signature of a SavedModel is the model.
        allow_code: Lets a Keras file run the Python code in its Lambda layers.
        allow_outside_files: Lets a stored model use files outside its own folder, which become part of the export.
        moving_averages: For a checkpoint that holds both: `True` takes the averages, and `False` the last weights.
        feeds: A graph's inputs, as `{name in the request: tensor}` or as a list of tensors. Feeding an inner tensor
            cuts off what came before it.
        fetches: Its outputs, in the same form.
        constants: `{input: value}` for the inputs to pin and take out of the request, such as `is_training`.
        classify: Adds the signature `classification`: `True`, the classes' labels, or a function from the predictions
            to `{"scores": ..., "classes": ...}`.
        regress: Adds the signature `regression`: `True`, or a function that picks the value from the predictions.
        probe: Instances to check the default signature with, or `{signature name: instances}`. By default they are
            synthetic.
        tolerance: How far the export's answers may be from the model's, as in `verify`. `None` leaves that
            comparison out, and lets dropout and batch statistics stay on.
        allow_batch_dependence: Says that an instance's answer is meant to depend on the other instances in its batch,
            or on earlier calls.
        warmup: Writes the probes as TF Serving's warm-up requests.
        assets_extra: `{name in assets.extra: file to copy}`.

    Returns:
        The new folder, which is `export_dir_base` and a version number.

    Raises:
        ExportError: The export would not serve correctly. No version folder appears.

    Examples:
        >>> import keras
        >>> model = keras.Sequential([keras.Input((2,), name="size"), keras.layers.Dense(2, activation="softmax")])
        >>> folder = ee.export_model(model, "export", outputs=ee.label_scores(["cat", "dog"]))
        >>> ee.local_predict(folder, [{"size": [0, 0]}])
        {'predictions': [{'cat': 0.5, 'dog': 0.5}]}
    """
    options = ModelOptions.among(locals())
    if replaces is None:
        plan = _plan(open_model(model, options), serving_input_fn, outputs, classify, regress)
    elif serving_input_fn is None and outputs is None and not classify and not regress:
        replacement = Replacement(model, replaces, options)
        plan, assets_extra = replacement.plan(probe), {**replacement.saved.extra_assets(), **(assets_extra or {})}
    else:
        raise ConfigError(
            "With replaces=, the old export gives the whole interface. Leave out serving_input_fn, outputs, classify "
            "and regress."
        )
    return plan.export(
        export_dir_base,
        probe=probe,
        tolerance=tolerance,
        allow_batch_dependence=allow_batch_dependence,
        warmup=warmup,
        assets_extra=assets_extra,
    )


def _plan(
    adapter: ModelAdapter,
    serving_input_fn: InputFn | Mapping[str, InputFn] | None,
    outputs: Outputs | None,
    classify: bool | Iterable[str] | Outputs,
    regress: bool | Outputs,
) -> ExportPlan:
    named = serving_input_fn if isinstance(serving_input_fn, Mapping) else {DEFAULT_SIGNATURE: serving_input_fn}
    if not named or not all(isinstance(key, str) and key for key in named):
        raise ConfigError(f"A mapping of serving_input_fns needs signature names as keys, got {list(named)}.")
    plan = ExportPlan()
    for key, input_fn in named.items():
        plan.add(key, adapter.with_batch_axis() if input_fn is None else adapter, input_fn, outputs)
    plan.add_methods(adapter, classify=classify, regress=regress)
    return plan

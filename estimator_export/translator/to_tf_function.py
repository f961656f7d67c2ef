"""`to_tf_function`: a `serving_input_fn`, a model and its outputs as one `tf.function`."""

from collections.abc import Callable, Mapping
from typing import Any

from estimator_export._base.models.base import Outputs
from estimator_export._base.models.opening import open_model, require_eager
from estimator_export.errors import ConfigError, ExportError
from estimator_export.translator import preprocessing, tracking
from estimator_export.translator.endpoint import Endpoint, saved_names
from estimator_export.translator.preprocessing import Preprocessor


def to_tf_function(
    serving_input_fn: Callable[[], object], model: object = None, *, outputs: Outputs | None = None
) -> Any:
    """Makes a `tf.function` that takes a request's tensors by name and can be saved as a signature.

    Lookup tables and their vocabularies become part of the function. The function's `state` is a `tf.Module` with all
    else that it uses, ready to save: `tf.saved_model.save(function.state, folder, function)`. Its `alternatives` has a
    function for each of the receiver's alternatives.

    Args:
        serving_input_fn: Any `serving_input_fn`, a hand-written one included.
        model: Anything that `export_model` takes. Without one, the function returns the features.
        outputs: A function from the predictions to a dict of tensors.

    Returns:
        The `tf.function`.

    Raises:
        ExportError: The receiver has something that a TensorFlow 2 signature cannot express.

    Examples:
        >>> serving_input_fn = ee.build_serving_input_fn({"km": ee.Tensor()})
        >>> function = ee.to_tf_function(serving_input_fn, lambda km: {"fare": 2 * km})
        >>> function(km=tf.constant([1.5]))["fare"].numpy().tolist()
        [3.0]
    """
    require_eager()
    if isinstance(serving_input_fn, Mapping):
        raise ConfigError("to_tf_function makes one function from one serving_input_fn. Call it for each of them.")
    adapter = None if model is None else open_model(model)
    main, alternatives = preprocessing.translate(serving_input_fn, embed_tables=True)

    def translated(preprocessor: Preprocessor) -> Any:
        # A call tells names apart that differ only in case, though saving cannot.
        saved = saved_names(preprocessor.specs, ignore_case=False)
        if changed := [name for name in saved if name != saved[name]]:
            raise ExportError(
                f"tf.saved_model.save cannot name an input {changed[0]!r}: it takes ASCII letters, digits and _./-, "
                "no Python keyword, and no two names that differ only in punctuation. Rename the input, or use "
                "export_model, which keeps any name."
            )
        endpoint = Endpoint(preprocessor, adapter, outputs)
        state = endpoint.state()
        function = endpoint.function(saved)
        function.state = tracking.holder([*state, *tracking.captured_state([function.get_concrete_function()])])
        return function

    function = translated(main)
    function.alternatives = {name: translated(preprocessor) for name, preprocessor in alternatives.items()}
    if model is None and outputs is None:
        function.made_from = serving_input_fn
    return function

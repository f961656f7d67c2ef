"""Models that are Python objects: a `tf.Module`, a `tf.function`, a loaded SavedModel or any callable."""

import contextlib
import inspect
import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import tensorflow as tf

from estimator_export._base.models.base import ModelAdapter
from estimator_export._base.models.binding import bind
from estimator_export._base.models.kinds import is_estimator
from estimator_export._base.tensor_types import Tensors
from estimator_export._base.tf_private import argument_names
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, show_names
from estimator_export.errors import ConfigError, ConfigTypeError, Error, ExportError

MODE_ARGUMENTS = ("training", "is_training")
_Parameter = inspect.Parameter
_Function = tf.types.experimental.GenericFunction
_ConcreteFunction = tf.types.experimental.ConcreteFunction


class CallableAdapter(ModelAdapter):
    """Binds features to a callable's input signature or, failing that, to its parameters.

    Args:
        model: The object to call.
        described_by: The function whose parameters the call has, if that is not the object itself.
    """

    _takes_any_keyword = True

    def __init__(self, model: object, described_by: Any = None) -> None:
        self.model = model
        self._target = _entry_point(model)
        self._traced = self._target if isinstance(self._target, _ConcreteFunction) else tf.function(self._target)
        self._parameters = parameters(described_by or self._target)
        self._mode = {name: False for name in MODE_ARGUMENTS if self._parameters.pop(name, None)}
        self._declared = declared_arguments(self._target)
        if self._declared is not None:
            self.inputs = {name: spec for name, spec in named_specs(self._declared).items() if name not in self._mode}

    def __call__(self, features: Tensors) -> Any:
        with _no_new_weights():
            return self._call(features)

    def _call(self, features: Tensors) -> Any:
        if self.inputs is not None:
            return self._call_declared(features)
        named = self._bindable(features)
        kinds = [parameter.kind for parameter in self._parameters.values()]
        if _Parameter.VAR_KEYWORD in kinds and isinstance(features, Mapping):
            has_positional = min(kinds) < _Parameter.KEYWORD_ONLY
            if not has_positional or (self._takes_any_keyword and named and features.keys() >= named.keys()):
                return self._run(**features)
        optional = [name for name, parameter in named.items() if parameter.default is not _Parameter.empty]
        if len(named) - len(optional) > 1 or (isinstance(features, Mapping) and features.keys() & named.keys()):
            return self._run(**bind(features, dict.fromkeys(named), optional=optional))
        if not isinstance(features, Mapping):
            return self._run(features)
        # One parameter, whose name says nothing: it takes the dict, as a model_fn does, or else the only tensor.
        try:
            return self._run(dict(features))
        except Exception as as_dict:
            if len(features) != 1:
                raise
            try:
                return self._run(*features.values())
            except Exception as as_tensor:
                raise as_tensor from as_dict

    def input_names(self, features: Collection[str]) -> list[set[str]]:
        if self._declared is None:
            named = self._bindable({})
            is_by_name = named.keys() & set(features) and named.keys() == self._parameters.keys()
            return [{name} for name in named] if is_by_name else []
        aliases = {getattr(spec, "name", None): name for name, spec in self._declared.items()}
        return [{name, aliases.get(name, name)} for name in self.inputs or ()]

    def state(self) -> list[Any]:
        initializer = getattr(self.model, "initializer", None)  # Of a TensorFlow 1 model from tf.saved_model.load.
        return [initializer] if initializer is not None and hasattr(self.model, "signatures") else []

    def _bindable(self, features: Tensors) -> dict[str, inspect.Parameter]:
        """The parameters that some features may be bound to by name."""
        variadic = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)
        return {name: parameter for name, parameter in self._parameters.items() if parameter.kind not in variadic}

    def _call_declared(self, features: Any) -> Any:
        assert self.inputs is not None
        assert self._declared is not None
        optional = [name for name, parameter in self._parameters.items() if parameter.default is not _Parameter.empty]
        aliases = {spec.name: name for name, spec in self._declared.items() if getattr(spec, "name", None)}
        bound = bind(features, self.inputs, aliases=aliases, optional=() if self._is_concrete else optional)
        arguments = packed(self._declared, bound | dict.fromkeys(self._mode, False))
        if self._is_concrete:
            return self._run(**arguments)
        return self._run(**{name: value for name, value in arguments.items() if name not in self._mode})

    @property
    def _is_concrete(self) -> bool:
        return isinstance(self._target, _ConcreteFunction)

    def _run(self, /, *args: object, **kwargs: object) -> Any:
        function = self._target if tf.executing_eagerly() else self._traced
        return call_model(function, *args, **{**kwargs, **self._mode})


@contextlib.contextmanager
def _no_new_weights() -> Iterator[None]:
    """Refuses a model that makes weights as it is called, since nothing has trained those."""
    made = []

    def record(create: Callable[..., tf.Variable], **options: object) -> tf.Variable:
        variable = create(**options)
        if variable.dtype.is_floating and (variable.trainable or variable.shape.rank):  # Not a seed or a metric.
            made.append(variable.name.removesuffix(":0"))
        return variable

    with contextlib.ExitStack() as stack:
        stack.enter_context(tf.variable_creator_scope(record))
        if not tf.executing_eagerly():
            with tf.init_scope():  # Where Keras builds its layers.
                stack.enter_context(tf.variable_creator_scope(record))
        yield
    if made:
        raise ExportError(
            f"The model was never built: it makes {show_names(list(dict.fromkeys(made)))} only now, with untrained "
            "values. Call it once on a batch, then train it or load its weights, and then export it."
        )


def call_model(function: Callable[..., object], /, *args: object, **kwargs: object) -> Any:
    """Calls the user's code, and says what it was given if it fails."""
    try:
        return function(*args, **kwargs)
    except (Error, tf.errors.OpError):
        raise
    except Exception as error:
        given = tf.nest.map_structure(_shown, [*args, *([kwargs] if kwargs.keys() - set(MODE_ARGUMENTS) else [])])
        raise ExportError(
            f"The model fails on {', '.join(map(str, given))}. {type(error).__name__}: {error}"
        ) from error


def parameters(function: Any) -> dict[str, inspect.Parameter]:
    """A callable's parameters by name, or none if Python cannot tell."""
    try:
        return dict(inspect.signature(getattr(function, "python_function", function)).parameters)
    except (TypeError, ValueError):
        return {}


def declared_arguments(function: object) -> dict[str, Any] | None:
    """The specs of a traced function's arguments, by parameter, if they are fixed."""
    if isinstance(function, _Function):
        if function.input_signature is None:
            return None
        return dict(zip(function.function_spec.arg_names, function.input_signature, strict=False))
    if not isinstance(function, _ConcreteFunction):
        return None
    if function.structured_input_signature is None:  # Older TensorFlow, on a model from TensorFlow 1.
        specs = (tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in function.inputs)
        return dict(zip(argument_names(function), specs, strict=False))
    args, kwargs = function.structured_input_signature
    declared = dict(zip(function.function_type.parameters, args, strict=False)) | kwargs
    return {name: spec for name, spec in declared.items() if isinstance(tf.nest.flatten([spec, 0])[0], tf.TypeSpec)}


def named_specs(declared: dict[str, Any]) -> dict[str, Any]:
    """The specs in a function's arguments, in `tf.nest`'s order, each under a name that no other has."""
    leaves = _named_leaves(declared)
    short = [name for name, _ in leaves]
    names = [(short.count(name) > 1 and getattr(spec, "name", None)) or name for name, spec in leaves]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ConfigError(
            f"Two of the function's inputs have one name, {repeated[0]!r}, so one tensor would feed both. "
            "Give each TensorSpec a name of its own."
        )
    return {name: spec for name, (_, spec) in zip(names, leaves, strict=True)}


def _named_leaves(declared: Any, *path: str) -> list[tuple[str, Any]]:
    """Each spec in nested arguments, in `tf.nest`'s order, under its own name or else the nearest key's."""
    if isinstance(declared, Mapping):
        return [leaf for key in sorted(declared) for leaf in _named_leaves(declared[key], *path, key)]
    if isinstance(declared, list | tuple):
        keys = getattr(declared, "_fields", None) or map(str, range(len(declared)))
        return [leaf for key, item in zip(keys, declared, strict=True) for leaf in _named_leaves(item, *path, key)]
    name = getattr(declared, "name", None)
    traced = re.sub(r"\W", "_", "_".join(path).lower())  # What tracing calls a spec that the user did not name.
    if name and name not in (traced, f"tensor_{traced}"):
        return [(name, declared)]
    return [("_".join(path[-2:]) if path[-1].isdigit() else path[-1], declared)]


def packed(declared: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments for which `values` has every leaf, each in its declared structure."""
    ordered = iter(named_specs(declared))
    names = {key: list(itertools.islice(ordered, len(_named_leaves(declared[key], key)))) for key in sorted(declared)}
    return {
        argument: tf.nest.pack_sequence_as(declared[argument], [values[name] for name in leaves])
        for argument, leaves in names.items()
        if all(name in values for name in leaves)
    }


def _entry_point(model: object) -> Any:
    if isinstance(model, _Function | _ConcreteFunction):
        return model
    signatures = getattr(model, "signatures", None)
    if isinstance(signatures, Mapping) and DEFAULT_SIGNATURE in signatures:
        return signatures[DEFAULT_SIGNATURE]
    if isinstance(model, type):
        raise ConfigTypeError(f"The model must be an object, got the class {model.__name__}. Call it to make one.")
    if callable(model):
        return model.__call__ if isinstance(model.__call__, _Function) else model
    members = {name: inspect.getattr_static(model, name, None) for name in dir(model)}
    functions = [name for name, member in members.items() if isinstance(member, _Function | _ConcreteFunction)]
    if len(functions) == 1:
        return getattr(model, functions[0])
    if is_estimator(model):
        fix = "An Estimator exports itself: estimator.export_saved_model(export_dir_base, serving_input_fn)."
    elif functions:
        fix = f"Pass one of its functions: {show_names(functions)}."
    else:
        fix = "Pass a Keras model, a tf.Module with __call__, a function or a path."
    raise ConfigTypeError(f"The model, a {type(model).__name__}, cannot be called. {fix}")


def _shown(value: tf.Tensor) -> Any:
    return f"{value.dtype.name} {value.shape}" if tf.is_tensor(value) else value

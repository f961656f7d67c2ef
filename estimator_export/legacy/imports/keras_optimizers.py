"""The optimizers of Keras 2.2 and of 1.15's `tensorflow.python.keras`, which differ from `tf.keras`'s."""

import functools
from types import ModuleType

from estimator_export._base import keras_private

# For each class, its positional arguments and those of its defaults that differ.
_OLD_FORMS = {
    "Adadelta": ("learning_rate rho epsilon decay", {"learning_rate": 1.0}),
    "Adagrad": ("learning_rate epsilon decay", {"learning_rate": 0.01, "initial_accumulator_value": 0.0}),
    "Adam": ("learning_rate beta_1 beta_2 epsilon decay amsgrad", {}),
    "Adamax": ("learning_rate beta_1 beta_2 epsilon decay", {"learning_rate": 0.002}),
    "Nadam": ("learning_rate beta_1 beta_2 epsilon schedule_decay", {"learning_rate": 0.002}),
    "RMSprop": ("learning_rate rho epsilon decay", {}),
    "SGD": ("learning_rate momentum decay nesterov", {}),
}


def module(keras: ModuleType) -> ModuleType:
    """A copy of `keras.optimizers` with the old forms of its classes."""
    old = ModuleType(keras.optimizers.__name__)
    vars(old).update({name: getattr(keras.optimizers, name) for name in dir(keras.optimizers) if name[0] != "_"})
    vars(old).update({name: _old_form(getattr(keras.optimizers.legacy, name)) for name in _OLD_FORMS})
    # It follows `give_names_old_defaults`.
    vars(old)["get"] = lambda identifier: keras_private.internal_module(keras, ["optimizers"]).get(identifier)
    return old


@functools.cache
def give_names_old_defaults(keras: ModuleType) -> None:
    """From now on, `compile("adadelta")` means what it did in Keras 2.2. In 1.15, a name meant `tf.keras`'s class."""
    inner = keras_private.internal_module(keras, ["optimizers"])
    get, names = inner.get, {name.lower(): name for name in _OLD_FORMS}

    @functools.wraps(get)
    def old_get(identifier: object, **options: object) -> object:
        if isinstance(identifier, str) and identifier.lower() in names:
            return _old_form(getattr(keras.optimizers, names[identifier.lower()]))()
        return get(identifier, **options)

    vars(inner)["get"] = old_get


@functools.cache
def _old_form(base: type) -> type:
    order, defaults = _OLD_FORMS[base.__name__]
    names = order.split()

    def __init__(self: object, *args: object, **kwargs: object) -> None:
        if len(args) > len(names):
            raise TypeError(f"{base.__name__}() takes {names} by position, got {len(args)} arguments.")
        given = dict(zip(names, args, strict=False))
        unset = {name: value for name, value in defaults.items() if name not in {*given, *kwargs}}
        base.__init__(self, **unset, **given, **kwargs)  # type: ignore[misc]

    # A saved model names the class by its module, and must load without this package.
    return type(base.__name__, (base,), {"__init__": __init__, "__module__": base.__module__})

"""One signature of a TensorFlow 2 export, as a `tf.function`."""

import dataclasses
import inspect
import keyword
import re
from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

from estimator_export._base.graph.building.tensors import with_passthrough
from estimator_export._base.models.base import ModelAdapter, Outputs
from estimator_export._base.tensor_types import Feature
from estimator_export.inputs.receivers import BARE_FEATURE
from estimator_export.outputs import apply_outputs
from estimator_export.translator.preprocessing import Preprocessor

PREDICT = tf.saved_model.PREDICT_METHOD_NAME

_USUAL_KEYS = ("key", "keys", "instance_key")
_NODE_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_./-]*")


@dataclasses.dataclass(frozen=True)
class Endpoint:
    """One signature: a preprocessor, a model, and what is made of its predictions."""

    preprocessor: Preprocessor
    adapter: ModelAdapter | None
    outputs: Outputs | None = None
    method: str = PREDICT

    def __call__(self, tensors: dict[str, tf.Tensor]) -> dict[str, Feature]:
        return self.answer(*self.preprocessor.receive(tensors))

    def answer(self, features: Any, passthrough: dict[str, tf.Tensor]) -> dict[str, Feature]:
        """The reply, from what the preprocessor made of a request."""
        if self.adapter is not None:
            inputs = self.adapter.input_names(self.preprocessor.features)
            keys = self._keys(inputs)
            given = {name: one for name, one in features.items() if name not in keys} if keys and inputs else features
            results = self.adapter.predict(given, self.outputs)
            passthrough = {name: features[name] for name in keys if name not in results} | passthrough
        elif self.outputs is not None:
            results = apply_outputs(self.outputs, features)
        elif isinstance(features, Mapping):
            results = dict(features)
        elif passthrough:
            results = {BARE_FEATURE: features}
        else:
            return features
        return with_passthrough(results, passthrough if self.method == PREDICT else {}, "the model")

    def _keys(self, inputs: list[set[str]]) -> list[str]:
        """The features that go to the reply, since they look like keys and the model has no input for them."""
        features, likely = self.preprocessor.features, self.preprocessor.likely_keys
        if not inputs:  # The model takes the whole dict, so only the name can tell.
            return [name for name in likely if name in _USUAL_KEYS and len(features) > 1]
        keys = [name for name in likely if not any(name in names for names in inputs)]
        others = [name for name in features if name not in keys]
        if len(others) < len(inputs):  # One of them may be the feature for an input that has another name.
            keys = [name for name in keys if name in _USUAL_KEYS]
        return keys if len(features) - len(keys) >= len(inputs) else []

    def state(self) -> list[object]:
        return [*self.preprocessor.state, *(self.adapter.state() if self.adapter else ())]

    def function(self, saved: Mapping[str, str]) -> Any:
        """A `tf.function` whose inputs are named as `saved_names` gave, the required ones first."""
        specs, defaults = self.preprocessor.specs, self.preprocessor.defaults
        names = sorted(specs, key=lambda name: name in defaults)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = []
        for name in names:
            default = tf.constant(defaults[name], specs[name].dtype) if name in defaults else inspect.Parameter.empty
            parameters.append(inspect.Parameter(_parameter_name(saved[name]), kind, default=default))
        signature = inspect.Signature(parameters)

        def serve(*args: object, **kwargs: object) -> dict[str, Feature]:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            return self(dict(zip(names, bound.arguments.values(), strict=True)))

        serve.__signature__ = signature  # type: ignore[attr-defined]
        input_signature = [tf.TensorSpec(specs[name].shape, specs[name].dtype, saved[name]) for name in names]
        return tf.function(serve, input_signature=input_signature, autograph=False)


def saved_names(names: Iterable[str], *, ignore_case: bool = True) -> dict[str, str]:
    """For each input, a name that `tf.saved_model.save` accepts: its own where possible."""

    def identity(name: str) -> str:
        return _parameter_name(name).lower() if ignore_case else _parameter_name(name)

    saved: dict[str, str] = {}
    taken = {"self"}
    for name in sorted(names, key=lambda name: not name.isidentifier()):
        choice = name if _NODE_NAME.fullmatch(name) else _parameter_name(re.sub(r"[^A-Za-z0-9]", "_", name) or "input")
        while identity(choice) in taken or keyword.iskeyword(choice):
            choice += "_"
        saved[name] = choice
        taken.add(identity(choice))
    return saved


def _parameter_name(name: str) -> str:
    """What `tf.function` turns a keyword argument's name into, so that `function(**{"image/encoded": x})` works."""
    name = re.sub(r"\W", "_", name)
    return name if name[0].isalpha() else f"arg_{name}"

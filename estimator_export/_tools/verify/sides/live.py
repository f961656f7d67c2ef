"""Models in this process: Keras, `tf.Module`, callables and Estimators."""

import contextlib
import functools
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base.models.base import ModelAdapter, Outputs
from estimator_export._base.models.keras_models import library_of
from estimator_export._base.runtime import faults
from estimator_export._base.runtime.engines.base import EngineError
from estimator_export._base.tensor_types import Tensors
from estimator_export._base.wire import dtypes
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, Signature, TensorInfo, show_names
from estimator_export._tools.estimator_models import checkpoint_of, named_predictions, receiver_like
from estimator_export._tools.verify.sides.base import Side, Weights
from estimator_export._tools.verify.sides.checkpoints import Checkpoint
from estimator_export.errors import ConfigError, RequestError, first_line
from estimator_export.estimator._graphs import serving_spec
from estimator_export.export.signatures import build_signatures
from estimator_export.inputs.calling import call_serving_input_fn
from estimator_export.translator import preprocessing
from estimator_export.translator.endpoint import Endpoint

v1 = tf.compat.v1

InputFn = Callable[[], Any]


class Live(Side):
    """Anything that `export_model` takes, called eagerly and in inference mode."""

    def __init__(self, name: str, adapter: ModelAdapter, input_fn: InputFn | None, outputs: Outputs | None) -> None:
        self.name, self._adapter, self._outputs = name, _Lenient(adapter), outputs
        self.decodes = input_fn is not None
        if input_fn is None:
            self._preprocessor = preprocessing.Preprocessor(adapter.inputs or {})
        else:
            self._preprocessor = preprocessing.translate(input_fn)[0]
        if sparse := [name for name, spec in self._preprocessor.specs.items() if not isinstance(spec, tf.TensorSpec)]:
            raise ConfigError(f"{name} takes {show_names(sparse)} as no dense tensor, so give its serving_input_fn.")
        inputs = {
            name: _info(spec, name in self._preprocessor.defaults) for name, spec in self._preprocessor.specs.items()
        }
        self.signature = Signature(name, inputs, {})
        self._before: list[tuple[tf.Variable, np.ndarray]] | None = None

    def identity(self) -> str:
        kind = type(self._adapter.model)
        library = library_of(self._adapter.model)
        words = f"{library.__name__} {kind.__name__}" if library else kind.__name__
        return f"{words} in this process{', behind the serving_input_fn' if self.decodes else ''}"

    def run(self, feeds: Feeds) -> Feeds:
        return self._run(feeds, None)

    def run_with_pixels(self, feeds: Feeds, pixels: np.ndarray) -> Feeds:
        return self._run(feeds, pixels)

    def _run(self, feeds: Feeds, pixels: np.ndarray | None) -> Feeds:
        given = self._preprocessor.defaults | feeds
        with _our_errors(self.signature, feeds):
            features, keys = self._preprocessor.receive({name: _tensor(array) for name, array in given.items()})
            if pixels is not None:
                image = _image_feature(features)
                replaced = tf.cast(_shaped(pixels, image), image.dtype)
                features = tf.nest.map_structure(lambda feature: replaced if feature is image else feature, features)
            if self._before is None:
                self._before = [(variable, np.array(variable.numpy())) for variable in self._variables(features)]
            results = Endpoint(self._preprocessor, self._adapter, self._outputs).answer(features, keys)
        return {name: np.asarray(tensor.numpy(), tensor.dtype.as_numpy_dtype) for name, tensor in results.items()}

    def _variables(self, features: Tensors) -> list[tf.Tensor | tf.Variable]:
        model = self._adapter.model
        if library_of(model):
            return list(model.variables) if model.built else []
        try:  # Only a trace shows what a closure or an untracked attribute holds.
            return list(tf.function(lambda: self._adapter(features), autograph=False).get_concrete_function().variables)
        except Exception:  # It may use NumPy, which is no fault here.
            return list(getattr(model, "variables", ()))

    def weights(self) -> Weights | None:
        weights: Weights = {}
        for variable, value in self._before or ():
            name = getattr(variable, "path", None) or variable.name.removesuffix(":0")
            weights[f"{name} ({len(weights)})" if name in weights else name] = value
        return weights or None

    def is_generated_name(self, name: str) -> bool:
        kinds = {type(layer).__name__.lower() for layer in getattr(self._adapter.model, "layers", ())}
        return super().is_generated_name(name) or re.sub(r"(_\d+)*$|_", "", name) in kinds

    def restore(self) -> None:
        for variable, value in self._before or ():
            if not np.array_equal(variable.numpy(), value):
                variable.assign(value)


class _Lenient(ModelAdapter):
    """An adapter that may answer with NumPy arrays, as `model.predict` does, or with a list."""

    def __init__(self, adapter: ModelAdapter) -> None:
        self._adapter, self.model = adapter, adapter.model

    def __call__(self, features: Tensors) -> Tensors:
        return tf.nest.map_structure(
            lambda value: tf.constant(value) if isinstance(value, np.ndarray) else value, self._adapter(features)
        )

    def input_names(self, features: Collection[str]) -> list[set[str]]:
        return self._adapter.input_names(features)

    def named(self, predictions: Tensors) -> Tensors:
        named = self._adapter.named(predictions)
        if type(named) in (list, tuple) and all(map(tf.is_tensor, named)):
            return {f"output_{index}": tensor for index, tensor in enumerate(named)}
        return named


class Trained(Checkpoint):
    """An Estimator, whose `model_fn` is built for prediction on its latest checkpoint."""

    answers = wants_keys = True

    def __init__(self, name: str, estimator: Any, input_fn: InputFn | None, key: str | None) -> None:
        super().__init__(name, estimator.model_dir, checkpoint_of(estimator, None))
        self._estimator, self._key = estimator, key or DEFAULT_SIGNATURE
        self._session: Any = None
        self.decodes = input_fn is not None
        if input_fn is not None:
            self._build(input_fn)

    def identity(self) -> str:
        return f"{type(self._estimator).__name__} in this process, checkpoint {self.checkpoint}"

    def run(self, feeds: Feeds) -> Feeds:
        if self._session is None:
            self._build(functools.partial(receiver_like, feeds))
        return self._run(feeds, {})

    def run_with_pixels(self, feeds: Feeds, pixels: np.ndarray) -> Feeds:
        image = _image_feature(self._receiver.features)
        return self._run(feeds, {image: _shaped(pixels, image)})

    def _run(self, feeds: Feeds, inner: dict[tf.Tensor, np.ndarray]) -> Feeds:
        fed = {self._receiver.receiver_tensors[name]: array for name, array in feeds.items()} | inner
        with _our_errors(self.signature, feeds):
            results = self._session.run(self._fetches, fed)
        return {
            name: np.asarray(value, object if isinstance(value, bytes) else None) for name, value in results.items()
        }

    def _build(self, input_fn: InputFn) -> None:
        with tf.Graph().as_default():
            receiver, spec = serving_spec(self._estimator, lambda: call_serving_input_fn(input_fn))
            self._receiver = receiver
            if self._key not in spec.export_outputs:
                raise ConfigError(f"{self.name} has no signature {self._key!r}: {show_names(spec.export_outputs)}.")
            built = build_signatures(receiver, {self._key: spec.export_outputs[self._key]}, serving=False)
            outputs = built[self._key].outputs if self._key in built else {}
            # What `Estimator.predict` gives is the truth, wherever the signature has an output of the same name.
            predictions = named_predictions(spec)
            is_predict = not outputs or built[self._key].method_name.endswith("/predict")
            self._fetches = {
                name: predictions[name] if is_predict and name in predictions else info.name
                for name, info in outputs.items()
            } or dict(predictions)
            creator = v1.train.ChiefSessionCreator(spec.scaffold, checkpoint_filename_with_path=self.checkpoint)
            self._session = creator.create_session()
        if self.decodes:
            tensors = receiver.receiver_tensors
            inputs = {name: _info(tensor, tensor.op.type != "Placeholder") for name, tensor in tensors.items()}
            self.signature = Signature(self.name, inputs, {})

    def restore(self) -> None:
        if self._session is not None:
            self._session.close()


def _info(spec: tf.Tensor | tf.TensorSpec, optional: bool) -> TensorInfo:
    shape = None if spec.shape.rank is None else tuple(spec.shape.as_list())
    return TensorInfo("live", spec.dtype.name, shape, optional)


def _tensor(array: np.ndarray) -> tf.Tensor:
    return tf.constant(array, dtypes.from_array(array))


def _image_feature(features: Tensors) -> tf.Tensor:
    dense = [feature for feature in tf.nest.flatten(features) if isinstance(feature, tf.Tensor)]
    images = [feature for feature in dense if len(dense) == 1 or (feature.shape.rank or 0) > 2]
    if len(images) != 1:
        raise ConfigError(f"A loader stands for one image, but the serving_input_fn makes {len(images)}.")
    return images[0]


def _shaped(pixels: np.ndarray, feature: tf.Tensor) -> np.ndarray:
    """Gray pixels with the channel axis that the feature has."""
    return pixels[..., np.newaxis] if pixels.ndim == 3 and feature.shape.rank == 4 else pixels


@contextlib.contextmanager
def _our_errors(signature: Signature, feeds: Feeds) -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        raise faults.on_run(EngineError(error.error_code, error.message), signature, feeds) from error
    except ValueError as error:
        if type(error) is not ValueError:
            raise
        raise RequestError(first_line(error)) from error  # A session refuses a shape.

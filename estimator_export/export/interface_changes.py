"""Changes to a finished model's interface, described as data: what `estimator-export export` does."""

import dataclasses
import logging
import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import tensorflow as tf

from estimator_export._base.models.base import ModelAdapter, Outputs
from estimator_export._base.models.saved_models import SavedModelAdapter
from estimator_export._base.tensor_types import Tensors
from estimator_export._base.wire.signature import DEFAULT_SIGNATURE, show_names
from estimator_export.errors import ConfigError, Error, ExportError
from estimator_export.export import classify_regress, per_instance
from estimator_export.export.plan import ExportPlan, direct_preprocessor
from estimator_export.inputs.base import check_field
from estimator_export.inputs.builder import build_serving_input_fn
from estimator_export.inputs.example import build_example_serving_input_fn
from estimator_export.inputs.image.description import Image
from estimator_export.inputs.tensor import Tensor
from estimator_export.outputs import named_outputs
from estimator_export.translator import preprocessing
from estimator_export.translator.endpoint import PREDICT, Endpoint
from estimator_export.translator.preprocessing import Preprocessor

_log = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True, kw_only=True)
class InterfaceChanges:
    """What to change. Each attribute is the flag of the same name.

    Attributes:
        image: The options of the `Image` that replaces an input, as far as they are given, or `None` for no image.
        labelled: An `outputs` function that puts `labels` to the scores.
    """

    image: Mapping[str, Any] | None = None
    image_input: str | None = None
    transpose: bool = False
    example: bool = False
    keys: Sequence[str] = ()
    rename_inputs: Mapping[str, str] = dataclasses.field(default_factory=dict)
    outputs: Sequence[str] = ()
    labels: Sequence[str] | None = None
    labelled: Outputs | None = None
    rename_outputs: Mapping[str, str] = dataclasses.field(default_factory=dict)
    classify: bool = False
    regress: bool = False
    drop_signatures: Sequence[str] = ()

    def plan(self, adapter: ModelAdapter) -> ExportPlan:
        """A changed default signature and, from a SavedModel, the other signatures as they are."""
        adapter = adapter.with_batch_axis()
        own = direct_preprocessor(adapter)
        fields = _renamed(own.specs, self.rename_inputs, "--rename-input", "input")
        images = {} if self.image is None else self._images(adapter, own, fields)
        fields |= {name: image.field for name, image in images.items()}
        names = [*fields.values(), *self.keys]
        for name in names:
            check_field(name, "An input's name")
        _refuse_repeats(names, "inputs")
        original = adapter
        for name, image in images.items():
            if per_instance.is_needed(own.specs[name], image):
                adapter = per_instance.PerInstanceAdapter(adapter, name, image)
                own, images = _with_files(own, name), {}
        plan = ExportPlan()
        if self.example:
            plan.add(DEFAULT_SIGNATURE, adapter, _examples(own, fields, images, self.keys), self._outputs(adapter))
        else:
            unchanged = (
                dataclasses.replace(self, classify=False, regress=False, drop_signatures=()) == InterfaceChanges()
            )
            method = _method(adapter) if unchanged else PREDICT
            preprocessor = _changed(own, fields, images, self.keys)
            plan.put(DEFAULT_SIGNATURE, Endpoint(preprocessor, adapter, self._outputs(adapter), method))
        if self.classify or self.regress:
            labelled = classify_regress.classification(self.labels or True)
            plan.add_methods(
                adapter,
                classify=self.classify and (lambda predictions: labelled(self._kept(adapter, predictions))),
                regress=self.regress and (lambda predictions: self._kept(adapter, predictions)),
                examples=None
                if self.example or classify_regress.takes_examples(own)
                else _examples(own, fields, images, ()),
            )
        _keep_other_signatures(plan, original, self.drop_signatures)
        return plan

    def _outputs(self, adapter: ModelAdapter) -> Outputs:
        def outputs(predictions: Tensors) -> dict[str, tf.Tensor]:
            results = self._kept(adapter, predictions)
            if self.labelled:
                if len(results) > 1:
                    raise ConfigError(f"Labels go with one output. Choose it with --output: {show_names(results)}.")
                results = self.labelled(results)
            names = _renamed(results, self.rename_outputs, "--rename-output", "output")
            _refuse_repeats(list(names.values()), "outputs")
            return {names[name]: tensor for name, tensor in results.items()}

        return outputs

    def _kept(self, adapter: ModelAdapter, predictions: Tensors) -> dict[str, tf.Tensor]:
        results = named_outputs(adapter.named(predictions), "The model")
        _refuse_unknown(self.outputs, results, "--output", "output")
        return {name: results[name] for name in self.outputs or results}

    def _images(self, adapter: ModelAdapter, own: Preprocessor, fields: Mapping[str, str]) -> dict[str, Image]:
        name = self.image_input or _image_input(own.specs)
        _refuse_unknown([name], own.specs, "--image-input", "input")
        spec, options = own.specs[name], dict(self.image or {})
        if name in self.rename_inputs:
            options.setdefault("field", fields[name])
        if "scale" not in options and (spec.dtype.is_integer or adapter.rescales_pixels(name)):
            options["scale"] = "0..255"
        image = _fitted_image(name, spec, options, self.transpose)
        if "scale" not in options:
            raise ConfigError(
                f"Nothing in the model shows the range of the pixels that input {name!r} was trained on. Give --scale: "
                "0..1, 0..255, -1..1, caffe or torch."
            )
        shown = {"size": image.size, "channels": image.channels, "scale": image.scale, "like": image.like} | options
        _log.info(
            "Input %r comes from Image(%s).", name, ", ".join(f"{option}={value!r}" for option, value in shown.items())
        )
        return {name: image}


def _image_input(specs: Mapping[str, tf.TensorSpec]) -> str:
    numeric = {name: spec for name, spec in specs.items() if spec.dtype.is_floating or spec.dtype.is_integer}
    for ranks in ((4,), (3,), (2, None)):
        if found := [name for name, spec in numeric.items() if spec.shape.rank in ranks]:
            if len(found) > 1:
                raise ConfigError(f"Several inputs could be the image: {show_names(found)}. Choose with --image-input.")
            return found[0]
    shown = ", ".join(f"{name!r} ({spec.dtype.name} {spec.shape})" for name, spec in specs.items())
    has_text = any(spec.dtype == tf.string for spec in specs.values())
    hint = (
        " If it decodes files itself, leave --image out, or add --features to replace its decoder." if has_text else ""
    )
    raise ConfigError(f"--image needs an input that takes pixels, and the model has only {shown}.{hint}")


def _fitted_image(name: str, spec: tf.TensorSpec, options: dict[str, Any], transpose: bool) -> Image:
    """The `Image` that gives what an input declares: channels last or first, no channel axis, or one flat row."""
    first_axis = 0 if per_instance.is_one_image(spec.shape) else 1
    shape = [None, None, None] if spec.shape.rank is None else spec.shape.as_list()[first_axis:]
    channels_first = len(shape) == 3 and shape[0] in (1, 3) and shape[2] not in (1, 3)
    axes = [*shape[1:], shape[0]] if channels_first else [*shape, 1] if len(shape) == 2 else shape
    sides, channels = (axes[:2], axes[2]) if len(axes) == 3 else ([None, None], None)
    size = options.get("size") or tuple(sides[::-1] if transpose else sides)
    if size == (None, None) and len(axes) == 3:
        size = None
    elif None in size:
        raise ConfigError(f"Input {name!r} has shape {spec.shape}, which does not give the image's size. Add --size.")
    if len(shape) == 1 and shape[0] == math.prod(size or ()):
        channels = 1
    if spec.dtype.is_integer and spec.dtype.max < 255:
        raise ConfigError(
            f"Input {name!r} is {spec.dtype.name}, which cannot hold pixels from 0 to 255. Convert them as training "
            "did, with export_model and Image(then=...)."
        )
    if spec.dtype.is_integer and options["scale"] != "0..255":
        raise ConfigError(f"Input {name!r} is {spec.dtype.name}, so --scale must be 0..255, got {options['scale']}.")

    def then(pixels: tf.Tensor) -> tf.Tensor:
        pixels = tf.transpose(pixels, [1, 0, 2]) if transpose else pixels
        pixels = tf.transpose(pixels, [2, 0, 1]) if channels_first else pixels
        if len(shape) < 3:
            pixels = tf.reshape(pixels, [-1]) if len(shape) == 1 else pixels[..., 0] if image.channels == 1 else pixels
        return tf.saturate_cast(tf.round(pixels), spec.dtype) if spec.dtype.is_integer else pixels

    rearranged = transpose or channels_first or len(shape) < 3 or spec.dtype.is_integer
    image = Image(**{"size": size, "channels": channels or 3, "then": then if rearranged else None, **options})
    return image


def _any_batch_size(own: Preprocessor) -> dict[str, tf.TensorSpec]:
    """The inputs' specs with an open batch axis, for a model that is called row by row. An optional scalar stays."""
    return {
        name: spec
        if spec.shape.rank is None or (spec.shape.rank == 0 and name in own.defaults)
        else tf.TensorSpec([None, *spec.shape[1:]], spec.dtype)
        for name, spec in own.specs.items()
    }


def _with_files(own: Preprocessor, name: str) -> Preprocessor:
    """The preprocessor that hands a `PerInstanceAdapter` its inputs."""
    defaults = {other: value for other, value in own.defaults.items() if other != name}
    return Preprocessor(_any_batch_size(own) | {name: tf.TensorSpec([None], tf.string)}, defaults)


def _changed(
    own: Preprocessor, fields: Mapping[str, str], images: Mapping[str, Image], keys: Sequence[str]
) -> Preprocessor:
    decoders = {name: preprocessing.translate(build_serving_input_fn(image))[0] for name, image in images.items()}
    specs = {fields[name]: spec for name, spec in own.specs.items() if name not in images}
    if images:
        specs |= {fields[name]: spec for name, spec in _any_batch_size(own).items() if name not in images}
    for decoder in decoders.values():
        specs |= decoder.specs
    first = next((spec.shape for spec in specs.values() if spec.shape.rank != 0), tf.TensorShape([]))
    specs |= dict.fromkeys(keys, tf.TensorSpec([None] if first.rank is None else first[:1], tf.string))

    def receive(tensors: dict[str, tf.Tensor]) -> tuple[Any, dict[str, tf.Tensor]]:
        features = {name: tensors[field] for name, field in fields.items()}
        for name, decoder in decoders.items():
            features[name] = decoder.receive({fields[name]: features[name]})[0]
        return features, {key: tensors[key] for key in keys}

    defaults = {fields[name]: value for name, value in own.defaults.items() if name not in images}
    return Preprocessor(specs, defaults, receive, parses_examples=own.parses_examples)


def _examples(own: Preprocessor, fields: Mapping[str, str], images: Mapping[str, Image], keys: Sequence[str]) -> Any:
    if own.parses_examples:
        raise ConfigError("The model already takes tf.Example records, so they cannot be put in front of it again.")
    if unknown := [name for name, spec in own.specs.items() if spec.shape.rank is None and name not in images]:
        raise ConfigError(f"Input {unknown[0]!r} has no declared shape, so it cannot be read from a tf.Example.")
    features = {
        name: images.get(name) or Tensor(spec.shape[1:], spec.dtype, field=fields[name])
        for name, spec in own.specs.items()
    }
    return build_example_serving_input_fn(features, passthrough=keys)


def _keep_other_signatures(plan: ExportPlan, adapter: ModelAdapter, dropped: Collection[str]) -> None:
    signatures = adapter.saved.model.signatures if isinstance(adapter, SavedModelAdapter) else {}
    others = {key: signature for key, signature in signatures.items() if key not in plan.endpoints}
    _refuse_unknown(dropped, others, "--drop-signature", "other signature")
    if not isinstance(adapter, SavedModelAdapter):
        return
    if adapter.signature != signatures[adapter.signature.key]:  # An inner output: the others are the training graph's.
        return
    for key, signature in others.items():
        if key not in dropped:
            try:
                kept = SavedModelAdapter(adapter.saved, signature)
                plan.put(key, Endpoint(direct_preprocessor(kept), kept, None, _method(kept)))
            except Error as error:
                raise ExportError(
                    f"Signature {key!r} cannot be kept. {error} To export without it, pass --drop-signature {key}."
                ) from error


def _method(adapter: ModelAdapter) -> str:
    return (adapter.signature.method if isinstance(adapter, SavedModelAdapter) else None) or PREDICT


def _renamed(names: Collection[str], changes: Mapping[str, str], flag: str, kind: str) -> dict[str, str]:
    _refuse_unknown(changes, names, flag, kind)
    return {name: changes.get(name, name) for name in names}


def _refuse_unknown(wanted: Collection[str], names: Collection[str], flag: str, kind: str) -> None:
    if unknown := [name for name in wanted if name not in names]:
        raise ConfigError(f"{flag}: there is no {kind} {unknown[0]!r}. The {kind}s are {show_names(names)}.")


def _refuse_repeats(names: list[str], kind: str) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ConfigError(f"Two {kind} would be named {repeated!r}. Give one of them another name.")

"""The forms of the ops for pictures and sound, and the code for an `Image`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._tools.convert.script.code import Code, call, form, step
from estimator_export._tools.convert.script.translation import Form, NoFormError, Translation
from estimator_export.inputs.image import color, fit, resample
from estimator_export.inputs.image.description import Image, pipeline_of
from estimator_export.inputs.image.loaders import LOADERS
from estimator_export.inputs.image.pipeline import Pipeline

_METHODS = {"ResizeBilinear": "bilinear", "ResizeNearestNeighbor": "nearest", "ResizeBicubic": "bicubic"}


def image(file: Code, options: Mapping[str, Any], then: str | None = None) -> Code:
    """One file's pixels, as an `Image` with some options gives them. `then` is that of a `Recipe`."""
    steps = pipeline_of(Image(**options))
    loader = LOADERS[steps.like]
    settings: dict[str, Any] = {} if loader.native else {"like_tensorflow": False}
    if steps.exif:
        settings["upright"] = True
    if steps.channels == 1 and loader.gray != color.PILLOW_GRAY:
        settings["gray"] = loader.gray
    pixels = _framed(step(call("decode_image", file, steps.channels, **settings), "picture"), steps)
    center, spread = color.SCALES[steps.scale]
    pixels = _scaled(form("{}.astype('float32')", step(pixels, "pixels"), hint="pixels"), center, spread)
    if steps.bgr:
        pixels = form("{}[..., ::-1]", pixels, hint="pixels")
    pixels = _scaled(pixels, steps.mean or 0, steps.std or 1)
    if not then:
        return pixels
    return form(then.replace("tf.", "np.").replace("image", "{}"), pixels, hint="pixels")


def _scaled(pixels: Code, mean: Any, std: Any) -> Code:
    for template, numbers, neutral in (("{} - {}", mean, 0), ("{} / {}", std, 1)):
        if numbers != neutral:
            value = call("np.float32", np.array(numbers, np.float32)) if np.ndim(numbers) else numbers
            pixels = form(template, pixels, value, hint="pixels")
    return pixels


def _framed(pixels: Code, steps: Pipeline) -> Code:
    """As `Pipeline.resize`."""
    loader = LOADERS[steps.like]
    if steps.shorter_side:
        pixels = _resized(pixels, call("with_shorter_side", pixels, steps.shorter_side, hint="size"), steps)
        rounding: dict[str, Any] = {"rounds": True} if loader.margin is fit.rounded_margin else {}
        return call("center", step(pixels, "resized"), steps.size, **rounding) if steps.size else pixels
    if steps.size is None:
        return pixels
    if steps.fit == "pad":
        rounds = loader.placement is fit.rounded_placement
        place = step(call("placement", pixels, steps.size, rounds=rounds), "place")
        resized = step(_resized(pixels, form("{}[{}]", place, 0), steps), "resized")
        return call("with_margins", resized, steps.size, form("{}[{}]", place, 1))
    return _resized(pixels, steps.size, steps, crops=steps.fit == "crop")


def _resized(pixels: Code, size: object, steps: Pipeline, *, crops: bool = False) -> Code:
    loader, method = LOADERS[steps.like], steps.method
    if loader.resizers in (resample.PILLOW, resample.PILLOW12):
        options: dict[str, Any] = {"width_first": True} if loader.resizers is resample.PILLOW12 else {}
        if crops:
            options["crop"] = "exact" if loader.crop is fit.exact_crop else "whole"
        return call("pillow_resize", pixels, size, method, **options)
    if crops:
        pixels = step(call("crop_to_aspect", pixels, size), "cropped")
    if loader.resizers is resample.OPENCV:
        if method == "area":
            return call("whole_levels", call("opencv_area", pixels, size))
        taps = "bilinear_taps" if method == "bilinear" else f"opencv_{method}_taps"
        return call("whole_levels", call("resample", pixels, size, Code(taps)))
    if loader.resizers is resample.TENSORFLOW1:
        return call(
            "resample", pixels, size, Code(f"{method}_taps"), grid="corners" if steps.align_corners else "start"
        )
    if method in resample.TENSORFLOW1:
        return call("resample", pixels, size, Code(f"{method}_taps"))
    return call("resample", pixels, size, Code("kernel_taps"), kernel=method)


def _decode_image(t: Translation, tensor: tf.Tensor) -> Code:
    op = tensor.op
    if (
        tensor.dtype != tf.uint8
        or op.get_attr("channels") == 2
        or (op.type == "DecodeJpeg" and op.get_attr("ratio") != 1)
    ):
        raise NoFormError(op, " with these settings")
    return step(call("decode_image", t.of(op.inputs[0]), op.get_attr("channels")), "picture")


def _resize(t: Translation, tensor: tf.Tensor) -> Code:
    op = tensor.op
    grid = "corners" if op.get_attr("align_corners") else "start"
    if op.type in _METHODS and op.get_attr("half_pixel_centers"):
        grid = "centers"
    taps = Code(f"{_METHODS.get(op.type, 'area')}_taps")
    pixels = step(call("resample", t.of(op.inputs[0]), t.plain(op.inputs[1]), taps, grid=grid), "pixels")
    return pixels if tensor.dtype == tf.float32 else form("{}.astype({})", pixels, tensor.dtype.name, hint="pixels")


def _scale_and_translate(t: Translation, tensor: tf.Tensor) -> Code:
    """As `tf.image.resize` uses it: the scale is that of the two sizes."""
    op = tensor.op
    pixels, size, scale, shift = op.inputs
    kernel = op.get_attr("kernel_type").decode()
    if np.any(t.setting(shift)) or kernel in ("box", "lanczos1") or t.source(scale).op.type not in ("RealDiv", "Const"):
        raise NoFormError(op, " with these settings")
    options = {"kernel": kernel, "antialias": op.get_attr("antialias")}
    return step(call("resample", t.of(pixels), t.plain(size), Code("kernel_taps"), **options), "pixels")


def _decode_wav(t: Translation, tensor: tf.Tensor) -> Code:
    op = tensor.op
    sound = call("decode_wav", t.of(op.inputs[0]), op.get_attr("desired_channels"), op.get_attr("desired_samples"))
    return form("{}[{}]", step(sound, "sound"), tensor.value_index)


def _spectrogram(t: Translation, tensor: tf.Tensor) -> Code:
    op = tensor.op
    window, stride, squared = map(op.get_attr, ("window_size", "stride", "magnitude_squared"))
    return step(call("spectrogram", t.of(op.inputs[0]), window, stride, squared=squared), "power")


def _mfcc(t: Translation, tensor: tf.Tensor) -> Code:
    names = "lower_frequency_limit", "upper_frequency_limit", "filterbank_channel_count", "dct_coefficient_count"
    return step(call("mfcc", *map(t.of, tensor.op.inputs), *map(tensor.op.get_attr, names)), "coefficients")


FORMS: dict[str, Form] = {
    **dict.fromkeys(("DecodeJpeg", "DecodePng", "DecodeBmp", "DecodeImage"), _decode_image),
    **dict.fromkeys((*_METHODS, "ResizeArea"), _resize),
    "ScaleAndTranslate": _scale_and_translate,
    "DecodeWav": _decode_wav,
    "AudioSpectrogram": _spectrogram,
    "Mfcc": _mfcc,
}

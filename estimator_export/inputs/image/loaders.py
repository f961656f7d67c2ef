"""The training loaders that `Image(like=...)` reproduces. Their differences are data."""

import dataclasses
from collections.abc import Callable
from typing import Any

from estimator_export.inputs.image import color, fit, pillow_orientation, resample
from estimator_export.inputs.image.decoder import Decoder
from estimator_export.inputs.image.exif import MARKS as EXIF_MARKS
from estimator_export.inputs.image.exif import orientation as exif_orientation


@dataclasses.dataclass(frozen=True)
class Loader:
    resizers: dict[str, resample.Resizer]
    method: str = "bilinear"
    exif: bool = False
    orientation: Callable[..., Any] = exif_orientation
    orientation_marks: tuple[str, ...] = EXIF_MARKS
    channel_order: str = "rgb"
    native: bool = False  # It decodes and resizes with TensorFlow, and never rounds to whole levels.
    gray: color.Weights = color.PILLOW_GRAY
    crop: Callable[..., resample.Box] = fit.whole_pixel_crop
    placement: Callable[..., Any] = fit.rounded_placement
    margin: Callable[..., Any] = fit.floored_margin

    def decoder(self, channels: int, needed_side: int | None = None) -> Decoder:
        return Decoder(self.gray if channels == 1 else None, self.native, needed_side)


_PILLOW = Loader(
    resample.PILLOW,
    method="bicubic",
    orientation=pillow_orientation.orientation,
    orientation_marks=pillow_orientation.MARKS,
    crop=fit.exact_crop,
    margin=fit.rounded_margin,
)

LOADERS = {
    None: Loader(resample.TENSORFLOW, exif=True, native=True, placement=fit.floored_placement),
    "tf": Loader(resample.TENSORFLOW, native=True, placement=fit.floored_placement),
    "tf1": Loader(resample.TENSORFLOW1, native=True, placement=fit.floored_placement),
    "keras": Loader(
        resample.PILLOW,
        method="nearest",
        orientation=pillow_orientation.orientation,
        orientation_marks=pillow_orientation.MARKS,
    ),
    "pillow12": dataclasses.replace(_PILLOW, resizers=resample.PILLOW12),
    "pillow": _PILLOW,
    "opencv": Loader(resample.OPENCV, exif=True, channel_order="bgr", gray=color.OPENCV_GRAY),
}

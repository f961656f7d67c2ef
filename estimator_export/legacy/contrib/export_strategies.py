"""tf.contrib.learn's export strategies, and the serving inputs that go with them."""

import collections
from collections.abc import Callable, Iterable, Mapping

import tensorflow as tf

from estimator_export._base.runtime.locate import PathLike
from estimator_export._base.tensor_types import FeatureColumn, Tensors
from estimator_export.errors import ConfigError
from estimator_export.estimator import export as receivers
from estimator_export.estimator._common.arguments import check_callable, check_steps, named_by
from estimator_export.estimator._estimator import Estimator
from estimator_export.export import writer
from estimator_export.inputs.receivers import Receiver

v1 = tf.compat.v1


class InputFnOps(collections.namedtuple("InputFnOps", "features labels default_inputs")):
    """What a `serving_input_fn` of tf.contrib.learn returns. A request feeds the tensors in `default_inputs`."""

    receiver_tensors_alternatives = None

    @property
    def receiver_tensors(self) -> Tensors:
        """`default_inputs`, under the name by which an Estimator reads it."""
        return self.default_inputs


def build_parsing_serving_input_fn(
    feature_spec: Mapping[str, object], default_batch_size: int | None = None
) -> Callable[[], InputFnOps]:
    """A `serving_input_fn` that parses the tf.Examples in `examples`."""
    return _as_input_fn(receivers.build_parsing_serving_input_receiver_fn(feature_spec, default_batch_size))


def build_default_serving_input_fn(
    features: Tensors, default_batch_size: int | None = None
) -> Callable[[], InputFnOps]:
    """A `serving_input_fn` that takes tensors like those in `features`."""
    return _as_input_fn(receivers.build_raw_serving_input_receiver_fn(features, default_batch_size))


def _as_input_fn(receiver_fn: Callable[[], Receiver]) -> Callable[[], InputFnOps]:
    def serving_input_fn() -> InputFnOps:
        receiver = receiver_fn()
        return InputFnOps(receiver.features, None, receiver.receiver_tensors)

    return serving_input_fn


class ExportStrategy(collections.namedtuple("ExportStrategy", "name export_fn strip_default_attrs", defaults=[None])):
    """How an `Experiment` exports to `<model_dir>/export/<name>`.

    `export_fn` takes the Estimator and that folder, and any of `checkpoint_path`, `eval_result` and
    `strip_default_attrs` that it names.
    """

    def export(
        self,
        estimator: Estimator,
        export_path: PathLike,
        checkpoint_path: PathLike | None = None,
        eval_result: Mapping[str, float] | None = None,
    ) -> object:
        """Calls `export_fn`, and returns what it does."""
        named = named_by(
            self.export_fn,
            checkpoint_path=checkpoint_path,
            eval_result=eval_result,
            strip_default_attrs=self.strip_default_attrs,
        )
        return self.export_fn(estimator, export_path, **named)


def make_export_strategy(
    serving_input_fn: Callable[[], object],
    default_output_alternative_key: str | None = None,
    assets_extra: Mapping[str, str] | None = None,
    as_text: bool = False,
    exports_to_keep: int | None = 5,
    strip_default_attrs: bool | None = None,
) -> ExportStrategy:
    """The strategy `Servo`, which writes a version and keeps the newest few."""
    check_callable(serving_input_fn, "serving_input_fn")
    check_steps(exports_to_keep, "exports_to_keep")
    if default_output_alternative_key is not None:
        raise ConfigError(
            f"default_output_alternative_key must be None, got {default_output_alternative_key!r}. "
            "Name the default output 'serving_default' in the EstimatorSpec's export_outputs."
        )

    def export_fn(
        estimator: Estimator,
        export_dir_base: PathLike,
        checkpoint_path: PathLike | None = None,
        strip_default_attrs: bool | None = False,
    ) -> bytes:
        version = estimator.export_savedmodel(
            export_dir_base, serving_input_fn, assets_extra, as_text, checkpoint_path, bool(strip_default_attrs)
        )
        garbage_collect_exports(export_dir_base, exports_to_keep)
        return version

    return ExportStrategy("Servo", export_fn, strip_default_attrs)


def make_parsing_export_strategy(
    feature_columns: Iterable[FeatureColumn],
    default_output_alternative_key: str | None = None,
    assets_extra: Mapping[str, str] | None = None,
    as_text: bool = False,
    exports_to_keep: int | None = 5,
    target_core: bool = False,
    strip_default_attrs: bool | None = None,
) -> ExportStrategy:
    """`make_export_strategy` for tf.Examples that hold the columns' features. `target_core` makes no difference."""
    serving_input_fn = build_parsing_serving_input_fn(v1.feature_column.make_parse_example_spec(feature_columns))
    return make_export_strategy(
        serving_input_fn, default_output_alternative_key, assets_extra, as_text, exports_to_keep, strip_default_attrs
    )


def garbage_collect_exports(export_dir_base: PathLike, exports_to_keep: int | None) -> None:
    """Deletes all but the newest versions. `None` keeps all."""
    check_steps(exports_to_keep, "exports_to_keep")
    if exports_to_keep is not None:
        writer.keep_newest(export_dir_base, exports_to_keep)

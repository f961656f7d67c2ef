"""`build_example_serving_input_fn`: fields read from serialized `tf.Example` records."""

import math

import numpy as np
import tensorflow as tf

from estimator_export._base.wire import examples
from estimator_export.errors import ConfigError
from estimator_export.inputs import refusal, sniff
from estimator_export.inputs.base import Input
from estimator_export.inputs.builder import Features, Passthrough, ServingInputFn
from estimator_export.inputs.narrowing import narrowed, wide_dtype
from estimator_export.inputs.tracing import Traced

_INPUT = "examples"
_FEATURES_TAG = b"\n"  # The first byte of every record that is not empty.
_describe = Traced(sniff.describe, tf.TensorSpec((), tf.string))


class _ExampleInputFn(ServingInputFn):
    takes_examples = True

    def __init__(self, features: Features, passthrough: Passthrough) -> None:
        super().__init__(features, passthrough)
        for field, input in self.fields.items():
            if input.request_spec.shape.as_list().count(None) > 1:
                raise ConfigError(f"{field!r} has more than one open axis, but a tf.Example holds only flat lists.")

    def _receive(self) -> tuple[dict[str, tf.Tensor], dict[str, tf.Tensor]]:
        records = tf.compat.v1.placeholder(tf.string, [None], name="input_example_tensor")
        # Read as ragged, a field with too few or too many values can be refused with its instance's index.
        spec = {field: tf.io.RaggedFeature(_stored_dtype(input)) for field, input in self.fields.items()}
        parsed = tf.io.parse_example(refusal.after([_refuse_other_bytes(records)], records), spec)
        return {_INPUT: records}, {field: _dense(parsed[field], input) for field, input in self.fields.items()}

    def _pack(self, values: dict[str, np.ndarray], count: int) -> dict[str, np.ndarray]:
        dtypes = {field: _stored_dtype(self.fields[field]).as_numpy_dtype for field in values}
        rows = ({field: np.array(values[field][row], dtypes[field]) for field in values} for row in range(count))
        return {_INPUT: np.array(list(map(examples.from_arrays, rows)), object)}


def build_example_serving_input_fn(features: Features, *, passthrough: Passthrough = ()) -> ServingInputFn:
    """Makes a `serving_input_fn` whose one input, `examples`, takes serialized `tf.Example` records.

    Args:
        features: As for `build_serving_input_fn`; each `field` is a key in the record. A record without a value for a
            field that has a default gets that default.
        passthrough: As for `build_serving_input_fn`.

    Returns:
        A function for `export_model`, `Estimator.export_saved_model` or an exporter.

    Examples:
        >>> request = ee.to_tf_function(ee.build_example_serving_input_fn({"km": ee.Tensor()}))
        >>> record = tf.train.Example()
        >>> record.features.feature["km"].float_list.value.append(1.5)
        >>> request(examples=tf.constant([record.SerializeToString()]))["km"].numpy().tolist()
        [1.5]
    """
    return _ExampleInputFn(features, passthrough)


def _stored_dtype(input: Input) -> tf.DType:
    dtype = input.request_spec.dtype
    return tf.float32 if dtype.is_floating else wide_dtype(dtype)


def _refuse_other_bytes(records: tf.Tensor) -> tf.Operation:
    lead = tf.strings.substr(records, 0, 1)
    bad = tf.not_equal(lead, _FEATURES_TAG) & tf.not_equal(lead, "")
    index = refusal.first(bad)
    kind, _ = _describe(refusal.at(tf.strings.substr(records, 0, sniff.HEAD), index))
    fix = ". Put the fields in a tf.train.Example, and send its SerializeToString() under b64 in the JSON."
    return refusal.refuse_if(tf.reduce_any(bad), index, f"{_INPUT} must be a serialized tf.Example, but is ", kind, fix)


def _dense(rows: tf.RaggedTensor, input: Input) -> tf.Tensor:
    """One field's lists of values as a batch in the shape and dtype that the input declares."""
    spec, default = input.request_spec, input.default_value
    shape = spec.shape.as_list()
    counts = rows.row_lengths()
    values = narrowed(rows.values, spec.dtype, rows.value_rowids(), input.field)
    if default is not None:
        missing = tf.equal(counts, 0)
        starts = tf.where(missing, tf.size(values, tf.int32), rows.row_starts())
        counts = tf.where(missing, default.size, counts)
        values = tf.concat([values, tf.constant(default.ravel(), spec.dtype)], 0)
        values = tf.gather(values, tf.ragged.range(starts, starts + counts).values)

    unit = math.prod(length for length in shape if length is not None)
    if None in shape:
        wanted, wrong = f"a multiple of {unit}", tf.not_equal(counts % max(unit, 1), 0)
        wrong |= tf.equal(counts, 0) & (default is None)  # A missing key looks like an empty list.
    else:
        wanted, wrong = str(unit), tf.not_equal(counts, unit)
    found = tf.where(
        tf.equal(counts, 0),
        f"the tf.Example has no {input.field}. If it is under another key, export with that key as field=.",
        refusal.text(f"{input.field} has ", counts, f" values in the tf.Example, but needs {wanted}."),
    )
    values = refusal.after([refusal.refuse_first(wrong, found)], values)
    if None in shape:
        with tf.control_dependencies([values]):
            values = refusal.after([refusal.refuse_unequal(counts, f"{input.field} has length ")], values)
        shape[shape.index(None)] = refusal.at(counts, 0) // max(unit, 1)
    return tf.ensure_shape(tf.reshape(values, [tf.size(counts), *shape]), [None, *spec.shape.as_list()])

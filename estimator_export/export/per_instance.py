"""A model that cannot take a request's images as one batch, called for one after another inside the graph."""

import functools
from typing import Any

import tensorflow as tf

from estimator_export._base.graph.building.loops import map_rows
from estimator_export._base.models.base import ModelAdapter
from estimator_export.inputs import refusal
from estimator_export.inputs.image.description import Image, decode_part
from estimator_export.outputs import named_outputs


def is_one_image(shape: tf.TensorShape) -> bool:
    """Whether an input is `[height, width, 3]`, and not a batch of gray images that are three pixels wide."""
    if shape.rank != 3 or shape[2] != 3:
        return False
    starts_with_batch_axis = shape[0] == 1 or (shape[0] is None and shape[1] is not None)
    return not starts_with_batch_axis


def is_needed(spec: tf.TensorSpec, image: Image) -> bool:
    """Whether images keep their sizes, or their input has no batch axis or one that is fixed at several rows."""
    return image.size is None or is_one_image(spec.shape) or (spec.shape.rank is not None and (spec.shape[0] or 1) > 1)


class PerInstanceAdapter(ModelAdapter):
    """Another adapter, whose input `name` now takes image files. Every input that is not a scalar has a batch axis."""

    def __init__(self, adapter: ModelAdapter, name: str, image: Image) -> None:
        assert adapter.inputs
        self._adapter, self._name, self._image, self.model = adapter, name, image, adapter.model
        shape = adapter.inputs[name].shape
        self._is_bare = is_one_image(shape)
        self._rows = 1 if self._is_bare or shape.rank is None else shape[0] or 1
        self._step = 1 if image.size is None else self._rows

    def __call__(self, features: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        count = tf.size(features[self._name])
        starts = tf.range(0, count, self._step)
        if tf.executing_eagerly():
            parts = [_flattened(self._run(features, start)) for start in starts]
            flat = {name: tf.concat([part[name][0] for part in parts], 0) for name in parts[0]}
            shapes = {name: tf.stack([part[name][1] for part in parts]) for name in parts[0]}
            return {name: self._batch(name, flat[name], shapes[name], count) for name in flat}
        run = tf.function(functools.partial(self._run, features), autograph=False)
        run = run.get_concrete_function(tf.TensorSpec((), tf.int32))
        declared = run.structured_outputs
        specs = {
            name: (tf.RaggedTensorSpec([None], tensor.dtype, ragged_rank=0), tf.TensorSpec([None], tf.int32))
            for name, tensor in declared.items()
        }
        # One at a time, so that only one photo is in memory at its full size.
        mapped = map_rows(lambda start: _flattened(run(start)), starts, specs, parallel_iterations=1)
        results = {}
        for name, (values, shapes) in mapped.items():
            results[name] = self._batch(name, values.flat_values, shapes, count)
            results[name].set_shape(tf.TensorShape([None]).concatenate(declared[name].shape[1:]))
        return results

    def _run(self, features: dict[str, tf.Tensor], start: tf.Tensor) -> dict[str, tf.Tensor]:
        """The answers of the instances from `start` on. Copies of the last one fill a batch of a fixed size."""
        indexes = tf.ensure_shape(start + tf.range(self._rows) % self._step, [self._rows])

        def part(batch: tf.Tensor) -> tf.Tensor:
            return batch if batch.shape.rank == 0 else tf.gather(batch, tf.minimum(indexes, tf.shape(batch)[0] - 1))

        given = {name: part(batch) for name, batch in features.items()}
        pixels = decode_part(self._image, given[self._name], start)
        given[self._name] = pixels[0] if self._is_bare else pixels
        results = named_outputs(self._adapter.named(self._adapter(given)), "The model")
        return {name: self._as_rows(name, tensor, start) for name, tensor in results.items()}

    def _as_rows(self, name: str, tensor: tf.Tensor, start: tf.Tensor) -> tf.Tensor:
        """An output with one row for each of a call's instances. One without a batch axis goes to each of them."""
        first = tensor.shape[0] if tensor.shape.rank else None
        is_whole = tensor.shape.rank == 0 or (first != self._rows and (first is not None or self._is_bare))
        if is_whole:
            return tf.repeat(tensor[tf.newaxis], self._step, axis=0)
        found = tf.concat([tf.shape(tensor), [0]], 0)[0]
        words = " rows for one image. Give it a batch axis, or leave it out with --output."
        check = refusal.refuse_if(tf.not_equal(found, self._rows), start, f"output {name} has ", found, words)
        return refusal.after([check], tensor)[: self._step]

    def _batch(self, name: str, values: tf.Tensor, shapes: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
        """The calls' rows as one tensor. They must have one shape, since nothing is ever padded."""
        sizes = tf.repeat(tf.strings.reduce_join(tf.as_string(shapes), axis=1, separator="x"), self._step)
        values = refusal.after([refusal.refuse_unequal(sizes, f"output {name} has shape ")], values)
        return tf.reshape(values, tf.concat([[tf.size(sizes)], shapes[0]], 0))[:count]

    def state(self) -> list[Any]:
        return self._adapter.state()

    def release(self) -> None:
        self._adapter.release()


def _flattened(results: dict[str, tf.Tensor]) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
    """Each output's values, and the shape of one of its rows."""
    return {name: (tf.reshape(rows, [-1]), tf.shape(rows)[1:]) for name, rows in results.items()}

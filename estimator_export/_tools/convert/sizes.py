"""The size of a model's weights, from their declared shapes, so that one that no file can hold is refused at once."""

import contextlib
import math
import os
from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from estimator_export._base.files import paths
from estimator_export._base.graph import ops
from estimator_export._base.graph.description import Description
from estimator_export._base.models import checkpoint_errors
from estimator_export._base.models.base import ModelAdapter
from estimator_export._base.models.keras_models import library_of
from estimator_export._base.models.options import ModelOptions
from estimator_export._base.models.saved_models import SavedModelAdapter
from estimator_export._base.runtime import locate
from estimator_export._base.runtime.forms import Kind
from estimator_export._base.wire import dtypes
from estimator_export._base.wire.messages import NodeDef
from estimator_export._base.wire.signature import choose, shape_from_proto
from estimator_export._tools.keras.canned.blueprint import is_convertible
from estimator_export.errors import Error, ExportError
from estimator_export.translator.endpoint import Endpoint, saved_names

LIMIT = 2**31 - 1
"""In bytes, of a protocol buffer and of a FlatBuffer alike."""
_CANNED_WEIGHTS = ("/kernel", "/embedding_weights", "/weights")


def refuse_past_limit(size: int, title: str) -> None:
    if size > LIMIT:
        raise ExportError(
            f"The model has {size / 2**30:.2f} GiB of weights, and one {title} file holds less than 2 GiB. Keep its "
            "largest table outside the file, with --feed NAME=TENSOR at the vectors that are looked up, or convert a "
            "part of it with --fetch."
        )


def before_opening(model: Any, options: ModelOptions) -> int:
    """The bytes of a canned Estimator's or a SavedModel's weights, or else 0."""
    if options.cuts or options.output_layer:
        return 0
    if is_convertible(model) and (checkpoint := model.latest_checkpoint()):
        with checkpoint_errors.explained(checkpoint):
            shapes = [shape for name, shape in tf.train.list_variables(checkpoint) if name.endswith(_CANNED_WEIGHTS)]
        return sum(map(math.prod, shapes)) * tf.float32.size
    if isinstance(model, locate.PathLike) and not paths.is_uri(os.fsdecode(model)):
        with contextlib.suppress(Error):  # Opening the model repairs it, or says what is wrong.
            if (form := locate.find_any(model)).kind is Kind.SAVED_MODEL:
                description = Description(form.path)
                return of_nodes(description.path(choose(description.signatures, options.signature_name)))
    return 0


def before_exporting(adapter: ModelAdapter, endpoint: Endpoint) -> int:
    """The bytes of the variables that a model in memory uses."""
    if isinstance(adapter, SavedModelAdapter):
        return of_nodes(adapter.model.description.path(adapter.signature))
    if library_of(adapter.model) and adapter.inputs:
        variables = adapter.model.weights
    else:
        endpoint.state()
        variables = endpoint.function(saved_names(endpoint.preprocessor.specs)).get_concrete_function().variables
    return sum(math.prod(size or 0 for size in one.shape) * tf.as_dtype(one.dtype).size for one in variables)


def of_nodes(nodes: Iterable[NodeDef]) -> int:
    """The bytes of the variables among some nodes."""
    return sum(of_variable(node) for node in nodes if node.op in ops.VARIABLE_OPS)


def of_variable(node: NodeDef) -> int:
    dtype = dtypes.from_number(node.attr["dtype"].type)
    shape = shape_from_proto(node.attr["shape"].shape) or ()
    return 0 if dtype == "string" else math.prod(size or 0 for size in shape) * tf.as_dtype(dtype).size

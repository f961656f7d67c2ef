"""A graph's tensors as NumPy expressions, for a request of one instance.

`Translation` finds each tensor's source, and goes into calls and loops. It is given the forms of single ops.
"""

import contextlib
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from estimator_export._base import tf_private
from estimator_export._base.graph import ops
from estimator_export._base.graph.graph import functions_of
from estimator_export._base.models.inlined.flat_graph import without_calls
from estimator_export._base.models.inlined.working_graph import WorkingGraph
from estimator_export._tools.convert.script import code
from estimator_export._tools.convert.script.code import Code
from estimator_export.errors import ExportError

v1 = tf.compat.v1

Form = Callable[["Translation", tf.Tensor], Code]


class NoFormError(ExportError):
    """A script cannot do the work of an op."""

    def __init__(self, op: tf.Operation, detail: str = "") -> None:
        super().__init__(f"{op.type}{detail}, in {without_calls(op.name)!r}")


class Translation:
    """Gives the code for a tensor.

    Args:
        forms: The code for the outputs of each type of op.
        given: Has the first say on each tensor of the graph itself, as for those that a request carries.
    """

    def __init__(
        self, flat: WorkingGraph, forms: Mapping[str, Form], given: Callable[[tf.Tensor], Code | None]
    ) -> None:
        self.flat, self._forms, self._given = flat, forms, given
        self._codes: dict[Hashable, Code] = {}
        self._arguments: dict[Hashable, tf.Tensor] = {}
        self._loop: tuple[tf.Tensor, list[Code]] | None = None  # Its index, and each item with its array.

    def of(self, tensor: tf.Tensor) -> Code:
        for copy in self._copies(tensor):
            if copy.ref() in self._codes:
                return self._codes[copy.ref()]
            if (found := self._given(copy) if self._is_top(copy) else None) is not None:
                self._codes[copy.ref()] = found
                return found
        if (value := self.static(copy)) is not None:
            found = code.constant(value, "labels" if value.dtype == object else "constant")
        elif form := self._forms.get(copy.op.type) or _CONTROL.get(copy.op.type):
            found = form(self, copy)
        else:
            raise NoFormError(copy.op)
        self._codes[copy.ref()] = found
        return found

    def source(self, tensor: tf.Tensor) -> tf.Tensor:
        """The tensor that reaches `tensor` through copies, and through the arguments of calls and loops."""
        return list(self._copies(tensor))[-1]

    def static(self, tensor: tf.Tensor) -> np.ndarray | None:
        """A tensor's value, if it is the same for every request."""
        tensor = self.source(tensor)
        if tensor.dtype in (tf.resource, tf.variant):
            return None
        is_inside = not self._is_top(tensor) or tensor.op.name in self.flat.scope.inside_control_flow
        if tensor.op.type == "Const" or is_inside:
            value = tf.get_static_value(tensor)
            return None if value is None else np.asarray(value, tensor.dtype.as_numpy_dtype)
        if not self.flat.is_constant(tensor.name):
            return None
        return np.asarray(self.flat.run([tensor.name], {})[tensor.name], tensor.dtype.as_numpy_dtype)

    def setting(self, tensor: tf.Tensor) -> Any:
        """The Python value of an argument that has to be a constant."""
        if (value := self.static(tensor)) is None:
            raise NoFormError(tensor.consumers()[0], " with a setting that depends on the request")
        return value.tolist()

    def plain(self, tensor: tf.Tensor) -> Code:
        """As `of`, with a constant as a bare list."""
        value = self.static(tensor)
        return self.of(tensor) if value is None else code.literal(value)

    def table(self, lookup: tf.Operation) -> dict[Any, Any]:
        """The entries of a lookup's table, in the order of their values."""
        handle, _, default = lookup.inputs
        handle = self.source(handle)
        if not self._is_top(handle) or default.shape.rank:
            raise NoFormError(lookup)
        return self.flat.table(lookup, handle)

    def _is_top(self, tensor: tf.Tensor) -> bool:
        return tensor.graph is self.flat.session.graph

    def _copies(self, tensor: tf.Tensor) -> Iterator[tf.Tensor]:
        while True:
            yield tensor
            op = tensor.op
            if tensor.ref() in self._arguments:
                tensor = self._arguments[tensor.ref()]
            elif op.type in ops.COPIES or (op.type == "Enter" and op.get_attr("is_constant")):
                tensor = op.inputs[tensor.value_index]
            else:
                return

    def _body(self, name: str) -> tuple[list[tf.Tensor], list[tf.Tensor]]:
        """A function's arguments and results, in a graph of their own."""
        function = functions_of(self.flat.graph_def)[name]
        with tf.Graph().as_default() as graph:
            tf.graph_util.import_graph_def(v1.GraphDef(library=self.flat.graph_def.library))
            body, names = tf_private.as_graph_def(function)
            body.ClearField("library")
            tf.graph_util.import_graph_def(body, name="")
        arguments = [graph.get_tensor_by_name(f"{one.name}:0") for one in function.signature.input_arg]
        results = [names[function.ret[one.name]] for one in function.signature.output_arg]
        return arguments, list(map(graph.get_tensor_by_name, results))

    def _call(self, tensor: tf.Tensor) -> Code:
        arguments, results = self._body(tensor.op.get_attr("f").name)
        self._arguments |= {inner.ref(): outer for inner, outer in zip(arguments, tensor.op.inputs, strict=True)}
        return self.of(results[tensor.value_index])

    def _stacked(self, tensor: tf.Tensor) -> Code:
        """The result of a `tf.map_fn`."""
        items = self.source(tensor.op.inputs[0])
        if items.op.type not in ops.LOOPS:
            raise NoFormError(tensor.op)
        arguments, results = self._body(items.op.get_attr("body").name)
        step = next(self.flat.graph.callees(items.op.node_def))
        for index, (inner, outer) in enumerate(zip(arguments, items.op.inputs, strict=True)):
            if step.hands_on(index, ops.COPIES):
                self._arguments[inner.ref()] = outer
        written = self.source(results[items.value_index]).op
        if written.type not in ops.LIST_WRITES:
            raise NoFormError(items.op)
        return self._mapped(written.inputs[2], written.inputs[1], items.op)

    def _gathered(self, tensor: tf.Tensor) -> Code:
        """The result of TensorFlow 1's `tf.map_fn`."""
        written = self._user_of(tensor.op.inputs[0], ops.LIST_WRITES)
        return self._mapped(written.inputs[2], written.inputs[1], tensor.op)

    def _mapped(self, result: tf.Tensor, index: tf.Tensor, loop: tf.Operation) -> Code:
        """A loop whose step `index` reads only that item of each list."""
        pairs: list[Code] = []
        with self._reading(index, pairs):
            body = self.of(result)
        if not pairs:
            raise NoFormError(loop)
        dtype = "object" if result.dtype == tf.string else repr(result.dtype.name)
        return Code(dtype, (body, *pairs), "converted", "loop")

    @contextlib.contextmanager
    def _reading(self, index: tf.Tensor, pairs: list[Code]) -> Iterator[None]:
        outer = self._loop, dict(self._codes)
        self._loop = self.source(index), pairs
        try:
            yield
        finally:
            self._loop, self._codes = outer

    def _item(self, tensor: tf.Tensor) -> Code:
        op = tensor.op
        if not self._loop or self.source(op.inputs[1]) is not self._loop[0]:
            raise NoFormError(op)
        if op.type == "TensorArrayReadV3":
            maker = self._user_of(op.inputs[0], ops.LIST_MAKERS)
        elif (maker := self.source(op.inputs[0]).op).type not in ops.LIST_MAKERS:
            raise NoFormError(op)
        item = Code("", hint="item", kind="item")
        self._loop[1].extend([item, self.of(maker.inputs[ops.LIST_MAKERS[maker.type]])])
        return item

    def _user_of(self, handle: tf.Tensor, kinds: Collection[str]) -> tf.Operation:
        """The one op of some kinds that uses a `TensorArray` of TensorFlow 1."""
        array = self.source(handle)
        users = [op for op in array.graph.get_operations() if op.type in kinds and self.source(op.inputs[0]) is array]
        if len(users) != 1:
            raise NoFormError(array.op)
        return users[0]


_CONTROL: dict[str, Form] = {
    **dict.fromkeys(ops.PLAIN_CALLS, Translation._call),
    "TensorListStack": Translation._stacked,
    "TensorArrayGatherV3": Translation._gathered,
    "TensorListGetItem": Translation._item,
    "TensorArrayReadV3": Translation._item,
}

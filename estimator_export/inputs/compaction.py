"""Takes the needless nodes out of traced functions.

A graph's whole library is copied, checked and optimized several times for each session, export and load, so each node
costs time whether or not it runs. Tracing leaves a constant for every literal, an identity for every result, and a
node for every repeat of a computation.
"""

import functools
import hashlib
from collections.abc import Callable
from typing import Any

from estimator_export._base.graph.building.cutting import function_references
from estimator_export._base.graph.graph import Scope, functions_of, node_name
from estimator_export._base.graph.ops import IMAGE_DECODERS
from estimator_export._base.wire.messages import FunctionDef

PREFIX = "estimator_export_"


def compact(concrete: Any) -> list[Any]:
    """The `FunctionDef`s of all that a stateless concrete function calls, and last its own.

    A name follows from the content, so that equal functions become one.
    """
    originals = functions_of(concrete.graph.as_graph_def())
    functions: dict[str, Any] = {}

    def add(original: Any) -> str:
        function = _compacted(original, add_by_name, concrete.graph)
        digest = hashlib.sha256(function.SerializeToString(deterministic=True)).hexdigest()
        function.signature.name = f"{PREFIX}{digest[:16]}"
        functions[function.signature.name] = function
        return function.signature.name

    @functools.cache
    def add_by_name(name: str) -> str:
        return add(originals[name])

    add(concrete.function_def)
    return list(functions.values())


def _compacted(original: Any, rename_callee: Callable[[str], str], graph: Any) -> Any:
    """A nameless copy of a function, with each needed computation once."""
    function = type(original)()
    moved: dict[str, str] = {}  # the new name of each argument and node
    aliases: dict[str, str] = {}  # the tensor that each identity stands for

    def find(tensor: str) -> str:
        if tensor.startswith("^"):
            return f"^{node_name(find(node_name(tensor)))}"
        name, colon, output = tensor.partition(":")
        return aliases.get(name) or moved[name] + colon + output

    for index, argument in enumerate(original.signature.input_arg):
        moved[argument.name] = function.signature.input_arg.add(name=f"input_{index}", type=argument.type).name

    by_content: dict[bytes, str] = {}
    for old in _needed(original):
        if old.op == "Identity" and len(old.input) == 1:
            aliases[old.name] = find(old.input[0])
            continue
        node = function.node_def.add(op=old.op, input=map(find, old.input), attr=old.attr, device=old.device)
        for declared in graph.op_def_for_type(node.op).attr:
            if declared.HasField("default_value") and node.attr.get(declared.name) == declared.default_value:
                del node.attr[declared.name]
        for callee in function_references(node):
            callee.name = rename_callee(callee.name)
        content = node.SerializeToString(deterministic=True)
        if content in by_content:
            del function.node_def[-1]
        else:
            # A short name is quicker to copy. Only a decoder can fail, and the error shows its name.
            stem = f"{node.op}_" if node.op in IMAGE_DECODERS else "n"
            by_content[content] = node.name = f"{stem}{len(by_content)}"
        moved[old.name] = by_content[content]

    for index, result in enumerate(original.signature.output_arg):
        name = function.signature.output_arg.add(name=f"output_{index}", type=result.type).name
        function.ret[name] = find(original.ret[result.name])
    return function


def _needed(function: FunctionDef) -> list[Any]:
    """The nodes that the results depend on, each after its inputs, as tracing leaves them."""
    wanted = Scope(function.node_def).upstream(function.ret.values())
    return [node for node in function.node_def if node.name in wanted]

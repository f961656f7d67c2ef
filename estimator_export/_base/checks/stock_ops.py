"""Finds the ops of a model that stock TensorFlow lacks, whatever this process has imported."""

import functools
import re
import subprocess
import sys

from estimator_export._base.graph.description import Description
from estimator_export._base.graph.graph import all_nodes, functions_of
from estimator_export._base.runtime.engines import c_api
from estimator_export._base.wire import protos
from estimator_export._base.wire.signature import show_names

_OpList = protos.define("stock_ops", {"OpList": "op=1:*Op", "Op": "name=1:string"})["OpList"]
_LIST_OPS = """
import ctypes, sys
list_ops = ctypes.CDLL(sys.argv[1]).TF_GetAllOpList
list_ops.restype = ctypes.POINTER(ctypes.c_size_t * 2)
sys.stdout.buffer.write(ctypes.string_at(*list_ops().contents))
"""


def hazard(description: Description) -> str | None:
    """Names the ops that keep a model out of a stock server, if it has any."""
    graph_def = description.meta_graph.graph_def
    used = {node.op for node in all_nodes(graph_def)} - functions_of(graph_def).keys()
    if not c_api.find_library() or not (rare := used - _public_ops()) or not (custom := sorted(rare - _all_ops())):
        return None
    return (
        f"It uses the op {show_names(custom)}, which stock TensorFlow lacks. TF Serving must be built with it. For the "
        "commands of this package, name the module that registers it: --import MODULE."
    )


@functools.cache
def _public_ops() -> frozenset[str]:
    """The names in `tf.raw_ops`, read from the wheel. They settle nearly every model without a second process."""
    library = c_api.find_library()
    assert library
    listing = library.parent / "_api" / "v2" / "raw_ops" / "__init__.py"
    return frozenset(re.findall(r" import (\w+)", listing.read_text("utf-8")))


@functools.cache
def _all_ops() -> frozenset[str]:
    """The ops that the C library has in a process that has loaded nothing else."""
    command = [sys.executable, "-I", "-S", "-c", _LIST_OPS, str(c_api.find_library())]
    listed = subprocess.run(command, capture_output=True, check=True).stdout
    return frozenset(op.name for op in _OpList.FromString(listed).op)

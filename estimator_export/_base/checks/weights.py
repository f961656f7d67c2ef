"""Checks of a model's variables."""

import contextlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np

from estimator_export._base.checks import compare
from estimator_export._base.graph import ops, state
from estimator_export._base.graph.description import Description
from estimator_export._base.graph.findings import Fault, Finding
from estimator_export._base.graph.graph import node_name, tensor_name
from estimator_export._base.runtime import locate, variables
from estimator_export._base.runtime.engines.base import EngineError
from estimator_export._base.runtime.model import Model
from estimator_export._base.wire.signature import Signature, show_names
from estimator_export.errors import Error

_MOST_BYTES_SCANNED = 2**30


def after_loading(model: Model, signature: Signature) -> Iterator[Finding]:
    """Finds the variables and tables that do not hold their trained values in a model that has just loaded."""
    description = model.description
    yield from state.never_set(description, signature)
    if suspects := state.overwritten_on_load(description, signature):
        stored = {key: variables.digest(value) for key, value in variables.stored(model.folder)}

        def is_intact(name: str, value: np.ndarray) -> bool:
            # Only a 1.x checkpoint has the variables under their nodes' names.
            expected = [stored[name]] if name in stored else stored.values()
            return variables.digest(value) in expected

        if reset := [name for name, value in variables.loaded(model, suspects) if not is_intact(name, value)]:
            yield state.reset_finding(description, reset)


def holding(model: Model, signatures: Iterable[Signature], is_bad: Callable[[np.ndarray], np.ndarray]) -> list[str]:
    """The loaded variables that some signatures use and that hold a bad value, such as NaN."""
    names = sorted({name for signature in signatures for name in state.variables(model.description, signature)})
    # One that cannot be read has no value until a call gives it one, or `after_loading` names it.
    values = variables.loaded(model, names, skip_faults=True)
    return [name for name, value in values if compare.is_float(value) and is_bad(value).any()]


def give_nan(model: Model, signature: Signature) -> bool:
    """Whether an operand of a signature's arithmetic is NaN whatever the request, as `w / norm(w)` is for zeros."""
    top = model.description.graph.top
    outputs, fed = signature.tensors
    reached = (node for scope, node in model.description.graph.downstream(map(node_name, fed)) if scope is top)
    on_path = top.upstream(outputs, fed)
    for node in (node for node in reached if node.op in ops.ARITHMETIC and node.name in on_path):
        for operand in node.input[:2]:
            if not top.used([operand], fed):
                with contextlib.suppress(EngineError):  # It lies in a branch or a loop.
                    (value,) = model.engine.run({}, [tensor_name(operand)])
                    if compare.is_float(value) and np.isnan(value).any():
                        return True
    return False


def nan_finding(names: Iterable[str], value: str = "NaN") -> Finding:
    """The fault of variables that hold NaN, or another value that is no number."""
    summary = f"The stored variable {show_names(sorted(names)[:3])} holds {value}, so answers that use it are {value}."
    return Finding(Fault.NAN, summary, ("Training may have diverged: export an earlier checkpoint.",))


def on_disk(description: Description) -> Iterator[Finding]:
    """Finds stored weights that are NaN or damaged, without loading the model. Very large ones are not read."""
    if locate.size(description.folder, ["variables"]) > _MOST_BYTES_SCANNED:
        return
    nodes = description.graph.top.nodes
    used = {name for signature in description.signatures.values() for name in state.variables(description, signature)}
    try:
        stored = variables.stored(description.folder) if used else ()
        bad = [key for key, value in stored if (key in used or key not in nodes) and np.isnan(value).any()]
    except Error as error:
        yield Finding(Fault.DOES_NOT_RUN, str(error))
        return
    if bad:
        yield nan_finding(bad)

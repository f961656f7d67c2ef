"""Checks of a model's variables."""

from collections.abc import Iterator

import numpy as np

from estimator_export.errors import Error
from estimator_export.runtime import variables
from estimator_export.runtime.analysis import state
from estimator_export.runtime.analysis.description import Description
from estimator_export.runtime.analysis.findings import Fault, Finding
from estimator_export.runtime.model import Model
from estimator_export.wire.signature import Signature, show_names

_MOST_BYTES_SCANNED = 2**30


def after_loading(model: Model, signature: Signature) -> Iterator[Finding]:
    """Finds the variables and tables that do not hold their trained values in a model that has just loaded."""
    description = model.description
    yield from state.never_set(description, signature)
    if suspects := state.overwritten_on_load(description, signature):
        stored = {key: variables.digest(value) for key, value in variables.stored(model.folder)}

        def is_intact(name: str) -> bool:
            # Only a 1.x checkpoint has the variables under their nodes' names.
            expected = [stored[name]] if name in stored else stored.values()
            return variables.digest(variables.loaded(model, name)) in expected

        if reset := [name for name in suspects if not is_intact(name)]:
            yield state.reset_finding(description, reset)


def on_disk(description: Description) -> Iterator[Finding]:
    """Finds stored weights that are NaN or damaged, without loading the model. Very large ones are not read."""
    if sum(file.stat().st_size for file in description.folder.glob("variables/*")) > _MOST_BYTES_SCANNED:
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
        summary = f"The stored variable {show_names(sorted(bad)[:3])} holds NaN, so answers that use it are NaN."
        yield Finding(Fault.NAN, summary, ("Training may have diverged: export an earlier checkpoint.",))

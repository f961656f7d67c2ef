"""Inputs and outputs whose names, types or shapes differ."""

from collections.abc import Iterator

from estimator_export._base.wire import dtypes
from estimator_export._base.wire.signature import Signature, show_names, show_shape
from estimator_export._tools.verify.comparison import Comparison
from estimator_export._tools.verify.report import Report
from estimator_export._tools.verify.sides.base import Export, Server, Side
from estimator_export.errors import Error, RequestError

_OURS = ("input", "inputs", "output", "outputs")
"""The names of a bare tensor in an Estimator's export and in ours, which a request never has to spell."""


def check(comparison: Comparison) -> bool:
    """Finds changes that would break a client or lose values. A deliberate renaming gets only a note."""
    reference, target = comparison.reference.side, comparison.target.side
    is_served = isinstance(target, Server) and isinstance(reference, Export | Server)
    if is_served and (changes := list(_metadata(reference.signature, target.signature))):
        return comparison.blame("interface", "Its metadata differs from the reference's signature.", *changes)
    if faults := [*_inputs(comparison), *_outputs(comparison)]:
        return comparison.blame("interface", "Its inputs or outputs are not the reference's.", *faults)
    return not comparison.outcome.ok and comparison.rule_out("interface", "the inputs and outputs correspond")


def unpaired(comparison: Comparison) -> bool:
    """As a last resort: outputs that differ and share no name may not be the same quantity."""
    chosen = [pair for pair in comparison.outcome.pairs if not comparison.reference.side.is_generated_name(pair.source)]
    if labels := [pair.label for pair in chosen if not pair.gap.ok and pair.source != pair.output]:
        return comparison.blame(
            "interface",
            "Its outputs have other names and other values than the reference's.",
            f"They were paired by a guess: {', '.join(labels[:5])}.",
        )
    return False


def refusal(report: Report, reference: Side, target: Side, error: Error) -> None:
    """Explains a target that does not take what the reference takes."""
    theirs, ours = (_listed(side.signature) for side in (reference, target))
    if isinstance(error, RequestError) and theirs != ours:
        evidence = [f"It takes {ours}.", f"The reference takes {theirs}." if theirs else ""]
        report.blame("interface", target.name, "It refuses instances that the reference answers.", *evidence)
    else:
        report.ruled_out[target.name] = ["interface: it declares the reference's inputs"] if theirs == ours else []


def _listed(signature: Signature) -> str:
    return ", ".join(f"{name!r} ({info})" for name, info in sorted(signature.inputs.items()))


def _metadata(expected: Signature, got: Signature) -> Iterator[str]:
    for role, first, second in (("Input", expected.inputs, got.inputs), ("Output", expected.outputs, got.outputs)):
        for name in sorted({*first, *second}):
            there, here = (str(infos.get(name, "absent")) for infos in (first, second))
            if there != here:
                yield f"{role} {name!r} is {here} here, and {there} in the reference."


def _inputs(comparison: Comparison) -> Iterator[str]:
    reference, target = comparison.reference, comparison.target
    fields = {name: field for field, name in reference.renamed.items()}
    for name, info in reference.side.signature.inputs.items():
        field = fields.get(name, name)
        other = target.renamed.get(field, field)
        if other not in target.signature.inputs or reference.takes_pixels != target.takes_pixels:
            if (
                not comparison.outcome.ok
                and field in comparison.cases[0].fields
                and other not in target.signature.inputs
            ):
                yield f"It has no input {name!r}."
            continue
        dtype = target.signature.inputs[other].dtype
        if "float" in dtype and "float" not in info.dtype:
            yield f"Input {name!r} was {info.dtype} and is now {dtype}."
        if other != name:
            yield from _renamed(comparison, "Input", name, other)


def _outputs(comparison: Comparison) -> Iterator[str]:
    outcome = comparison.outcome
    if outcome.missing:
        yield f"It has no output for {show_names(outcome.missing)}. It gives {show_names(comparison.got)}."
        if isinstance(comparison.reference.side, Export | Server):
            yield "Clients that read a missing output will fail. Export the model again with all of them."
        else:
            yield "If it was exported with an outputs function, give that too (--outputs module:name, or outputs=)."
    for pair in outcome.pairs:
        if not pair.gap.comparable and not (
            pair.expected[0].ndim == pair.got[0].ndim and _free(comparison, pair.output)
        ):
            there, here = (
                f"{dtypes.from_array(rows[0])} {show_shape(rows[0].shape)}" for rows in (pair.expected, pair.got)
            )
            yield f"For one instance, output {pair.output!r} is {here}, and the reference's {pair.source!r} is {there}."
        elif pair.part:
            comparison.report.note(
                f"{comparison.target.name} labels its scores. They were paired with {pair.source!r} by value, so the "
                "labels themselves were not checked. To check them, give the outputs function."
            )
        elif pair.source != pair.output:
            yield from _renamed(comparison, "Output", pair.source, pair.output)
    if extra := [name for name in outcome.extra if name not in comparison.target.context.keys and not outcome.missing]:
        comparison.report.note(
            f"Of {comparison.target.name}, the output {show_names(extra)} was compared with nothing."
        )


def _free(comparison: Comparison, output: str) -> bool:
    """Whether an output's length is part of the answer, as that of decoded text is."""
    info = comparison.target.signature.outputs.get(output)
    return bool(info and info.shape and None in info.shape[1:])


def _renamed(comparison: Comparison, role: str, old: str, new: str) -> Iterator[str]:
    """A name that the user chose and a library replaced is a fault."""
    if comparison.reference.side.is_generated_name(old):
        return
    if (
        comparison.target.side.is_generated_name(new)
        and isinstance(comparison.target.side, Export | Server)
        and new not in _OURS
    ):
        yield f"{role} {old!r} has lost its name and is now {new!r}. `estimator-export export` keeps names."
    else:
        comparison.report.note(f"{role} {old!r} is called {new!r} in {comparison.target.name}.")

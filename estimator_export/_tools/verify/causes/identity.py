"""Another version or another signature than the one that was meant."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from estimator_export._base.runtime.model import Model
from estimator_export._tools.verify.comparison import Comparison
from estimator_export._tools.verify.sides.base import Export, Server, Side
from estimator_export.errors import Error

_MOST_VERSIONS = 5


def other_signature(comparison: Comparison) -> bool:
    """Whether another signature of either side gives the other side's answers."""
    reference, target = comparison.reference.side, comparison.target.side
    for key in _other_keys(target):
        if comparison.compare(comparison.expected, comparison.answers_of(target.switched(key))).ok:
            return comparison.blame(
                "signature",
                f"Its signature {key!r} gives the reference's answers, and {target.signature.key!r} does not.",
                f'Send "signature_name": "{key}" in each request, or export that signature as the default.',
            )
    if _only_lacks_outputs(comparison):
        return comparison.rule_out("signature", "the outputs that both sides have agree")
    for key in _other_keys(reference):
        outcome = comparison.compare(comparison.answers_of(reference.switched(key)), comparison.got)
        # A signature that leaves some of the target's outputs out would pass, and hide what is wrong with those.
        if outcome.ok and set(outcome.extra) <= comparison.target.context.keys:
            return comparison.blame(
                "signature",
                f"It answers as the reference's signature {key!r} does, not as {reference.signature.key!r}.",
                f"If that is meant, give the reference as {reference.name.partition('#')[0]}#{key}",
            )
    several = _other_keys(target) or _other_keys(reference)
    return comparison.rule_out("signature", "no other signature agrees" if several else "there is no other")


def other_version(comparison: Comparison, sides: Sequence[Side]) -> bool:
    """Whether a version on disk shows that the target is not the version that was meant."""
    reference, target = comparison.reference.side, comparison.target.side
    if isinstance(target, Server):
        for export in (side for side in sides if isinstance(side, Export)):
            if (
                export is not reference
                and not comparison.compare(comparison.expected, comparison.answers_of(export)).ok
            ):
                continue
            for other in _versions(export.siblings(), export, near=target.version):
                if comparison.compare(comparison.answers_of(other), comparison.got).ok:
                    return comparison.blame(
                        "version",
                        f"It serves version {other.version}, not {export.version}.",
                        f"Its answers are those of {other.folder}, and its metadata says version {target.version}.",
                        "Check the server's base path and version policy, and its log for a version that did not load.",
                    )
    elif isinstance(target, Export):
        siblings = target.siblings()
        if isinstance(reference, Export) and not target.newest:  # Two versions that the user compares on purpose.
            siblings = {number: folder for number, folder in siblings.items() if folder != reference.folder}
        for other in _versions(siblings, target, near=reference.version):
            if comparison.compare(comparison.expected, comparison.answers_of(other)).ok:
                return comparison.blame(
                    "version",
                    f"This is version {target.version}, but version {other.version} is the one that matches.",
                    f"{other.folder} gives the reference's answers.",
                    "A server and a base folder give the highest number." if target.newest else "",
                )
        comparison.rule_out("version", "no other version tried agrees" if siblings else "there is no other beside it")
    return False


def other_number(comparison: Comparison, sides: Sequence[Side]) -> bool:
    """Whether a server says that it serves another version than an export that agrees with the reference."""
    target = comparison.target.side
    if not isinstance(target, Server) or target.version is None:
        return False
    for side in sides:
        numbered = side is not target and side.version is not None
        if numbered and (
            side is comparison.reference.side or comparison.compare(comparison.expected, comparison.answers_of(side)).ok
        ):
            if side.version == target.version:
                return comparison.rule_out(
                    "version", f"both are numbered {side.version}, though a number proves little"
                )
            return comparison.blame(
                "version",
                f"Its metadata says version {target.version}, and {side.name} is version {side.version}.",
                "The served version's folder is not at hand, so only the numbers were compared.",
            )
    return False


def note_version(comparison: Comparison) -> None:
    """Says so when a server that agrees has another number."""
    reference, target = comparison.reference.side, comparison.target.side
    if isinstance(target, Server) and len({reference.version, target.version} - {None}) == 2:
        comparison.report.note(f"{target.name} serves version {target.version}; the reference is {reference.version}.")


def _only_lacks_outputs(comparison: Comparison) -> bool:
    """Whether the target has outputs of the reference's own names, and they all agree."""
    pairs = comparison.outcome.pairs
    keys = comparison.target.context.keys
    has_same_names = any(pair.source == pair.output and pair.source not in keys for pair in pairs)
    return has_same_names and all(pair.gap.ok for pair in pairs if pair.source == pair.output)


def _other_keys(side: Side) -> list[str]:
    return [key for key in side.signatures if key != side.signature.key]


def _versions(folders: dict[int, Path], like: Export, near: int | None) -> Iterator[Export]:
    """A few versions: the one numbered `near`, and then the newest."""
    for number in sorted(folders, key=lambda number: (number != near, -number))[:_MOST_VERSIONS]:
        try:
            yield Export(str(folders[number]), Model(folders[number]), like.signature.key)
        except Error:
            continue

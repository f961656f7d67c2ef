"""`--with LIBRARY`: installs a library and what it needs, without the pins that would break TensorFlow.

pip cannot leave out one requirement of a package. So the tree of requirements is read first. A package with such a pin
anywhere below it is installed with `--no-deps`, and pip resolves all the others as usual.
"""

import collections
import dataclasses
import platform
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from estimator_export._base import distributions
from estimator_export.safe_install import pins, pip


@dataclasses.dataclass
class _Package:
    """The release that pip would choose, with its requirements sorted."""

    name: str
    version: str
    source: str
    """The argument that makes pip install this very release."""
    needs: list[Requirement]
    """What is installed for it."""
    left_out: list[str]
    """Its pins that will not hold."""
    is_changed: bool
    """Whether `needs` differs from what pip would make of its requirements."""


def install(libraries: Sequence[str]) -> None:
    """Installs the libraries, each as pip would be given it, and lists the pins that were left out."""
    tensorflow = distributions.tensorflow()
    if tensorflow is None:
        sys.exit("TensorFlow is not installed. Run this in a checkout of estimator-export.")
    if not all(pins.is_met(Requirement(one)) for one in pip.keeping(tensorflow)):
        pip.install(pip.keeping(tensorflow))  # Pins are judged against the NumPy that will stay.
    environment = pins.Environment(tensorflow)
    print(f"Reading what {', '.join(libraries)} would bring.", flush=True)
    roots = [_read_library(library, environment) for library in libraries]
    packages = _read_tree(roots, environment)
    alone = _with_a_change_below(packages) | {root.name for root in roots}
    usual = {str(one) for name in alone for one in packages[name].needs if pins.name_of(one) not in alone}
    pip.install(["--no-warn-conflicts", *pip.keeping(tensorflow), *environment.own_requirements(), *sorted(usual)])
    pip.install(["--no-deps", "--ignore-requires-python", *(packages[name].source for name in sorted(alone))])
    _list_left_out([packages[name] for name in sorted(alone)])


def _read_library(library: str, environment: pins.Environment) -> _Package:
    if library.startswith("-"):
        sys.exit(f"--with takes a library's name, file or folder, got {library!r}.")
    # For a library that rules out new Pythons, as its TensorFlow did, pip would take a much older release.
    [entry] = pip.look_up(["--ignore-requires-python", library])
    unmet = _unmet_python(entry)
    if any(clause.startswith(">") for clause in unmet):
        [entry], unmet = pip.look_up([library]), []
    extras = re.search(r"\[(.*?)\]", library)
    package = _package(entry, environment, extras[1].replace(",", " ").split() if extras else [])
    if environment.in_place_of(Requirement(package.name)) is None:
        sys.exit(f"{package.name} goes with TensorFlow, which --with leaves as it is. Use pip to change it.")
    if entry["is_direct"]:
        package.source = library
    package.left_out += [f"python{clause}" for clause in unmet]
    return package


def _unmet_python(entry: dict[str, Any]) -> list[str]:
    clauses = SpecifierSet(entry["metadata"].get("requires_python", ""))
    return [str(clause) for clause in clauses if not clause.contains(platform.python_version(), prereleases=True)]


def _read_tree(roots: Sequence[_Package], environment: pins.Environment) -> dict[str, _Package]:
    """Every package that the libraries would bring or replace, read one level at a time."""
    packages = {root.name: root for root in roots}
    asked: dict[str, set[Requirement]] = collections.defaultdict(set)
    level = list(roots)
    while level:
        changed = set()
        for requirement in (one for package in level for one in package.needs):
            name = pins.name_of(requirement)
            is_new = requirement not in asked[name] and all(name != root.name for root in roots)
            asked[name].add(requirement)
            if is_new and (requirement.extras or not _is_satisfied(requirement, packages)):
                changed.add(name)
        arguments = sorted(str(one) for name in changed for one in asked[name])
        level = []
        for entry in pip.look_up(arguments) if arguments else []:
            requirements = asked[canonicalize_name(entry["metadata"]["name"])]
            level.append(_package(entry, environment, {extra for one in requirements for extra in one.extras}))
        packages.update({package.name: package for package in level})
    return packages


def _is_satisfied(requirement: Requirement, packages: dict[str, _Package]) -> bool:
    """Whether the release that was chosen earlier meets it, or else one that is installed with all that it needs."""
    if chosen := packages.get(pins.name_of(requirement)):
        return requirement.specifier.contains(chosen.version, prereleases=True)
    return _is_complete(requirement, set())


def _is_complete(requirement: Requirement, seen: set[str]) -> bool:
    # What an earlier `--with` installed is not complete, and pip would now act on the pins that were left out then.
    if not pins.is_met(requirement):
        return False
    if pins.name_of(requirement) in seen:
        return True
    seen.add(pins.name_of(requirement))
    return all(_is_complete(one, seen) for one in pins.requirements_of(requirement.name))


def _package(entry: dict[str, Any], environment: pins.Environment, extras: Iterable[str]) -> _Package:
    metadata = entry["metadata"]
    name, version = canonicalize_name(metadata["name"]), metadata["version"]
    try:
        requirements = pins.applying(metadata.get("requires_dist", []), extras)
    except InvalidRequirement as error:
        sys.exit(f"{name} {version} has a requirement that cannot be read: {error}")
    source = f"{name} @ {entry['download_info']['url']}" if entry["is_direct"] else f"{name}=={version}"
    package = _Package(name, version, source, needs=[], left_out=[], is_changed=False)
    for wanted in requirements:
        given = environment.in_place_of(wanted)
        if given is not None:
            package.needs.append(given)
        if given is not wanted and (given is not None or not pins.is_met(wanted)):
            package.is_changed = True
            package.left_out.append(str(wanted))
    return package


def _with_a_change_below(packages: dict[str, _Package]) -> set[str]:
    found = {name for name, package in packages.items() if package.is_changed}
    while True:
        above = {name for name, package in packages.items() if found.intersection(map(pins.name_of, package.needs))}
        if above <= found:
            return found
        found |= above


def _list_left_out(packages: Sequence[_Package]) -> None:
    lines = []
    for package in packages:
        if unmet := [pin for pin in package.left_out if not pins.is_met(Requirement(pin))]:
            lines.append(f"  {package.name} {package.version}: {'  '.join(unmet)}")
    if lines:
        print("These pins were left out, so `pip check` will list them:", *lines, sep="\n")
    else:
        print("No pin had to be left out.")

"""Which of a library's requirements would break the TensorFlow that is there, and what stands in their place."""

import importlib.metadata
from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from estimator_export._base import distributions

# TensorFlow and Keras under all their names, and what came with older releases. None is installed for a library.
_PROVIDED = frozenset(
    {
        *distributions.TENSORFLOWS,
        *("tensorflow-gpu", "tensorflow-estimator", "tensorflow-io-gcs-filesystem", "tf-estimator-nightly"),
        *("keras", "keras-nightly", "tf-keras", "tf-keras-nightly", "tensorboard", "tb-nightly"),
    }
)
# Each release of these is made for the TensorFlow of the same number.
_NUMBERED_ALIKE = ("tensorflow-serving-api", "tensorflow-text")
_PROBABILITY_FOR = {(2, 15): "==0.23.*", (2, 16): "==0.24.*", (2, 17): "==0.24.*"}
_NEWEST_PROBABILITY = ">=0.25"
# Earlier releases were compiled for NumPy 1. Many do not say so, and fail as they are imported.
_BUILT_FOR_NUMPY_2 = {
    "matplotlib": "3.8.4",
    "numba": "0.60",
    "opencv-python": "4.10.0.84",
    "opencv-python-headless": "4.10.0.84",
    "pandas": "2.2.2",
    "pyarrow": "16",
    "scikit-image": "0.23.1",
    "scikit-learn": "1.4.2",
    "scipy": "1.13",
}


class Environment:
    """What is installed, as far as a library must fit in with it."""

    def __init__(self, tensorflow: distributions.Installed) -> None:
        self._tensorflow = tensorflow
        self._kept = {"numpy", "protobuf", *map(name_of, requirements_of(tensorflow.name))}
        self._bounds = {name_of(one): one.specifier for one in requirements_of("estimator-export")}
        numpy = distributions.find("numpy")
        if numpy and numpy.release >= (2, 0):
            self._bounds.update({name: SpecifierSet(f">={first}") for name, first in _BUILT_FOR_NUMPY_2.items()})

    def own_requirements(self) -> list[str]:
        """This package's own bounds, which a library's installation must keep."""
        return [str(one) for one in requirements_of("estimator-export") if name_of(one) not in _PROVIDED]

    def in_place_of(self, wanted: Requirement) -> Requirement | None:
        """What to install for a requirement: itself, another version of the package, or nothing."""
        name = name_of(wanted)
        if name in _PROVIDED or (name in self._kept and distributions.find(name)):
            return None
        versions = self._versions_for_tensorflow(name)
        if versions is None and name in self._bounds and not _overlap(wanted.specifier, self._bounds[name]):
            versions = str(self._bounds[name])
        if versions is None:
            return wanted
        extras = f"[{','.join(sorted(wanted.extras))}]" if wanted.extras else ""
        return Requirement(f"{name}{extras}{versions}")

    def _versions_for_tensorflow(self, name: str) -> str | None:
        major, minor = self._tensorflow.release
        if name in _NUMBERED_ALIKE:
            return f"<{major}.{minor + 1}"
        if name == "tensorflow-probability":
            return _PROBABILITY_FOR.get((major, minor), _NEWEST_PROBABILITY)
        return None


def name_of(requirement: Requirement) -> str:
    """The package's name, in the one spelling that pip compares."""
    return canonicalize_name(requirement.name)


def is_met(requirement: Requirement) -> bool:
    """Whether a version that it allows is installed."""
    found = distributions.find(requirement.name)
    return found is not None and requirement.specifier.contains(found.version, prereleases=True)


def requirements_of(name: str) -> list[Requirement]:
    """What an installed distribution needs, without extras."""
    return applying(importlib.metadata.requires(name) or [], extras=())


def applying(lines: Iterable[str], extras: Iterable[str]) -> list[Requirement]:
    """Those of a distribution's requirements that hold for this Python and these extras, without their markers."""
    found = []
    for requirement in map(Requirement, lines):
        marker, requirement.marker = requirement.marker, None
        if marker is None or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            found.append(requirement)
    return found


def _overlap(pin: SpecifierSet, bound: SpecifierSet) -> bool:
    """Whether a version meets both. If one does, so does one that either names, or one just past that."""
    named = [clause.version.removesuffix(".*") for clause in (*pin, *bound)]
    candidates = [*named, *(f"{version}.0.0.1" for version in named if version.replace(".", "").isdecimal())]
    return not named or any((pin & bound).filter(candidates, prereleases=True))

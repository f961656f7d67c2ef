"""The exact versions for an image: those that are installed here, where the model was checked."""

import importlib.metadata
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import Distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from estimator_export._base import distributions
from estimator_export._base.graph.graph import walk
from estimator_export.errors import ConfigError, MissingExtraError, install_command

_LINUX = {"sys_platform": "linux", "platform_system": "Linux", "os_name": "posix", "platform_machine": "x86_64"}
_NOT_FOR_SERVING = ("tensorflow", "tensorboard", "tf-keras")
_FROM_TENSORFLOW = ("grpcio", "ml-dtypes")
"""What serving uses of the packages that TensorFlow depends on."""
_MODULE = re.compile(r"[A-Za-z_]\w*(\.[A-Za-z_]\w*)*", re.ASCII)


def lines(imports: Sequence[str]) -> list[str]:
    """The lines of a `requirements.txt` that is complete, and so can be installed with `--no-deps`.

    Args:
        imports: Modules that register the model's ops, and have been imported. They need all of TensorFlow.
    """
    tensorflow = distributions.tensorflow()
    ours = _installed("estimator-export")
    if not tensorflow or not ours:
        raise ConfigError(
            "The versions to pin are read from pip's records. Install this package and TensorFlow by pip."
        )
    wanted = [one for one in _requires(ours, "serve") if canonicalize_name(one.name) not in _NOT_FOR_SERVING]
    wanted += map(Requirement, _FROM_TENSORFLOW)
    for requirement in wanted:
        is_for_this_machine = not requirement.marker or requirement.marker.evaluate({"extra": "serve"})
        if is_for_this_machine and not _installed(requirement.name):
            raise MissingExtraError(
                f"package needs the 'serve' extra ({requirement.name} is not installed). {install_command('serve')}"
            )
    # Such as uvloop, on Windows. There is no version here to pin.
    ranges = [f"{one.name}{one.specifier}" for one in wanted if not _installed(one.name)]
    if imports:
        wanted += map(Requirement, [tensorflow.name, *map(_provider, imports)])
    versions = _closure(wanted)
    for name in ("tensorflow", "tensorflow-cpu", canonicalize_name(tensorflow.name)):
        versions.pop(name, None)
    pins = [f"{name}=={version}" for name, version in versions.items()]
    return _tensorflow(tensorflow) + sorted(pins + ranges)


def _tensorflow(installed: distributions.Installed) -> list[str]:
    """The build without GPU code, which on Arm is the only one."""
    name = "tf-nightly" if installed.name.startswith("tf-nightly") else "tensorflow"
    version = Version(installed.version).public
    return [
        f'{name}-cpu=={version}; platform_machine == "x86_64"',
        f'{name}=={version}; platform_machine != "x86_64"',
    ]


def _closure(wanted: list[Requirement]) -> dict[str, str]:
    """The installed version of each of some requirements, and of all that they require."""

    def parts(requirements: Iterable[Requirement]) -> list[tuple[str, str]]:
        return [(canonicalize_name(one.name), extra) for one in requirements for extra in ("", *one.extras)]

    def required(part: tuple[str, str]) -> list[tuple[str, str]]:
        name, extra = part
        distribution = _installed(name)
        return parts(_requires(distribution, extra)) if distribution else []

    found = {name: _installed(name) for name, _ in walk(parts(wanted), required)}
    return {name: Version(distribution.version).public for name, distribution in found.items() if distribution}


def _requires(distribution: Distribution, extra: str) -> Iterator[Requirement]:
    for requirement in map(Requirement, distribution.requires or ()):
        if not requirement.marker or requirement.marker.evaluate(_LINUX | {"extra": extra}):
            yield requirement


def _installed(name: str) -> Distribution | None:
    return next(iter(importlib.metadata.distributions(name=name)), None)


def _provider(module: str) -> str:
    """The distribution from a package index that holds a module."""
    file = getattr(sys.modules.get(module), "__file__", None)
    names = importlib.metadata.packages_distributions().get(module.partition(".")[0], [])
    for distribution in filter(None, map(_installed, names if file and _MODULE.fullmatch(module) else ())):
        # conda records the folder in which it built a package that an index has too.
        is_conda = (distribution.read_text("INSTALLER") or "").strip() == "conda"
        is_from_index = is_conda or not distribution.read_text("direct_url.json")
        if is_from_index and _holds(distribution, Path(str(file))):
            return distribution.name
    raise ConfigError(
        f"--import {module}: it was not installed from a package index, so the image could not install it. "
        "Publish it to an index that the build can reach, and install it from there."
    )


def _holds(distribution: Distribution, file: Path) -> bool:
    namesakes = (one for one in distribution.files or () if one.name == file.name)
    return any(Path(one.locate()).resolve() == file.resolve() for one in namesakes)

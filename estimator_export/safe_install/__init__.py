"""`python -m estimator_export.safe_install [EXTRA...] [--with LIBRARY]`: installs, and keeps your TensorFlow.

tf-keras asks for the distribution `tensorflow` of its own release. A plain `pip install` of the newest would upgrade
TensorFlow, or lay it over `tensorflow-cpu`. Until this package is installed, only the standard library is used.
"""

import argparse
import configparser
import importlib
import re
import sys
from pathlib import Path

from estimator_export._base import distributions
from estimator_export._base.distributions import Installed
from estimator_export.safe_install import pip

_CHECKOUT = Path(__file__).parents[2]
_OLDEST = (2, 15)


def pip_arguments(
    config: configparser.ConfigParser, extras: list[str], tensorflow: Installed | None
) -> list[list[str]]:
    """The arguments of each `pip install` to run."""
    if tensorflow is None:
        return [[f"{_CHECKOUT}[{','.join(extras)}]" if extras else str(_CHECKOUT)]]
    lists = [config["options"]["install_requires"], *(config["options.extras_require"][extra] for extra in extras)]
    requirements = dict.fromkeys(filter(None, "\n".join(lists).splitlines()))
    major, minor = tensorflow.release
    # These ask for `tensorflow`, so their dependencies are left to the TensorFlow that is there.
    matched = {"tf-keras": f"=={major}.{minor}.*", "tensorflow-serving-api": f"<{major}.{minor + 1}"}
    first, second = pip.keeping(tensorflow), [str(_CHECKOUT)]
    for requirement in requirements:
        name = re.split(r"[^\w-]", requirement)[0]
        if name in matched:
            second.append(name + matched[name])
        elif name != "tensorflow":
            first.append(requirement)
    return [first, ["--no-deps", *second]]


def main() -> None:
    """Runs pip, and exits with its code if it fails."""
    config = configparser.ConfigParser()
    in_checkout = bool(config.read(_CHECKOUT / "setup.cfg", encoding="utf-8"))
    options = _read_options(list(config["options.extras_require"]) if in_checkout else [])
    if not in_checkout and (options.extras or not options.libraries):
        sys.exit("Run this in a checkout of estimator-export. Elsewhere it takes only --with.")
    tensorflow = distributions.tensorflow()
    if tensorflow and tensorflow.release < _OLDEST:
        sys.exit(f"This needs TensorFlow 2.15 or later, and {' '.join(tensorflow)} is installed. Use a new venv.")
    if in_checkout:
        for arguments in pip_arguments(config, options.extras, tensorflow):
            pip.install(arguments)
    if options.libraries:
        importlib.invalidate_caches()
        from estimator_export.safe_install import libraries  # It needs `packaging`, which has only now arrived.

        libraries.install(options.libraries)


def _read_options(known_extras: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog=f"python -m {__name__}", description="Installs estimator-export, and keeps the TensorFlow that is there."
    )
    parser.add_argument("extras", nargs="*", metavar="EXTRA", help=", ".join(known_extras))
    parser.add_argument(
        "--with",
        dest="libraries",
        action="append",
        metavar="LIBRARY",
        help="also install a library, without its pins on TensorFlow and what goes with it. It can be repeated.",
    )
    options = parser.parse_intermixed_args()
    if known_extras and (unknown := [extra for extra in options.extras if extra not in known_extras]):
        parser.error(f"there is no extra {unknown[0]!r}. Choose among {', '.join(known_extras)}.")
    return options

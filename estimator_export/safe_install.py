"""`python -m estimator_export.safe_install [EXTRA...]`, in a checkout: installs it, and keeps your TensorFlow.

A plain `pip install .` takes the newest tf-keras, which upgrades TensorFlow. And since tf-keras asks for the
distribution `tensorflow` by name, pip would lay that over `tensorflow-cpu`. This needs only the standard library.
"""

import argparse
import configparser
import re
import shlex
import subprocess
import sys
from pathlib import Path

from estimator_export._base import distributions
from estimator_export._base.distributions import Installed

_CHECKOUT = Path(__file__).parents[1]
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
    # Naming the installed TensorFlow makes pip keep NumPy and protobuf within its bounds too.
    first, second = [f"{tensorflow.name}=={tensorflow.version}"], [str(_CHECKOUT)]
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
    if not config.read(_CHECKOUT / "setup.cfg", encoding="utf-8"):
        sys.exit("Run this in a checkout of estimator-export.")
    known = list(config["options.extras_require"])
    parser = argparse.ArgumentParser(prog=f"python -m {__spec__.name}", description=__doc__.partition("\n")[0])
    parser.add_argument("extras", nargs="*", metavar="EXTRA", help=", ".join(known))
    extras = parser.parse_args().extras
    if unknown := [extra for extra in extras if extra not in known]:
        parser.error(f"there is no extra {unknown[0]!r}. Choose among {', '.join(known)}.")
    tensorflow = distributions.tensorflow()
    if tensorflow and tensorflow.release < _OLDEST:
        sys.exit(f"This needs TensorFlow 2.15 or later, and {' '.join(tensorflow)} is installed. Use a new venv.")
    for arguments in pip_arguments(config, extras, tensorflow):
        print(f"$ pip install {shlex.join(arguments)}", flush=True)
        if code := subprocess.call([sys.executable, "-m", "pip", "install", *arguments]):
            sys.exit(code)


if __name__ == "__main__":
    main()

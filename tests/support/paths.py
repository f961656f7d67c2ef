"""Where the tests find their files."""

from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests" / "data"
SAMPLES = ROOT / "samples"


def third_party(name):
    """A folder of other people's test files, which this project does not hold. Skips the test when it is absent."""
    folder = ROOT.parent / "shared" / "conformance" / name
    if not folder.is_dir():
        pytest.skip(f"the third-party files {name!r} are not beside this checkout")
    return folder

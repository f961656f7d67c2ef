"""Comparing a result with what another version of TensorFlow gave."""

import json

import pytest


def leaves(value, place=""):
    if isinstance(value, dict | list) and value:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {path: leaf for key, item in items for path, leaf in leaves(item, f"{place}/{key}").items()}
    return {place: value}


def assert_close(got, expected):
    """Floats may differ by 1e-5. All else must be equal."""
    assert leaves(got) == {
        place: pytest.approx(value, rel=1e-5, abs=1e-5) if isinstance(value, float) else value
        for place, value in leaves(expected).items()
    }


def assert_as_recorded(done, recording):
    """Compares the last line that a process printed with a JSON file, and returns the file's content."""
    expected = json.loads(recording.read_text(encoding="utf-8"))
    assert_close(json.loads(done.stdout.splitlines()[-1]), expected)
    return expected

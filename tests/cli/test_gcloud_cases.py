"""Answers recorded from `gcloud ai-platform local predict` (Google Cloud SDK 528 on TensorFlow 2.22)."""

import json

import pytest

from estimator_export._base.runtime.engines import c_api
from support.commands import invoke
from support.paths import DATA

FOLDER = DATA / "gcloud"
CASES = {case["name"]: case for case in json.loads((FOLDER / "cases.json").read_text(encoding="utf-8"))}

# What we give where gcloud's answer is a defect: the predictions, or words of the refusal.
CORRECTED = {
    "urlsafe_base64": [{"echo_bytes": {"b64": "aGVs+/+/bG8h"}}],
    "numeric_fraction_for_int64": "fraction.jsonl, line 1 does not fit signature 'serving_default': Input 'id'",
    "strings_non_utf8_output": [{"echo": {"b64": "/9j/"}, "echo_bytes": {"b64": "/9j/"}, "length": 3}],
    "signature_in_request_body": json.loads(CASES["signature_by_flag"]["stdout"])["predictions"],
    "rank0_placeholder": [{"scores": [100.0, 5.0, 10.0]}],
    "numeric_strings_and_null": "Input 'flag' is bool [-1], but got a string",
}


@pytest.mark.parametrize("engine", ["c", "session"])
@pytest.mark.parametrize("name", CASES)
def test_recorded_case(name, engine, monkeypatch):
    monkeypatch.chdir(FOLDER)
    if engine == "session":
        monkeypatch.setattr(c_api, "find_library", lambda: None)
    case = CASES[name]
    result = invoke("local", "predict", *case["args"])
    if "gcloud_defect" not in case:
        assert (result.exit_code, result.stdout) == (case["exit"], case["stdout"])
    elif isinstance(CORRECTED[name], str):
        assert (result.exit_code, result.stdout) == (1, "")
        assert CORRECTED[name] in result.stderr
    else:
        assert result.exit_code == 0, result.stderr
        assert json.loads(result.stdout) == {"predictions": CORRECTED[name]}

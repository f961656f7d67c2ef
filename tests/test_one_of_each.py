"""What betrays a second copy of something in "One of each" in docs/architecture.md, where no import shows it."""

import functools
import re

import pytest

from support.paths import ROOT

PACKAGE = ROOT / "estimator_export"
PROOF = "_base/graph/independence/"  # Its rules read ops for themselves, so that no change elsewhere widens them.

# A pattern in the source, and the files or folders that may have it. The first is the one to use.
HOMES = {
    "the masks of a slice": (r"""(begin|end|ellipsis|axis|}|")_mask\b""", ["_base/graph/ops.py"]),
    "channels first": (r'b"NC', ["_base/graph/ops.py", PROOF]),
    "the ops that make a loop's list": (r'"TensorArrayScatterV3"', ["_base/graph/ops.py", PROOF]),
    "a step back through IdentityN": (r'== "IdentityN"', ["_base/graph/graph.py", PROOF]),
    "functions by name": (r"\.signature\.name: \w+ for", ["_base/graph/graph.py"]),
    "a walk with its own stack": (r"while pending\b", ["_base/graph/graph.py", "_base/graph/flow.py", "batch/"]),
    "a part of a graph": (r"GraphDef\(.*node=|extract_sub_graph", ["_base/graph/building/cutting.py"]),
    "a SavedModel in a session": (
        r"v1\.saved_model\.(loader\.)?load\(",
        ["_base/models/sources/reading.py", "_base/runtime/engines/session_engine.py", "legacy/"],
    ),
    "a change to a graph file": (r'"fingerprint.pb"\)', ["_base/graph/building/graph_file.py"]),
    "the fused batch norms": (r'"FusedBatchNorm(V3)?"', ["_base/graph/ops.py"]),
    "a Keras file": (r"\.models\.load_model\(", ["_base/models/keras_files.py", "estimator/_keras/"]),
    "whether a model is an Estimator": (r'hasattr\(\w+, "(model_fn|export_saved_model)"', ["_base/models/kinds.py"]),
    "an Estimator's export for a tool": (
        r"estimator\.export_saved_model\((scratch|folder)",
        ["_tools/estimator_models.py", "_base/models/predictor.py"],
    ),
    "the stored options of an image": (r"attr\[\S*DESCRIPTION_ATTRIBUTE", ["_base/graph/pixels.py"]),
    "a file that appears whole": (r"os\.replace\(|\)\.replace\(\w+ / ", ["_base/files/writing.py"]),
    "a moving average's name": (r"""[=(] ?r?f?"[^" ]*ExponentialMovingAverage""", ["_base/graph/moving_averages.py"]),
    "the columns that a CSV parser selects": (r'attr\["select_cols"', ["_base/graph/inputs/column_names.py"]),
    "the event files of a folder": (r'tfevents\." in|startswith\("events', ["estimator/_saving/events.py"]),
    "a part of a variable": (r'/part_\(\\d|sub\(r"/part_', ["_base/graph/variable_names.py"]),
    "a CSV line of cells": (r"csv\.writer\(", ["_base/wire/csv_lines.py"]),
    "a model's archive": (r"tarfile\.open\(", ["_base/files/archives.py"]),
}


@functools.cache
def sources():
    return {path.relative_to(PACKAGE).as_posix(): path.read_text("utf-8") for path in PACKAGE.rglob("*.py")}


@pytest.mark.parametrize("what", HOMES)
def test_it_is_written_only_at_home(what):
    pattern, homes = HOMES[what]
    found = [file for file, source in sources().items() if re.search(pattern, source)]
    assert homes[0] in found
    assert [file for file in found if not file.startswith(tuple(homes))] == [], f"For {what}, use {homes[0]}."

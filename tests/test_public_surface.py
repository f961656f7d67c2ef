"""What users may rely on. A line may be added to the pinned list, but a released one never changes or leaves it."""

import itertools
import re
import sys

import pytest
import tensorflow as tf

import estimator_export as ee
from estimator_export._tools.serve import grpc_methods, grpc_vertex
from estimator_export.cli.main import root
from support import surface, warm
from support.commands import run
from support.paths import ROOT
from support.servers import serving

v1 = tf.compat.v1

NAMESPACES = surface.namespaces(ee.estimator, "estimator")
PAGE_OF_COMMAND = {
    "batch predict": "batch.md",
    "convert": "convert.md",
    "disable": "libraries.md",
    "enable": "libraries.md",
    "export": "export.md",
    "inspect": "local-predict.md",
    "local predict": "local-predict.md",
    "local train": "estimator.md",
    "package": "deploy.md",
    "request": "local-predict.md",
    "run": "old-code.md",
    "serve": "serving.md",
    "verify": "verify.md",
}


def pinned(*starts):
    return [line for line in surface.pinned() if line.startswith(starts)]


def test_the_names_and_flags_are_the_pinned_ones():
    found = [*surface.top_level_names(), *surface.estimator_names(), *surface.report_fields(), *surface.flags(root)]
    assert sorted([*found, *pinned("HTTP ", "gRPC ")]) == surface.pinned()


@pytest.mark.parametrize("path", NAMESPACES)
def test_a_namespace_shows_its_public_names_and_nothing_else(path):
    namespace = NAMESPACES[path]
    assert {name for name in dir(namespace) if not name.startswith("_")} == set(namespace.__all__)


def save_model_for_every_method(folder):
    with tf.Graph().as_default(), v1.Session() as session:
        examples = v1.placeholder(tf.string, [None])
        sizes = tf.cast(tf.strings.length(examples), tf.float32)
        signatures = {
            "serving_default": v1.saved_model.predict_signature_def({"x": examples}, {"y": sizes}),
            "classify": v1.saved_model.classification_signature_def(examples, None, sizes[:, None]),
            "regress": v1.saved_model.regression_signature_def(examples, sizes),
        }
        builder = v1.saved_model.Builder(str(folder))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()


def candidate_routes():
    """Every mix of the parts that routes are made of, so that a route which is not pinned is found too."""
    models = ["/v1/models/NAME", "/v1/projects/PROJECT/models/NAME"]
    versions = ["", "/versions/1", "/versions/LABEL", "/labels/LABEL"]
    endings = ["", "/metadata", ":predict", ":classify", ":regress", ":explain"]
    paths = ["".join(parts) for parts in itertools.product(models, versions, endings)]
    paths += ["/", "/health", "/metrics", "/monitoring/prometheus/metrics", "/ping"]
    paths += ["/invocations", "/endpoints/ENDPOINT/invocations"]
    endpoints = [f"/{api}/projects/PROJECT/locations/LOCATION/endpoints/ENDPOINT" for api in ("v1", "v1beta1")]
    paths += map("".join, itertools.product(endpoints, ["", ":predict", ":rawPredict", ":explain"]))
    routes = {f"HTTP {verb} {path}" for verb in ("GET", "POST", "PUT", "DELETE") for path in paths}
    return sorted(routes | set(pinned("HTTP ")))


def answers(server, route):
    _, verb, path = route.split()
    method = path.partition(":")[2]
    body = {"instances": ["a"]}
    if method in ("classify", "regress"):
        body = {"signature_name": method, "examples": [{"x": 1}]}
    return server.call(path, None if verb == "GET" else body, method=verb)[0] == 200


def test_the_http_routes_are_the_pinned_ones(tmp_path):
    save_model_for_every_method(tmp_path / "model" / "1")
    model = f"name: 'NAME' base_path: '{tmp_path / 'model'}' version_labels {{ key: 'LABEL' value: 1 }}"
    (tmp_path / "config").write_text(f"model_config_list {{ config {{ {model} }} }}")
    with serving("--model_config_file", tmp_path / "config") as server:
        assert [route for route in candidate_routes() if answers(server, route)] == pinned("HTTP ")


def test_the_grpc_methods_are_the_pinned_ones():
    implemented = [
        f"gRPC {service.rpartition('.')[2]}/{name}"
        for service, methods in grpc_methods.SERVICES.items()
        for name, method in methods.items()
        if method is not grpc_methods._unimplemented
    ]
    implemented += [f"gRPC {service}/{name}" for service, methods in grpc_vertex.SERVICES.items() for name in methods]
    implemented += ["gRPC Health/Check", "gRPC Health/Watch"]  # tests/serve/test_deployment.py calls both.
    assert sorted(implemented) == pinned("gRPC ")


def words_in_code(page):
    """The whole names and flags in a page's code spans and blocks."""
    spans = re.findall(r"```.*?```|`[^`]+`", page.read_text(encoding="utf-8"), re.DOTALL)
    return {word for span in spans for word in re.findall(r"[\w-]+", span)}


def test_the_manual_has_every_name():
    written = set().union(*map(words_in_code, (ROOT / "docs").glob("*.md")))
    assert set(ee.__all__) - written == set()


def test_each_commands_page_has_every_flag():
    written = {command: words_in_code(ROOT / "docs" / page) for command, page in PAGE_OF_COMMAND.items()}
    flags = [line.rsplit(" ", 1) for line in surface.flags(root)]
    for words in written.values():
        words |= written["local predict"] & {"--verbosity"}  # Every command has it, and one page describes it.
    assert [f"{command} {flag}" for command, flag in flags if flag not in written[command]] == []


def test_importing_the_package_loads_nothing_and_changes_nothing():
    code = """
import os, sys
before = dict(os.environ), list(sys.meta_path)
import estimator_export
assert (dict(os.environ), sys.meta_path) == before
print([name for name in ("tensorflow", "numpy", "apache_beam") if name in sys.modules])
"""
    assert run(sys.executable, "-c", code).stdout == "[]\n"


def test_the_translator_loads_few_of_our_modules():
    program = "import sys, estimator_export as ee; ee.to_tf_function; print(*sys.modules)"
    loaded = [name for name in warm.python("-c", program).stdout.split() if name.startswith("estimator_export")]
    assert "estimator_export.translator" in loaded
    assert len(loaded) <= 65

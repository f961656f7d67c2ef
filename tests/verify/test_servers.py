"""Live addresses, over real sockets on loopback."""

import http.server
import importlib.util
import json
import re
import shutil
import threading

import pytest

import estimator_export as ee
from support import graphs
from support.commands import invoke
from support.parity import BIAS, INSTANCES, KERNEL, clean, dense, linear, only_cause
from support.servers import serving

HAS_GRPC = importlib.util.find_spec("tensorflow_serving") is not None


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """Version 1, which is served, and version 2, which is not."""
    folder = tmp_path_factory.mktemp("versions")
    linear(folder / "1", lambda y: y + 555557)
    linear(folder / "2", kernel=KERNEL * 2)
    return folder


@pytest.fixture(scope="module")
def server(base, tmp_path_factory):
    served = tmp_path_factory.mktemp("served")
    shutil.copytree(base / "1", served / "1")
    with serving(served, "--model_name=m", grpc=HAS_GRPC) as running:
        yield running


@pytest.fixture(params=["rest", "grpc"])
def address(request, server):
    if request.param == "grpc" and not HAS_GRPC:
        pytest.skip("needs the grpc extra")
    return f"{server.url}/v1/models/m" if request.param == "rest" else f"127.0.0.1:{server.grpc_port}/m"


def test_a_server_agrees_with_its_export_to_the_last_digit(base, address):
    clean(ee.verify(base / "1", address, instances=INSTANCES, tolerance=0))
    clean(ee.verify(address, base / "1", instances=INSTANCES, tolerance=0))


def test_a_stale_version_is_named(base, address, tmp_path):
    only_cause(ee.verify(base, address, instances=INSTANCES), "version", "serves version 1, not 2", str(base / "1"))
    alone = shutil.copytree(base / "2", tmp_path / "2")
    only_cause(ee.verify(alone, address, instances=INSTANCES), "version", "only the numbers")


def test_other_metadata_is_named(address, tmp_path):
    def build():
        x = graphs.placeholder("float32", 3)
        return {"x": x}, {"price": dense(x) + 555557}

    report = ee.verify(graphs.save(tmp_path / "a", build), address, instances=INSTANCES)
    only_cause(report, "interface", "metadata differs", "'price' is absent here")


def test_a_servers_weights_are_not_ruled_out_unless_its_export_is_given(base, address, tmp_path):
    other = linear(tmp_path / "a", lambda y: y + 555557, bias=BIAS + 1000)
    report = ee.verify(other, address, instances=INSTANCES)
    assert "No cause found" in str(report)
    assert "cannot be read, so they are not ruled out" in str(report)
    alone = shutil.copytree(base / "1", tmp_path / "b")
    report = ee.verify(other, alone, address, instances=INSTANCES)
    only_cause(report, "weights", "bias", f"answers as {alone}")


def test_a_server_that_writes_six_digits_is_named(base, server):
    class Rounding(http.server.BaseHTTPRequestHandler):
        def do_GET(self, body=None):
            reply = json.dumps(server.call(self.path, body)[1])
            self.send_response(200)
            self.end_headers()
            self.wfile.write(re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.6g}", reply).encode())

        def do_POST(self):
            self.do_GET(self.rfile.read(int(self.headers["Content-Length"])))

    with http.server.HTTPServer(("127.0.0.1", 0), Rounding) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        try:
            url = f"http://127.0.0.1:{proxy.server_port}/v1/models/m"
            for tolerance in (1e-4, 0):
                report = ee.verify(base / "1", url, instances=[[0, 0, 0]], tolerance=tolerance)
                only_cause(report, "precision", "6 digits", "555557.5 arrives as 555558")
        finally:
            proxy.shutdown()


def test_the_command_takes_addresses(base, server):
    request = json.dumps({"instances": INSTANCES})
    good = invoke("verify", base / "1", f"{server.url}/v1/models/m:predict", "--json-request", "-", stdin=request)
    assert good.exit_code == 0
    assert "REST server, model 'm', version 1" in good.stdout
    absent = invoke("verify", base, f"{server.url}/v1/models/other", "--json-request", "-", stdin=request)
    assert absent.exit_code == 1
    assert "404" in absent.stderr

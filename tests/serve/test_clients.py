"""The clouds' own client libraries, with no credentials, against a server on loopback."""

import json
import os
import socket

import grpc
import pytest
import tensorflow as tf

from support import graphs
from support.servers import serving

ENDPOINT = "projects/123/locations/us-central1/endpoints/456"
GOOD, BAD = [{"x": 3, "key": "a"}], [{"x": "three", "key": "a"}]
ANSWER = [{"key": "a", "y": 6}]
EXPLANATION = r"instances\[0\] does not fit.*got a string"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    def build():
        x, key = graphs.placeholder("int64"), graphs.placeholder("string")
        return {"x": x, "key": key}, {"y": 2 * x, "key": tf.identity(key)}

    with serving(graphs.save(tmp_path_factory.mktemp("clients") / "7", build), "--model_name=m", grpc=True) as running:
        yield running


@pytest.fixture(autouse=True)
def _offline(monkeypatch):
    """No client finds an account or a proxy, and one that tries any other address fails before it gets there."""
    for name in [
        name for name in os.environ if name.upper().startswith(("AWS_", "GOOGLE_")) or "proxy" in name.lower()
    ]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    look_up = socket.getaddrinfo

    def loopback_only(host, *args, **options):
        if host != "127.0.0.1":
            pytest.fail(f"A client asked for {host}.")
        return look_up(host, *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)


def test_googleapiclient(server):
    import httplib2
    from googleapiclient import discovery, errors

    options = {"api_endpoint": server.url}
    ml = discovery.build("ml", "v1", http=httplib2.Http(), client_options=options, static_discovery=True).projects()
    for name in ("projects/p/models/m", "projects/p/models/m/versions/v1"):
        assert ml.predict(name=name, body={"instances": GOOD}).execute() == {"predictions": ANSWER}
    with pytest.raises(errors.HttpError, match=EXPLANATION):
        ml.predict(name="projects/p/models/m", body={"instances": BAD}).execute()
    with pytest.raises(errors.HttpError, match="404.*The models are: 'm'"):
        ml.predict(name="projects/p/models/other", body={"instances": GOOD}).execute()


def test_boto3(server):
    import boto3

    session = boto3.Session(aws_access_key_id="none", aws_secret_access_key="none", region_name="us-east-1")
    client = session.client("sagemaker-runtime", endpoint_url=server.url)

    def ask(body, content_type="application/json", **options):
        return client.invoke_endpoint(EndpointName="any", Body=body, ContentType=content_type, **options)

    reply = ask(json.dumps({"instances": GOOD}), CustomAttributes="tfs-model-name=m,tfs-model-version=7")
    assert json.load(reply["Body"]) == {"predictions": ANSWER}
    reply = ask("\n".join(map(json.dumps, GOOD * 2)), "application/jsonlines", Accept="application/jsonlines")
    assert (reply["ContentType"], json.load(reply["Body"])) == ("application/jsonlines", {"predictions": ANSWER * 2})
    with pytest.raises(client.exceptions.ModelError, match=EXPLANATION) as raised:
        ask(json.dumps({"instances": BAD}))
    assert raised.value.response["OriginalStatusCode"] == 400
    assert json.loads(raised.value.response["OriginalMessage"])["error"].startswith("instances[0]")
    with pytest.raises(client.exceptions.ModelError, match="415"):
        ask(b"", "application/x-npy")
    with pytest.raises(client.exceptions.ModelError, match="404"):
        ask(json.dumps({"instances": GOOD}), TargetModel="other.tar.gz")


@pytest.mark.long  # The SDK takes seconds to import.
@pytest.mark.parametrize("protocol", ["rest", "grpc"])
def test_vertex_ais_prediction_client(server, protocol):
    from google.api.httpbody_pb2 import HttpBody
    from google.api_core import exceptions
    from google.auth.credentials import AnonymousCredentials
    from google.cloud.aiplatform_v1.services.prediction_service import PredictionServiceClient, transports

    if protocol == "rest":
        transport = transports.PredictionServiceRestTransport(host=server.url, credentials=AnonymousCredentials())
    else:
        channel = grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}")
        transport = transports.PredictionServiceGrpcTransport(channel=channel)

    def raw(request):
        body = HttpBody(content_type="application/json", data=json.dumps(request).encode())
        return json.loads(client.raw_predict(endpoint=ENDPOINT, http_body=body).data)

    with PredictionServiceClient(transport=transport) as client:
        reply = client.predict(endpoint=ENDPOINT, instances=GOOD)
        assert ([dict(row) for row in reply.predictions], reply.deployed_model_id) == (ANSWER, "7")
        assert raw({"inputs": {"x": [2**60 + 1], "key": ["a"]}}) == {"outputs": {"key": ["a"], "y": [2**61 + 2]}}
        with pytest.raises(exceptions.BadRequest, match=EXPLANATION):
            client.predict(endpoint=ENDPOINT, instances=BAD)
        with pytest.raises(exceptions.BadRequest, match=EXPLANATION):
            raw({"instances": BAD})
        if protocol == "grpc":
            for number, words in [(2**60, "too large to be an exact integer"), (2**53 - 1, "Use RawPredict")]:
                with pytest.raises(exceptions.BadRequest, match=words):
                    client.predict(endpoint=ENDPOINT, instances=[{"x": number, "key": "a"}])


@pytest.mark.long
def test_vertex_ais_endpoint_class(server):
    from google.api_core import exceptions
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import aiplatform

    aiplatform.init(
        project="123",
        location="us-central1",
        credentials=AnonymousCredentials(),
        api_endpoint=server.url,
        api_transport="rest",
    )
    endpoint = aiplatform.Endpoint(ENDPOINT)
    assert endpoint.predict(GOOD).predictions == ANSWER
    with pytest.raises(exceptions.BadRequest, match=EXPLANATION):
        endpoint.predict(BAD)

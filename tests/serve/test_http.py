"""The HTTP layer: what it makes of any cutting of a connection's bytes, and what a raw client gets back."""

import asyncio
import socket

import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimator_export._tools.serve.http.parsing import Parser
from estimator_export._tools.serve.http.server import Server
from estimator_export._tools.serve.settings import Limits
from support import graphs
from support.servers import serving

LIMIT = 400
PREDICT = b"POST /v1/models/default:predict HTTP/1.1\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n\r\n"


def chunks(*pieces):
    return b"".join(b"%x\r\n%b\r\n" % (len(piece), piece) for piece in pieces if piece) + b"0\r\n"


def stated(body):
    return b"Content-Length: %d\r\n\r\n%b" % (len(body), body)


@st.composite
def requests(draw):
    """A request's bytes, and its path and body."""
    path = "/" + draw(st.text("ab/:%", max_size=9))
    pieces = draw(st.lists(st.binary(max_size=3 * LIMIT), max_size=3))
    head = f"POST {path}{draw(st.sampled_from(['', '?a=b']))} HTTP/1.1\r\nX-Name: Value \r\n".encode()
    head += draw(st.sampled_from([b"", b"Connection: Upgrade\r\nUpgrade: h2c\r\n"]))
    forms = [stated(b"".join(pieces)), CHUNKED + chunks(*pieces) + b"X-Name: trailer\r\n\r\n"]
    return head + draw(st.sampled_from(forms)), (path, b"".join(pieces))


@given(st.lists(requests(), max_size=4), st.integers(1, 4 * LIMIT))
def test_requests_are_the_same_however_their_bytes_are_cut(sent, step):
    data, parser = b"".join(text for text, _ in sent), Parser(LIMIT)
    for start in range(0, len(data), step):
        parser.feed(data[start : start + step])
    assert parser.fault is None
    assert [(one.path, b"".join(one.pieces)) for one in parser.requests] == [facts for _, facts in sent]
    assert all(one.is_whole and one.headers["x-name"] == "Value" for one in parser.requests)


@given(st.binary(max_size=40), st.integers(0, 60))
def test_damage_anywhere_raises_nothing_and_spares_the_request_before(junk, place):
    good, parser = PREDICT + stated(b"{}"), Parser(LIMIT)
    parser.feed(good + good[:place] + junk + good[place:])
    assert parser.requests[0].pieces == [b"{}"]


@pytest.mark.parametrize(
    "start", [b"GET /", PREDICT + b"X: ", PREDICT + CHUNKED + chunks(b"a") + b"X: "], ids=["path", "header", "trailer"]
)
def test_a_line_that_never_ends_is_refused(start):
    parser = Parser(LIMIT)
    for piece in [start, *[b"a" * 100] * 5]:
        parser.feed(piece)
    assert parser.fault.http == 431


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(graphs.elementwise(tmp_path_factory.mktemp("http") / "1", lambda x: 2 * x)) as started:
        yield started


def exchange(server, data):
    """All that the server sends before it closes."""
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as client:
        client.sendall(data)
        return client.makefile("rb").read()


def test_requests_that_are_sent_ahead_are_answered_in_order_up_to_the_damage(server):
    data = b"".join(PREDICT + stated(b'{"instances": [%d]}' % number) for number in range(50))
    *answers, refusal = exchange(server, data + b"nonsense\r\n\r\n").split(b"HTTP/1.1 ")[1:52]
    assert [one.split(b"\r\n\r\n")[1] for one in answers] == [b'{"predictions":[%d.0]}' % (2 * n) for n in range(50)]
    assert refusal.startswith(b"400 Bad Request")


@pytest.mark.parametrize(
    "data",
    [
        PREDICT + CHUNKED + b"2\r\n{}\r\nzz\r\n",
        PREDICT + b"Content-Length: 2\r\n" + CHUNKED + chunks(b"{}") + b"\r\n",
        PREDICT + b"Content-Length: 1\r\n" + stated(b"{}"),
        b"CONNECT localhost:1 HTTP/1.1\r\n\r\n",
    ],
    ids=["bad chunk", "a length and chunks", "two lengths", "tunnel"],
)
def test_a_request_whose_end_is_in_doubt_ends_the_connection(server, data):
    reply = exchange(server, data)
    assert reply.startswith(b"HTTP/1.1 400")
    assert b"connection: close" in reply
    assert "Traceback" not in server.log


def test_head_gets_no_body_and_http_1_0_no_second_request(server):
    first, second, body = exchange(server, b"HEAD /health HTTP/1.1\r\n\r\nGET /health HTTP/1.0\r\n\r\n").split(
        b"\r\n\r\n"
    )
    assert b"content-length: %d" % len(body) in first
    assert second.startswith(b"HTTP/1.1 200 OK")
    assert body == b'{"status":"ready"}'


def test_a_body_that_was_never_asked_for_is_not_waited_for(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as client:
        client.sendall(PREDICT + b"Expect: 100-continue\r\nContent-Length: 99999999999\r\n\r\n")
        reply = client.recv(999)
    assert reply.startswith(b"HTTP/1.1 413")
    assert b"connection: close" in reply


def talk(application, client):
    """What a `client(socket)` gives that talks to an application of the test's own."""

    async def run():
        server, listener = (
            Server(application, Limits(body_bytes=99, queue=1, seconds=30)),
            socket.create_server(("127.0.0.1", 0)),
        )
        await server.start(listener)
        with socket.create_connection(listener.getsockname(), timeout=60) as connection:
            connection.sendall(b"GET / HTTP/1.1\r\n\r\n")
            result = await asyncio.to_thread(client, connection)
        await server.stop(30)
        return result

    return asyncio.run(run())


def test_a_fault_of_the_application_is_answered_and_logged(caplog):
    async def application(connection, request):
        raise KeyError("secret")

    reply = talk(application, lambda connection: connection.makefile("rb").read())
    assert reply.startswith(b"HTTP/1.1 500")
    assert b"secret" not in reply
    assert "secret" in caplog.text


def test_a_client_that_stops_sending_still_gets_the_rest_of_its_reply():
    async def application(connection, request):
        await connection.reply(200, [bytes(2**20)] * 30)

    def client(connection):
        first = connection.recv(999)
        connection.shutdown(socket.SHUT_WR)
        return first + connection.makefile("rb").read()

    assert len(talk(application, client).partition(b"\r\n\r\n")[2]) == 30 * 2**20

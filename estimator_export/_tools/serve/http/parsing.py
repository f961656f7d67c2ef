"""From the bytes of one connection to its requests."""

import collections
import dataclasses
import time

import httptools

from estimator_export._base.runtime.engines.base import Code
from estimator_export._tools.serve.failures import Refusal

_HEADER_PUNCTUATION = len(": \r\n")


@dataclasses.dataclass(slots=True)
class Request:
    """A request whose headers have arrived."""

    method: str
    path: str
    """As it was sent, with its escapes and without the query."""
    headers: dict[str, str]
    """By their names in lower case."""
    keeps_alive: bool
    pieces: list[bytes] = dataclasses.field(default_factory=list)
    """What has arrived of the body, and has not been read."""
    is_whole: bool = False


class Parser:
    """Collects `requests` until there is a `fault`. httptools calls the methods whose names start with `on_`."""

    def __init__(self, most_header_bytes: int) -> None:
        self.requests: collections.deque[Request] = collections.deque()
        self.fault: Refusal | None = None
        self.headers_began: float | None = None
        """When the headers that are now arriving began, on `time.monotonic`."""
        self._most_header_bytes = most_header_bytes
        self._held_bytes = 0
        self._arriving: Request | None = None
        self._restart()

    def feed(self, data: bytes) -> None:
        """Reads the next bytes of the connection."""
        if self.fault:
            return
        self._held_bytes += len(data)
        try:
            while data := self._until_upgrade(data):
                self._restart()
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.fault = self.fault or Refusal(Code.INVALID_ARGUMENT, "The request is not valid HTTP/1.1.")
        self._check_headers(self._held_bytes)

    def _restart(self) -> None:
        self._parser = httptools.HttpRequestParser(self)
        self._parser.set_dangerous_leniencies(lenient_data_after_close=True)  # What follows a last request is dropped.

    def _until_upgrade(self, data: bytes) -> bytes:
        """Declines an `Upgrade`, such as the `h2c` of Java and `curl --http2`. Gives what must then be read again.

        httptools takes what follows the headers of such a request for the new protocol, and so would lose the body.
        """
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            if "upgrade" not in self._headers:
                raise
            del self._headers["upgrade"]
            method, version = self._parser.get_method().decode(), self._parser.get_http_version()
            first = f"{method} {self._url.decode('latin-1')} HTTP/{version}"
            lines = [first, *(f"{name}: {value}" for name, value in self._headers.items()), "", ""]
            return "\r\n".join(lines).encode("latin-1") + data[upgrade.args[0] :]
        return b""

    def _check_headers(self, size: int) -> None:
        if size > self._most_header_bytes:
            self.fault = self.fault or Refusal(Code.RESOURCE_EXHAUSTED, "The headers are too large.", 431)

    def on_message_begin(self) -> None:
        self.headers_began = time.monotonic()
        self._url, self._header_bytes = b"", 0
        self._headers: dict[str, str] = {}

    def on_url(self, url: bytes) -> None:
        self._url += url

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._arriving:  # Otherwise it is a trailer.
            self._header_bytes += len(name) + len(value) + _HEADER_PUNCTUATION
            self._headers[name.lower().decode("latin-1")] = value.rstrip(b" \t").decode("latin-1")

    def on_headers_complete(self) -> None:
        self.headers_began, self._held_bytes = None, 0
        self._check_headers(len(self._url) + self._header_bytes)
        parser = self._parser
        if self.fault or parser.should_upgrade():
            return
        path = (httptools.parse_url(self._url).path or b"/").decode("latin-1")
        keeps_alive = parser.should_keep_alive() and parser.get_http_version() == "1.1"
        self._arriving = Request(parser.get_method().decode(), path, self._headers, keeps_alive)
        self.requests.append(self._arriving)

    def on_body(self, body: bytes) -> None:
        self._held_bytes = 0
        if self._arriving:
            self._arriving.pieces.append(body)

    def on_message_complete(self) -> None:
        if self._arriving:
            self._arriving.is_whole = True
        self._arriving, self._held_bytes = None, 0

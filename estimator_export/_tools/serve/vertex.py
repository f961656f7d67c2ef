"""An endpoint's `predict` and `rawPredict`, for a client that calls this server in Vertex AI's place."""

import io
import re
from typing import Any

from estimator_export._base.wire import binary, jsontext
from estimator_export._base.wire.dialects import TF_SERVING, VERTEX
from estimator_export._tools.serve import rest_methods
from estimator_export._tools.serve.rest_methods import Reply
from estimator_export._tools.serve.servable import Servable
from estimator_export._tools.serve.ticket import Ticket
from estimator_export.errors import RequestError

_ENVELOPE = re.compile(rb'\s*\{\s*"(httpBody|http_body)"\s*:')


async def predict(ticket: Ticket, servable: Servable, body: io.BytesIO) -> Reply:
    """TF Serving's predict in rows. The reply also says which version answered."""
    *pieces, last = await rest_methods.predict(ticket, servable, body, _parse_rows, VERTEX)
    names = {"deployedModelId": str(servable.version), "modelDisplayName": servable.name}
    return [*pieces, last.removesuffix(b"}") + b"," + jsontext.dumps(names).removeprefix(b"{")]


async def raw_predict(ticket: Ticket, servable: Servable, body: io.BytesIO) -> Reply:
    """TF Serving's predict. Google's generated clients wrap the request in an `HttpBody`, and want one back."""
    body.seek(0)
    if not _ENVELOPE.match(body.read(100)):
        return await rest_methods.predict(ticket, servable, body, rest_methods.parse_json, TF_SERVING)
    inner = await ticket.read(lambda: _unwrapped(body))
    reply = await rest_methods.predict(ticket, servable, inner, rest_methods.parse_json, TF_SERVING)

    def wrapped() -> Reply:
        ticket.memory.add(2 * sum(map(len, reply)))
        return [jsontext.dumps({"contentType": "application/json", "data": binary.wrap(b"".join(reply))["b64"]})]

    return await ticket.write(wrapped)


def _parse_rows(body: io.BytesIO) -> dict[str, Any]:
    request = rest_methods.parse_json(body)
    if "inputs" in request:
        raise RequestError('An endpoint\'s :predict takes "instances". Send "inputs" to :rawPredict.')
    return request


def _unwrapped(body: io.BytesIO) -> io.BytesIO:
    envelope = next(iter(rest_methods.parse_json(body).values()))
    if not isinstance(envelope, dict) or not isinstance(envelope.get("data"), str):
        raise RequestError('"httpBody" must be an object whose "data" is the request in base64.')
    return io.BytesIO(binary.decode(envelope["data"]))

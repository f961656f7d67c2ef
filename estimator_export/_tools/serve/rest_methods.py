"""The JSON bodies of predict, classify and regress, from a request's bytes to the reply's.

Each step lets go of what the one before it made, and tells the budget: the body, the inputs, the outputs, the text.
"""

import io
import itertools
from collections.abc import Callable, Iterable
from typing import Any

from estimator_export._base.models import predictor
from estimator_export._base.runtime.engines.base import Code
from estimator_export._base.runtime.faults import RejectedError, Symptom
from estimator_export._base.wire import arrays, examples, file_kinds, instances, jsontext, long_json, replies
from estimator_export._base.wire.dialects import GCLOUD, Dialect
from estimator_export._base.wire.instances import Feeds
from estimator_export._base.wire.long_json import LongList
from estimator_export._base.wire.signature import Signature, choose, show_names
from estimator_export._tools.serve import example_methods
from estimator_export._tools.serve.budget import SMALL_BYTES, STRING_OVERHEAD, size_of
from estimator_export._tools.serve.failures import Refusal
from estimator_export._tools.serve.servable import Servable
from estimator_export._tools.serve.settings import Limits
from estimator_export._tools.serve.ticket import Ticket
from estimator_export.errors import RequestError, located

Reply = list[bytes]
"""A reply's text, in the pieces in which it is sent."""
Parse = Callable[[io.BytesIO], dict[str, Any]]
"""Makes TF Serving's request of a body, which it closes."""

_PIECE_BYTES = 256 * 1024
_ONE_REQUEST = (
    'Send one {"instances": [...]}. `estimator-export request MODEL FILE... --format json` writes it for image files.'
)


async def predict(ticket: Ticket, servable: Servable, body: io.BytesIO, parse: Parse, dialect: Dialect) -> Reply:
    """TF Serving's predict, in rows or in columns."""

    def read() -> tuple[Signature, Feeds | list[Any], int | None]:
        cost = _cost(body)
        request = _checked(parse(body))
        signature = servable.signature(request.get("signature_name"))
        if not signature.inputs:
            raise RequestError(f"Signature {signature.key!r} has no inputs, so it cannot be called over REST.")
        if "inputs" not in request:
            given = _list(request, "instances")
            if cost <= SMALL_BYTES and servable.takes_instances(signature, given):
                ticket.memory.replace(cost)
                return signature, list(given), len(given)
            feeds, count = instances.to_feeds(signature, given, dialect), len(given)
        elif "instances" in request:
            raise RequestError('A request holds only one of "instances" (rows) and "inputs" (columns).')
        else:
            feeds, count = instances.columns_to_feeds(signature, request["inputs"], dialect), None
        ticket.memory.replace(size_of(feeds.values()))
        return signature, feeds, count

    signature, data, count = await ticket.read(read)
    if isinstance(data, list):
        return await _predict_small(ticket, servable, signature, data, dialect)
    data = await servable.run(ticket, signature, data, count, dialect)
    if count is None:
        return await _reply(ticket, "outputs", replies.in_columns(data, dialect))
    return await _reply(ticket, "predictions", replies.in_rows(data, dialect))


async def _predict_small(
    ticket: Ticket, servable: Servable, signature: Signature, given: list[Any], dialect: Dialect
) -> Reply:
    answer = await servable.run_instances(ticket, signature, given, dialect)
    if isinstance(answer, list):
        text = b'{"predictions":%b}' % jsontext.dumps(answer)
        if len(text) > ticket.memory.size:
            ticket.memory.replace(len(text))
        return [text]
    return await _reply(ticket, "predictions", replies.in_rows(answer, dialect))


def _cost(body: io.BytesIO) -> int:
    """About how much memory a small body takes once it is parsed. For a large one, its size."""
    text = body.getvalue()
    return len(text) + long_json.cost(text) if len(text) <= SMALL_BYTES else len(text)


async def ai_platform_predict(ticket: Ticket, servable: Servable, body: io.BytesIO, limits: Limits) -> Reply:
    """AI Platform's predict, which reads and answers as `local predict` does."""

    def read() -> tuple[Signature, Feeds | list[Any], int | None]:
        cost = long_json.cost(body.getvalue())
        request = _checked(parse_json(body))
        signature = choose(servable.model.signatures, request.get("signature_name"))
        given = _list(request, "instances")
        if ticket.memory.size + cost <= SMALL_BYTES and servable.takes_instances(signature, given):
            ticket.memory.add(cost)
            return signature, list(given), None
        if _is_one_plain_call(servable, signature, given):
            feeds = instances.to_feeds(signature, given, GCLOUD)
            ticket.memory.replace(size_of(feeds.values()))
            return signature, feeds, len(given)
        if isinstance(given, LongList) and (cost := given.cost()) > limits.held_bytes:
            reason = (
                f"Signature {signature.key!r} cannot take {len(given):,} instances at once on this route. Send fewer."
            )
            raise Refusal(Code.RESOURCE_EXHAUSTED, reason, 413)
        ticket.memory.add(cost)
        return signature, list(given), len(given)

    def answer_in_groups() -> Reply:
        assert isinstance(data, list)
        return _write(ticket, "predictions", replies.listed([row] for row in predictor.predict(model, signature, data)))

    model = servable.model
    signature, data, count = await ticket.read(read)
    if isinstance(data, list) and count is None:
        return await _predict_small(ticket, servable, signature, data, GCLOUD)
    if isinstance(data, list):
        return await servable.scheduler.run(ticket, answer_in_groups)
    data = await servable.run(ticket, signature, data, count, GCLOUD)
    return await _reply(ticket, "predictions", replies.in_rows(data, GCLOUD))


async def with_examples(
    method: str, ticket: Ticket, servable: Servable, body: io.BytesIO, parse: Parse, limits: Limits
) -> Reply:
    """TF Serving's classify or regress."""

    def serialize(features: Any, location: str) -> bytes:
        try:
            record = examples.serialize(features)
        except RequestError as error:
            raise RequestError(f"{location}: {error}.") from error
        ticket.memory.add(len(record) + STRING_OVERHEAD)
        return record

    def read() -> tuple[Signature, Feeds]:
        request = _checked(parse(body))
        records = [serialize(item, f"examples[{index}]") for index, item in enumerate(_list(request, "examples"))]
        context = serialize(request["context"], "context") if "context" in request else b""
        signature = servable.signature(request.get("signature_name"))
        return signature, example_methods.to_feeds(ticket, records, context, limits.body_bytes)

    signature, feeds = await ticket.read(read)
    call = example_methods.classify if method == "classify" else example_methods.regress
    try:
        with located(lambda index: f"examples[{index}]"):
            results = await call(ticket, servable, signature, feeds)
    except RejectedError as error:
        if error.symptom is Symptom.FEATURE_TYPE:
            error.reword(f"{error} The token picks a feature's type: 80 is an int64 and 80.0 a float.")
        raise
    del feeds
    return await _reply(ticket, "results", replies.listed(results))


def _is_one_plain_call(servable: Servable, signature: Signature, given: list[Any] | LongList) -> bool:
    """Whether `local predict` would stack the instances as they are, so that they can wait as tensors."""
    if signature.fixed_batch or signature.series or any(info.shape == () for info in signature.inputs.values()):
        return False
    if len(given) == 1 and signature.key not in servable.merged:
        return False  # Its outputs need no batch axis.
    if isinstance(given, LongList):
        return not any(info.optional for info in signature.inputs.values())
    return len(instances.group(signature, given)) == 1


def parse_json(body: io.BytesIO) -> dict[str, Any]:
    """The `Parse` for a body that is the request itself."""
    with body:
        text = body.getvalue()
    if not text.startswith(b"{") and (file_kinds.image_format(text) or text.startswith(b"--")):
        raise RequestError(f"The body is a file or a form, not JSON. {_ONE_REQUEST}")
    try:
        request = long_json.loads(text)
    except jsontext.JsonError as error:
        if not error.has_more_values:
            raise
        raise RequestError(f"{error} Is this one instance a line? {_ONE_REQUEST}") from error
    if not isinstance(request, dict):
        raise RequestError(f'Expected a JSON object such as {{"instances": [...]}}, got {arrays.describe(request)}.')
    return request


def _checked(request: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(request.get("signature_name", ""), str):
        raise RequestError(f'"signature_name" must be a string, got {arrays.describe(request["signature_name"])}.')
    return request


def _list(request: dict[str, Any], key: str) -> list[Any] | LongList:
    if key not in request:
        raise RequestError(f'The request has no "{key}". Its keys are: {show_names(request)}.')
    if not isinstance(request[key], list | LongList) or not request[key]:
        got = "an empty one" if request[key] == [] else arrays.describe(request[key])
        raise RequestError(f'"{key}" must be a list that is not empty, got {got}.')
    return request[key]


async def _reply(ticket: Ticket, key: str, text: Iterable[bytes]) -> Reply:
    return await ticket.write(lambda: _write(ticket, key, text))


def _write(ticket: Ticket, key: str, text: Iterable[bytes]) -> Reply:
    pieces, piece = [], bytearray()
    for part in itertools.chain([b'{"%b":' % key.encode()], text, [b"}"]):
        if len(piece) >= _PIECE_BYTES:
            ticket.memory.add(len(piece))
            pieces.append(bytes(piece))
            piece.clear()
        piece += part
    ticket.memory.add(len(piece))
    return [*pieces, bytes(piece)]

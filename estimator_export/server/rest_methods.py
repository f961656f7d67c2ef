"""The JSON bodies of predict, classify and regress, from a request's bytes to the reply's."""

import asyncio
from collections.abc import Callable
from typing import Any, TypeVar

from estimator_export.errors import RequestError, located
from estimator_export.runtime import predictor
from estimator_export.runtime.faults import RejectedError, Symptom
from estimator_export.server import example_methods
from estimator_export.server.servable import Servable
from estimator_export.wire import arrays, examples, file_kinds, instances, jsontext, rows
from estimator_export.wire.dialects import GCLOUD, TF_SERVING, Dialect
from estimator_export.wire.instances import Feeds
from estimator_export.wire.signature import Signature, choose, show_names

T = TypeVar("T")

_LARGE_BODY = 200_000
_LARGE_OUTPUT = 10_000
_ONE_REQUEST = (
    'Send one {"instances": [...]}. `estimator-export request MODEL FILE... --format json` writes it for image files.'
)


async def _aside(large: bool, work: Callable[[], T]) -> T:
    """Does long work on another thread, so that other clients are still heard. Short work is quicker in place."""
    return await asyncio.to_thread(work) if large else work()


def _parse(body: bytes) -> dict[str, Any]:
    if file_kinds.image_format(body) or body.startswith(b"--"):
        raise RequestError(f"The body is a file or a form, not JSON. {_ONE_REQUEST}")
    try:
        request = jsontext.loads(body)
    except jsontext.JsonError as error:
        if not error.has_more_values:
            raise
        raise RequestError(f"{error} Is this one instance a line? {_ONE_REQUEST}") from error
    if not isinstance(request, dict):
        raise RequestError(f'Expected a JSON object such as {{"instances": [...]}}, got {arrays.describe(request)}.')
    if not isinstance(request.get("signature_name", ""), str):
        raise RequestError(f'"signature_name" must be a string, got {arrays.describe(request["signature_name"])}.')
    return request


def _list(request: dict[str, Any], key: str) -> list[Any]:
    if key not in request:
        raise RequestError(f'The request has no "{key}". Its keys are: {show_names(request)}.')
    if not isinstance(request[key], list) or not request[key]:
        got = "an empty one" if request[key] == [] else arrays.describe(request[key])
        raise RequestError(f'"{key}" must be a list that is not empty, got {got}.')
    return request[key]


async def _reply(key: str, outputs: Feeds, convert: Callable[[], Any]) -> bytes:
    large = sum(array.size for array in outputs.values()) > _LARGE_OUTPUT
    return await _aside(large, lambda: jsontext.dumps({key: convert()}))


async def _rows(servable: Servable, signature: Signature, feeds: Feeds, count: int, dialect: Dialect) -> bytes:
    outputs = await servable.run(signature, feeds, count)
    return await _reply("predictions", outputs, lambda: list(rows.from_outputs(outputs, dialect)))


async def predict(servable: Servable, body: bytes) -> bytes:
    """TF Serving's predict, in rows or in columns."""

    def read() -> tuple[Signature, Feeds, int | None]:
        request = _parse(body)
        signature = servable.signature(request.get("signature_name"))
        if not signature.inputs:
            raise RequestError(f"Signature {signature.key!r} has no inputs, so it cannot be called over REST.")
        if "inputs" not in request:
            given = _list(request, "instances")
            return signature, instances.to_feeds(signature, given, TF_SERVING), len(given)
        if "instances" in request:
            raise RequestError('A request holds only one of "instances" (rows) and "inputs" (columns).')
        return signature, instances.columns_to_feeds(signature, request["inputs"], TF_SERVING), None

    signature, feeds, count = await _aside(len(body) > _LARGE_BODY, read)
    if count is not None:
        return await _rows(servable, signature, feeds, count, TF_SERVING)
    outputs = await servable.run(signature, feeds)

    def columns() -> Any:
        values = {name: arrays.to_json(array, name, short_floats=True) for name, array in outputs.items()}
        return values if len(values) > 1 else values.popitem()[1]

    return await _reply("outputs", outputs, columns)


async def ai_platform_predict(servable: Servable, body: bytes) -> bytes:
    """AI Platform's predict, which reads and answers as `local predict` does."""
    large = len(body) > _LARGE_BODY
    request = await _aside(large, lambda: _parse(body))
    signature, given = choose(servable.model.signatures, request.get("signature_name")), _list(request, "instances")
    if signature.key in servable.merged and len(instances.group(signature, given)) == 1:
        feeds = await _aside(large, lambda: instances.to_feeds(signature, given, GCLOUD))
        return await _rows(servable, signature, feeds, len(given), GCLOUD)
    return await servable.scheduler.run(
        lambda: jsontext.dumps({"predictions": list(predictor.predict(servable.model, signature, given))})
    )


async def with_examples(method: str, servable: Servable, body: bytes, max_bytes: int) -> bytes:
    """TF Serving's classify or regress."""

    def serialize(features: Any, location: str) -> bytes:
        try:
            return examples.serialize(features)
        except RequestError as error:
            raise RequestError(f"{location}: {error}.") from error

    def read() -> tuple[Signature, list[bytes]]:
        request = _parse(body)
        records = [serialize(item, f"examples[{index}]") for index, item in enumerate(_list(request, "examples"))]
        context = serialize(request["context"], "context") if "context" in request else b""
        return servable.signature(request.get("signature_name")), example_methods.with_context(
            records, context, max_bytes
        )

    signature, records = await _aside(len(body) > _LARGE_BODY, read)
    call = example_methods.classify if method == "classify" else example_methods.regress
    try:
        with located(lambda index: f"examples[{index}]"):
            return jsontext.dumps({"results": await call(servable, signature, records)})
    except RejectedError as error:
        if error.symptom is Symptom.FEATURE_TYPE:
            error.reword(f"{error} The token picks a feature's type: 80 is an int64 and 80.0 a float.")
        raise

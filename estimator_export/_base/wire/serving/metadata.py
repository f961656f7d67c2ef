"""TF Serving's reply to `GET /v1/models/NAME/metadata`, written and read."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from google.protobuf import json_format

from estimator_export._base.wire import protos
from estimator_export._base.wire.signature import Signature, signatures_from_proto
from estimator_export.errors import ModelError


@dataclasses.dataclass(frozen=True)
class Metadata:
    """What a server says that it serves."""

    name: str
    version: int | None
    signatures: Mapping[str, Signature]


def to_json(name: str, version: int, signature_defs: Mapping[str, object]) -> dict[str, object]:
    """The reply for some `SignatureDef`s."""
    # The second argument prints fields that hold their default. Its name differs between protobuf versions.
    signatures = json_format.MessageToDict(
        protos.SignatureMap(signature_def=signature_defs), True, preserving_proto_field_name=True
    )
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": signatures},
    }


def from_json(reply: Any, source: str) -> Metadata:
    """Reads a reply that came from `source`."""
    try:
        message = json_format.ParseDict(
            reply["metadata"]["signature_def"], protos.SignatureMap(), ignore_unknown_fields=True
        )
        spec = reply.get("model_spec", {})
        version = int(spec["version"]) if spec.get("version") else None
        return Metadata(str(spec.get("name", "")), version, signatures_from_proto(message.signature_def))
    except (KeyError, TypeError, ValueError, AttributeError, json_format.ParseError) as error:
        raise ModelError(
            f"{source} is not a TF Serving metadata reply, which holds metadata.signature_def. "
            "Such a reply comes from GET /v1/models/NAME/metadata."
        ) from error

"""Reads TFRecord files: for each record its length, that length's checksum, the bytes, and their checksum."""

import struct
from collections.abc import Iterator
from typing import IO

import google_crc32c

from estimator_export.errors import RequestError

_HEADER = struct.Struct("<8sI")
_FOOTER = struct.Struct("<I")
_MAX_RECORD = 2**31


class ChecksumError(RequestError):
    """One record is damaged, and those after it can still be read."""


def checksum(data: bytes) -> int:
    """The masked CRC-32C that the format stores."""
    crc = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def read(stream: IO[bytes]) -> Iterator[bytes | RequestError]:
    """Each record, or an error in its place if it is damaged. Damage to a length ends the file, which it frames."""
    while header := stream.read(_HEADER.size):
        length, expected = _HEADER.unpack(header) if len(header) == _HEADER.size else (b"", None)
        size = int.from_bytes(length, "little")
        if checksum(length) != expected or size > _MAX_RECORD:
            yield RequestError("no record starts here: the file is damaged, cut short, compressed or not a TFRecord")
            return
        data, footer = stream.read(size), stream.read(_FOOTER.size)
        if len(footer) < _FOOTER.size:
            yield RequestError("the file ends inside this record")
            return
        yield data if (checksum(data),) == _FOOTER.unpack(footer) else ChecksumError("the record fails its checksum")

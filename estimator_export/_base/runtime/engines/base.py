"""The interface of the two engines that run a SavedModel."""

import enum
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np


class Code(enum.IntEnum):
    """TensorFlow's status codes, which are also gRPC's."""

    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


class EngineError(Exception):
    """A failure in TensorFlow's own words."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = Code(code)


class Engine(Protocol):
    """A loaded model. It may be run from several threads, and is unloaded when nothing refers to it."""

    def devices(self) -> list[str]:
        """The names of the devices that the model's ops may be placed on, such as `/job:localhost/.../device:CPU:0`."""

    def run(self, feeds: Mapping[str, np.ndarray], fetches: Sequence[str], timeout_ms: int = 0) -> list[np.ndarray]:
        """Computes tensors from tensors, both by their names in the graph, whatever shapes the graph declares.

        Never write to a result: a large one may share its bytes with a variable. A timeout of 0 is none.
        """

"""Types for the protocol buffers of a graph. TensorFlow's classes fit them, and so do those of `protos`."""

from typing import Any, Protocol


class Message(Protocol):
    """Any protocol buffer. Its class is made at run time, so a field that is not listed below is not checked."""

    def SerializeToString(self) -> bytes: ...

    def __getattr__(self, field: str) -> Any: ...


class NodeDef(Message, Protocol):
    name: str
    op: str
    device: str
    input: list[str]


class FunctionDef(Message, Protocol):
    node_def: list[NodeDef]
    ret: dict[str, str]


class GraphDef(Message, Protocol):
    node: list[NodeDef]


class TensorInfo(Message, Protocol):
    name: str
    dtype: int


class SignatureDef(Message, Protocol):
    inputs: dict[str, TensorInfo]
    outputs: dict[str, TensorInfo]
    method_name: str


class MetaGraphDef(Message, Protocol):
    graph_def: GraphDef
    signature_def: dict[str, SignatureDef]

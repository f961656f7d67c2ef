"""Runs a converted file."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter


@functools.cache
def load_onnx(path: Path) -> Any:
    return onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])


def run_onnx(path: Path, inputs: dict[str, Any], dtypes: dict[str, str]) -> dict[str, np.ndarray]:
    session = load_onnx(path)
    names = [output.name for output in session.get_outputs()]
    arrays = {name: np.array(value, dtypes[name], order="C") for name, value in inputs.items()}
    return dict(zip(names, session.run(names, arrays), strict=True))


@functools.cache
def load_litert(path: Path) -> Any:
    return Interpreter(str(path)).get_signature_runner()


def run_litert(path: Path, inputs: dict[str, Any], dtypes: dict[str, str]) -> dict[str, np.ndarray]:
    """An interpreter serves one thread at a time."""
    return load_litert(path)(**{name: np.array(value, dtypes[name], order="C") for name, value in inputs.items()})

"""Models as ONNX and LiteRT files."""

"""Signatures as plain data, and the formats that carry tensors. Nothing here imports TensorFlow."""

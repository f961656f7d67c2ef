"""A TensorFlow 1 graph and its state, run inside TensorFlow 2 or inside another graph."""

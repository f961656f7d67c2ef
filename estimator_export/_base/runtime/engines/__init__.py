"""The two ways to run a SavedModel: TensorFlow's C library, or its Python session."""

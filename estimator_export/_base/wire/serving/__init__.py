"""TF Serving's own messages."""

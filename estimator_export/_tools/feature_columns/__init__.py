"""Feature columns as plain data, read from their objects or from a graph."""

"""`run --check`, which reads a code base without running it."""

"""What a SavedModel's graph shows, read without running it."""

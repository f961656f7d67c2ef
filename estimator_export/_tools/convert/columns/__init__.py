"""Feature columns as the inputs of a converted file: dense ids and weights."""

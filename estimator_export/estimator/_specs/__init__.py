"""What the user describes: a model, a run, and a place in a cluster."""

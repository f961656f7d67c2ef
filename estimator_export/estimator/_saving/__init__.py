"""What a model folder holds: checkpoints, events and exported versions."""

"""From Estimators and their checkpoints to Keras 3."""

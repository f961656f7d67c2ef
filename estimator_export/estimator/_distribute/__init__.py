"""Running on several devices or machines."""

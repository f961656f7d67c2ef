"""Checks that load and call a model. A probe can refute, and never certify: a few rows show only what they show."""

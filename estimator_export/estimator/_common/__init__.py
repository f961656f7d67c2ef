"""Helpers for every part of the Estimator API."""

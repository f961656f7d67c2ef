"""Reaching files, on this machine and at a URI."""

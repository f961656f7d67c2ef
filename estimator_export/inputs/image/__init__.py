"""Encoded images, decoded inside the graph with stock ops."""

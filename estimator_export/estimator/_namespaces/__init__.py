"""What the public namespaces share."""

"""`package`: a folder from which one container image is built for every platform."""

"""TPU programs, run on CPU and GPU."""

"""`local train`: a training job's processes on this machine."""

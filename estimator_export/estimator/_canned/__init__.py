"""The linear, DNN, combined and baseline models."""

"""The kinds of model that `verify` compares."""

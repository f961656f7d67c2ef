"""The functions that scripts are made of. Each script gets a copy of those that it uses, and nothing imports them.

They run where this package and TensorFlow are absent. A string tensor is an array of `bytes` objects.
"""

"""Proves from a graph that each instance gets the same answer alone and in any batch. `proof.prove` is the way in.

Every tensor gets a label, which relates its value in a batch to its value when one instance runs alone. Each op has a
rule from its inputs' labels to its outputs'. Whatever no rule covers is `Unknown`, and so is all that follows from it.

Only what TensorFlow's kernels act on is trusted: op types, their own attributes, constants and the declared shapes of
variables. Names, `_output_shapes` and our own annotations are never read, so shapes are inferred here.
"""

"""tf.contrib.seq2seq in stock ops, with 1.15's variable names and numbers.

Subclasses in old programs read attributes such as `_cell`, `_keys` and `_embedding_fn`, so those keep their names.
"""

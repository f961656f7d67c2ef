"""The translator between `serving_input_fn` and `tf.function`."""

"""The translator between `serving_input_fn` and `tf.function`, and the export of TensorFlow 2 models."""

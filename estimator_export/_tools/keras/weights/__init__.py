"""A checkpoint's variables into a Keras model that was written anew."""

"""A canned Estimator as a Keras model of stock layers."""

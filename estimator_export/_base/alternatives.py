"""What to use in place of the models that are left out. It is read before TensorFlow is imported, too."""

TREES = "TensorFlow has removed its tree estimators. Use YDF, TensorFlow Decision Forests or XGBoost."
KMEANS = "Use scikit-learn's KMeans or MiniBatchKMeans."
SDCA = "Use LinearClassifier or LinearRegressor with their default optimizer, 'Ftrl'."
RNN = "Use tf.nn.rnn_cell, or tf_keras's LSTM and GRU layers, in a model_fn, with a head such as MultiClassHead."

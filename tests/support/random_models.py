"""Canned models with random columns, heads and weights, and batches of rows for them."""

import numpy as np
import tensorflow as tf

from estimator_export import estimator
from estimator_export.estimator._heads import v1 as v1_heads

v1, fc = tf.compat.v1, tf.feature_column
WORDS = ["[UNK]", "ant", "bee", "cow", "été", "fox"]
NUMBERS = [3, -1, 0, 2**40, 7]
COMBINERS = ["sum", "mean", "sqrtn"]
NORMALIZERS = [None, lambda x: (x - 1.5) / 2, lambda x: tf.math.log1p(tf.abs(x)), lambda x: tf.clip_by_value(x, -1, 2)]
ACTIVATIONS = [tf.nn.relu, tf.nn.tanh, tf.nn.leaky_relu, tf.nn.silu, tf.nn.gelu, "elu", None]
HEADS = {
    "v2": [
        estimator.BinaryClassHead,
        lambda: estimator.MultiClassHead(3, label_vocabulary=["a", "b", "c"]),
        lambda: estimator.MultiLabelHead(3),
        lambda: estimator.RegressionHead(2),
        estimator.PoissonRegressionHead,
        estimator.LogisticRegressionHead,
        lambda: estimator.MultiHead([estimator.MultiClassHead(3, name="kind"), estimator.RegressionHead(name="size")]),
    ],
    "v1": [
        v1_heads.binary_classification_head,
        lambda: v1_heads.multi_class_head(4),
        lambda: v1_heads.multi_label_head(2),
        v1_heads.regression_head,
    ],
}


class RandomModel:
    """`estimator` has a checkpoint of random weights, and `batch` draws rows for it."""

    def __init__(self, seed, folder):
        self.rng, self.folder = np.random.default_rng(seed), folder
        self.pools, self.shapes, self.weights = {}, {}, {}
        self.api = self.pick(["v1", "v2"])
        old_share = [v1.feature_column.shared_embedding_columns] if self.api == "v1" else []
        self.share = self.pick([fc.shared_embeddings, *old_share])  # One model cannot have both kinds.
        with tf.Graph().as_default():  # Shared embeddings cannot be made eagerly.
            self.estimator = self._estimator()
        randomize(self.estimator, lambda: self.batch("dense"), seed)

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def batch(self, form, rows=12):
        """`form` is "flat" for one value a row, "dense", "sparse", or "mixed"."""
        features = {}
        for key, shape in self.shapes.items():
            values = self.rng.choice(np.float32([-1, 0, 0.5, 2, *self.rng.normal(size=6)]), (rows, *shape))
            features[key] = tf.constant(values[:, 0] if form == "flat" and shape == (1,) else values)
        for key, pool in self.pools.items():
            sparse = form == "sparse" or (form == "mixed" and self.pick([True, False]))
            width = 1 if form == "flat" else self.pick([0, 1, 2, 4] if sparse else [1, 2, 4])
            values = self.rng.choice(pool, (rows, width))
            blank = "" if values.dtype.kind == "U" else -1
            present = np.arange(width) < self.rng.integers(0, width + 1, (rows, 1))
            if not sparse:
                present &= values != blank
            both = {key: (values, blank)}
            if key in self.weights:
                weights = self.rng.choice(np.float32([0.5, 1, 3, -2, 0 if sparse else 1]), values.shape)
                both[self.weights[key]] = weights, np.float32(0)
            for name, (array, padding) in both.items():
                dense = tf.constant(np.where(present, array, padding))
                features[name] = dense[:, 0] if form == "flat" else dense
                if sparse:
                    features[name] = tf.SparseTensor(np.argwhere(present), dense[present], present.shape)
        return features

    def _estimator(self):
        api = estimator.v1 if self.api == "v1" else estimator
        kind = self.pick(["DNN", "Linear", "DNNLinearCombined"])
        options = {"head": self.pick(HEADS[self.api])(), "model_dir": self.folder / "model"}
        if self.api == "v1" and self.pick([True, False]):
            name = "partitioner" if kind == "Linear" else "input_layer_partitioner"
            options[name] = v1.fixed_size_partitioner(2)
        deep = {"hidden_units": self.pick([[4], [5, 3]]), "activation_fn": self.pick(ACTIVATIONS), "dropout": 0.25}
        if kind != "Linear":
            deep["feature_columns"] = [column for _ in range(3) for column in self._dense()]
            options |= {key if kind == "DNN" else f"dnn_{key}": value for key, value in deep.items()}
            options["batch_norm"] = self.pick([True, False])
        if kind != "DNN":
            wide = {"feature_columns": [self._bag(), self._bag(), *self._dense()]}
            wide["sparse_combiner"] = self.pick(COMBINERS)
            options |= {key if kind == "Linear" else f"linear_{key}": value for key, value in wide.items()}
        return getattr(api, f"{kind}Estimator")(**options)

    def _key(self, pool=None):
        key = f"{self.pick('aZm')}{len(self.pools) + len(self.shapes)}"
        if pool is not None:
            self.pools[key] = np.array(pool)
        return key

    def _numeric(self, shapes=((1,), (2,), (2, 2))):
        key = self._key()
        self.shapes[key] = self.pick(shapes)
        return fc.numeric_column(key, self.shapes[key], normalizer_fn=self.pick(NORMALIZERS))

    def _buckets(self):
        return fc.bucketized_column(self._numeric([(1,), (2,)]), [-1, 0, 0.5, 2])

    def _identity(self):
        default = self.pick([None, 0, 2])
        return fc.categorical_column_with_identity(self._key(range(-2, 4 if default is None else 7)), 4, default)

    def _values(self):
        """A vocabulary, its type, and the key of a feature that also has other values."""
        if self.pick([True, False]):
            return WORDS, tf.string, self._key([*WORDS, "", "owl", "Ant"])
        return NUMBERS, tf.int64, self._key([*NUMBERS, -7, 11, 12, 2**41])

    def _vocabulary(self):
        values, dtype, key = self._values()
        options = self.pick([{}, {"default_value": 1}, {"num_oov_buckets": 1}, {"num_oov_buckets": 3}])
        if self.pick([True, False]):
            return fc.categorical_column_with_vocabulary_list(key, values, **options)
        path = self.folder / f"{key}.txt"
        path.write_bytes(self.pick(["\n", "\r\n"]).join(map(str, values)).encode())
        return fc.categorical_column_with_vocabulary_file(key, str(path), self.pick([None, 3]), dtype, **options)

    def _hashed(self):
        _, dtype, key = self._values()
        return fc.categorical_column_with_hash_bucket(key, 5, dtype)

    def _crossed(self):
        makers = [self._buckets, self._identity, self._vocabulary, *[lambda: self._key(["", "x", "y"])] * 2]
        parts = [self.pick(makers)() for _ in range(self.pick([2, 3]))]
        if len(parts) == 3 and self.pick([True, False]):
            parts = [fc.crossed_column(parts[:2], 3), parts[2]]
        return fc.crossed_column(parts, 11)

    def _weighted(self):
        ids = self.pick([self._identity, self._vocabulary, self._hashed])()
        self.weights[ids.key] = f"{ids.key}_weights"
        return fc.weighted_categorical_column(ids, self.weights[ids.key])

    def _bag(self):
        makers = [self._buckets, self._identity, self._vocabulary, self._hashed, self._crossed, self._weighted]
        return self.pick(makers)()

    def _dense(self):
        kind = self.pick(["numeric", "buckets", "indicator", "embedding", "embedding", "shared"])
        if kind in ("numeric", "buckets"):
            return [self._numeric() if kind == "numeric" else self._buckets()]
        if kind == "indicator":
            return [fc.indicator_column(self._bag())]
        options = {"combiner": self.pick(COMBINERS), "max_norm": self.pick([None, 0.5])}
        if kind == "embedding":
            return [fc.embedding_column(self._bag(), 3, **options)]
        return self.share([self._hashed(), self._hashed()], 2, **options)


def randomize(model, features, seed=0):
    """Gives an Estimator a checkpoint in which every weight is random. Training would leave many at 0."""
    rng, batch = np.random.default_rng(seed), {key: value.numpy() for key, value in features().items()}
    with tf.Graph().as_default():
        v1.train.create_global_step()
        model.model_fn({key: tf.constant(value) for key, value in batch.items()}, None, "infer", model.config)
        with v1.Session() as session:
            for variable in v1.global_variables():
                low = 0.5 if "variance" in variable.name else -0.5
                value = rng.uniform(low, low + 1, variable.shape).astype(variable.dtype.as_numpy_dtype)
                session.run(variable.initializer, {variable.initializer.inputs[1]: value})
            v1.train.Saver().save(session, f"{model.model_dir}/model.ckpt", write_meta_graph=False)
    return model

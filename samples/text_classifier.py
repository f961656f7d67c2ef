"""A text classifier in a tf.Module with a vocabulary file. Rows read {"billing": 0.97, "lost parcel": 0.02, ...}.

python samples/text_classifier.py runs/text
"""

import argparse
import os
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import tensorflow as tf

import estimator_export as ee

TICKETS = {
    "billing": ["I was charged twice", "the invoice is wrong", "please refund my payment"],
    "lost parcel": ["my parcel never arrived", "where is the delivery", "tracking shows nothing"],
    "sign-in": ["I forgot my password", "my account is locked", "the login page fails"],
}


class BagOfWords(tf.Module):
    def __init__(self, vocabulary_file, classes):
        super().__init__()
        line = tf.lookup.TextFileIndex
        words = tf.lookup.TextFileInitializer(vocabulary_file, tf.string, line.WHOLE_LINE, tf.int64, line.LINE_NUMBER)
        self.vocabulary = tf.lookup.StaticVocabularyTable(words, num_oov_buckets=1)
        self.votes = tf.Variable(tf.zeros([self.vocabulary.size(), classes]))

    def __call__(self, text):
        ids = self.vocabulary.lookup(tf.strings.split(tf.strings.lower(text)))
        return tf.nn.softmax(tf.reduce_sum(tf.gather(self.votes, ids), axis=1))


def train(folder):
    texts = [text for examples in TICKETS.values() for text in examples]
    labels = [label for label, examples in enumerate(TICKETS.values()) for _ in examples]
    (folder / "vocabulary.txt").write_text("\n".join(sorted(set(" ".join(texts).lower().split()))))
    model = BagOfWords(str(folder / "vocabulary.txt"), len(TICKETS))
    for _ in range(20):
        with tf.GradientTape() as tape:
            loss = -tf.reduce_sum(tf.math.log(tf.gather(model(texts), labels, batch_dims=1)))
        model.votes.assign_sub(tf.convert_to_tensor(tape.gradient(loss, model.votes)))
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="where the vocabulary and the export go")
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)

    texts = ["Refund this invoice", "The delivery never came", "Reset my password"]
    serving_input_fn = ee.build_serving_input_fn({"text": ee.Tensor((), "string")})
    outputs = ee.label_scores(list(TICKETS))
    export = ee.export_model(train(folder), folder / "export", serving_input_fn, outputs=outputs, probe=texts)

    for text, row in zip(texts, ee.Predictor(export).predict(texts), strict=True):
        print(f"{text!r} is about {max(row, key=row.get)}: {row}")


if __name__ == "__main__":
    main()

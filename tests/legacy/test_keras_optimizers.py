"""Under `--tf1`, each spelling of a Keras optimizer has the default rate that it had in its time."""

from support import warm

PROGRAM = """
import keras
import tensorflow as tf
from tensorflow.python.keras import optimizers

def rate(optimizer):
    return round(float(optimizer.get_config()["learning_rate"]), 6)

kinds = [keras.optimizers.Adadelta, optimizers.Adadelta, tf.keras.optimizers.Adadelta, keras.optimizers.Adagrad]
print(*(rate(kind()) for kind in kinds), rate(keras.optimizers.get("adadelta")))
"""


def test_the_default_rates_are_the_old_ones(tmp_path):
    (tmp_path / "main.py").write_text(PROGRAM)
    assert warm.run_command("--tf1", "main.py", cwd=tmp_path).stdout.split() == ["1.0", "1.0", "0.001", "0.01", "1.0"]

"""On TensorFlow 2.15, `BlockLSTM` ends the process for a length that is out of range. None may reach it."""

import tensorflow as tf

from support import graphs, warm
from support.commands import invoke

BAD_LENGTHS = """
import pytest, tensorflow as tf

lengths = tf.placeholder(tf.int32, [1])
outputs, _ = tf.contrib.rnn.LSTMBlockFusedCell(2)(tf.ones([3, 1, 2]), dtype=tf.float32, sequence_length=lengths)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for length, words in {-1: "is negative", 4: "longer than its inputs"}.items():
        with pytest.raises(tf.errors.InvalidArgumentError, match=words):
            session.run(outputs, {lengths: [length]})
"""


def test_a_fused_cell_refuses_such_lengths(tmp_path):
    (tmp_path / "main.py").write_text(BAD_LENGTHS)
    warm.run_command("--tf1", "main.py", cwd=tmp_path)


def test_the_check_sends_no_such_length_to_a_graph_that_does_not_refuse_it(tmp_path):
    def first_output(lengths):
        state = tf.zeros([tf.size(lengths), 1])
        weights = {"w": tf.ones([2, 4]), "b": tf.zeros([4]), "wci": [0.0], "wcf": [0.0], "wco": [0.0]}
        steps = tf.stack([state + 1] * 3)
        longest = tf.maximum(tf.reduce_max(lengths), 1)
        return tf.raw_ops.BlockLSTM(seq_len_max=longest, x=steps, cs_prev=state, h_prev=state, **weights).h[0]

    done = invoke("export", graphs.elementwise(tmp_path / "1", first_output, "int64"), tmp_path / "out")
    assert done.exit_code == 0, done.stderr

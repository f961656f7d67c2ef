"""`gather_tree` against a plain walk back through the parents."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from estimator_export.legacy.contrib.seq2seq import beams

END = 0


@given(st.tuples(*[st.integers(1, 4)] * 3), st.integers(0, 1000))
def test_each_path_follows_its_parents_and_stays_at_its_end(shape, seed):
    steps, rows, width = shape
    random = np.random.default_rng(seed)
    ids, parents = random.integers(0, 4, shape), random.integers(0, width, shape)
    lengths = random.integers(0, steps + 2, rows)
    expected = np.full(shape, END)
    for row, last in np.ndindex(rows, width):
        path, beam = [], last
        for step in reversed(range(min(steps, lengths[row]))):
            path.insert(0, ids[step, row, beam])
            beam = parents[step, row, beam]
        path = path[: [*path, END].index(END)]
        expected[: len(path), row, last] = path
    np.testing.assert_array_equal(beams.gather_tree(ids, parents, lengths, END), expected)

"""A class may change between two calls only where the scores of the two classes concerned are tied."""

import numpy as np
import pytest

from estimator_export._base.checks import answers


def is_excused(old, new, **scores):
    floats = {name: [np.float32(row) for row in rows] for name, rows in scores.items()}

    def classes(rows):
        return {"class": [np.array(row, object if isinstance(np.ravel(row)[0], bytes) else int) for row in rows]}

    return answers.change(classes(old) | floats, classes(new) | floats, 1e-4) is None


@pytest.mark.parametrize(
    ("old", "new", "scores", "excused"),
    [
        ([0], [1], [[0.4, 0.4, 0.2]], True),
        ([0], [2], [[0.4, 0.4, 0.2]], False),
        ([0], [1], [[0.5, 0.25, 0.25]], False),
        ([1], [2], [[0.5, 0.25, 0.25]], False),
        ([[0, 1]], [[0, 2]], [[0.5, 0.25, 0.25]], True),
        ([[0, 1]], [[1, 0]], [[0.5, 0.25, 0.25]], False),
        ([0, 0], [1, 1], [[0.4, 0.4, 0.2], [0.5, 0.3, 0.2]], False),
        ([b"cat"], [b"dog"], [[0.4, 0.4, 0.2]], True),
        ([b"cat"], [b"dog"], [[0.5, 0.25, 0.25]], False),
        ([b"cat", b"fox"], [b"fox", b"fox"], [[0.4, 0.4, 0.2], [0.1, 0.1, 0.8]], False),
        ([[b"a", b"b", b"c"]], [[b"b", b"a", b"c"]], [[0.4, 0.4, 0.2]], True),
        ([[b"a", b"b", b"c"]], [[b"c", b"b", b"a"]], [[0.4, 0.4, 0.2]], False),
    ],
)
def test_only_the_two_classes_concerned_count(old, new, scores, excused):
    assert is_excused(old, new, scores=scores) == excused


def test_a_flat_output_beside_the_scores_excuses_nothing():
    assert not is_excused([0], [1], scores=[[0.6, 0.4]], mask=[[1, 1]])


def test_a_change_is_excused_exactly_where_both_classes_have_the_best_score():
    rng = np.random.default_rng(0)
    for _ in range(200):
        scores = rng.integers(1, 4, 4) / 4
        old, new = int(scores.argmax()), int(rng.integers(4))
        assert is_excused([old], [new], scores=[scores]) == (scores[old] == scores[new])

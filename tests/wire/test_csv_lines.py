"""Cells survive being joined into a line."""

from hypothesis import given
from hypothesis import strategies as st

from estimator_export._base.wire import csv_lines


@given(st.lists(st.text('ab,;" \né'), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_a_line_splits_into_the_cells_that_it_was_joined_from(cells, delimiter):
    assert csv_lines.split(csv_lines.join(cells, delimiter), delimiter) == cells

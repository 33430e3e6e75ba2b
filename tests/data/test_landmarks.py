import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from labfit.data.landmarks import are_among, choose, project


def recognises(trained, other, is_series=False):
    marks = (project(rows.astype(np.float32), is_series) for rows in (trained, other))
    landmarks = choose(next(marks), np.arange(len(trained) * 2 // 3))
    return are_among(landmarks, len(trained), next(marks))


@given(st.integers(0, 999), st.sampled_from([2, 5, 100]), st.booleans())
def test_a_longer_a_rounded_and_a_halved_copy_are_recognised(seed, columns, is_series):
    rows = np.random.default_rng(seed).normal(size=(600, columns))
    for other in rows, rows[:300].round(4), rows[100:250]:
        assert recognises(rows[:300], other, is_series)


@pytest.mark.parametrize("levels", [None, 2, 10, 1000])
@pytest.mark.parametrize("columns", [1, 3, 20])
def test_fresh_data_are_not_mistaken_for_the_old_even_if_their_values_repeat(levels, columns):
    rng = np.random.default_rng(0)
    for old, new in rng.integers(20, 1000, (20, 2)):
        shape = old + new, columns
        rows = rng.integers(levels, size=shape) if levels else rng.normal(size=shape)
        assert not recognises(rows[:old], rows[old:])

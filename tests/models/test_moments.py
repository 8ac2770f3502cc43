from functools import reduce

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from a3c.models.moments import Moments


@given(st.lists(st.integers(1, 20), min_size=1, max_size=6))
def test_merging_batches_equals_measuring_them_together(sizes):
    rng = np.random.default_rng(0)
    batches = [rng.normal(1e6 + i, 1 + i, (size, 3)) for i, size in enumerate(sizes)]
    merged, whole = reduce(Moments.merged, map(Moments.of, batches)), np.concatenate(batches)
    assert merged.samples == len(whole)
    np.testing.assert_allclose(merged.mean, whole.mean(0))
    np.testing.assert_allclose(merged.variance, whole.var(0), rtol=1e-6)

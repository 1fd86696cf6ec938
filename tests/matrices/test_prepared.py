import pickle

import numpy as np
import pytest
from scipy import sparse

import cuss
from cuss import matrices

A = matrices.gaussian(8, 12, seed=0)


@pytest.mark.parametrize("matrix", [A, sparse.csc_array(A), matrices.subsampled_dct(8, 12, seed=0)])
def test_it_measures_and_is_saved_as_the_matrix_is(matrix, tmp_path):
    prepared, x = cuss.prepare(matrix), np.arange(12.0)
    cuss.save(tmp_path / "A.npz", prepared)
    for found in (prepared @ x, cuss.measure(prepared, x), cuss.load(tmp_path / "A.npz") @ x):
        np.testing.assert_allclose(found, matrix @ x)


def test_pickling_keeps_the_entries_of_a_used_matrix():
    prepared = cuss.prepare(A)
    expected = cuss.amp(prepared, A[:, 0]).x
    copy = pickle.loads(pickle.dumps(prepared))
    np.testing.assert_array_equal(copy, A)
    np.testing.assert_array_equal(cuss.amp(copy, A[:, 0]).x, expected)


def test_bad_input_is_refused_at_once():
    with pytest.raises(ValueError, match="A holds NaN"):
        cuss.prepare(A * np.nan)

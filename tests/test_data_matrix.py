import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from fastprox.data_matrix import DataMatrix

rng = np.random.default_rng(0)
DENSE = rng.standard_normal((37, 13)) * (rng.random((37, 13)) < 0.4)
DENSE[5], DENSE[:, 2] = 0, 0


def with_int64(matrix):
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


FORMS = {
    "c": np.array,
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "list": np.ndarray.tolist,
    "frame": pd.DataFrame,
    "int64": lambda X: with_int64(sp.csr_array(X)),
    "matrix": sp.csc_matrix,
} | {
    name: getattr(sp, f"{name}_array") for name in ["csr", "csc", "coo", "bsr", "lil", "dok", "dia"]
}


@pytest.mark.parametrize("form", FORMS)
def test_rows_and_columns_hold_the_matrix(form):
    data = pickle.loads(pickle.dumps(DataMatrix.checked(FORMS[form](DENSE))))
    assert data.shape == DENSE.shape
    for lines, expected in ((data.rows, DENSE), (data.columns, DENSE.T)):
        vector = rng.standard_normal(lines.length)
        for k, line in enumerate(expected):
            lines.add(k, 2.0, out := np.zeros(lines.length))
            assert np.array_equal(out, 2 * line)
            assert lines.dot(k, vector) == pytest.approx(line @ vector)
            assert lines.square(k) == pytest.approx(line @ line)


@pytest.mark.parametrize("form", ["c", "fortran", "csr", "csc"])
def test_usual_forms_are_not_copied(form):
    X = FORMS[form](DENSE)
    assert np.shares_memory(DataMatrix.checked(X).stored.values, X.data if sp.issparse(X) else X)


def test_unsorted_and_repeated_indices_leave_the_callers_arrays_alone():
    parts = [1.0, 2.0, 3.0, 4.0], [2, 0, 2, 1], [0, 3, 4]
    X = sp.csr_array(parts, shape=(2, 3))
    assert DataMatrix.checked(X).unwrapped().toarray().tolist() == [[2, 0, 4], [0, 4, 0]]
    assert DataMatrix.checked(X).stored.indices.tolist() == [0, 2, 1]
    assert (X.data.tolist(), X.indices.tolist(), X.indptr.tolist()) == parts


@pytest.mark.parametrize(
    ("form", "field", "place", "value"),
    [
        ("csr", "indices", 3, 13),
        ("csr", "indices", 3, -1),
        ("int64", "indices", 3, 2**32 + 1),
        ("csc", "indptr", 0, 1),
        ("csc", "indptr", 4, 0),
        ("csc", "indptr", -1, 10**6),
        ("coo", "row", 0, 10**6),
        ("bsr", "indptr", 1, 10**6),
        ("lil", "rows", 5, [1]),
    ],
)
def test_malformed_structure_is_refused(form, field, place, value):
    X = FORMS[form](DENSE)
    getattr(X, field)[place] = value
    with pytest.raises(ValueError, match="X is a malformed sparse matrix"):
        DataMatrix.checked(X)


@pytest.mark.parametrize("form", ["c", "fortran", "frame", "csr", "csc"])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_a_bad_entry_is_named(form, value, cause):
    X = DENSE.copy()
    X[7, 3] = value
    with pytest.raises(ValueError, match=rf"X contains {cause}.* at \[7, 3\]"):
        DataMatrix.checked(FORMS[form](X))


def test_a_sparse_matrix_may_have_no_entries():
    assert DataMatrix.checked(sp.csr_array((3, 4))).columns.starts.tolist() == [0] * 5


def test_too_wide_a_matrix_is_refused():
    with pytest.raises(ValueError, match="at most"):
        DataMatrix.checked(sp.coo_array((2, 2**40)))

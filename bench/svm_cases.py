"""Data for the kernel SVM's benchmarks, its peers, and a judge that shares no code with any."""

import itertools

import numpy as np
import scipy.sparse as sp

from bench import linear_cases
from bench.peers import peer

#: Megabytes of cache for every solver, so that none is held back by it.
GENEROUS = 4000


def classifier(solver, **settings):
    modules = {
        "fastprox": ("fastprox.estimators", "sklearn"),
        "scikit-learn": ("sklearn.svm", "sklearn"),
        "intelex": ("sklearnex.svm", "bench-full"),
    }
    return peer(*modules[solver]).SVC(**dict(cache_size=GENEROUS) | settings)


def generated(rows, columns=20):
    make = peer("sklearn.datasets").make_classification
    return make(rows, columns, n_informative=columns // 2, random_state=rows)


def bundled(name):
    return getattr(peer("sklearn.datasets"), f"load_{name}")(return_X_y=True)


def public(name, folder):
    if name == "svmguide1":
        X, y = peer("sklearn.datasets").load_svmlight_file(folder / name)
        return peer("sklearn.preprocessing").minmax_scale(X.toarray(), (-1, 1)), y
    if name == "spambase":
        table = np.loadtxt(folder / "spambase.data", delimiter=",")
        return linear_cases.standardised(table[:, :-1]), table[:, -1]
    X, y = linear_cases.public(name.removesuffix(" halves"), folder)
    return X if sp.issparse(X) else np.ascontiguousarray(X), y < 13 if "halves" in name else y


def best_form(X, solver):
    """The peers are fastest on dense rows, unless nearly all entries are zero."""
    if solver == "fastprox" or not sp.issparse(X) or X.nnz < 0.05 * X.shape[0] * X.shape[1]:
        return X
    return X.toarray()


def dual_objective(model, X, y, **settings):
    """LIBSVM's, summed over the pairs of classes, in float64 and from the model's alphas alone."""
    pairwise = peer("sklearn.metrics.pairwise").pairwise_kernels
    metric = settings.get("kernel", "rbf")
    table = model.dual_coef_.toarray() if sp.issparse(model.dual_coef_) else model.dual_coef_
    table, vectors = table.astype(np.float64), X[model.support_].astype(np.float64)
    codes, total = np.searchsorted(model.classes_, y[model.support_]), 0.0
    for first, second in itertools.combinations(range(len(model.classes_)), 2):
        weights = np.where(codes == first, table[second - 1], 0)
        weights += np.where(codes == second, table[first], 0)
        used, weights = vectors[np.flatnonzero(weights)], weights[weights != 0]
        total += abs(weights).sum()
        for start in range(0, weights.size, 2000):
            rows = slice(start, start + 2000)
            K = pairwise(used[rows], used, metric, filter_params=True, **settings)
            total -= weights[rows] @ K @ weights / 2
    return total

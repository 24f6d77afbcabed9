"""scikit-learn's interface over `solve`."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        'fastprox.estimators needs scikit-learn, which the extra "sklearn" brings: '
        'pip install ".[sklearn]"'
    ) from error

from fastprox.estimators.classification import LinearSVC, LogisticRegression
from fastprox.estimators.regression import ElasticNet, Lasso, LassoCV
from fastprox.estimators.svc import SVC

__all__ = ["SVC", "ElasticNet", "Lasso", "LassoCV", "LinearSVC", "LogisticRegression"]

"""The dual problems of support vector machines, and prediction from their solutions."""

from fastprox.svm.dual import DualSVM

__all__ = ["DualSVM"]

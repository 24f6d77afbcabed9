"""Kernel functions, and matrices of their values that are computed when needed."""

from fastprox.smooth.kernels.function import KERNELS, KernelFunction
from fastprox.smooth.kernels.gram import ComputedGram, GivenGram, Gram, gram_of
from fastprox.smooth.kernels.matrix import KernelMatrix, StoredKernelMatrix

__all__ = [
    "KERNELS",
    "ComputedGram",
    "GivenGram",
    "Gram",
    "KernelFunction",
    "KernelMatrix",
    "StoredKernelMatrix",
    "gram_of",
]

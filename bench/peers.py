"""Importing the libraries that fastprox is timed against."""

import functools

import pytest


@functools.cache
def peer(module, extra="bench"):
    """The module, or a skip that names the extra which brings it."""
    return pytest.importorskip(module, reason=f'needs {module}: pip install ".[{extra}]"')

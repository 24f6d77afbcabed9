"""scikit-learn's interface over `solve`."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError(
        'fastprox.estimators needs scikit-learn, which the extra "sklearn" brings: '
        'pip install ".[sklearn]"'
    ) from error

__all__: list[str] = []

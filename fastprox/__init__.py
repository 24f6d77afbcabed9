"""First-order optimisation on compiled kernels, with fair comparisons and certified answers.

The public names are listed in __init__.pyi. Each is imported when it is first used.
"""

import lazy_loader

# Now, or the submodule of the same name could take the function's place.
from fastprox.solve import solve  # noqa: F401

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

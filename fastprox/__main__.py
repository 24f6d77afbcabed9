"""`python -m fastprox` is the command `fastprox`."""

import sys

from fastprox.cli import main

if __name__ == "__main__":
    sys.exit(main())

"""`python -m reconcilekit.cli` is the same as `reconcilekit`."""

import sys

from reconcilekit.cli.main import main

if __name__ == "__main__":
    sys.exit(main())

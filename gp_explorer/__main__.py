"""`python -m gp_explorer` is the `gp-explorer` command."""

import sys

from gp_explorer.cli.main import main

if __name__ == "__main__":
    sys.exit(main())

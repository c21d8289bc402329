"""``python -m sknbandit``, which is the same as the command ``sknbandit``."""

import sys

from .experiment._cli import main

if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""The archive's `check`. Any Python 3 can read this file, and so can say that it is too old."""

import sys

if sys.version_info < (3, 10):  # noqa: UP036
    sys.exit("error: this needs Python 3.10 or later; run it as PYTHON warmstart-check/check DIR")

from check import main  # noqa: E402

sys.exit(main())

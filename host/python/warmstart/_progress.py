"""One line of progress on standard error."""

import sys
import time


class Progress:
    """By default it shows on a terminal or in a notebook, once a call has lasted a second."""

    def __init__(self, wanted: bool | None) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._wanted = watched if wanted is None else wanted
        self._due = time.monotonic() + (1 if wanted is None else 0)
        self._width = 0

    def draw(self, line: str) -> None:
        if self._wanted and time.monotonic() >= self._due:
            self._due = time.monotonic() + 0.2
            self._width = max(self._width, len(line))
            print(f"\r{line:{self._width}}", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *error: object) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)

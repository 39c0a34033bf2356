"""A call in progress: its line on standard error, and its end when Python exits."""

import atexit
import os
import sys
import threading
import time


class _Calls:
    """Python aborts if a daemon thread comes back from C++ once the interpreter has gone.

    So at exit the running calls are told to stop, and are waited for.
    """

    def __init__(self) -> None:
        self.changed = threading.Condition()
        self.count = 0
        self.leaver: int | None = None  # the thread that is exiting

    def check(self) -> None:
        if self.leaver not in (None, threading.get_ident()):
            raise SystemExit

    def add(self, count: int) -> None:
        with self.changed:
            self.count += count
            self.changed.notify_all()

    def end(self) -> None:
        with self.changed:
            self.leaver = threading.get_ident()
            self.changed.wait_for(lambda: self.count == 0)


def _forget_calls() -> None:
    global _calls
    _calls = _Calls()


_calls = _Calls()
atexit.register(lambda: _calls.end())
os.register_at_fork(after_in_child=_forget_calls)


class Progress:
    """By default it shows on a terminal or in a notebook, once a call has lasted a second."""

    def __init__(self, wanted: bool | None) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._wanted = watched if wanted is None else wanted
        self._due = time.monotonic() + (1 if wanted is None else 0)
        self._width = 0

    def draw(self, line: str) -> None:
        _calls.check()
        if self._wanted and time.monotonic() >= self._due:
            self._due = time.monotonic() + 0.2
            self._width = max(self._width, len(line))
            print(f"\r{line:{self._width}}", end="", file=sys.stderr, flush=True)

    def __enter__(self) -> "Progress":
        _calls.check()
        _calls.add(1)
        return self

    def __exit__(self, *error: object) -> None:
        _calls.add(-1)
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)

"""The global random generators that loaders and losses draw from."""

import random
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, TypeVar

import numpy as np

_T = TypeVar("_T")


def protect_generators(stack: ExitStack) -> None:
    """Leaving the stack puts their states back."""
    stack.callback(random.setstate, random.getstate())
    stack.callback(np.random.set_state, np.random.get_state(legacy=False))
    if torch := sys.modules.get("torch"):
        stack.callback(torch.set_rng_state, torch.get_rng_state())


def seed_generators(key: int) -> None:
    random.seed(key)
    np.random.seed((key >> 32 ^ key) % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(key)


def generator_states() -> list[Any]:
    torch = sys.modules.get("torch")
    numpy_state = np.random.get_state(legacy=False)["state"]
    return [
        random.getstate(),
        [np.asarray(part).tolist() for part in numpy_state.values()],
        torch and torch.get_rng_state().numpy().tobytes(),
    ]


class Watch:
    """Notices whether anything has drawn random numbers."""

    def __init__(self) -> None:
        self.drawn = False
        self._seen: set[int] = set()

    def run(
        self, key: int, call: Callable[[], _T], states: Callable[[], Any] = generator_states
    ) -> _T:
        """A call is watched only the first time that its key comes."""
        if self.drawn or key in self._seen:
            return call()
        self._seen.add(key)
        before = states()
        value = call()
        self.drawn |= states() != before
        return value

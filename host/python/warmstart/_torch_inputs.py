"""Whether a loss feeds its module the same rows every time, which dropout would hide."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch


def _leaves(value: Any) -> list[Any]:
    """Copies, since a loss may refill one tensor for every batch."""
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for part in value for leaf in _leaves(part)]
    return [value.detach().clone() if torch.is_tensor(value) else value]


def _known_equal(a: Any, b: Any) -> bool:
    if type(a) is not type(b):
        return False
    if torch.is_tensor(a):
        dense = all(t.layout == torch.strided and not t.is_nested for t in (a, b))
        return dense and torch.equal(a, b)
    return isinstance(a, int | float | str | None) and a == b


def same_inputs(module: Any, run: Callable[[int], Any], keys: Sequence[int]) -> bool:
    """False also where it cannot tell, as when `run` calls only the module's parts."""
    seen: list[Any] = []
    first: list[Any] = []
    try:
        hook = module.register_forward_pre_hook(
            lambda _, *given: seen.extend(_leaves(given)), prepend=True, with_kwargs=True
        )
    except RuntimeError:  # TorchScript's modules take no hooks
        return False
    with hook:
        for key in keys:
            seen.clear()
            run(key)
            first = first or seen.copy()
            if not any(map(torch.is_tensor, seen)) or len(seen) != len(first):
                return False
            if not all(map(_known_equal, seen, first)):
                return False
    return True

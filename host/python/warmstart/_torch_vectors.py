"""Flat PyTorch tensors over a module's picked parameters."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import NDArray

from warmstart._batches import Vectors

# A longer dot product in float32 loses digits.
_LONGEST_DOT = 2**20


class TorchVectors(Vectors):
    def __init__(self, weights: Sequence[Any]) -> None:
        self._sizes = [weight.numel() for weight in weights]
        kind = functools.reduce(torch.promote_types, (w.dtype for w in weights), torch.float32)
        self._like = {"dtype": kind, "device": weights[0].device}

    def zeros(self, size: int | None = None) -> Any:
        return torch.zeros(size or sum(self._sizes), **self._like)

    def join(self, parts: Sequence[Any]) -> Any:
        """None stands for zeros."""
        return torch.cat(
            [
                self.zeros(size)
                if part is None
                else part.detach().to_dense().flatten().to(**self._like)
                for part, size in zip(parts, self._sizes, strict=True)
            ]
        )

    def upload(self, values: NDArray[Any]) -> Any:
        return torch.tensor(values, **self._like)

    def adopt(self, v: Any) -> Any:
        return v.to(**self._like) if torch.is_tensor(v) else super().adopt(v)

    def download(self, v: Any) -> NDArray[Any]:
        values: NDArray[Any] = v.cpu().numpy()
        return values

    def draw(self, key: int, normal: bool) -> Any:
        generator = torch.Generator(self._like["device"]).manual_seed(key)
        values = torch.randn(sum(self._sizes), generator=generator, **self._like)
        return values if normal else values.sign_()

    def inner(self, a: Any, b: Any) -> float:
        if len(a) <= _LONGEST_DOT:
            return float(torch.dot(a, b))
        parts = map(torch.dot, a.split(_LONGEST_DOT), b.split(_LONGEST_DOT))
        return float(sum(torch.stack(list(parts)).tolist()))

    def add(self, total: Any, factor: float, v: Any) -> Any:
        return total.add_(v, alpha=factor)

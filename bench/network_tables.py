"""Losses whose rows' derivatives are worked out beforehand, to count coverage."""

import functools
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch

import warmstart
from warmstart._batches import Batches, Floats, Place, Vectors


class HostVectors(Vectors):
    def __init__(self, size: int) -> None:
        self._size = size

    def upload(self, values: Floats) -> Floats:
        return np.array(values, float)

    def draw(self, key: int, normal: bool) -> Floats:
        values = np.random.default_rng(key).normal(size=self._size)
        return values if normal else np.sign(values)


class OnHost(Batches):
    """A loss in NumPy that draws its own batches, at weights of zero."""

    framework = "PyTorch"

    def __init__(self, size: int, epsilon: float) -> None:
        super().__init__()
        self.shapes, self.vectors, self.epsilon = {"w": (size,)}, HostVectors(size), epsilon

    def _borrow(self, stack: ExitStack, new_run: bool, keep_graphs: bool) -> None:
        self.move(None)

    @property
    def has_drawn(self) -> bool:
        return True

    def arithmetic(self) -> tuple[str, float]:
        return "cpu", self.epsilon

    def weights(self) -> Floats:
        return np.zeros(self.size)

    def move(self, offset: Floats | None) -> None:
        self.offset = self.weights() if offset is None else offset


class Tabulated(OnHost):
    """From each row's loss, gradient and Hessian."""

    def __init__(self, tables: Sequence[Floats], batch: int, epsilon: float = 2**-52) -> None:
        super().__init__(tables[1].shape[1], epsilon)

        @functools.cache
        def means(key: int) -> list[Any]:
            generator = torch.Generator().manual_seed(key)
            rows = torch.randint(len(tables[0]), (batch,), generator=generator).numpy()
            return [table[rows].sum(0) / batch for table in tables]

        self.means = means

    def derivative(self, place: Place, v: Any, term: int, alone: bool) -> tuple[int, float, Any]:
        loss, gradient, hessian = self.means(place.key)
        return 1, float(loss), gradient + hessian.dot(self.offset) if v is None else hessian.dot(v)


def tabulate(error: Callable[[Any, Any], Any], point: Any, rows: Any) -> list[Floats]:
    """Each row's loss, gradient and Hessian."""
    forms = error, torch.func.grad(error), torch.func.jacrev(torch.func.grad(error))
    return [torch.func.vmap(form, (None, 0))(point, rows).contiguous().numpy() for form in forms]


def intervals(tables: list[Floats], batch: int, runs: int) -> tuple[Floats, Floats, Floats, float]:
    """For both ends, the trace and the loss: the truth, and each run's two bounds.

    The runs ask for 16 batches, and the last figure is the median of what they took.
    """
    values, bounds, taken = np.linalg.eigvalsh(tables[2].mean(0)), [], []
    for seed in range(runs):
        model = warmstart.Network(Tabulated(tables, batch))
        r = warmstart.hessian(
            model=model, estimate={"samples": 16, "seed": seed}, spectrum={"steps": 8}
        )
        taken.append(r.samples)
        bounds.append(
            [[end.low, end.high] for end in (r.smallest, r.largest)]
            + [[m.value - 2.13 * m.stderr, m.value + 2.13 * m.stderr] for m in (r.trace, r.loss)]
        )
    low, high = np.array(bounds, float).transpose(2, 0, 1)
    truth = np.array([values[0], values[-1], values.sum(), tables[0].mean()])
    return truth, low, high, float(np.median(taken))

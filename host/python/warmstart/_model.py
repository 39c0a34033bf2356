"""The loss as a function for any optimiser, and a model's score."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from warmstart import _core
from warmstart._result import Result
from warmstart._settings import Settings, real_array

Floats = NDArray[np.float64]


def _column(name: str, values: ArrayLike) -> Floats:
    return np.asfortranarray(real_array(name, values).reshape(-1, 1), dtype=np.float64)


def _whole(name: str, value: float) -> int:
    """It may be written as 1e5."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not hasattr(value, "__index__") or not 0 <= value < 2**64:
        raise ValueError(f"{name} is {value!r}; give a whole number of 0 or more")
    return operator.index(value)


class Objective:
    """The expected loss as a function of a point, which is a vector of the free parameters.

    A point has the bases side by side, the means and the factors, each row by row, and then the
    logarithms of the weights, without what is frozen. For random features it is the readout. The
    same `samples` and `seed` give the same samples at every point, so the loss is then an ordinary
    function. Both default to those of `estimate`.
    """

    def __init__(self, loss: _core.Loss) -> None:
        self._loss = loss

    @property
    def point(self) -> Floats:
        """The point of the model that the objective was made with."""
        return self._loss.start()

    def loss_and_gradient(
        self, point: ArrayLike, samples: int | None = None, seed: int | None = None
    ) -> tuple[float, Floats]:
        """The mean loss over the samples, and its gradient."""
        return self._loss.loss_and_gradient(_column("point", point), *self._draws(samples, seed))

    def product(
        self,
        point: ArrayLike,
        vector: ArrayLike,
        samples: int | None = None,
        seed: int | None = None,
    ) -> Floats:
        """The Hessian at the point, times the vector."""
        return self._loss.product(
            _column("point", point), _column("vector", vector), *self._draws(samples, seed)
        )

    def model(self, point: ArrayLike) -> dict[str, Any]:
        """The model at a point, as a table for `hessian`, `train`, `sample` or `score`."""
        return self._loss.model(_column("point", point))

    def _draws(self, samples: int | None, seed: int | None) -> tuple[int, int]:
        return (
            self._loss.samples if samples is None else _whole("samples", samples),
            self._loss.seed if seed is None else _whole("seed", seed),
        )


def score(model: Mapping[str, Any], x: ArrayLike, t: ArrayLike) -> Floats:
    """The model's score at the rows of x, or at one point. t is one time, or one for each row.

    `model` is a table that gives all of the model's matrices, or a result of `train`.
    """
    settings = Settings("score", {"model": model.model if isinstance(model, Result) else model})
    points = real_array("x", x)
    if points.ndim not in (1, 2):
        raise ValueError(f"x has {points.ndim} axes; give one point a row")
    rows = np.asfortranarray(np.atleast_2d(points), dtype=np.float64)
    return _core.score(settings.lines, settings.arrays, rows, _column("t", t)).reshape(points.shape)

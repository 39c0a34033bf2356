"""The two ends of a large network's spectrum, without its vectors leaving the device."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from pipelines import Pipeline
from recompute import recomputing
from training import Loss, weights_of

import warmstart

VECTORS = 20  # the most that warmstart.sharpness holds
SHIFT = 0.1  # as a share of the sharpness


@contextmanager
def _network(model: Pipeline, loss: Loss, layers: list[str], shift: float | None) -> Iterator[Any]:
    """Its Hessian is H, or with a shift c it is c - H. It computes in float32."""
    weights = weights_of(model.net.eval(), layers)
    origin = {name: weight.detach() for name, weight in weights.items()}

    def mirrored(net: torch.nn.Module, generator: torch.Generator) -> torch.Tensor:
        moved = sum((weights[name] - origin[name]).square().sum() for name in weights)
        return shift / 2 * moved - loss(net, generator)

    with recomputing(model.net, model.smallest_blocks):
        yield warmstart.from_torch(model.net, loss if shift is None else mirrored, list(weights))


def end(
    model: Pipeline, loss: Loss, given: argparse.Namespace, largest: float | None = None
) -> dict[str, Any]:
    """The largest eigenvalue with its 95% interval, or given that, the smallest.

    The smallest may be 0, which no relative accuracy can reach. So the search is on c - H, and its
    accuracy is relative to the smallest's distance from c.
    """
    shift = None if largest is None else SHIFT * abs(largest)
    with _network(model, loss, given.layers or given.tuned, shift) as network:
        found = warmstart.sharpness(
            network, given.relative, samples=given.samples, seed=given.seed, progress=True
        )
    value, low, high = found.value, found.low, found.high
    if shift is not None:
        value, low, high = (None if x is None else shift - x for x in (value, high, low))
    rest = {"products": found.batches, "warnings": found.warnings}
    return {"value": value, "low": low, "high": high} | rest


def rehearse(model: Pipeline, loss: Loss, given: argparse.Namespace) -> None:
    """One product beside as many vectors as a search holds, to see that they fit."""
    with _network(model, loss, given.layers or given.tuned, 1.0) as network:
        operator = network.operator(samples=1)
        held = [torch.ones(operator.shape[0], device=model.device) for _ in range(VECTORS)]
        if not np.isfinite(operator @ np.ones(operator.shape[0])).all():
            raise ValueError("the loss has no finite second derivative; give --no-curvature")
        del held

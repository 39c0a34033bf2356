"""A PyTorch optimiser's preconditioner, and the curvature at which it stops being stable."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from warmstart._batches import Preconditioner
from warmstart._torch_vectors import TorchVectors

_ADAMS = torch.optim.Adam, torch.optim.AdamW


def _root_of_squares(optimizer: Any, group: Mapping[str, Any], state: Mapping[str, Any]) -> Any:
    if isinstance(optimizer, _ADAMS):
        squares = state["max_exp_avg_sq" if group["amsgrad"] else "exp_avg_sq"]
        squares = squares.double() if squares.itemsize == 8 else squares.float()
        return (squares / (1 - float(group["betas"][1]) ** float(state["step"]))).sqrt()
    if isinstance(optimizer, torch.optim.RMSprop):
        mean = state["grad_avg"] if group["centered"] else 0
        return (state["square_avg"] - mean**2).clamp(min=0).sqrt()
    return state["sum"].sqrt()


def _reach(optimizer: Any, group: Mapping[str, Any]) -> float:
    """The greatest stable product of the step size and an eigenvalue, with P held fixed."""
    if isinstance(optimizer, _ADAMS):
        beta = float(group["betas"][0])
        return 2 * (1 + beta) / (1 - beta)
    beta = float(group.get("momentum", 0))
    if group.get("nesterov"):
        return 2 * (1 + beta) / (1 + 2 * beta)
    return 2 * (1 + beta) / (1 - (float(group.get("dampening", 0)) if beta else 0))


def of_optimizer(optimizer: Any, weights: Sequence[Any], vectors: TorchVectors) -> Preconditioner:
    """A group with a smaller step than the greatest has its share of the curvature scaled down."""
    if not isinstance(
        optimizer, (*_ADAMS, torch.optim.SGD, torch.optim.RMSprop, torch.optim.Adagrad)
    ):
        raise ValueError(
            f"preconditioner is a {type(optimizer).__name__}; give SGD, Adam, AdamW, RMSprop or "
            "Adagrad, or the diagonal that your optimiser divides the gradient by"
        )
    groups = {id(weight): group for group in optimizer.param_groups for weight in group["params"]}
    rates = {
        id(w): float(groups[id(w)]["lr"]) / _reach(optimizer, groups[id(w)])
        for w in weights
        if id(w) in groups
    }
    if not rates:
        raise ValueError("the optimiser trains none of the picked parameters; give this module's")
    most = max(rates.values())
    limit = 1 / most if most > 0 else None
    shares = [(rates[id(w)] / most if most > 0 else 1) if id(w) in rates else 0 for w in weights]
    if isinstance(optimizer, torch.optim.SGD):
        if all(share == 1 for share in shares):
            return Preconditioner(None, limit)
        parts = [torch.full_like(w, share) for w, share in zip(weights, shares, strict=True)]
        return Preconditioner(vectors.join(parts).sqrt_(), limit)
    parts = []
    for weight, share in zip(weights, shares, strict=True):
        state = optimizer.state.get(weight)
        if not state or float(state["step"]) == 0:  # it has had no gradient, and does not move
            parts.append(None)
            continue
        group = groups[id(weight)]
        parts.append(share / (_root_of_squares(optimizer, group, state) + group["eps"]))
    if all(part is None for part in parts):
        raise ValueError(
            "the optimiser has no preconditioner before its first step; take one first"
        )
    return Preconditioner(vectors.join(parts).sqrt_(), limit)

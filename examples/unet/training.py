"""Training that resumes from a checkpoint."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from runs import saving, stream
from tqdm import tqdm

CHECKPOINT_SECONDS = 60
WORK_PER_SAVE = 20  # a large model trains for at least so many times as long as it takes to save

Loss = Callable[[torch.nn.Module, torch.Generator], torch.Tensor]


@dataclass
class Phase:
    loss: Loss  # on one fresh batch
    steps: int
    rate: float
    seed: int
    layers: list[str] | None = None  # all by default
    anneal: bool = False
    warmup: int = 20
    accumulation: int = 1
    weight_decay: float = 0.0


def weights_of(net: torch.nn.Module, layers: list[str] | None) -> dict[str, torch.Tensor]:
    """Those of the named layers, or all."""
    named = dict(net.named_parameters())
    inside = {
        layer: {n for n in named if f"{n}.".startswith(f"{layer}.")} for layer in layers or []
    }
    if unknown := [layer for layer, names in inside.items() if not names]:
        parts = ", ".join(dict.fromkeys(name.split(".")[0] for name in named))
        raise ValueError(f"the network has no layer {unknown[0]}; its names begin with {parts}")
    picked = set(named) if layers is None else set().union(*inside.values())
    return {name: weight for name, weight in named.items() if name in picked}


def train(net: torch.nn.Module, phase: Phase, checkpoint: Path | None, title: str) -> None:
    """AdamW. A step's draws depend on its number alone, so a resumed run takes the same steps."""
    net.train().requires_grad_(False)
    named = weights_of(net, phase.layers)
    free = [weight.requires_grad_() for weight in named.values()]
    optimizer = torch.optim.AdamW(free, weight_decay=phase.weight_decay, fused=True)
    first = 0
    if checkpoint and checkpoint.exists():
        weights, moments, first = torch.load(checkpoint, map_location="cpu")
        net.load_state_dict(weights, strict=False)
        optimizer.load_state_dict(moments)
        del weights, moments
    due = time.monotonic() + CHECKPOINT_SECONDS
    bar = tqdm(range(first, phase.steps), title, initial=first, total=phase.steps)
    for step in bar:
        share = (1 + math.cos(math.pi * step / phase.steps)) / 2 if phase.anneal else 1
        optimizer.param_groups[0]["lr"] = phase.rate * share * min(1, (step + 1) / phase.warmup)
        generator = torch.manual_seed(stream(phase.seed, step))  # dropout draws from it too
        mean = 0.0
        for _ in range(phase.accumulation):
            loss = phase.loss(net, generator) / phase.accumulation
            loss.backward()
            mean += loss.item()
        if not (torch.nn.utils.clip_grad_norm_(free, 1.0) + mean).isfinite():
            raise ValueError(f"{title} diverged at step {step}; lower its rate")
        optimizer.step()
        optimizer.zero_grad()
        bar.set_postfix(loss=f"{mean:.4f}", refresh=False)
        if checkpoint and (began := time.monotonic()) >= due:
            with saving(checkpoint) as partial:
                torch.save((named, optimizer.state_dict(), step + 1), partial)
            now = time.monotonic()
            due = now + max(CHECKPOINT_SECONDS, WORK_PER_SAVE * (now - began))

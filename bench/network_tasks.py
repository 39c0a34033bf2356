"""The network that the benchmarks measure, and the peers' operators for it."""

import itertools
from typing import Any

import torch

import warmstart


class Task:
    """A tanh network that sorts Gaussian points into ten classes, after some steps of Adam."""

    def __init__(self, widths: list[int], batch: int, steps: int) -> None:
        torch.manual_seed(0)
        self.batch = batch
        self.x = torch.randn(4096, widths[0])
        self.y = (self.x @ torch.randn(widths[0], 10) + torch.randn(4096, 10)).argmax(1)
        layers = [torch.nn.Linear(a, b) for a, b in itertools.pairwise([*widths, 10])]
        self.module = torch.nn.Sequential(*[m for f in layers for m in (f, torch.nn.Tanh())][:-1])
        self.weights = list(self.module.parameters())
        self.size = sum(weight.numel() for weight in self.weights)
        optimizer = torch.optim.Adam(self.weights, 0.1 / max(widths))
        for _ in range(steps):
            self.loss(self.module, None).backward()
            optimizer.step()
            optimizer.zero_grad()

    def draw(self, generator: Any) -> tuple[Any, Any]:
        rows = torch.randint(len(self.x), (self.batch,), generator=generator)
        return self.x[rows], self.y[rows]

    def loss(self, module: Any, generator: Any) -> Any:
        x, y = self.draw(generator)
        return torch.nn.functional.cross_entropy(module(x), y)

    def ours(self, batches: int, seed: int = 0) -> warmstart.Result:
        model = warmstart.from_torch(self.module, self.loss)
        return warmstart.hessian(model=model, estimate={"samples": batches, "seed": seed})

    def batches(self, count: int, seed: int) -> list[tuple[Any, Any]]:
        generator = torch.Generator().manual_seed(seed)
        return [self.draw(generator) for _ in range(count)]


def curvlinops_operator(module: Any, data: list[Any]) -> Any:
    # curvlinops imports linear_operator, which needs a decorator that PyTorch has dropped.
    vars(torch.jit).setdefault("script", lambda function: function)
    from curvlinops import HessianLinearOperator

    criterion, weights = torch.nn.CrossEntropyLoss(), list(module.parameters())
    operator = HessianLinearOperator(module, criterion, weights, data, check_deterministic=False)
    return operator.to_scipy()


def eigenthings_operator(module: Any, data: list[Any]) -> Any:
    from hessian_eigenthings import HessianOperator, supervised_loss

    return HessianOperator(module, data, supervised_loss(torch.nn.functional.cross_entropy))

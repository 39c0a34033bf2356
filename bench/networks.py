"""A user's network: intervals beside the peers' scatter, and what warmstart itself costs.

Give any of the parts `peers`, `coverage`, `share` and `memory`; by default all run. The exit status
is 1 if a target is missed.
"""

import copy
import itertools
import multiprocessing
import resource
import sys
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import torch

import warmstart

LEAST_COVERAGE = 0.93
MOST_SHARE = 0.2
MOST_GIGABYTES = 6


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


def by_curvlinops(module: Any, data: list[Any]) -> list[float]:
    # curvlinops imports linear_operator, which needs a decorator that PyTorch has dropped.
    vars(torch.jit).setdefault("script", lambda function: function)
    from curvlinops import HessianLinearOperator
    from scipy.sparse.linalg import eigsh

    criterion, weights = torch.nn.CrossEntropyLoss(), list(module.parameters())
    operator = HessianLinearOperator(module, criterion, weights, data, check_deterministic=False)
    return sorted(eigsh(operator.to_scipy(), 2, which="BE", ncv=64, tol=1e-4)[0])


def by_eigenthings(module: Any, data: list[Any]) -> list[float]:
    from hessian_eigenthings import HessianOperator, lanczos, supervised_loss

    operator = HessianOperator(module, data, supervised_loss(torch.nn.functional.cross_entropy))
    # Its default number of steps leaves the smallest eigenvalue far from converged.
    found = [lanczos(operator, k=1, which=end, max_iter=60, seed=0) for end in ("SA", "LA")]
    return [float(each.eigenvalues[0]) for each in found]


def exact_ends(task: Task) -> list[float]:
    return by_curvlinops(copy.deepcopy(task.module).double(), [(task.x.double(), task.y)])


def covered(runs: list[warmstart.Result], end: str, truth: float) -> float:
    low, high = np.array([[r[end].low, r[end].high] for r in runs], float).T
    return float(np.mean((low <= truth) & (truth <= high)))


def peers() -> bool:
    task, seeds = Task([64, 128, 128], 64, 300), range(10)
    truth = exact_ends(task)
    tools: dict[str, Callable[[Any, list[Any]], list[float]]] = {
        "curvlinops": by_curvlinops,
        "hessian-eigenthings": by_eigenthings,
    }
    print(f"{task.size} parameters; on all the data the ends are {truth[0]:.3f} and {truth[1]:.3f}")
    print("| Tool | Smallest | Largest | Seconds a run |\n|---|---|---|---|", flush=True)

    def row(name: str, cells: list[str], start: float) -> None:
        seconds = (time.process_time() - start) / len(seeds)
        print(f"| {name} | {' | '.join(cells)} | {seconds:.1f} |", flush=True)

    for name, tool in tools.items():
        start = time.process_time()
        ends = np.array([tool(task.module, task.batches(16, seed)) for seed in seeds]).T
        row(name, [f"{end.min():.3f} to {end.max():.3f}" for end in ends], start)
    start = time.process_time()
    runs = [task.ours(16, seed) for seed in seeds]
    cells = [
        f"[{runs[0][end].low:.3f}, {runs[0][end].high:.3f}]; {covered(runs, end, value):.0%} cover"
        for end, value in zip(("smallest", "largest"), truth, strict=True)
    ]
    row("warmstart", cells, start)
    return True


def coverage() -> bool:
    shares = []
    for steps, batch, count in [(0, 32, 16), (2000, 32, 16), (2000, 1, 16)]:
        task = Task([3, 4], batch, steps)
        runs = [task.ours(count, seed) for seed in range(400)]
        ends = zip(("smallest", "largest"), exact_ends(task), strict=True)
        shares.append([covered(runs, end, truth) for end, truth in ends])
        print(
            f"{task.size} parameters after {steps} steps, {count} batches of {batch}: the ends are "
            f"covered in {shares[-1][0]:.1%} and {shares[-1][1]:.1%} of {len(runs)} runs",
            flush=True,
        )
    return bool(np.min(shares) >= LEAST_COVERAGE)


def share() -> bool:
    """Ours is whatever is not spent in the user's loss or in PyTorch's differentiation of it."""
    task, inside = Task([512, 768, 768], 64, 100), [0.0]

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*given: Any, **named: Any) -> Any:
            start = time.perf_counter()
            found = function(*given, **named)
            inside[0] += time.perf_counter() - start
            return found

        return call

    model, grad = warmstart.from_torch(task.module, timed(task.loss)), torch.autograd.grad
    torch.autograd.grad = timed(grad)
    shares = {}
    for count in (16, 64):
        inside[0], start = 0, time.perf_counter()
        r = warmstart.hessian(model=model, estimate={"samples": count})
        seconds = time.perf_counter() - start
        shares[count] = 1 - inside[0] / seconds
        print(
            f"{task.size} parameters, {count} batches of 64: {r.lanczos.products} products in "
            f"{seconds:.0f} s, of which {shares[count]:.0%} is ours",
            flush=True,
        )
    torch.autograd.grad = grad
    return shares[64] < MOST_SHARE  # the default


def peak_of_large_run() -> tuple[int, int, float, float]:
    task = Task([1024, 2700, 2700], 8, 0)
    r = task.ours(16)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return task.size, r.lanczos.products, r.seconds, peak


def memory() -> bool:
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as fresh:
        size, products, seconds, peak = fresh.submit(peak_of_large_run).result()
    print(f"{size} parameters: {products} products in {seconds:.0f} s, and {peak:.1f} GB at most")
    return peak <= MOST_GIGABYTES


def main() -> None:
    parts = {part.__name__: part for part in (peers, coverage, share, memory)}
    if not set(sys.argv[1:]) <= parts.keys():
        sys.exit(__doc__)
    warnings.simplefilter("ignore", warmstart.RunWarning)
    missed, threads = [], torch.get_num_threads()
    for name in sys.argv[1:] or parts:
        torch.set_num_threads(1 if name in ("peers", "coverage") else threads)  # small networks
        if not parts[name]():
            missed.append(name)
    if missed:
        sys.exit(f"Targets missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()

"""A user's network: intervals beside the peers' scatter, and what warmstart itself costs.

Give any of the parts `peers`, `coverage`, `share` and `memory`, which measure `hessian`, and `top`,
`training`, `sampling`, `vectors` and `gpt2`, which measure `sharpness`. By default all run. The
exit status is 1 if a target is missed.
"""

import copy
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
from hessian_eigenthings import lanczos
from scipy.sparse.linalg import eigsh

import warmstart
from network_tables import intervals, tabulate
from network_tasks import Task, curvlinops_operator, eigenthings_operator
from sharpness import gpt2, sampling, top, training, vectors
from warmstart._batches import Floats

LEAST_COVERAGE = 0.93
MOST_SHARE = 0.2
MOST_GIGABYTES = 6


def by_curvlinops(module: Any, data: list[Any]) -> list[float]:
    return sorted(eigsh(curvlinops_operator(module, data), 2, which="BE", ncv=64, tol=1e-4)[0])


def by_eigenthings(module: Any, data: list[Any]) -> list[float]:
    operator = eigenthings_operator(module, data)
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


def classifier(positives: float, steps: int) -> list[Floats]:
    """The tables of a tanh network with 37 parameters, after some steps of Adam on 4,096 points."""
    torch.manual_seed(0)
    x = torch.randn(4096, 4, dtype=torch.float64)
    rows = torch.column_stack([x, (x[:, 0] > x[:, 0].quantile(1 - positives)) * 2.0 - 1])

    def error(w: Any, row: Any) -> Any:
        out = (row[..., :4] @ w[:24].view(4, 6) + w[24:30]).tanh() @ w[30:36] + w[36]
        return torch.nn.functional.softplus(-row[..., 4] * out, threshold=50)

    point = (0.3 * torch.randn(37, dtype=torch.float64)).requires_grad_()
    optimizer = torch.optim.Adam([point], 0.02)
    for _ in range(steps):
        error(point, rows).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    return tabulate(error, point.detach(), rows)


def coverage() -> bool:
    least = 1.0
    print("| Loss | Batch size | Batches taken | Smallest | Largest | Trace | Loss |")
    print("|---" * 7 + "|")
    for positives, steps, batches in [(0.5, 0, [1, 32]), (0.024, 5000, [32, 256])]:
        tables = classifier(positives, steps)
        for batch in batches:
            truth, low, high, taken = intervals(tables, batch, 400)
            shares = ((low <= truth) & (truth <= high)).mean(0)
            least = min(least, shares.min())
            cells = " | ".join(f"{share:.1%}" for share in shares)
            print(f"| {truth[3]:.2g} | {batch} | {taken:.0f} | {cells} |", flush=True)
    return bool(least >= LEAST_COVERAGE)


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
    every = peers, coverage, share, memory, top, training, sampling, vectors, gpt2
    parts = {part.__name__: part for part in every}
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

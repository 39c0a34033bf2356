"""The parts of networks.py that measure `sharpness`. Each tells whether it met its target."""

import copy
import functools
import gzip
import multiprocessing
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import torch
from hessian_eigenthings import lanczos
from hessian_eigenthings.algorithms.lanczos import lanczos_tridiagonal
from scipy.linalg import eigh_tridiagonal
from scipy.sparse.linalg import LinearOperator, eigsh
from torch.nn.functional import cross_entropy

import warmstart
from network_tasks import Task, curvlinops_operator, eigenthings_operator
from warmstart._batches import Floats, Place
from warmstart._torch import TorchBatches

ACCURACY = 1e-3
MOST_TIME = 1.5  # over the faster peer's
MOST_PRODUCTS = 0.5  # likewise
MOST_OVER_LIMIT = 40
LEAST_COVERAGE = 0.93
MOST_BYTES = 80  # a parameter
MOST_GIGABYTES = 12
SEEDS = 400


def _loss(module: Any, batch: Any) -> Any:
    return cross_entropy(module(batch[0]), batch[1])


def _split(task: Task, rows: int) -> list[Any]:
    return list(zip(task.x.split(rows), task.y.split(rows), strict=True))


def _truth(task: Task) -> tuple[float, Floats]:
    whole = [(task.x.double(), task.y)]
    operator = eigenthings_operator(copy.deepcopy(task.module).double(), whole)
    found = lanczos(operator, k=1, which="LA", max_iter=50, seed=0)
    return float(found.eigenvalues[0]), found.eigenvectors[0].detach().numpy()


def _by_curvlinops(module: Any, data: list[Any]) -> tuple[float, int]:
    """The eigenvalue, and the passes over the data."""
    operator, passes = curvlinops_operator(module, data), []

    def counted(v: Floats) -> Any:
        passes.append(1)
        return operator @ v

    start = np.random.default_rng(0).normal(size=operator.shape[0])
    counting = LinearOperator(operator.shape, counted, dtype=operator.dtype)
    return float(eigsh(counting, 1, which="LA", tol=ACCURACY, v0=start)[0][0]), len(passes)


def _by_eigenthings(module: Any, data: list[Any], steps: int) -> Any:
    operator = eigenthings_operator(module, data)
    return lanczos(operator, k=1, which="LA", max_iter=steps, tol=ACCURACY, seed=0)


def _steps_for_eigenthings(task: Task) -> int:
    """It takes a fixed number, so it is told the fewest that pass its own test, free of charge."""
    operator = eigenthings_operator(task.module, [(task.x, task.y)])
    start = torch.randn(operator.size, generator=torch.Generator().manual_seed(0))
    run = lanczos_tridiagonal(operator, start, 40)
    for steps in range(2, 40):
        values, found = eigh_tridiagonal(run.alphas[:steps], run.betas[: steps - 1])
        if abs(found[-1, -1] * float(run.betas[steps - 1])) < ACCURACY * values[-1]:
            return steps
    return 40


def _timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """The quickest of three."""
    seconds = []
    for _ in range(3):
        start = time.perf_counter()
        found = call()
        seconds.append(time.perf_counter() - start)
    return min(seconds), found


def top() -> bool:
    print("| Parameters | Batches | curvlinops | hessian-eigenthings | warmstart | Ratio |")
    print("|---" * 6 + "|")
    worst = 0.0
    for task in (Task([64, 128, 128], 64, 300), Task([256, 384, 384], 64, 100)):
        truth, steps = _truth(task)[0], _steps_for_eigenthings(task)
        for data in (_split(task, 64), _split(task, 4096)):
            model = warmstart.from_torch(task.module, _loss, data=data)
            first, (value, passes) = _timed(functools.partial(_by_curvlinops, task.module, data))
            second, theirs = _timed(functools.partial(_by_eigenthings, task.module, data, steps))
            ours, r = _timed(functools.partial(warmstart.sharpness, model, ACCURACY))
            values = [value, float(theirs.eigenvalues[0]), r.value]
            if not (np.allclose(values, truth, ACCURACY, 0) and r.low <= truth <= r.high):
                raise RuntimeError(f"the truth is {truth}, and the tools gave {values} and {r}")
            worst = max(worst, ratio := ours / min(first, second))
            print(
                f"| {task.size} | {len(data)} | {first:.2f} s, {passes} | "
                f"{second:.2f} s, {steps} | {ours:.2f} s, "
                f"{r.batches / len(data):.0f} | {ratio:.2f} |",
                flush=True,
            )
    return worst <= MOST_TIME


def training() -> bool:
    """Steps of full-batch descent, and of descent on batches of 64."""
    worst = 0.0
    for rows in (4096, 64):
        task, counts = Task([64, 128, 128], rows, 0), []
        data, optimizer = _split(task, 256), torch.optim.SGD(task.weights, 0.1)
        model, last = warmstart.from_torch(task.module, _loss, data=data), None
        for step in range(-200, 10):
            optimizer.zero_grad()
            _loss(task.module, (task.x, task.y) if rows == 4096 else task.draw(None)).backward()
            optimizer.step()
            if step >= -1:
                last = warmstart.sharpness(model, ACCURACY, last)
            if last is not None and step >= 0:
                value, passes = _by_curvlinops(task.module, [(task.x, task.y)])
                if not abs(last.value - value) <= ACCURACY * value:
                    raise RuntimeError(f"curvlinops gave {value}, and warmstart {last}")
                counts.append([passes, _steps_for_eigenthings(task), last.batches / len(data)])
        first, second, ours = np.mean(counts, 0)
        worst = max(worst, ratio := ours / min(first, second))
        print(
            f"Passes a step, on batches of {rows}: curvlinops {first:.1f}, hessian-eigenthings "
            f"{second:.1f}, warmstart {ours:.1f}; the ratio is {ratio:.2f}",
            flush=True,
        )
    return worst <= MOST_PRODUCTS


@functools.cache
def _classifier(name: str) -> Task:
    """Two tanh layers of 64 without biases, after plain descent."""
    task, steps = Task([64, 64, 64], 64, 0), 300
    if name == "Fashion-MNIST":
        task, steps = Task([49, 64, 64], 64, 0), 1000
        folder = Path("/usr/share/datasets/fashion-mnist")
        images, labels = (
            torch.tensor(np.frombuffer(gzip.decompress(file.read_bytes()), "B", offset=header))
            for file, header in zip(sorted(folder.glob("t10k-*")), (16, 8), strict=True)
        )
        x = images.view(-1, 7, 4, 7, 4)[:4096].float().mean((2, 4)).flatten(1)
        task.x, task.y = (x - x.mean(0)) / x.std(), labels[:4096].long()
    for layer in task.module[::2]:
        layer.bias = None
        torch.nn.init.kaiming_normal_(layer.weight, nonlinearity="linear")
    optimizer = torch.optim.SGD(task.module.parameters(), 0.1)
    for _ in range(steps):
        optimizer.zero_grad()
        task.loss(task.module, None).backward()
        optimizer.step()
    return task


def _quotients(task: Task, v: Any) -> Any:
    """Each row's v'Hv."""
    named = dict(task.module.named_parameters())
    parts = v.float().split([w.numel() for w in named.values()])

    def losses(t: Any) -> Any:
        moved = {
            n: w.detach() + t * u.view_as(w) for (n, w), u in zip(named.items(), parts, strict=True)
        }
        outputs = torch.func.functional_call(task.module, moved, (task.x,))
        return cross_entropy(outputs, task.y, reduction="none")

    def slopes(t: Any) -> Any:
        return torch.func.jvp(losses, (t,), (torch.ones(()),))[1]

    return torch.func.jvp(slopes, (torch.zeros(()),), (torch.ones(()),))[1]


class _AllAtOnce(TorchBatches):
    """Takes many batches as one weighted pass over the rows, so that 400 seeds are affordable."""

    def __init__(self, task: Task) -> None:
        super().__init__(task.module, task.loss, None, None, None, False)
        self._task, self._drawn = task, (None, None)

    def sum(self, places: Sequence[Place], v: Any, term: int, each: bool) -> tuple[Any, Floats]:
        task = self._task
        if each and places[0].seed >= 2**63:  # the search for rare batches needs their lengths
            return super().sum(places, v, term, each)
        if self._drawn[0] != places:
            generator = torch.Generator()
            rows = [
                torch.randint(4096, (64,), generator=generator.manual_seed(p.key)) for p in places
            ]
            self._drawn = places, torch.stack(rows)  # type: ignore[assignment]
            self._rows: Any = self._drawn[1]
            self._losses = cross_entropy(task.module(task.x), task.y, reduction="none")
            self._slope = torch.autograd.grad(
                self._losses[self._rows].mean(1).sum(), self._weights, create_graph=True
            )
        table = np.ones((4, len(places)))
        table[1] = self._losses.detach()[self._rows].mean(1)
        if each:
            table[2] = _quotients(task, v)[self._rows].mean(1)
        parts = torch.autograd.grad(self._slope, self._weights, self.split(v), retain_graph=True)
        return self.vectors.join(parts), table


def _sampled(name: str, seed: int) -> list[Any]:
    torch.set_num_threads(1)
    r = warmstart.sharpness(warmstart.Network(_AllAtOnce(_classifier(name))), 0.02, seed=seed)
    return [r.low, r.high, r.batches]


def _fresh_processes(count: int | None = 1) -> ProcessPoolExecutor:
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


def sampling() -> bool:
    """The limit is the one pass that would do if the eigenvector were known."""
    met = True
    for name in ("Gaussian points", "Fashion-MNIST"):
        task = _classifier(name)
        truth, vector = _truth(task)
        deviation = float(_quotients(task, torch.tensor(vector)).std()) / 8
        limit = (1.96 * deviation / (0.02 * truth)) ** 2
        with _fresh_processes(None) as pool:
            low, high, cost = np.array(
                list(pool.map(_sampled, [name] * SEEDS, range(SEEDS))), float
            ).T
        share, over = np.mean((low <= truth) & (truth <= high)), np.median(cost) / limit
        print(
            f"{name}: 2% takes {np.median(cost):.0f} products, {over:.1f} times the limit of "
            f"{limit:.0f} ({cost.mean() / limit:.1f} on average); {share:.1%} cover",
            flush=True,
        )
        met = met and share >= LEAST_COVERAGE and over <= MOST_OVER_LIMIT
    return met


def _peak() -> int:
    """The most bytes that this process has held."""
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024


def _bytes_beyond_a_product() -> tuple[int, float, float]:
    task = Task([1024, 2700, 2700], 8, 0)
    data, optimizer = task.batches(4, 0), torch.optim.Adam(task.weights, 1e-5)
    for batch in data:
        optimizer.zero_grad()
        _loss(task.module, batch).backward()
        optimizer.step()
    slopes = torch.autograd.grad(_loss(task.module, data[0]), task.weights, create_graph=True)
    torch.autograd.grad(slopes, task.weights, [torch.randn_like(w) for w in task.weights])
    del slopes
    before, model = _peak(), warmstart.from_torch(task.module, _loss, data=data)
    first = warmstart.sharpness(model, ACCURACY)
    plain = _peak()
    warmstart.sharpness(model, ACCURACY, first, optimizer)
    return task.size, (plain - before) / task.size, (_peak() - before) / task.size


def vectors() -> bool:
    with _fresh_processes() as pool:
        size, plain, most = pool.submit(_bytes_beyond_a_product).result()
    print(f"{size} parameters: {plain:.0f} bytes each, and {most:.0f} under Adam from a start")
    return most <= MOST_BYTES


def _of_gpt2() -> str:
    import transformers

    name = "distilbert/distilgpt2"
    module = transformers.AutoModelForCausalLM.from_pretrained(name).eval()
    text = Path(__file__).parents[1].joinpath("LICENSE").read_text()
    tokens = transformers.AutoTokenizer.from_pretrained(name)(text, return_tensors="pt").input_ids
    data = tokens[0, :128].view(4, 32).split(2)
    model = warmstart.from_torch(module, lambda m, x: m(x, labels=x).loss, data=data)
    start = time.perf_counter()
    r = warmstart.sharpness(model, ACCURACY)
    return f"{model}: {r} in {time.perf_counter() - start:.0f} s"


def gpt2() -> bool:
    with _fresh_processes() as pool:
        found, peak = pool.submit(_of_gpt2).result(), pool.submit(_peak).result() / 1e9
    print(f"{found}, and {peak:.1f} GB at most")
    return peak <= MOST_GIGABYTES

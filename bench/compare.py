"""Times warmstart and its peers in one run, and prints the ratios and the convergence check.

Exits with status 1 if a ratio misses its target or the error does not fall as N^(-1/2).
"""

from __future__ import annotations

import argparse
import functools
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from model_peers import CURVE, UNIONS
from peers import PEERS, RELU_WORKLOADS, WORKLOADS
from targets import (
    COMMANDS,
    COST_LIMITS,
    CURVE_TARGET,
    DEFAULT_COST_LIMIT,
    DEFAULT_TARGETS,
    DESCENT_TARGETS,
    DIRECT_TARGETS,
    TARGETS,
    UNION_TARGETS,
    judged,
)

HERE = Path(__file__).parent

WAYS = ("philox", "sobol", "philox+control", "sobol+control", "default")
TIMES = {"range": "[0.02, 2]", "noise": "[0.001, 5], noise", "fixed": "0.5"}
NEIGHBOURS = {"8-6-5": "8-5-5", "8-5-7": "8-5-5", "11-5-5": "8-5-5", "18-9-16": "16-8-16"}


def run_benchmarks(program: Path, pattern: str, repeats: int) -> dict[str, Any]:
    flags = [f"--benchmark_filter={pattern}", f"--benchmark_repetitions={repeats}"]
    output = subprocess.check_output([str(program), "--benchmark_format=json", *flags])
    report: dict[str, Any] = json.loads(output)
    return report


def ours(program: Path, name: str, repeats: int = 3) -> dict[str, float]:
    """The median of each counter. `rate` is items a second, and `operations` multiply-adds."""
    runs = run_benchmarks(program, f"^{name.replace('+', '[+]')}/", repeats)["benchmarks"]
    runs = [run for run in runs if run["run_type"] == "iteration"]
    keys = {"items_per_second", "work", "samples", "seconds", "variance"} & runs[0].keys()
    found = {key: float(statistics.median(run[key] for run in runs)) for key in keys}
    rate = found.get("items_per_second", 0)
    return found | {"rate": rate, "operations": rate * found.get("work", 0)}


@functools.cache
def peer_rate(*arguments: str, script: str = "peers.py") -> float:
    """In a process of its own, so that one framework's threads and memory never slow another."""
    return float(
        subprocess.check_output([sys.executable, "-W", "ignore", HERE / script, *arguments])
    )


def command_seconds(program: Path, arguments: str, backend: str) -> float:
    """From its start to its exit, as the median of three runs."""
    program = program.resolve().with_name("warmstart")
    command = [str(program), *arguments.split(), "--quiet"]
    times = []
    for _ in range(3):
        start = time.perf_counter()
        subprocess.run(
            [*command, "--backend", backend], cwd=HERE.parent, check=True, stdout=subprocess.DEVNULL
        )
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def table(title: str, *columns: str) -> None:
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|")


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def compare_speed(program: Path, backend: str, workloads: list[str]) -> bool:
    title = "Hessian samples a second. `direct` is the kernels alone, without the reduction."
    table(title, "Workload", *PEERS, "warmstart", "Ratio", "Target", "direct", "Ratio", "Target")
    met = True
    for workload in filter(WORKLOADS.__contains__, workloads):
        peers = [peer_rate(peer, workload, backend) for peer in PEERS]
        cells = [f"{rate:.2e}" for rate in peers]
        for name, target in [
            (f"hessian/{backend}/{workload}", TARGETS[backend][workload]),
            (f"sums/{backend}/{workload}/direct", DIRECT_TARGETS[backend].get(workload, 0)),
        ]:
            rate = ours(program, name)["rate"]
            met &= rate >= target * max(peers)
            cells += [f"{rate:.2e}", judged(rate / max(peers), target)]
        row(workload, *cells)
    return met


def seconds_to(error: float, run: dict[str, float]) -> str:
    """A run that is already within the error counts whole, since its overheads would not shrink."""
    growth = run["variance"] / error**2
    return f"{'<' * (growth < 1)}{max(growth, 1) * run['seconds']:.2g}"


def compare_errors(program: Path, backend: str, workloads: list[str]) -> bool:
    """A peer is credited with the plain variance, though without the reduction it has no less.

    Its rate on one range of t also stands for the other, where it would only add a weight.
    """
    title = "Seconds to 0.01% on the smallest eigenvalue; the default in variance x seconds."
    ratios = ("Gain over plain", "Target", "Cost over the best keys", "Limit")
    table(title, "Workload", "t", "Fastest peer", "plain", *WAYS[1:], *ratios)
    met = True
    for times, label in TIMES.items():
        for workload in filter(WORKLOADS.__contains__, workloads):
            ways = (WAYS[0], WAYS[-1]) if times == "noise" else WAYS
            runs = [ours(program, f"error/{backend}/{workload}/{times}/{way}", 1) for way in ways]
            flags = [] if times == "fixed" else ["range"]
            rate = max(peer_rate(peer, workload, backend, *flags) for peer in PEERS)
            *explicit, default = (run["variance"] * run["seconds"] for run in runs)
            runs.insert(0, runs[0] | {"seconds": runs[0]["samples"] / rate})
            target = DEFAULT_TARGETS.get(workload, 0) if times == "range" else 0
            cost = default / min(explicit)
            limited = workload in DEFAULT_TARGETS and times != "noise"
            costly = limited and cost > DEFAULT_COST_LIMIT
            met &= explicit[0] >= target * default and not costly
            row(
                workload,
                label,
                *(seconds_to(1e-4, run) for run in runs[:-1]),
                *[""] * (len(WAYS) - len(ways)),
                seconds_to(1e-4, runs[-1]),
                judged(explicit[0] / default, target),
                f"{cost:.2f}x" * (times != "noise"),
                f"{DEFAULT_COST_LIMIT}x" * limited + " MISSED" * costly,
            )
    return met


def show_variants(program: Path, backend: str, workloads: list[str]) -> None:
    variants = ("reduced", "sobol", "double", "all")
    table("Samples a second of the kernels alone.", "Workload", *variants)
    for workload in filter(WORKLOADS.__contains__, workloads):
        runs = [ours(program, f"sums/{backend}/{workload}/{v}", 1) for v in variants]
        row(workload, *(f"{run['rate']:.2e}" for run in runs))


def check_neighbours(program: Path, backend: str) -> bool:
    table("Cost of an operation beside a tuned shape; the limit is 3x.", "D-d-K", "Beside", "Cost")
    shapes = {*NEIGHBOURS, *NEIGHBOURS.values()}
    speed = {name: ours(program, f"shape/{backend}/{name}", 1)["operations"] for name in shapes}
    for name, tuned in NEIGHBOURS.items():
        row(name, tuned, f"{speed[tuned] / speed[name]:.2f}x")
    return all(speed[tuned] <= 3 * speed[name] for name, tuned in NEIGHBOURS.items())


def compare_training(program: Path, backend: str, workloads: list[str]) -> bool:
    table("Descent steps a second.", "Workload", "jax.grad", "warmstart", "Ratio", "Target")
    met = True
    for workload, target in DESCENT_TARGETS[backend].items():
        if workload not in workloads:
            continue
        peer = peer_rate("jax.grad", workload, backend)
        job = "relu" if workload in RELU_WORKLOADS else "train"
        rate = ours(program, f"{job}/{backend}/{workload}")["rate"]
        met &= rate >= target * peer
        row(workload, f"{peer:.4g}", f"{rate:.4g}", judged(rate / peer, target))
    return met


def compare_unions(program: Path, backend: str, workloads: list[str]) -> bool:
    table(
        "A union's Hessian samples a second.",
        "Workload",
        "jax.hessian",
        "warmstart",
        "Ratio",
        "Target",
    )
    met = True
    for workload in filter(UNIONS.__contains__, workloads):
        peer = peer_rate(workload, backend, script="model_peers.py")
        rate = ours(program, f"hessian/{backend}/{workload}")["rate"]
        target = UNION_TARGETS[backend].get(workload, 0)
        met &= rate >= target * peer
        row(workload, f"{peer:.3g}", f"{rate:.3g}", judged(rate / peer, target))
    return met


def compare_curves(program: Path, backend: str) -> bool:
    """A peer's time is the steps over its rate, since its loop would take up to years."""
    columns = ("warmstart", "jax.grad", "Ratio", "Target", "JAX on moments", "Ratio", "Target")
    table("Seconds to a memorisation curve.", "Steps", *columns)
    met = True
    for steps in (10**6, 10**9):
        seconds = command_seconds(program, f"{CURVE} --set fewshot.steps={steps}", backend)
        cells = []
        for peer in ("samples", "moments"):
            theirs = steps / peer_rate(peer, backend, script="model_peers.py")
            met &= theirs >= CURVE_TARGET * seconds
            cells += [f"{theirs:.2g}", judged(theirs / seconds, CURVE_TARGET)]
        row(f"{steps:.0e}", f"{seconds:.1f}", *cells)
    return met


def check_costs(program: Path, backend: str, workloads: list[str]) -> bool:
    table("Costs, as multiples of the plain job's.", "Job", "Plain job", "Cost", "Limit")
    met = True
    for (job, plain), limit in COST_LIMITS.items():
        if job.split("/")[1] not in workloads:
            continue
        # In turns, so that a change in the machine's load falls on both.
        names = [name.replace("/", f"/{backend}/", 1) for name in (plain, job)]
        rates = [[ours(program, name, 1)["rate"] for name in names] for _ in range(7)]
        cost = statistics.median(fast / slow for fast, slow in rates)
        met &= cost <= limit
        row(job, plain, f"{cost:.2f}x", f"{limit}x{'' if cost <= limit else ' MISSED'}")
    return met


def check_command(program: Path, backend: str) -> bool:
    arguments, limit = COMMANDS[backend]
    seconds = command_seconds(program, arguments, backend)
    table("Seconds from start to exit.", "Command", "Time", "Target")
    row(arguments, f"{seconds:.2f}", f"{limit}{'' if seconds < limit else ' MISSED'}")
    return seconds < limit


def check_convergence(runs: list[dict[str, Any]]) -> bool:
    counts = sorted(key for key in runs[0] if key.startswith("error@"))
    columns = (key.removeprefix("error@") for key in counts)
    table("Relative error of the Hessian against the closed form.", "Problem", *columns, "Slope")
    for run in runs:
        errors = (f"{run[key]:.1e}" for key in counts)
        row(run["name"].split("/")[2], *errors, f"{run['slope']:.3f}")
    return all(abs(run["slope"] + 0.5) < 0.1 for run in runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    every = [*WORKLOADS, *RELU_WORKLOADS, *UNIONS, "curve"]
    parser.add_argument("workloads", nargs="*", help=f"some of {', '.join(every)}")
    parser.add_argument("--backend", choices=TARGETS, help="default: cuda if there is a GPU")
    parser.add_argument("--program", type=Path, default=HERE.parent / "build" / "warmstart-bench")
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(every):
        parser.error(f"no such workload: {', '.join(sorted(unknown))}")

    listed = subprocess.check_output([options.program, "--benchmark_list_tests"], text=True)
    backend = options.backend or ("cuda" if "/cuda/" in listed else "cpu")
    if f"/{backend}/" not in listed:
        parser.error("there is no usable GPU; `warmstart doctor` says why")
    convergence = run_benchmarks(options.program, f"^convergence/{backend}/", 1)
    context = convergence["context"]
    print(f"{context[backend]}; {context['threads']} CPU threads; {context['blas']}")
    workloads = options.workloads or every
    fast = compare_errors(options.program, backend, workloads)
    fast &= compare_speed(options.program, backend, workloads)
    show_variants(options.program, backend, workloads)
    fast &= check_neighbours(options.program, backend)
    fast &= compare_training(options.program, backend, workloads)
    fast &= compare_unions(options.program, backend, workloads)
    if "curve" in workloads:
        fast &= compare_curves(options.program, backend)
    fast &= check_costs(options.program, backend, workloads)
    fast &= check_command(options.program, backend)
    return 0 if check_convergence(convergence["benchmarks"]) and fast else 1


if __name__ == "__main__":
    sys.exit(main())

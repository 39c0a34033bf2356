"""Times warmstart and its peers in one run, and prints the ratios and the convergence check.

Exits with status 1 if a ratio misses its target or the error does not fall as N^(-1/2).
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

from peers import PEERS, RELU_WORKLOADS, WORKLOADS

HERE = Path(__file__).parent

# Over the fastest peer. The GPU's are for an H100 or H200.
TARGETS = {
    "cpu": {"tiny": 8, "small": 8, "medium": 8, "large": 8},
    "cuda": {"tiny": 15, "small": 25, "medium": 30, "large": 60},
}
DESCENT_TARGETS = {
    "cpu": {"small": 5, "medium": 5, "narrow": 5, "wide": 0},
    "cuda": {"small": 5, "medium": 5, "narrow": 2, "wide": 1.5},
}


def run_benchmarks(program: Path, pattern: str, repeats: int) -> dict[str, Any]:
    flags = [f"--benchmark_filter={pattern}", f"--benchmark_repetitions={repeats}"]
    output = subprocess.check_output([str(program), "--benchmark_format=json", *flags])
    report: dict[str, Any] = json.loads(output)
    return report


def our_rate(program: Path, name: str) -> float:
    runs = run_benchmarks(program, f"^{name}/", 3)["benchmarks"]
    rates = [run["items_per_second"] for run in runs if run["run_type"] == "iteration"]
    return float(statistics.median(rates))


def peer_rate(peer: str, workload: str, backend: str) -> float:
    """In a process of its own, so that one framework's threads and memory never slow another."""
    command = [sys.executable, "-W", "ignore", str(HERE / "peers.py"), peer, workload, backend]
    return float(subprocess.check_output(command))


def judged(ratio: float, target: float) -> str:
    return f"{ratio:.1f}x | {f'{target}x' if target else ''}{'' if ratio >= target else ' MISSED'}"


def compare_speed(program: Path, backend: str, workloads: list[str]) -> bool:
    print("Hessian samples a second. `direct` is the kernels alone, without the reduction.\n")
    print(f"| Workload | {' | '.join(PEERS)} | warmstart | Ratio | Target | direct | Ratio |")
    print("|---" * (6 + len(PEERS)) + "|")
    met = True
    for workload in filter(WORKLOADS.__contains__, workloads):
        peers = [peer_rate(peer, workload, backend) for peer in PEERS]
        ours = our_rate(program, f"hessian/{backend}/{workload}")
        direct = our_rate(program, f"sums/{backend}/{workload}/direct")
        ratio, target = ours / max(peers), TARGETS[backend][workload]
        met &= ratio >= target
        cells = [workload, *(f"{rate:.2e}" for rate in (*peers, ours)), judged(ratio, target)]
        cells += [f"{direct:.2e}", f"{direct / max(peers):.1f}x"]
        print(f"| {' | '.join(cells)} |", flush=True)
    return met


def compare_training(program: Path, backend: str, workloads: list[str]) -> bool:
    print("\nDescent steps a second.\n\n| Workload | jax.grad | warmstart | Ratio | Target |")
    print("|---" * 5 + "|")
    met = True
    for workload, target in DESCENT_TARGETS[backend].items():
        if workload not in workloads:
            continue
        peer = peer_rate("jax.grad", workload, backend)
        job = "relu" if workload in RELU_WORKLOADS else "train"
        ours = our_rate(program, f"{job}/{backend}/{workload}")
        met &= ours >= target * peer
        print(
            f"| {workload} | {peer:.4g} | {ours:.4g} | {judged(ours / peer, target)} |", flush=True
        )
    return met


def check_convergence(runs: list[dict[str, Any]]) -> bool:
    print("\nRelative error of the Hessian against the closed form.\n")
    counts = sorted(key for key in runs[0] if key.startswith("error@"))
    print(f"| Problem | {' | '.join(key.removeprefix('error@') for key in counts)} | Slope |")
    print("|---" * (2 + len(counts)) + "|")
    for run in runs:
        errors = " | ".join(f"{run[key]:.1e}" for key in counts)
        print(f"| {run['name'].split('/')[2]} | {errors} | {run['slope']:.3f} |")
    return all(abs(run["slope"] + 0.5) < 0.1 for run in runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    every = [*WORKLOADS, *RELU_WORKLOADS]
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
    print(f"{context[backend]}; {context['threads']} CPU threads; {context['blas']}\n")
    workloads = options.workloads or every
    fast = compare_speed(options.program, backend, workloads)
    fast &= compare_training(options.program, backend, workloads)
    return 0 if check_convergence(convergence["benchmarks"]) and fast else 1


if __name__ == "__main__":
    sys.exit(main())

"""The steps of the device check. Each returns what it found, or raises Failed or Skipped."""

from __future__ import annotations

import importlib.util
import json
import math
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from machine import Bundle, find_tool
from runner import Failed, Runner, Skipped
from targets import DIRECT_TARGETS, HESSIAN_COMMANDS, TARGETS, judged

# Mixed precision against float64 on the same samples, as docs/methods.md promises.
AGREEMENT = 2e-5

# Between them they take the fused and the staged kernels, the control, and both laws of draws.
DEFAULT_EXAMPLES = ("hessian", "hessian-range", "fashion-mnist", "union")

# The tests that are small enough for a sanitizer. Those for racecheck reach every kernel that has
# shared memory.
SANITIZED = {
    "memcheck": "*EveryBackend*/{0}",
    "racecheck": "*EveryLeftFactor*/{0}:*EveryKernelSums*/{0}:*ReluStepsFollow*/{0}",
}

# Ours, and what a tool prints when the machine does not let it work.
OUR_KERNELS = "warmstart"
REFUSALS = {
    "ERR_NVGPUCTRPERM": "this user may not read the GPU's counters",
    "Failed to initialize the profiler": "the profiler does not start on this machine",
    "Device not supported": "the tool does not support this device",
}


def warmstart(bundle: Bundle, run: Runner, *arguments: str) -> str:
    return run.output([*bundle.program("warmstart"), *arguments], bundle.environment)


def doctor(bundle: Bundle, run: Runner) -> str:
    report = json.loads(warmstart(bundle, run, "doctor", "--json"))
    checks = [check for check in report["checks"] if check["backend"] == bundle.backend]
    if not checks:
        version = bundle.about["cublas"].rpartition(".")[2]
        reason = report["cuda"].removeprefix("none: ")
        raise Failed(
            f"no usable GPU: {reason}; the archive needs CUDA {version}'s driver and cuBLAS"
        )
    return f"{len(checks)} checks on {report[bundle.backend]}"


def spectrum(result: dict[str, Any]) -> list[float]:
    return [e["value"] for e in result["eigenvalues"] for _ in range(e["multiplicity"])]


def example_job(bundle: Bundle, run: Runner, example: str) -> list[str]:
    (run.scratch / "job.toml").write_text(warmstart(bundle, run, "example", example))
    job = ["hessian", "job.toml", "--json"]
    if example == "fashion-mnist":
        for key, name in {"file": "images-idx3", "labels": "labels-idx1"}.items():
            job += ["--set", f"data.points.{key}={bundle.root}/fashion-mnist/t10k-{name}-ubyte.gz"]
    return job


def defaults(bundle: Bundle, run: Runner) -> str:
    """Examples with no keys for the estimate, against the CPU on another seed."""
    said = []
    for example in DEFAULT_EXAMPLES:
        job = example_job(bundle, run, example)
        found = json.loads(warmstart(bundle, run, *job, "--backend", bundle.backend))
        wanted = json.loads(warmstart(bundle, run, *job, "--backend", "cpu", "--seed", "1"))
        ours, theirs = found["smallest"], wanted["smallest"]
        widths = ours["high"] - ours["low"] + theirs["high"] - theirs["low"]
        if not abs(ours["value"] - theirs["value"]) <= widths:
            raise Failed(f"{example}: the smallest eigenvalue is {ours}, and {theirs} on the CPU")
        said += [f"{example} in {found['seconds']:.2f} s"]
    return ", ".join(said)


def fashion_mnist(bundle: Bundle, run: Runner) -> str:
    """The default estimator on a fixed count, against float64 on the CPU on the same samples."""
    job = [*example_job(bundle, run, "fashion-mnist"), "--samples", "2e6"]
    found = json.loads(warmstart(bundle, run, *job, "--backend", bundle.backend))
    job += ["--backend", "cpu", "--set", "estimate.precision=double"]
    wanted = json.loads(warmstart(bundle, run, *job))

    for key in ("samples", "parameters", "verdict"):
        if found[key] != wanted[key]:
            raise Failed(f"{key} is {found[key]}, and {wanted[key]} on the CPU")

    def error(values: Callable[[dict[str, Any]], list[float]], scale: float) -> float:
        gaps = [abs(a - b) / scale for a, b in zip(values(found), values(wanted), strict=True)]
        return max(gaps) if all(map(math.isfinite, gaps)) else math.inf

    norm = max(map(abs, spectrum(wanted)))
    errors = {
        "eigenvalues": error(spectrum, norm),
        "interval": error(lambda r: [sum(r["smallest"][end] for end in ("low", "high")) / 2], norm),
        "loss": error(lambda r: [r["loss"]["value"]], wanted["loss"]["value"]),
        "gradient": error(lambda r: [r["gradient"]["norm"]], wanted["gradient"]["norm"]),
    }
    text = ", ".join(f"{name} {value:.1e}" for name, value in errors.items())
    text = f"relative errors: {text} (limit {AGREEMENT:.0e})"
    if max(errors.values()) > AGREEMENT:
        raise Failed(text)
    return text


def examples(bundle: Bundle, run: Runner) -> str:
    return f"{defaults(bundle, run)}; {fashion_mnist(bundle, run)}"


def run_tests(bundle: Bundle, run: Runner, pattern: str, tool: list[str]) -> str:
    """`pattern` has a place for the back end. A rehearsal takes the first instruction set."""
    tests = bundle.program("warmstart-tests")
    device = "cuda"
    if bundle.rehearsal:
        listed = run.output(
            [*tests, "--gtest_list_tests", "--gtest_filter=*EveryDevice*"], os.environ
        )
        device = listed.split("On/EveryDevice.")[1].split()[0].rpartition("/")[2]
    report = run.scratch / "tests.json"
    flags = [f"--gtest_filter={pattern.format(device)}", f"--gtest_output=json:{report}"]
    status = run.status([*tool, *tests, *flags], bundle.environment)
    if tool:
        skip_if_refused(run)
    if not report.exists():
        raise Failed(f"the tests ended early, with exit status {status}: {run.last_error()}")

    cases = [
        c for suite in json.loads(report.read_text())["testsuites"] for c in suite["testsuite"]
    ]
    if failed := [case["name"] for case in cases if "failures" in case]:
        raise Failed(f"{len(failed)} of {len(cases)} tests failed, first {failed[0]}")
    if status != 0:
        raise Failed(run.last_error())
    passed = sum(case["result"] == "COMPLETED" for case in cases)
    if passed == 0 or (passed < len(cases) and not bundle.rehearsal):
        raise Failed(f"only {passed} of {len(cases)} tests ran")
    return f"{passed} tests"


def rates(bundle: Bundle, run: Runner) -> str:
    """A missed target is shown and fails nothing, since the targets are for one kind of GPU."""
    backend = bundle.backend
    excuse = None if importlib.util.find_spec("jax") else f"{sys.executable} has no JAX"
    run.table += ["| Hessian samples a second | warmstart | JAX by hand | Ratio | Target |"]
    run.table += ["|---" * 5 + "|"]
    missed = 0
    for workload, target in TARGETS[backend].items():
        rows = [(workload, f"hessian/{backend}/{workload}", target)]
        if direct := DIRECT_TARGETS[backend].get(workload):
            rows += [(f"{workload}, direct", f"sums/{backend}/{workload}/direct", direct)]
        peer = 0.0
        if not excuse:
            script = [sys.executable, str(bundle.root / "scripts/peers.py")]
            try:
                peer = float(run.output([*script, "jax-by-hand", workload, backend], os.environ))
            except Failed as failure:
                excuse = f"the JAX script did not run on {backend}: {failure}"
        for label, name, least in rows:
            flags = ["--benchmark_format=json", f"--benchmark_filter=^{name}/"]
            printed = run.output([*bundle.program("warmstart-bench"), *flags], bundle.environment)
            if not printed.strip():
                raise Failed(f"the benchmark has no usable {backend} back end")
            rate = json.loads(printed)["benchmarks"][0]["items_per_second"]
            beside = f"{peer:.2e} | {judged(rate / peer, least)}" if peer else "| |"
            run.table += [f"| {label} | {rate:.2e} | {beside} |"]
            missed += rate < least * peer
    if excuse:
        raise Skipped(f"our rates are below, but {excuse}")
    whose = "the CPU's" if bundle.rehearsal else "an H100's"
    return f"measured; {missed or 'none'} of the {len(run.table) - 2} below {whose} target"


def tool_path(name: str) -> str:
    if path := find_tool(name):
        return path
    raise Skipped(f"{name} is neither on the PATH nor in the CUDA Toolkit's folder")


def skip_if_refused(run: Runner) -> None:
    log = run.logged()
    for words, meaning in REFUSALS.items():
        if words in log:
            raise Skipped(f"{meaning} ({words})")


def sanitize(tool: str, bundle: Bundle, run: Runner) -> str:
    # The back end checks its own calls, and cuBLAS makes some that it expects to fail.
    command = [tool_path("compute-sanitizer"), "--tool", tool, "--error-exitcode", "1"]
    command += ["--kernel-name", f"kns={OUR_KERNELS}", "--report-api-errors", "no"]
    if bundle.rehearsal:  # the tool does not start without a driver
        return f"{run_tests(bundle, run, SANITIZED[tool], [])}, without the tool"
    tests = run_tests(bundle, run, SANITIZED[tool], command)
    if " SUMMARY: 0 " not in run.logged():
        raise Failed(run.last_error())
    return f"no error in {tests}"


def profile(bundle: Bundle, run: Runner) -> str:
    """The nine kernels of the first chunk, which these samples fill. The clocks are left alone."""
    command = [tool_path("ncu"), "--clock-control", "none", "--set", "full", "--launch-count", "9"]
    command += ["--kernel-name-base", "mangled", "--kernel-name", f"regex:{OUR_KERNELS}"]
    kernels = 0
    for workload, arguments in HESSIAN_COMMANDS.items():
        job = [*arguments.split(), "--backend", bundle.backend]
        if bundle.rehearsal:  # the tool does not start without a driver
            warmstart(bundle, run, *job, "--samples", "1e5")
            continue
        job = [*bundle.program("warmstart"), *job, "--samples", "2e7"]
        status = run.status([*command, *job], bundle.environment)
        skip_if_refused(run)
        before, kernels = kernels, run.logged().count("Section: GPU Speed Of Light Throughput")
        if status != 0 or kernels == before:
            raise Failed(f"no profile of {workload}: {run.last_error()}")
    return f"{kernels} kernels of {' and '.join(HESSIAN_COMMANDS)} profiled"


class Step(NamedTuple):
    name: str
    seconds: float  # its own time; it also gets what the earlier steps left
    work: Callable[[Bundle, Runner], str]


# The most valuable first. Their times add up to just under nine minutes.
STEPS = [
    Step("doctor", 45, doctor),
    Step("examples", 45, examples),
    Step("tests", 130, partial(run_tests, pattern="*/{0}", tool=[])),
    Step("rates", 150, rates),
    Step("memcheck", 50, partial(sanitize, "memcheck")),
    Step("racecheck", 50, partial(sanitize, "racecheck")),
    Step("ncu", 60, profile),
]

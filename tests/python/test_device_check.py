"""The device check's verdicts, on a bundle whose programs are stand-ins that a test can break."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

BENCH = Path(__file__).parents[2] / "bench"
STEPS = ["doctor", "examples", "tests", "rates", "memcheck", "racecheck", "ncu"]

# One script under several names. FAULT says what goes wrong.
STAND_IN = """
import json, os, subprocess, sys, time
name, words = os.path.basename(sys.argv[0]), sys.argv[1:]
fault = os.environ.get("FAULT")
if name == "warmstart" and words[0] == "doctor":
    checks = [{"backend": "cpu"}] + [{"backend": "cuda"}] * (fault != "no device")
    print(json.dumps({"cpu": "a CPU", "cuda": "none: why" if fault else "a GPU", "checks": checks}))
elif name == "warmstart":
    wrong = {"drift": 1.0001, "nan": float("nan")}.get(fault, 1) if "cuda" in words else 1
    far = 9 if fault == "far off" and "cuda" in words else -1
    values = [{"value": v, "multiplicity": 2} for v in (-1, 2 * wrong, 3)]
    print(json.dumps({"samples": 9, "parameters": 6, "verdict": "nonconvex", "eigenvalues": values,
                      "smallest": {"value": far, "low": -2, "high": -0.5}, "loss": {"value": 1},
                      "gradient": {"norm": 1}, "seconds": 1}))
elif name == "warmstart-tests" and "--gtest_list_tests" in words:
    print("On/EveryDevice.\\n  Something/AVX2  # GetParam()")
elif name == "warmstart-tests":
    if fault == "crash":
        os.abort()
    case = {"name": "Two", "result": "SKIPPED" if fault == "test skips" else "COMPLETED"}
    case |= {"failures": []} if fault == "test fails" else {}
    cases = [{"name": "One", "result": "COMPLETED"}, case] * (fault != "no tests")
    with open(words[-1].partition("json:")[2], "w") as report:
        json.dump({"testsuites": [{"testsuite": cases}]}, report)
    sys.exit(fault == "test fails")
elif name == "warmstart-bench":
    print("garbage" if fault == "garbage" else '{"benchmarks": [{"items_per_second": 2e7}]}')
elif name == "peers.py":
    sys.exit("no CUDA plugin") if fault == "no plugin" else print(1e6)
elif name == "compute-sanitizer":
    if fault == "hang" and "memcheck" in words:
        subprocess.run([sys.executable, "-c", "import time; time.sleep(600)"])
    status = subprocess.call(words[-3:])
    print("" if fault == "silent tool" else "========= ERROR SUMMARY: 0 errors")
    sys.exit(status or (fault == "race" and "racecheck" in words))
elif name == "ncu":
    assert words[words.index("--clock-control") + 1] == "none"
    if fault == "no counters":
        sys.exit("==ERROR== ERR_NVGPUCTRPERM")
    print("" if fault == "no kernels" else "Section: GPU Speed Of Light Throughput")
"""


@pytest.fixture
def check(tmp_path):
    root = tmp_path / "a bundle"
    shutil.copytree(BENCH / "check", root / "scripts")
    shutil.copy(BENCH / "targets.py", root / "scripts")
    about = {
        "commit": "x",
        "architectures": "90",
        "cublas": "libcublas.so.13",
        "glibc": "glibc 2.0",
    }
    (root / "about.json").write_text(json.dumps(about))
    programs = ["bin/warmstart", "bin/warmstart-tests", "bin/warmstart-bench", "scripts/peers.py"]
    for name in [*programs, "toolkit/bin/compute-sanitizer", "toolkit/bin/ncu"]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"#!{sys.executable} -S{STAND_IN}")
        (root / name).chmod(0o755)

    def run(*flags, fault="", toolkit="toolkit", gpu=True):
        environment = {"PATH": str(tmp_path), "CUDA_HOME": str(root / toolkit)}
        environment |= {"FAULT": fault} if fault else {}
        environment |= {"WARMSTART_CUDA_MODULE": "any"} if gpu else {}
        command = [sys.executable, root / "scripts/start.py", "new/logs", *flags]
        status = subprocess.call(command, cwd=tmp_path, env=environment)
        logs = tmp_path / "new/logs"
        assert {f.name for f in logs.iterdir()} == {"summary.txt", *(f"{s}.log" for s in STEPS)}
        summary = (logs / "summary.txt").read_text()
        rows = [line.split()[:2] for line in summary.splitlines() if line.split(" ")[0] in STEPS]
        assert [name for name, _ in rows] == STEPS
        return status, {name: result for name, result in rows if result != "passed"}, summary

    return run


def test_a_sound_machine_passes_and_shows_a_missed_target(check):
    status, others, summary = check()
    assert (status, others) == (0, {})
    assert "| tiny | 2.00e+07 | 1.00e+06 | 20.0x | 15x |" in summary
    assert "| small | 2.00e+07 | 1.00e+06 | 20.0x | 25x MISSED |" in summary


@pytest.mark.parametrize(
    ("fault", "failed"),
    [
        ("no device", ["doctor"]),
        ("drift", ["examples"]),
        ("nan", ["examples"]),
        ("far off", ["examples"]),
        ("test fails", ["tests", "memcheck", "racecheck"]),
        ("test skips", ["tests", "memcheck", "racecheck"]),
        ("no tests", ["tests", "memcheck", "racecheck"]),
        ("crash", ["tests", "memcheck", "racecheck"]),
        ("garbage", ["rates"]),
        ("race", ["racecheck"]),
        ("silent tool", ["memcheck", "racecheck"]),
        ("no kernels", ["ncu"]),
    ],
)
def test_a_fault_fails_its_steps_and_no_others(check, fault, failed):
    assert check(fault=fault)[:2] == (1, dict.fromkeys(failed, "FAILED"))


def test_what_the_machine_lacks_is_skipped_and_never_passed(check):
    assert check(toolkit="absent")[:2] == (3, dict.fromkeys(STEPS[-3:], "SKIPPED"))
    assert check(fault="no counters")[:2] == (3, {"ncu": "SKIPPED"})
    status, others, summary = check(fault="no plugin")
    assert (status, others) == (3, {"rates": "SKIPPED"})
    assert "no CUDA plugin" in summary
    assert "| large | 2.00e+07 |" in summary
    assert check(fault="drift", toolkit="absent")[0] == 1


def test_a_rehearsal_is_never_a_pass(check):
    status, others, summary = check(gpu=False)
    if "rehearsal" not in summary:
        pytest.skip("this machine has an NVIDIA driver")
    assert (status, others) == (3, dict.fromkeys(STEPS, "SKIPPED"))
    assert check(gpu=False, fault="test fails")[0] == 1
    assert check(gpu=False, fault="race")[0] == 3  # the tools need a driver, and are not started


def test_a_step_that_hangs_is_stopped_and_the_rest_run(check):
    start = time.monotonic()
    status, others, summary = check("--minutes", "0.2", fault="hang")
    assert (status, others) == (1, {"memcheck": "FAILED"})
    assert "time limit" in summary
    assert time.monotonic() - start < 300  # the hang would last 600 s

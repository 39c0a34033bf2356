"""Prints the time and peak memory of whole commands, at a usual size and at ten times it."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
WIDE = f"hessian {EXAMPLES}/million-dimensions.toml"
FEATURES = f"train {EXAMPLES}/features-memorization.toml --samples 2e4 --set target.count=192"
OWN = "hessian own.toml --samples 1e4 --set data.points.rows={}"
OWN_FILE = """
data.points.file = "points.npy"
model = { latent_dim = 16, basis = "pca", means = { modes = 4 } }
estimate.method = "matrix-free"
"""

# Each row has what grows, the command, and its usual size.
ROWS = [
    ("Samples", "hessian --samples {}", 10**7),
    ("D, at d = 16", WIDE + " --set data.dim={}", 10**5),
    ("Points of D = 256, matrix-free", OWN, 10**4),
    ("Width of random features, 2·10⁴ samples", FEATURES + " --set model.width={}", 820),
]


def measure(command: str, folder: str) -> str:
    flags = ["--out", "run", "--force", "--quiet"]
    flags += ["--set", "estimate.sampler=philox", "--set", "estimate.control=false"]
    arguments = [str(ROOT / "build" / "warmstart"), *command.split(), *flags]
    start = time.perf_counter()
    process = subprocess.Popen(arguments, cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {command}")
    return f"{time.perf_counter() - start:.1f} s, {usage.ru_maxrss * 1024 / 1e6:.0f} MB"


def main() -> None:
    print("| What grows | Usual | Cost | Ten times |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "own.toml").write_text(OWN_FILE)
        # A block at a time, because a child's peak memory starts from this process's.
        random = np.random.default_rng(0)
        with Path(folder, "points.npy").open("wb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": (10**5, 256)}
            np.lib.format.write_array_header_1_0(file, header)
            for _ in range(100):
                file.write(random.standard_normal((1000, 256), np.float32).tobytes())
        for name, command, size in ROWS:
            costs = [measure(command.format(factor * size), folder) for factor in (1, 10)]
            print(f"| {name} | {size:,} | {' | '.join(costs)} |", flush=True)


if __name__ == "__main__":
    main()

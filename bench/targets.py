"""What warmstart's speed is held to. The GPU's targets are for an H100 or H200."""

# Hessian samples a second, over the fastest peer's.
TARGETS = {
    "cpu": {"tiny": 10, "small": 15, "medium": 15, "large": 30},
    "cuda": {"tiny": 15, "small": 25, "medium": 80, "large": 150},
}
DIRECT_TARGETS = {"cpu": {"medium": 2, "large": 2}, "cuda": {"medium": 6, "large": 4}}
UNION_TARGETS = {"cpu": {"union": 30, "union-all": 10}, "cuda": {}}  # over jax.hessian

# The time of each JAX loop through a memorisation curve, over ours.
CURVE_TARGET = 100

# Steps a second, over those of jax.grad.
DESCENT_TARGETS: dict[str, dict[str, float]] = {
    "cpu": {"small": 5, "medium": 5, "narrow": 5, "wide": 0},
    "cuda": {"small": 5, "medium": 5, "narrow": 2, "wide": 1.5},
}

# The default estimator's gain over the plain one in variance times seconds, for t in [0.02, 2].
DEFAULT_TARGETS = {"small": 5_000, "medium": 4_000, "large": 9_000}

# The most that it may cost in the same measure, over the best explicit keys.
DEFAULT_COST_LIMIT = 1.5

# The most that a benchmark may cost, as a multiple of a plain one.
COST_LIMITS = (
    {
        (f"sums/{workload}/{weighting}", f"sums/{workload}/range"): 1.1
        for workload in TARGETS["cpu"]
        for weighting in ("noise", "edm")
    }
    | {(f"sums/{name}/control", f"sums/{name}/range"): 1.25 for name in ("medium", "large")}
    | {(f"objective/{name}", f"train/{name}"): 2.0 for name in ("small", "medium")}
    | {
        (f"train/union/{way}", "train/union/plain"): 1.2
        for way in ("frozen", "anchor", "rank", "early")
    }
)

# Two workloads as arguments of the program.
HESSIAN_COMMANDS = {
    name: f"hessian --set data.dim={dim} --set data.latent_dim={latent}"
    f" --set data.means.modes={modes} --set model.basis.noise=0.3"
    for name, (dim, latent, modes) in {"medium": (64, 8, 16), "large": (256, 16, 32)}.items()
}

# A whole command, and the most seconds from its start to its exit.
COMMANDS = {"cpu": ("hessian", 2), "cuda": (f"{HESSIAN_COMMANDS['large']} --samples 1e8", 3)}


def judged(ratio: float, target: float) -> str:
    """Two cells of a Markdown table."""
    return f"{ratio:.1f}x | {f'{target}x' if target else ''}{'' if ratio >= target else ' MISSED'}"

"""JAX scripts for unions of subspaces and for random features, timed as those of peers.py are.

    python bench/model_peers.py union|union-all|moments|samples cpu|cuda

The first two print the Hessian samples a second of jax.hessian. The others print the steps a second
of gradient descent on a readout: `moments` on its two moments, and `samples` through the features
of every sample. Neither counts the time to make those.
"""

from __future__ import annotations

import math
import os
import sys

import numpy as np

from peers import CHUNKS, DECAY, SIGMA, Array, Estimator, median_seconds

DIM, SUBSPACES, LATENT, MODES, RANK = 48, 2, 6, 4, 3  # as in workloads.hpp
UNIONS = ("union", "union-all")
CURVE = "train examples/features-memorization.toml --set target.count=192 --samples 2e5"
FEATURES = {"dim": 24, "width": 1536, "samples": 200_000}  # as in that run


def union_hessian(chunk: int, all_free: bool) -> Estimator:
    import jax
    import jax.numpy as jnp
    from jax.flatten_util import ravel_pytree

    normal = np.random.default_rng(0).standard_normal
    arrays = {
        "basis": np.linalg.qr(normal((SUBSPACES, DIM, LATENT)))[0],
        "means": 2 * normal((SUBSPACES, MODES, LATENT)),
        "factors": normal((SUBSPACES, MODES, LATENT, RANK)) / math.sqrt(RANK),
        "logs": np.zeros((SUBSPACES, MODES)),
    }
    truth = {name: jnp.asarray(array, jnp.float32) for name, array in arrays.items()}
    moved = truth["basis"] + 0.3 * normal(truth["basis"].shape) / math.sqrt(DIM)
    start, unravel = ravel_pytree((truth if all_free else {}) | {"basis": moved})

    def inverse_and_logdet(matrices: Array) -> tuple[Array, Array]:
        """By Gauss-Jordan, since JAX's batched LAPACK calls can deadlock on two cores."""
        both = jnp.concatenate([matrices, jnp.broadcast_to(jnp.eye(LATENT), matrices.shape)], -1)
        logdet = 0
        for i in range(LATENT):
            pivot = both[..., i, i]
            row = both[..., i, :] / pivot[..., None]
            both -= (both[..., i] - jnp.eye(LATENT)[i])[..., None] * row[..., None, :]
            logdet += jnp.log(pivot)
        return both[..., LATENT:], logdet

    def output(model: dict[str, Array], x: Array) -> Array:
        factors = DECAY * model["factors"]
        inverse, logdet = inverse_and_logdet(factors @ factors.mT + SIGMA**2 * jnp.eye(LATENT))
        z = jnp.einsum("ni,jia->nja", x, model["basis"])[:, :, None]
        apart = z - DECAY * model["means"]
        pulls = jnp.einsum("jkab,njkb->njka", inverse, apart)
        logits = (z * z / SIGMA**2 - apart * pulls).sum(-1) - logdet
        omega = jax.nn.softmax(model["logs"] + logits / 2, axis=(1, 2))
        g = (omega[..., None] * (z / SIGMA**2 - pulls)).sum(2)
        return jnp.einsum("nja,jia->ni", g, model["basis"])

    def loss(point: Array, x: Array, target: Array) -> Array:
        return ((output(truth | unravel(point), x) - target) ** 2).sum() / chunk

    def one_chunk(point: Array, key: Array) -> Array:
        pick, inner, outer = jax.random.split(key, 3)
        j, k = jnp.divmod(jax.random.randint(pick, (chunk,), 0, SUBSPACES * MODES), MODES)
        spread = truth["factors"][j, k] * jax.random.normal(inner, (chunk, 1, RANK))
        z = truth["means"][j, k] + spread.sum(-1)
        x = DECAY * (truth["basis"][j] * z[:, None]).sum(-1)
        x += SIGMA * jax.random.normal(outer, x.shape)
        return jax.hessian(loss)(point, x, output(truth, x))

    @jax.jit
    def estimate(point: Array, key: Array) -> Array:
        def step(total: Array, subkey: Array) -> tuple[Array, None]:
            return total + one_chunk(point, subkey), None

        empty = jnp.zeros((len(point), len(point)))
        return jax.lax.scan(step, empty, jax.random.split(key, CHUNKS))[0]

    return lambda: jax.block_until_ready(estimate(start, jax.random.key(0)))


def readout_descent(on_moments: bool, steps: int) -> Estimator:
    import jax
    import jax.numpy as jnp

    dim, width, samples = FEATURES.values()
    keys = jax.random.split(jax.random.key(0), 3)
    x, target = (jax.random.normal(key, (samples, dim)) for key in keys[:2])
    phi = jnp.tanh(x @ jax.random.normal(keys[2], (dim, width)) / dim**0.5) / width**0.5
    given = (phi.T @ phi / samples, target.T @ phi / samples) if on_moments else (phi, target)

    def loss(readout: Array, phi: Array, target: Array) -> Array:
        return ((phi @ readout.T - target) ** 2).sum() / samples

    def from_moments(readout: Array, second: Array, cross: Array) -> Array:
        return 2 * (readout @ second - cross)

    @jax.jit
    def descend(*arrays: Array) -> Array:
        gradient = from_moments if on_moments else jax.grad(loss)
        start = jnp.zeros((dim, width))
        return jax.lax.fori_loop(0, steps, lambda _, r: r - gradient(r, *arrays), start)

    return lambda: jax.block_until_ready(descend(*given))


def items_per_second(workload: str, device: str) -> float:
    os.environ["JAX_PLATFORMS"] = device
    if workload in ("moments", "samples"):
        steps = 1000 if workload == "moments" else 4
        return steps / median_seconds(readout_descent(workload == "moments", steps))
    return max(
        CHUNKS * chunk / median_seconds(union_hessian(chunk, workload == "union-all"))
        for chunk in ((32, 128, 256) if device == "cpu" else (1024, 4096, 16384))
    )


if __name__ == "__main__":
    if len(sys.argv) != 3 or sys.argv[1] not in (*UNIONS, "moments", "samples"):
        sys.exit(__doc__)
    print(items_per_second(*sys.argv[1:]))

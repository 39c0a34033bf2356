"""The scripts that a researcher would write instead, in JAX and PyTorch.

    python bench/peers.py PEER WORKLOAD cpu|cuda [range]

prints that peer's Hessian samples a second, at t = 0.5 or with `range` over t in [0.02, 2]. The
figure includes drawing the samples, leaves out compilation, and is the median of three timings at
the best of several chunk sizes. Matrix products use each framework's fastest float32 mode. The peer
jax.grad gives descent steps a second instead.
"""

from __future__ import annotations

import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

DECAY = math.exp(-0.5)
SIGMA = math.sqrt(1 - DECAY**2)
RANGE = (0.02, 2.0)
CHUNKS = 8  # in one timed call
STEPS = 64  # likewise
SAMPLES_A_STEP = {"cpu": 2**14, "cuda": 2**20}  # as in main.cpp

Array = Any
Estimator = Callable[[], object]


class Level(NamedTuple):
    """The signal over that at t = 0.5, the noise, and c. On a range, each is a column."""

    fade: Array = 1.0
    sigma: Array = SIGMA
    c: Array = DECAY**2 / SIGMA**2

    @staticmethod
    def drawn(uniform: Array) -> Level:
        decay = math.e ** -(RANGE[0] + (RANGE[1] - RANGE[0]) * uniform)
        variance = 1 - decay**2
        return Level(decay / DECAY, variance**0.5, decay**2 / variance)


class Shape(NamedTuple):
    dim: int
    latent: int
    modes: int

    def arrays(self) -> list[Array]:
        """The data's basis, the model's basis, and the means at t = 0.5."""
        random = np.random.default_rng(0)
        truth, _ = np.linalg.qr(random.standard_normal((self.dim, self.latent)))
        basis = truth + 0.3 * random.standard_normal(truth.shape) / math.sqrt(self.dim)
        means = 2 * DECAY * random.standard_normal((self.modes, self.latent))
        return [array.astype(np.float32) for array in (truth, basis, means)]


WORKLOADS = {
    "tiny": Shape(2, 1, 2),
    "small": Shape(8, 5, 5),
    "medium": Shape(64, 8, 16),
    "large": Shape(256, 16, 32),
}
RELU_WORKLOADS = {"narrow": (256, 16, 2**14), "wide": (1024, 32, 2**18)}  # n, d, m


def jax_estimator(shape: Shape, chunk: int, peer: str, on_range: bool = False) -> Estimator:
    import jax
    import jax.numpy as jnp

    truth, start, means = (jnp.asarray(array) for array in shape.arrays())
    row, column = np.tril_indices(shape.dim)
    first, second = np.tril_indices(shape.latent)

    # At a fixed t the level is a constant, and XLA drops the products with 1.
    def posterior(z: Array, at: Level) -> Array:
        return jax.nn.softmax(at.fade * (z @ means.T - at.fade * (means**2).sum(1) / 2))

    def output(basis: Array, x: Array, at: Level) -> Array:
        z = x @ basis
        return (at.fade * (posterior(z, at) @ means) + at.c * z) @ basis.T

    def loss(basis: Array, x: Array, target: Array, at: Level) -> Array:
        return ((output(basis, x, at) - target) ** 2).sum() / chunk

    def moments(basis: Array, x: Array, target: Array, at: Level) -> Array:
        """The sums of docs/methods.md, from which the Hessian is assembled once at the end."""
        z = x @ basis
        omega = posterior(z, at)
        mean = omega @ means
        g = at.fade * mean + at.c * z
        y = g @ basis.T - target
        u = (means - mean[:, None]) * jnp.asarray(at.fade)[..., None]
        h = (u * (y @ basis)[:, None]).sum(-1)
        # XLA fuses these broadcast sums, and is slower with batches of small matrix products.
        squares = u[:, :, :, None] * u[:, :, None, :]
        j = (omega[:, :, None, None] * squares).sum(1)
        j += jnp.asarray(at.c)[..., None] * jnp.eye(shape.latent)
        s = ((j @ (basis.T @ basis))[:, :, :, None] * j[:, None]).sum(2)
        s += ((omega * h)[:, :, None, None] * squares).sum(1)
        j, s = j[:, first, second], s[:, first, second]
        xx = x[:, row] * x[:, column]
        yx = y[:, row] * x[:, column] + x[:, row] * y[:, column]
        gx = (g[:, :, None] * x[:, None]).reshape(chunk, -1)
        return xx.T @ s + yx.T @ j, gx.T @ j, g.T @ g

    terms = {"jax-by-hand": moments, "jax.hessian": jax.hessian(loss), "jax.grad": jax.grad(loss)}

    def one_chunk(basis: Array, key: Array) -> Array:
        pick, inner, outer, clock = jax.random.split(key, 4)
        at = Level.drawn(jax.random.uniform(clock, (chunk, 1))) if on_range else Level()
        z = means[jax.random.randint(pick, (chunk,), 0, shape.modes)]
        z = at.fade * (z + DECAY * jax.random.normal(inner, z.shape))
        x = z @ truth.T + at.sigma * jax.random.normal(outer, (chunk, shape.dim))
        return terms[peer](basis, x, output(truth, x, at), at)

    @jax.jit
    def estimate(basis: Array, key: Array) -> Array:
        def step(total: Array, subkey: Array) -> tuple[Array, None]:
            return jax.tree.map(jnp.add, total, one_chunk(basis, subkey)), None

        empty = jax.tree.map(jnp.zeros_like, jax.eval_shape(one_chunk, basis, key))
        return jax.lax.scan(step, empty, jax.random.split(key, CHUNKS))[0]

    @jax.jit
    def descend(basis: Array, key: Array) -> Array:
        def step(point: Array, subkey: Array) -> tuple[Array, None]:
            return point - 1e-5 * one_chunk(point, subkey), None

        return jax.lax.scan(step, basis, jax.random.split(key, STEPS))[0]

    seed = jax.random.key(0)
    job = descend if peer == "jax.grad" else estimate
    return lambda: jax.block_until_ready(job(start, seed))


def torch_estimator(shape: Shape, chunk: int, device: str, on_range: bool) -> Estimator:
    import torch

    torch.set_float32_matmul_precision("high")
    truth, start, means = (torch.from_numpy(array).to(device) for array in shape.arrays())
    offsets = -(means**2).sum(1) / 2

    def faded(values: Array, at: Level) -> Array:
        return at.fade * values if on_range else values

    def output(basis: Array, x: Array, at: Level) -> Array:
        z = x @ basis
        omega = torch.softmax(faded(z @ means.T + faded(offsets, at), at), 1)
        return (faded(omega @ means, at) + at.c * z) @ basis.T

    def loss(basis: Array, x: Array, target: Array, at: Level) -> Array:
        return ((output(basis, x, at) - target) ** 2).sum() / chunk

    def one_chunk() -> Array:
        at = Level.drawn(torch.rand(chunk, 1, device=device)) if on_range else Level()
        z = means[torch.randint(shape.modes, (chunk,), device=device)]
        z = faded(z + DECAY * torch.randn_like(z), at)
        x = z @ truth.T + at.sigma * torch.randn(chunk, shape.dim, device=device)
        return torch.func.hessian(loss)(start, x, output(truth, x, at), at)

    return lambda: sum((one_chunk() for _ in range(CHUNKS - 1)), one_chunk()).sum().item()


def relu_descent(count: int, dim: int, width: int, steps: int) -> Estimator:
    """In true float32: a step moves the weights by less than TF32 resolves."""
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_default_matmul_precision", "highest")
    random = np.random.default_rng(0)
    rows = random.standard_normal((count, dim))
    inputs = jnp.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True), jnp.float32)
    start = jnp.asarray(random.standard_normal((width, dim)), jnp.float32)
    gains = jnp.asarray(random.choice([-1, 1], width) / math.sqrt(width), jnp.float32)

    def loss(weights: Array) -> Array:
        return ((jax.nn.relu(inputs @ weights.T) @ gains - inputs[:, 0]) ** 2).sum() / 2

    @jax.jit
    def descend(weights: Array) -> Array:
        return jax.lax.fori_loop(0, steps, lambda _, w: w - 0.01 * jax.grad(loss)(w), weights)

    return lambda: jax.block_until_ready(descend(start))


PEERS = ("jax-by-hand", "jax.hessian", "torch.func.hessian")


def median_seconds(estimator: Estimator) -> float:
    seconds = []
    for _ in range(4):  # the first call compiles
        begin = time.perf_counter()
        estimator()
        seconds.append(time.perf_counter() - begin)
    return statistics.median(seconds[1:])


def items_per_second(peer: str, workload: str, device: str, times: str = "fixed") -> float:
    os.environ["JAX_PLATFORMS"] = device
    if workload in RELU_WORKLOADS:
        steps = 2 if (workload, device) == ("wide", "cpu") else STEPS
        return steps / median_seconds(relu_descent(*RELU_WORKLOADS[workload], steps))
    shape = WORKLOADS[workload]
    if peer == "jax.grad":
        return STEPS / median_seconds(jax_estimator(shape, SAMPLES_A_STEP[device], peer))
    # A chunk is sized by the floats in its largest temporary.
    if peer == "jax-by-hand":
        floats = max(shape.dim**2 // 2, shape.modes * shape.latent)
    else:
        floats = shape.dim * shape.latent * max(shape.dim, shape.modes)
    powers = (16, 18, 20, 22, 24) if device == "cpu" else (24, 26, 28)
    chunks = {2 ** max(5, (2**power // floats).bit_length() - 1) for power in powers}

    best = 0.0
    for chunk in sorted(chunks):
        if peer == "torch.func.hessian":
            seconds = median_seconds(torch_estimator(shape, chunk, device, times == "range"))
        else:
            seconds = median_seconds(jax_estimator(shape, chunk, peer, times == "range"))
        rate = CHUNKS * chunk / seconds
        if seconds > 1 and rate < best:  # past the peak, and larger chunks would take minutes
            break
        best = max(best, rate)
    return best


if __name__ == "__main__":
    known = [(peer, name) for peer in (*PEERS, "jax.grad") for name in WORKLOADS]
    known += [("jax.grad", name) for name in RELU_WORKLOADS]
    if (
        tuple(sys.argv[1:3]) not in known
        or len(sys.argv) < 4
        or sys.argv[4:] not in ([], ["range"])
    ):
        sys.exit(
            f"{__doc__}\nPEER is one of {PEERS}, and WORKLOAD one of {tuple(WORKLOADS)}; "
            f"jax.grad also takes {tuple(RELU_WORKLOADS)}."
        )
    print(items_per_second(*sys.argv[1:]))

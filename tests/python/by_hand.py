"""Small problems, and the models written in JAX, which share no formula with the package."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

import warmstart

# The estimator whose samples are those that `sample` draws.
PLAIN = {"sampler": "philox", "control": False}


def problem(dim=6, latent=2, modes=3):
    random = np.random.default_rng(0)
    basis = np.linalg.qr(random.normal(size=(dim, latent)))[0]
    means = random.normal(size=(modes, latent))
    return {
        "data": {"basis": basis, "means": means},
        "model": {
            "basis": basis + 0.2 * random.normal(size=basis.shape) / np.sqrt(dim),
            "means": means + 0.1,
        },
        "loss": {"t": 0.4},
    }


def score(model, x, t):
    a, variance = np.exp(-t), -np.expm1(-2 * t)
    z, means = x @ model["basis"], a * model["means"]
    posterior = jax.nn.softmax(z @ means.T - 0.5 * jnp.sum(means**2, axis=1))
    return (posterior @ means + a * a / variance * z) @ model["basis"].T - x / variance


def score_loss(model, data, x, t):
    return jnp.mean(jnp.sum((score(model, x, t) - score(data, x, t)) ** 2, axis=1))


def flat_loss(tables, x):
    """As a function of the basis and then the means, row by row."""
    basis, means = (tables["model"][name] for name in ("basis", "means"))

    def loss(point):
        model = {
            "basis": point[: basis.size].reshape(basis.shape),
            "means": point[basis.size :].reshape(means.shape),
        }
        return score_loss(model, tables["data"], x, tables["loss"]["t"])

    return loss


def draws(data, loss, count, seed):
    """The clean points, the noise and the times of a run's samples, under the forward law.

    A sample keeps its clean point and its noise at every time, so two times tell them apart.
    """

    def noisy(loss):
        settings = {"sample": {"count": count}, "estimate": {"seed": seed}}
        return warmstart.sample(data=data, loss=loss, **settings).samples

    levels = [[np.exp(-t), np.sqrt(-np.expm1(-2 * t))] for t in (0.01, 3)]
    pair = np.stack([noisy({"t": t}) for t in (0.01, 3)], axis=1)
    parts = np.linalg.solve(levels, pair)
    a, sigma = (np.linalg.pinv(parts.mT) @ noisy(loss)[:, :, None])[:, :, 0].T
    return parts[:, 0], parts[:, 1], np.log1p((sigma / a) ** 2) / 2


def random_union(random, dim, shapes):
    """`shapes` has each subspace's latent dimension, modes and rank."""
    return [
        {
            "basis": np.linalg.qr(random.normal(size=(dim, latent)))[0],
            "means": random.normal(size=(modes, latent)),
            "factors": random.normal(size=(modes, latent, rank)) / np.sqrt(rank),
            "weights": random.uniform(0.2, 1, modes),
        }
        for latent, modes, rank in shapes
    ]


def log_normal(apart, spread):
    """One coordinate at a time, since JAX's batched LAPACK calls can deadlock on two cores."""
    if apart.shape[1] == 0:
        return 0
    first, variance = apart[:, 0], spread[:, 0, 0]
    slope = spread[:, 1:, 0] / variance[:, None]
    rest = spread[:, 1:, 1:] - slope[:, :, None] * spread[:, :1, 1:]
    own = -(first**2 / variance + jnp.log(2 * jnp.pi * variance)) / 2
    return own + log_normal(apart[:, 1:] - slope * first[:, None], rest)


def union_score(subspaces, x, t):
    """At one point: the gradient of a log-density, which is normalised for orthonormal bases."""
    a, variance = jnp.exp(-t), -jnp.expm1(-2 * t)

    def log_density(x):
        logs = []
        for part in subspaces:
            z = x @ part["basis"]
            spread = a * a * part["factors"] @ part["factors"].mT + variance * jnp.eye(len(z))
            inside = log_normal(z - a * part["means"], spread)
            outside = (z @ z - x @ x) / variance + len(z) * jnp.log(2 * jnp.pi * variance)
            logs.append(jnp.log(part["weights"]) + inside + outside / 2)
        return jax.nn.logsumexp(jnp.concatenate(logs))

    return jax.grad(log_density)(x)


def union_at(subspaces, free):
    """The point of a union, and the function that gives the union at any point."""
    splits = np.cumsum([part["basis"].shape[1] for part in subspaces])[:-1]
    blocks = [
        np.hstack([part["basis"] for part in subspaces]),
        [part["means"] for part in subspaces],
        [part["factors"] for part in subspaces],
        [np.log(part["weights"]) for part in subspaces],
    ]
    names = ["basis", "means", "factors", "weights"]
    point, unravel = ravel_pytree([blocks[i] for i in range(4) if names[i] in free])

    def union(point):
        moved = iter(unravel(point))
        basis, means, factors, logs = (
            next(moved) if name in free else block
            for name, block in zip(names, blocks, strict=True)
        )
        parts = jnp.split(basis, splits, axis=1), means, factors, map(jnp.exp, logs)
        return [dict(zip(names, part, strict=True)) for part in zip(*parts, strict=True)]

    return np.asarray(point), union


def features(model, x, t):
    """phi at each row of x, with one time for each."""
    inputs = x @ model["projection"].T
    if not isinstance(model["embedding"], str):
        angles = np.arccos(np.exp(-t))[:, None] * [1, 2, 4, 8]
        inputs += np.dstack([np.cos(angles), np.sin(angles)]).reshape(-1, 8) @ model["embedding"].T
    active = np.tanh(inputs) if model["activation"] == "tanh" else np.maximum(inputs, 0)
    return active / np.sqrt(inputs.shape[1])


def samples_and_targets(data, loss, count, seed):
    """x, t, the target score and the weight of each sample."""
    clean, noise, t = draws(data, {k: v for k, v in loss.items() if k != "kind"}, count, seed)
    a, sigma = np.exp(-t)[:, None], np.sqrt(-np.expm1(-2 * t))[:, None]
    x = a * clean + sigma * noise
    weight = sigma[:, 0] ** 2 if loss.get("weighting") == "noise" else np.ones(count)
    if loss["kind"] == "denoising":
        return x, t, -noise / sigma, weight
    truth = jax.jit(jax.vmap(union_score, (None, 0, 0)))(data["subspaces"], x, t)
    return x, t, np.asarray(truth), weight

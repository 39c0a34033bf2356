"""A small problem, and the model written in JAX, which shares no code with the package."""

import jax
import jax.numpy as jnp
import numpy as np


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

"""Unions of subspaces against automatic differentiation of their log-density."""

import os

import jax
import numpy as np
import optax
import pytest
from by_hand import PLAIN, random_union, samples_and_targets, union_at, union_score
from numpy.testing import assert_allclose

import warmstart

pytestmark = pytest.mark.filterwarnings("ignore::warmstart.RunWarning")

LONG = "WARMSTART_LONG_COVERAGE" in os.environ
BLOCKS = ["basis", "means", "factors", "weights"]
DIRECT = PLAIN | {"method": "direct", "precision": "double", "samples": 200}


def random_tables(seed):
    """The data and the model differ in the number and the sizes of their subspaces."""
    random = np.random.default_rng(seed)
    dim = int(random.integers(4, 8))
    data, model = (
        random_union(random, dim, random.integers(1, [4, 4, 5], (random.integers(1, 4), 3)))
        for _ in range(2)
    )
    for part in model:
        part["basis"] += 0.1 * random.normal(size=part["basis"].shape)
    loss = {"kind": ["score", "denoising"][seed % 2], "t": float(10 ** random.uniform(-1.5, 0.3))}
    if seed % 3 == 0:
        loss |= {"t": [0.05, 2], "weighting": "noise"}
    finite = [{}, {}, {"count": 7}, {"points": random.normal(size=(5, dim))}][seed % 4]
    data = finite if "points" in finite else {"subspaces": data} | finite
    return {"data": data, "model": {"subspaces": model}, "loss": loss}


def loss_in_jax(tables, free, seed):
    x, t, target, weight = samples_and_targets(
        tables["data"], tables["loss"], DIRECT["samples"], seed
    )
    point, union = union_at(tables["model"]["subspaces"], free)

    def loss(point):
        scores = jax.vmap(union_score, (None, 0, 0))(union(point), x, t)
        return weight @ ((scores - target) ** 2).sum(1) / len(x)

    return point, loss


def assert_near(found, wanted, share):
    assert_allclose(found, wanted, rtol=0, atol=share * np.abs(wanted).max(), equal_nan=False)


@pytest.mark.parametrize("seed", range(8 if LONG else 4))
def test_every_choice_of_blocks_has_the_derivatives_of_jax_on_the_same_samples(seed):
    tables = random_tables(seed)
    point, loss = loss_in_jax(tables, BLOCKS, seed)
    value, gradient, hessian = map(
        np.asarray, jax.jit(lambda p: (*jax.value_and_grad(loss)(p), jax.hessian(loss)(p)))(point)
    )
    sizes = [sum(part[name].size for part in tables["model"]["subspaces"]) for name in BLOCKS]
    owner = np.repeat(BLOCKS, sizes)
    scale, slope = np.abs(hessian).max(), np.abs(gradient).max()
    for choice in range(1, 16) if LONG else {*range(1 + seed, 16, 4), 15}:
        free = tables["model"]["free"] = [BLOCKS[i] for i in range(4) if choice >> i & 1]
        own = np.isin(owner, free)
        wanted = hessian[own][:, own]
        r = warmstart.hessian(**tables, estimate=DIRECT | {"seed": seed})
        assert r.loss.value == pytest.approx(value, rel=1e-10), free
        assert np.abs(r.gradient - gradient[own]).max() < 1e-10 * slope, free
        assert np.abs(r.hessian - wanted).max() < 1e-10 * scale, free

        function = warmstart.objective(**tables, estimate=DIRECT | {"seed": seed})
        v = np.random.default_rng(choice).normal(size=own.sum())
        assert_allclose(function.point, point[own], atol=1e-14, equal_nan=False)
        assert np.abs(function.product(point[own], v) - wanted @ v).max() < 1e-9 * scale, free

        mixed = warmstart.hessian(**tables, estimate=DIRECT | {"seed": seed, "precision": "mixed"})
        assert np.linalg.norm(mixed.hessian - wanted, 2) <= mixed.rounding_floor, free
        assert abs(mixed.loss.value - value) <= mixed.loss.rounding, free
        assert np.linalg.norm(mixed.gradient - gradient[own]) <= mixed.gradient.rounding, free


@pytest.mark.parametrize("optimizer", ["gd", "adam"])
def test_training_takes_the_steps_of_optax(optimizer):
    tables = random_tables(1)
    point, loss = loss_in_jax(tables, BLOCKS, 0)
    rule = {"gd": optax.sgd, "adam": optax.adam}[optimizer](1e-4)
    state, gradient = rule.init(point), jax.jit(jax.grad(loss))
    for _ in range(10):
        update, state = rule.update(gradient(point), state)
        point = point + update
    r = warmstart.train(
        target=tables.pop("data"),
        **tables,
        estimate=DIRECT | {"fresh": False},
        fewshot={"steps": 10, "step_size": 1e-4, "free": BLOCKS, "optimizer": optimizer},
    )
    wanted = union_at(tables["model"]["subspaces"], BLOCKS)[1](point)
    total = sum(part["weights"].sum() for part in wanted)
    for found, part in zip(r.model.get("subspaces", [r.model]), wanted, strict=True):
        part["weights"] /= total
        for name in BLOCKS:
            assert_near(found[name], part[name], 1e-7)


def test_the_score_is_that_of_the_density_in_all_dimensions():
    random = np.random.default_rng(0)
    parts = random_union(random, 5, [(2, 2, 1), (3, 1, 4), (1, 3, 1)])
    x, t = 2 * random.normal(size=(20, 5)), 0.3
    a, variance = np.exp(-t), -np.expm1(-2 * t)

    def log_density(x):
        logs = []
        for part in parts:
            roots = a * part["basis"] @ part["factors"]
            law = a * part["means"] @ part["basis"].T, roots @ roots.mT + variance * np.eye(5)
            logs += list(jax.scipy.stats.multivariate_normal.logpdf(x, *law))
        weights = np.concatenate([part["weights"] for part in parts])
        return jax.nn.logsumexp(jax.numpy.array(logs), b=weights)

    wanted = jax.jit(jax.vmap(jax.grad(log_density)))(x)
    assert_near(warmstart.score({"subspaces": parts}, x, t), wanted, 1e-12)


@pytest.mark.parametrize("origin", ["data", "model"])
def test_samples_have_the_moments_of_the_union(origin):
    parts = random_union(np.random.default_rng(1), 6, [(2, 2, 1), (3, 1, 2)])
    times = {"loss": {"t": 1e-3}} if origin == "data" else {}
    x = warmstart.sample(
        data={"subspaces": parts}, sample={"from": origin, "count": 40_000}, **times
    ).samples
    weights = np.concatenate([part["weights"] for part in parts])
    weights /= weights.sum()
    means = np.exp(-1e-3) * np.vstack([part["means"] @ part["basis"].T for part in parts])
    roots = [np.exp(-1e-3) * root for part in parts for root in part["basis"] @ part["factors"]]
    second = sum(
        w * (np.outer(mean, mean) + root @ root.T - np.expm1(-2e-3) * np.eye(6))
        for w, mean, root in zip(weights, means, roots, strict=True)
    )
    for values, wanted in [(x, weights @ means), (x[:, :, None] * x[:, None], second)]:
        assert np.all(np.abs(values.mean(0) - wanted) < 4 * values.std(0) / np.sqrt(len(x)))


def test_a_saved_union_is_a_model_for_the_next_run(tmp_path):
    tables = random_tables(0)
    tables["model"] = {"subspaces": random_union(np.random.default_rng(0), 7, [(2, 2, 1)] * 2)}
    source = tables.pop("data")
    r = warmstart.train(
        source=source, **tables, pretrain={"steps": 5, "free": BLOCKS}, out=tmp_path / "run"
    )
    loaded = warmstart.load(tmp_path / "run")
    again = warmstart.hessian(
        data=source, model=loaded.model, loss=tables["loss"], estimate={"samples": 1e5}
    )
    errors = np.hypot(again.loss.stderr, r.pretrain.loss.stderr)
    assert abs(again.loss.value - r.pretrain.loss.value) < 4 * errors
    assert warmstart.train(**loaded.config).pretrain.loss.value == r.pretrain.loss.value

"""Random features against plain NumPy, Optax and quadrature."""

import jax
import numpy as np
import optax
import pytest
from by_hand import PLAIN, features, random_union, samples_and_targets
from numpy.testing import assert_allclose
from scipy import stats

import warmstart

pytestmark = pytest.mark.filterwarnings("ignore::warmstart.RunWarning")

SAMPLES = 300


def random_tables(seed):
    random = np.random.default_rng(seed)
    dim, width = int(random.integers(3, 6)), int(random.integers(5, 30))
    model = {
        "family": "features",
        "activation": ["relu", "tanh"][seed // 2 % 2],
        "projection": random.normal(size=(width, dim)) / np.sqrt(dim),
        "readout": random.normal(size=(dim, width)),
        "embedding": "none",
    }
    loss = {"kind": ["score", "denoising"][seed % 2], "t": float(10 ** random.uniform(-2, 0))}
    if seed % 3 == 0:
        loss |= {"t": [0.05, 2], "weighting": "noise"}
        model["embedding"] = random.normal(size=(width, 8)) / 2
    finite = [{}, {}, {"count": 7}, {"points": random.normal(size=(5, dim))}][seed % 4]
    union = {"subspaces": random_union(random, dim, [(2, 2, 1), (1, 1, 1)])}
    return {"data": finite if "points" in finite else union | finite, "model": model, "loss": loss}


def loss_in_jax(tables, seed=0):
    x, t, target, weight = samples_and_targets(tables["data"], tables["loss"], SAMPLES, seed)
    phi = features(tables["model"], x, t)
    assert_allclose(
        warmstart.score(tables["model"], x, t), phi @ tables["model"]["readout"].T, atol=1e-10
    )
    return lambda p: weight @ ((phi @ p.reshape(x.shape[1], -1).T - target) ** 2).sum(1) / SAMPLES


@pytest.mark.parametrize("seed", range(8))
def test_the_derivatives_are_those_of_jax_on_the_same_samples(seed):
    tables = random_tables(seed)
    loss, point = loss_in_jax(tables, seed), tables["model"]["readout"].ravel()
    value, gradient = jax.value_and_grad(loss)(point)
    hessian = jax.hessian(loss)(point)
    estimate = PLAIN | {"samples": SAMPLES, "seed": seed}
    r = warmstart.hessian(**tables, estimate=estimate, spectrum={"count": 7})
    close = {"atol": 1e-10, "equal_nan": False}
    assert r.loss.value == pytest.approx(float(value), rel=1e-10)
    assert_allclose(r.gradient, gradient, **close)
    assert_allclose(r.hessian, hessian, **close)
    listed = [each.value for each in r.eigenvalues for _ in range(each.multiplicity)]
    assert_allclose(listed, np.linalg.eigvalsh(hessian), **close)
    top = np.array([each.value for each in r.highest])
    assert_allclose(r.highest_vectors @ hessian, top[:, None] * r.highest_vectors, **close)
    assert_allclose(r.operator @ point, hessian @ point, **close)
    function = warmstart.objective(**tables, estimate=estimate)
    assert_allclose(function.product(point, gradient), hessian @ gradient, **close)
    mixed = warmstart.hessian(**tables, estimate=estimate | {"precision": "mixed"})
    assert np.linalg.norm(mixed.hessian - hessian, 2) <= mixed.rounding_floor


@pytest.mark.parametrize("decay", [0, 0.03])
@pytest.mark.parametrize("optimizer", ["gd", "momentum", "adam"])
def test_descent_takes_the_steps_of_optax(optimizer, decay):
    tables = random_tables(3)
    gradient, point = jax.jit(jax.grad(loss_in_jax(tables))), tables["model"]["readout"].ravel()
    plain = optax.sgd(0.05, 0.9 if optimizer == "momentum" else None)
    rule = optax.chain(optax.add_decayed_weights(decay), plain)
    if optimizer == "adam":
        rule = optax.adamw(0.05, weight_decay=decay)
    state, path = rule.init(point), [point]
    for _ in range(60):
        update, state = rule.update(gradient(path[-1]), state, path[-1])
        path.append(path[-1] + update)
    phase = {"steps": 60, "step_size": 0.05, "optimizer": optimizer, "weight_decay": decay}
    r = warmstart.train(
        target=tables.pop("data"),
        **tables,
        estimate=PLAIN | {"samples": SAMPLES},
        fewshot=phase | {"keep_every": 20},
    )
    assert_allclose(r.fewshot_path, np.array(path[::20]), atol=1e-8, equal_nan=False)
    assert_allclose(r.model["readout"].ravel(), path[-1], atol=1e-8, equal_nan=False)


def test_very_many_steps_end_at_the_ridge_solution():
    tables = random_tables(2)
    loss, zero = loss_in_jax(tables), np.zeros(tables["model"]["readout"].size)
    wanted = np.linalg.solve(
        jax.hessian(loss)(zero) + 1e-6 * np.eye(len(zero)), -jax.grad(loss)(zero)
    )
    r = warmstart.train(
        target=tables.pop("data"),
        **tables,
        estimate=PLAIN | {"samples": SAMPLES},
        fewshot={"steps": 1e12, "weight_decay": 1e-6},
    )
    assert_allclose(r.readout.ravel(), wanted, atol=1e-7 * np.abs(wanted).max(), equal_nan=False)
    steps = r.history["step"]
    assert steps[-1] == 1e12
    assert r.fewshot.converged
    assert_allclose(np.diff(np.log10(steps[-40:])), 1 / 8, rtol=1e-5)


def test_the_history_has_the_three_losses_of_its_readouts():
    tables = random_tables(6)
    tables["loss"]["kind"] = "denoising"
    data = tables.pop("data")
    r = warmstart.train(target=data, **tables, fewshot={"steps": 300})
    best = r.history[r.history["held_out"].argmin()]
    assert r.fewshot.best.step == best["step"]
    assert 0 < abs(r.fewshot.best.excess.value - best["excess"]) < 6 * r.fewshot.best.excess.stderr
    whole = {"subspaces": data["subspaces"]}
    for name, on, kind in [
        ("loss", data, "denoising"),
        ("held_out", whole, "denoising"),
        ("excess", whole, "score"),
    ]:
        x, t, target, weight = samples_and_targets(on, tables["loss"] | {"kind": kind}, 50_000, 9)
        for model, row in [(tables["model"], 0), (r.model, -1)]:
            each = weight * ((features(model, x, t) @ model["readout"].T - target) ** 2).sum(1)
            error = each.std() * np.sqrt(1 / 50_000 + 1 / 25_000)
            assert abs(r.history[name][row] - each.mean()) < 4 * error, name


def test_the_arc_cosine_form_is_the_integral_over_the_plane():
    random = np.random.default_rng(0)
    model = {"family": "features", "activation": "relu", "embedding": "none"}
    model |= {"projection": random.normal(size=(6, 2)), "readout": random.normal(size=(2, 6))}
    data = {"basis": [[0.6], [0.8]], "means": [[0]], "factors": 1.5}
    r = warmstart.hessian(data=data, model=model, loss={"t": 0.3}, estimate={"samples": 64})

    # Every integrand grows as the squared radius, whose mean is 2, so a ring is enough.
    covariance = np.exp(-0.6) * 2.25 * np.outer([0.6, 0.8], [0.6, 0.8]) - np.expm1(-0.6) * np.eye(2)
    angles = np.linspace(0, 2 * np.pi, 200_000, endpoint=False)
    x = np.sqrt(2) * np.c_[np.cos(angles), np.sin(angles)] @ np.linalg.cholesky(covariance).T
    phi = features(model, x, None)
    residual = phi @ model["readout"].T + x @ np.linalg.inv(covariance)
    assert r.exact.loss == pytest.approx((residual**2).sum(1).mean(), rel=1e-8)
    wanted = np.linalg.eigvalsh(2 * phi.T @ phi / len(x))
    assert_allclose(r.exact_eigenvalues, wanted, atol=1e-8, equal_nan=False)


def test_the_memorised_share_counts_the_saved_samples():
    random = np.random.default_rng(0)
    points = 3 * random.normal(size=(4, 4))
    r = warmstart.train(
        target={"points": points},
        model={"family": "features"},
        loss={"t": [0.02, 4], "times": "log-uniform", "weighting": "noise"},
        estimate={"samples": 5e4},
        fewshot={"steps": 1e6},
        sample={"count": 400, "steps": 50},
    )
    distances = np.sort(np.linalg.norm(r.arrays["samples"][:, None] - points, axis=2), axis=1)
    share = np.mean(distances[:, 0] < distances[:, 1] / 3)
    assert r.fewshot.memorized.value == share > 0.8
    interval = stats.binomtest(round(400 * share), 400).proportion_ci()
    assert (r.fewshot.memorized.low, r.fewshot.memorized.high) == pytest.approx(interval)

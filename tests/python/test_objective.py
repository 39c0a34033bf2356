"""The loss and the score as functions for the user's own code."""

import runpy
from pathlib import Path

import by_hand
import jax
import numpy as np
import pytest
from by_hand import PLAIN, flat_loss, problem
from numpy.testing import assert_allclose
from scipy import special, stats

import warmstart

EXACT = {"method": "exact"}


def elsewhere(function, seed=1):
    """A point whose basis has left the span that the objective began in."""
    return function.point + 0.05 * np.random.default_rng(seed).normal(size=function.point.size)


def test_the_direct_objective_is_that_of_jax_on_the_same_samples():
    tables = problem()
    tables["model"]["free"] = "all"
    function = warmstart.objective(
        **tables, estimate=PLAIN | {"method": "direct", "precision": "double"}
    )
    x = warmstart.sample(
        data=tables["data"], loss=tables["loss"], sample={"count": 500}, estimate={"seed": 7}
    ).samples
    point, v = elsewhere(function), elsewhere(function, 2)
    loss, gradient = function.loss_and_gradient(point, 500, 7)
    assert loss == pytest.approx(float(flat_loss(tables, x)(point)), rel=1e-11)
    wanted, product = jax.jvp(jax.grad(flat_loss(tables, x)), (point,), (v,))
    assert_allclose(gradient, wanted, atol=1e-11, equal_nan=False)
    assert_allclose(function.product(point, v, 500, 7), product, atol=1e-10, equal_nan=False)


@pytest.mark.parametrize("free", ["basis", "means", "all"])
def test_the_reduced_gradient_is_the_derivative_of_the_loss_on_fixed_samples(free):
    tables = problem(dim=30)
    tables["model"]["free"] = free
    function = warmstart.objective(**tables, estimate={"precision": "double", "samples": 300})
    point, v = elsewhere(function), elsewhere(function, 2) - function.point
    ahead, behind = (function.loss_and_gradient(point + h * v)[0] for h in (1e-5, -1e-5))
    slope = function.loss_and_gradient(point)[1] @ v
    assert (ahead - behind) / 2e-5 == pytest.approx(slope, rel=1e-6)


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("free", ["basis", "means", "all"])
def test_the_reduced_objective_agrees_with_quadrature_anywhere(free, moved):
    tables = problem(dim=30, modes=2)
    tables["model"]["free"] = free
    function = warmstart.objective(**tables, estimate={"samples": 2e6})
    point = elsewhere(function) if moved else function.point
    model = function.model(point) | {"free": free}
    truth = warmstart.hessian(**tables | {"model": model}, estimate=EXACT)
    v = np.random.default_rng(3).normal(size=point.size)
    for each, share in [(function, 0.01), (warmstart.objective(**tables, estimate=EXACT), 1e-7)]:
        loss, gradient = each.loss_and_gradient(point)
        assert loss == pytest.approx(truth.loss.value, rel=share)
        for found, wanted in [
            (gradient, truth.gradient),
            (each.product(point, v), truth.hessian @ v),
        ]:
            assert np.linalg.norm(found - wanted) < share * np.linalg.norm(wanted)


def test_bad_points_are_named():
    function = warmstart.objective(**problem())
    for arguments, words in [
        ((np.zeros(5),), "has 5 entries"),
        ((np.full(12, np.nan),), "NaN"),
        ((function.point, 0), "samples"),
        ((function.point, 10, -1), "seed"),
    ]:
        with pytest.raises(ValueError, match=words):
            function.loss_and_gradient(*arguments)


def test_the_score_of_the_true_model_is_the_gradient_of_the_log_density():
    data = problem()["data"] | {"weights": [0.5, 0.2, 0.3]}
    x, t = np.random.default_rng(1).normal(size=(2, 6)), [0.05, 1.5]

    def log_density(point, t):
        a = np.exp(-t)
        noisy = a * a * data["basis"] @ data["basis"].T + (1 - a * a) * np.eye(6)
        modes = [stats.multivariate_normal(a * data["basis"] @ m, noisy) for m in data["means"]]
        return special.logsumexp([mode.logpdf(point) for mode in modes], b=data["weights"])

    wanted = [
        [(log_density(row + h, time) - log_density(row - h, time)) / 2e-5 for h in 1e-5 * np.eye(6)]
        for row, time in zip(x, t, strict=True)
    ]
    assert_allclose(warmstart.score(data, x, t), wanted, atol=1e-7, equal_nan=False)


def test_the_score_of_any_model_follows_its_formula():
    model, x = problem()["model"], np.random.default_rng(1).normal(size=(5, 6))
    wanted = by_hand.score(model, x, 0.3)
    assert_allclose(warmstart.score(model, x, 0.3), wanted, atol=1e-12, equal_nan=False)
    assert_allclose(warmstart.score(model, x[0], 0.3), wanted[0], atol=1e-12, equal_nan=False)
    for points, t in [(x[:, :5], 0.3), (x, 0), (x, [1, 2])]:
        with pytest.raises(ValueError, match=r"^[xt] "):
            warmstart.score(model, points, t)


def test_scipy_finds_the_truth_in_the_example():
    names = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "with_scipy.py"))
    assert names["check"].subspace_error < 1e-4

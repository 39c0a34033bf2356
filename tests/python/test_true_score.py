"""The score loss on a basis that is not orthonormal, against the density of the data itself."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from by_hand import features, score
from scipy import integrate, stats

import warmstart

pytestmark = pytest.mark.filterwarnings("ignore::warmstart.RunWarning")

LINE = {"basis": [[2.0], [0.0]], "means": [[1.0], [-1.0]]}


def loss_on_the_line(v, t=0.5):
    """Of the basis (v, 0), with the data's means. Across the line, both scores are the same."""
    a, noise = np.exp(-t), -np.expm1(-2 * t)
    mean, variance = 2 * a, 4 * a * a + noise

    def integrand(x):
        true = (mean * np.tanh(mean * x / variance) - x) / variance
        model = v * (a * np.tanh(a * v * x) + a * a / noise * v * x) - x / noise
        return stats.norm.pdf(x, mean, np.sqrt(variance)) * (true - model) ** 2

    return integrate.quad(integrand, -30, 30)[0]


def test_a_model_with_the_datas_long_basis_is_no_minimum():
    loss = warmstart.hessian(data=LINE).loss
    assert abs(loss.value - loss_on_the_line(2)) < 4 * loss.stderr < 0.02
    assert warmstart.hessian(data=LINE, loss={"kind": "teacher"}).loss.value == 0


@pytest.mark.parametrize("symmetric", [False, True])
def test_the_excess_after_denoising_is_against_the_true_score(symmetric):
    r = warmstart.train(target=LINE, model={"symmetric": symmetric}, loss={"kind": "denoising"})
    excess = r.fewshot.excess
    assert abs(excess.value - loss_on_the_line(r.basis[0, 0])) < 4 * excess.stderr < 1e-3
    assert r.fewshot.subspace_error == pytest.approx(4 - r.basis[0, 0] ** 2)


@pytest.mark.parametrize("family", ["mixture", "features"])
@pytest.mark.parametrize("case", ["skew", "singular", "finite", "rounded"])
def test_any_basis_gives_the_loss_against_the_gradient_of_the_log_density(case, family):
    random = np.random.default_rng(0)
    basis, means = random.normal(size=(5, 2)) / 2, random.normal(size=(3, 2))
    t = 0.3
    if case == "singular":
        basis[:, 1] = 2 * basis[:, 0]
    if case == "rounded":
        basis, t = np.linalg.qr(basis)[0] * (1 + 4e-5), 1e-5
    data = {"basis": basis, "means": means} | ({"count": 6} if case == "finite" else {})
    a, noise = np.exp(-t), -np.expm1(-2 * t)
    covariance = a * a * basis @ basis.T + noise * np.eye(5)
    density = jax.scipy.stats.multivariate_normal.logpdf
    true = jax.grad(
        lambda x: jax.nn.logsumexp(density(x, a * jnp.array(means @ basis.T), covariance))
    )
    x = warmstart.sample(data=data, loss={"t": t}, sample={"count": 40_000}).samples
    if family == "mixture":
        model = {"basis": basis, "means": means}
        found = score(model, x, t)
    else:
        model = {"family": family, "activation": "relu", "embedding": "none"}
        model |= {"projection": random.normal(size=(4, 5)), "readout": random.normal(size=(5, 4))}
        found = features(model, x, t) @ model["readout"].T
    each = np.asarray(((found - jax.vmap(true)(x)) ** 2).sum(1))
    estimate = {"samples": 2**16, "seed": 1, "precision": "double"}
    r = warmstart.hessian(data=data, model=model, loss={"t": t, "kind": "score"}, estimate=estimate)
    assert abs(r.loss.value - each.mean()) < 4 * np.hypot(r.loss.stderr, each.std() / 200)


@pytest.mark.parametrize(
    "tables",
    [
        {"data": LINE | {"law": "subspace"}},
        {"data": LINE, "model": {"symmetric": True}},
        {"data": LINE, "estimate": {"method": "exact"}},
    ],
)
def test_where_there_is_no_true_score_the_refusal_names_the_teacher(tables):
    with pytest.raises(ValueError, match=r'orthonormal.*loss\.kind = "teacher"'):
        warmstart.hessian(**tables)
    scan = {"x": {"from": 1, "to": 1, "count": 1}}
    r = warmstart.landscape(**tables, loss={"kind": "teacher"}, scan=scan)
    assert r.scan[0].teacher.loss.value == pytest.approx(0, abs=1e-20)
    assert "score" not in r.scan[0]

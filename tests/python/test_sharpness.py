"""sharpness and batches of data in JAX, against jax.hessian. tests/torch has the method's tests."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.flatten_util import ravel_pytree

import warmstart

pytestmark = pytest.mark.filterwarnings("error::warmstart.RunWarning")

random = np.random.default_rng(0)
X = random.normal(size=(40, 3)) * np.linspace(1, 3, 40)[:, None]
Y = np.sin(X.sum(1))
BATCHES = [{"x": X[i : i + 16], "y": Y[i : i + 16]} for i in range(0, 40, 16)]
PARAMS = {"hidden": random.normal(size=(3, 4)), "out": random.normal(size=4)}
POINT, UNRAVEL = ravel_pytree(PARAMS)


def outputs(params, batch, key):
    return jnp.tanh(batch["x"] @ params["hidden"]) @ params["out"]


def error(out, batch):
    return jnp.mean((out - batch["y"]) ** 2)


def loss(params, batch, key):
    return error(outputs(params, batch, key), batch)


@jax.jit
def hessian_at(params):
    whole = jax.hessian(lambda point: loss(UNRAVEL(point), {"x": X, "y": Y}, None))
    return whole(ravel_pytree(params)[0])


def holds(found, matrix, relative=1e-4):
    truth = np.linalg.eigvalsh(matrix)[-1]
    return found.low <= truth <= found.high <= found.low + 2 * relative * found.value


def test_the_hessian_and_its_terms_over_batches_with_a_short_last_one():
    model = warmstart.from_jax(error, PARAMS, data=BATCHES, outputs=outputs)
    jacobian = jax.jacobian(lambda point: outputs(UNRAVEL(point), {"x": X}, None))(POINT)
    whole, gauss_newton = hessian_at(PARAMS), 2 * jacobian.T @ jacobian / len(X)
    for term, matrix in [
        ("hessian", whole),
        ("gauss_newton", gauss_newton),
        ("rest", whole - gauss_newton),
    ]:
        r = warmstart.sharpness(model, 1e-4, term=term)
        assert r.whole_data and holds(r, matrix)
    assert np.allclose(model.operator() @ np.eye(16), whole, rtol=0, atol=1e-12)


def test_noise_from_the_key_is_sampled_and_noise_from_numpy_refused():
    def noisy(w, x, key):
        return jnp.mean(((x + jax.random.normal(key, x.shape)) @ w) ** 2)

    r = warmstart.sharpness(warmstart.from_jax(noisy, np.ones(3), data=[X[:20], X[20:]]))
    truth = np.linalg.eigvalsh(2 * X.T @ X / len(X))[-1] + 2
    assert not r.whole_data and abs(r.value - truth) < r.high - r.low <= 0.1 * r.value
    frozen = warmstart.from_jax(lambda w, x, key: np.random.rand() * w @ w, np.ones(3), data=[X])
    with pytest.raises(ValueError, match="NumPy's.*from the key"):
        warmstart.sharpness(frozen)


def test_a_curve_under_adam_compiles_once_unless_the_loss_changes():
    optimizer = optax.inject_hyperparams(optax.adam)(0.01, b2=0.9)
    params, state, curve = PARAMS, optimizer.init(PARAMS), warmstart.SharpnessCurve(1e-4)
    factor, traces = [1], []

    def scaled(params, batch, key):
        traces.append(isinstance(params["out"], jax.core.Tracer))
        return factor[0] * loss(params, batch, key)

    for step in range(1, 4):
        updates, state = optimizer.update(jax.grad(loss)(params, BATCHES[0], None), state)
        params, factor[0] = optax.apply_updates(params, updates), 1 + (step == 3)
        traces.clear()
        r = curve.add(step, warmstart.from_jax(scaled, params, data=BATCHES), state)
        diagonal = np.sqrt(ravel_pytree(state.inner_state[0].nu)[0] / (1 - 0.9**step)) + 1e-8
        assert holds(r, factor[0] * hessian_at(params) / np.sqrt(np.outer(diagonal, diagonal)))
        assert r.limit == pytest.approx(3800) and any(traces) == (step != 2)


def test_plain_optax_states():
    model = warmstart.from_jax(loss, PARAMS, data=[{"x": X, "y": Y}])
    slopes, adam = jax.grad(loss)(PARAMS, BATCHES[0], None), optax.adam(0.01)
    with pytest.warns(warmstart.RunWarning, match="inject_hyperparams"):
        r = warmstart.sharpness(
            model, 1e-4, preconditioner=adam.update(slopes, adam.init(PARAMS))[1]
        )
    diagonal = abs(ravel_pytree(slopes)[0]) + 1e-8
    assert r.limit is None and holds(r, hessian_at(PARAMS) / np.sqrt(np.outer(diagonal, diagonal)))
    assert holds(
        warmstart.sharpness(model, 1e-4, r, optax.sgd(0.1, 0.9).init(PARAMS)), hessian_at(PARAMS)
    )
    with pytest.raises(ValueError, match="give the state that it returns"):
        warmstart.sharpness(model, preconditioner=adam)
    sgd, clip = optax.inject_hyperparams(optax.sgd)(0.1, 0.5), optax.clip(1.0)
    for optimizer, limit in [
        (optax.chain(clip, sgd), pytest.approx(30)),
        (optax.chain(sgd, optax.scale(0.1)), None),
        (optax.inject_hyperparams(lambda learning_rate: optax.sgd(learning_rate, 0.5))(0.1), None),
    ]:
        assert warmstart.sharpness(model, 0.1, r, optimizer.init(PARAMS)).limit == limit
    with pytest.raises(ValueError, match="not the state of one sgd, adam"):
        warmstart.sharpness(model, preconditioner=optax.lion(0.1).init(PARAMS))

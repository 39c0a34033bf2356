"""from_jax, against jax.hessian. tests/torch has from_torch and the count of coverage."""

import copy
import pickle
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

import warmstart

pytestmark = pytest.mark.filterwarnings("ignore:sampling error")

random = np.random.default_rng(0)
X = random.normal(size=(200, 4))
Y = np.sin(X @ random.normal(size=4))
PARAMS = {
    "hidden": {"bias": random.normal(size=5), "kernel": random.normal(size=(4, 5))},
    "out": [random.normal(size=5)],
    "name": "tiny",
    "steps": np.int32(3),
}
WEIGHTS = {name: PARAMS[name] for name in ("hidden", "out")}


def error_on(params, x, y):
    hidden = jnp.tanh(x @ params["hidden"]["kernel"] + params["hidden"]["bias"])
    return jnp.mean((hidden @ params["out"][0] - y) ** 2)


def loss(params, key):
    rows = jax.random.randint(key, (32,), 0, len(X))
    return error_on(params, jnp.asarray(X)[rows], jnp.asarray(Y)[rows])


def exact(x=X, y=Y):
    point, unravel = ravel_pytree(WEIGHTS)

    def whole(p):
        return error_on(unravel(p), x, y)

    return whole(point), jax.grad(whole)(point), np.asarray(jax.jit(jax.hessian(whole))(point))


def test_every_result_agrees_with_the_whole_datas_hessian():
    value, gradient, hessian = exact()
    values, vectors = np.linalg.eigh(hessian)
    model = warmstart.from_jax(loss, PARAMS)
    r = warmstart.hessian(model=model, estimate={"samples": 200}, spectrum={"count": 2})
    assert (r.parameters, r.samples, r.precision, r.verdict) == (30, 200, "double", "nonconvex")
    assert not r.warnings and r.rounding_floor < 1e-11 * values[-1]
    assert abs(r.loss.value - value) < 4 * r.loss.stderr < 0.1 * value
    assert np.all(abs(r.gradient - gradient) < 5 * r.gradient_stderr)
    assert abs(r.trace.value - values.sum()) < 4 * r.trace.stderr < values.sum()
    for found, truth in zip([*r.lowest, *r.highest], values[[0, 1, -1, -2]], strict=True):
        width = found.high - found.low
        assert abs(found.value - truth) < width < 0.3 * abs(truth)
    assert abs(r.highest_vectors[0] @ vectors[:, -1]) > 0.99
    assert abs(r.lowest_vectors[0] @ vectors[:, 0]) > 0.9
    kernel = model.split(r.gradient)["hidden.kernel"]
    assert np.array_equal(kernel, r.gradient[5:25].reshape(4, 5))
    assert r.layers[1].gradient_share == pytest.approx((kernel**2).sum() / r.gradient.norm**2)


def test_a_loss_that_cannot_be_compiled_gives_the_hessian_of_its_own_batches():
    drawn = {}

    def with_numpy(params, key):
        rows = np.random.default_rng(np.asarray(jax.random.key_data(key))).integers(200, size=8)
        drawn.setdefault(rows.tobytes(), rows)
        return error_on(params, X[rows], Y[rows])

    model = warmstart.from_jax(with_numpy, PARAMS, "out")
    r = warmstart.hessian(model=model, estimate={"samples": 16})
    assert len(drawn) == 64  # 16 of them are fresh, and all are searched for kinks
    rows = np.concatenate(list(drawn.values())[:16])
    values = np.linalg.eigvalsh(exact(X[rows], Y[rows])[2][25:, 25:])
    assert [r.smallest.value, r.largest.value] == pytest.approx(values[[0, -1]], rel=1e-6)


def test_all_the_data_at_once_gives_the_exact_ends_and_says_so():
    model = warmstart.from_jax(lambda params, key: error_on(params, X, Y), PARAMS)
    with pytest.warns(warmstart.RunWarning, match="every batch gave the same"):
        r = warmstart.hessian(model=model, spectrum={"tolerance": 1e-9})
    hessian = exact()[2]
    values = np.linalg.eigvalsh(hessian)
    for found, truth in [(r.smallest, values[0]), (r.largest, values[-1])]:
        assert found.low <= truth <= found.high < found.low + 1e-7 * values[-1]
    assert np.allclose(copy.deepcopy(r).operator @ np.eye(30), hessian, rtol=0, atol=1e-11)


@pytest.mark.parametrize(("kind", "least"), [("float32", 1e-7), ("bfloat16", 1e-3)])
def test_the_measured_floor_holds_the_rounding_of_coarser_types(kind, least):
    def coarse(params, key):
        cast = jax.tree.map(lambda a: jnp.asarray(a, kind), (params, X, Y))
        return error_on(*cast).astype("float32")

    model = warmstart.from_jax(coarse, jax.tree.map(np.float32, WEIGHTS))
    with pytest.warns(warmstart.RunWarning):
        r = warmstart.hessian(model=model, spectrum={"tolerance": 1e-12})
    values = np.linalg.eigvalsh(exact()[2])
    assert r.smallest.low <= values[0] <= r.smallest.high
    assert r.largest.low <= values[-1] <= r.largest.high
    assert least < r.rounding_floor / values[-1] < 200 * least and r.precision == "mixed"


def neuron_runs(error, kind):
    """One neuron at |w| = 1 on Gaussian points, whose loss is a function of its output."""

    def mean_error(w, key):
        return jnp.mean(error(jax.random.normal(key, (32, 4), kind) @ w)) + w @ w / 100

    model = warmstart.from_jax(mean_error, np.full(4, 0.5, kind))
    return [warmstart.hessian(model=model, estimate={"samples": 16, "seed": s}) for s in range(3)]


@pytest.mark.filterwarnings("ignore::warmstart.RunWarning")
@pytest.mark.parametrize("kind", ["float32", "float64"])
def test_a_kink_withholds_convexity_and_a_jump_in_curvature_does_not(kind):
    # The expected losses are |w|^2 / 2 - 6 |w| / sqrt(2 pi) + 9 and -|w| sqrt(2 / pi). Across w,
    # their curvatures are -1.39 and -0.80, and autodiff sees 1 and 0.
    for error in (lambda z: (jax.nn.relu(z) - 3) ** 2, lambda z: -abs(z)):
        for r in neuron_runs(error, kind):
            assert r.smallest.low > 0 and r.verdict == "unresolved" and "kinks" in r.warnings[-1]

    def huber(z):
        return jnp.where(abs(z) < 0.5, z * z, abs(z) - 0.25)

    def softplus_by_hand(z):
        return jnp.maximum(z, 0) + jnp.log1p(jnp.exp(-abs(z)))

    for error in (huber, lambda z: jax.nn.relu(z) ** 2, softplus_by_hand):
        assert all(r.verdict == "convex" and not r.warnings for r in neuron_runs(error, kind))


@pytest.mark.filterwarnings("ignore::warmstart.RunWarning")
def test_a_confident_classifier_keeps_float64s_floor_and_warns_of_rare_samples():
    def confident(w, key):
        x = jax.random.normal(key, (32,))
        chances = jax.nn.log_softmax(jnp.stack([w[0] * x, w[1] * x + w[2]]), 0)
        return -jnp.where(x > 2.5, chances[1], chances[0]).mean()

    model = warmstart.from_jax(confident, np.array([0.0, 100, -250]))
    for seed in range(6):
        r = warmstart.hessian(model=model, estimate={"samples": 64, "seed": seed})
        assert r.precision == "double" and r.rounding_floor < 1e-9 * r.largest.value
        assert any("a few batches carry" in sentence for sentence in r.warnings)


def test_flaxs_running_statistics_are_picked_only_by_name():
    @jax.tree_util.register_dataclass
    @dataclass
    class BatchStat:  # as flax.nnx has it
        value: np.ndarray

    one = np.ones(1)
    variables = {"params": {"w": one}, "batch_stats": {"mean": one}, "norm": [BatchStat(one), one]}
    assert list(warmstart.from_jax(loss, variables).shapes) == ["norm.1", "params.w"]
    assert list(warmstart.from_jax(loss, variables, "mean").shapes) == ["batch_stats.mean"]


def test_stopping_rules_count_batches():
    model = warmstart.from_jax(loss, PARAMS, "out")
    r = warmstart.hessian(model=model, stop={"relative": 0.05})
    truth = np.linalg.eigvalsh(exact()[2][25:, 25:])[0]
    assert r.stop.reason == "error" and r.stop.looks > 1 and r.verdict == "convex"
    assert (
        abs(r.smallest.value - truth) < r.smallest.high - r.smallest.low <= 0.1 * r.smallest.value
    )
    assert warmstart.hessian(model=model, stop={"sign": True}).samples == 16


def test_a_saved_run_opens_repeats_and_is_told_from_another(tmp_path):
    model = warmstart.from_jax(loss, PARAMS)
    first = warmstart.hessian(model=model, out=tmp_path)
    saved = pickle.loads(pickle.dumps(warmstart.load(tmp_path)))
    assert saved.smallest == first.smallest and first.samples == 64
    assert np.array_equal(saved.lowest_vectors, first.lowest_vectors)
    assert warmstart.hessian(model=model, **saved.config).largest == first.largest
    assert "hidden.kernel" in (tmp_path / "report.html").read_text()
    program = Path(warmstart.__file__).with_name("warmstart")
    subprocess.run([program, "report", tmp_path], check=True)
    again = subprocess.run([program, "hessian", tmp_path / "config.toml"], capture_output=True)
    assert again.returncode == 2 and b"from_jax or from_torch" in again.stderr
    assert warmstart.hessian(model=model, out=tmp_path, resume=True).seconds == first.seconds

    def held_near(params, key):  # with the same loss and gradient at these weights
        return loss(params, key) + 0.01 * jnp.sum((params["out"][0] - PARAMS["out"][0]) ** 2)

    with pytest.raises(ValueError, match="loss, data or settings differ"):
        warmstart.hessian(model=warmstart.from_jax(held_near, PARAMS), out=tmp_path, resume=True)


@pytest.mark.filterwarnings("ignore:every batch")
def test_each_run_reads_the_parameters_and_the_losss_globals_again():
    params, scale = {"w": np.ones(1)}, [1]
    model = warmstart.from_jax(lambda p, key: scale[0] * jnp.sum(p["w"] ** 4), params)
    assert warmstart.hessian(model=model).largest.value == pytest.approx(12)
    params["w"], scale[0] = np.full(1, 2.0), -1
    assert warmstart.hessian(model=model).largest.value == pytest.approx(-48)


def test_a_loss_that_draws_from_elsewhere_is_refused():
    def careless(params, key):
        rows = random.integers(200, size=32)  # compiling freezes this draw
        return error_on(params, X[rows], Y[rows])

    with pytest.raises(ValueError, match="does not repeat.*NumPy's.*from the key"):
        warmstart.hessian(model=warmstart.from_jax(careless, PARAMS))


@pytest.mark.parametrize(
    ("wanted", "names"),
    [
        ("hidden", ["hidden.bias", "hidden.kernel"]),
        (["out", "bias"], ["hidden.bias", "out.0"]),
        ("*.k*", ["hidden.kernel"]),
        ("*t", ["out.0"]),
        (lambda name: "." in name[3:4], ["out.0"]),
    ],
)
def test_parameters_are_picked_by_name(wanted, names):
    assert list(warmstart.from_jax(loss, PARAMS, wanted).shapes) == names


def test_bad_input_is_refused_and_the_losss_own_error_comes_back():
    model = warmstart.from_jax(loss, PARAMS)
    for arguments, words in [
        ({"estimate": {"samples": 15}}, "16 or more"),
        ({"estimate": {"precision": "double"}}, "estimate.precision"),
        ({"loss": {"t": 1}}, "no loss table"),
        ({"sweep": {"estimate.seed": [1, 2]}}, "in a loop"),
        ({"estimate": {"method": "exact"}}, "matrix-free"),
    ]:
        with pytest.raises(ValueError, match=words):
            warmstart.hessian(model=model, **arguments)
    with pytest.raises(ValueError, match="only as the model of hessian"):
        warmstart.train(model=model)
    with pytest.raises(ValueError, match="nearest are hidden.kernel"):
        warmstart.from_jax(loss, PARAMS, "hidden.kernal")
    mine = ZeroDivisionError("mine")

    def failing(params, key):
        raise mine

    for function, kind, words in [
        (lambda params, key: params["out"][0], ValueError, r"shape \(5,\)"),
        (lambda params, key: jax.random.normal(key), ValueError, "any picked parameter"),
        (lambda params, key: jnp.log(-loss(params, key)), RuntimeError, "not finite"),
        (failing, ZeroDivisionError, "mine"),
    ]:
        with pytest.raises(kind, match=words) as caught:
            warmstart.hessian(model=warmstart.from_jax(function, PARAMS))
    assert caught.value is mine


def test_importing_the_package_loads_no_framework():
    code = "import sys, warmstart; assert not {'jax', 'torch', 'diffusers'} & set(sys.modules)"
    subprocess.run(
        [sys.executable, "-c", code], check=True, cwd=Path(warmstart.__file__).parents[1]
    )

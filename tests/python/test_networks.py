"""from_jax, against jax.hessian. tests/torch has from_torch and the counts of coverage."""

import copy
import pickle
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental.compilation_cache.compilation_cache import reset_cache
from jax.experimental.ode import odeint
from jax.flatten_util import ravel_pytree

import warmstart

pytestmark = pytest.mark.filterwarnings("ignore:sampling error")

FEW = {"estimate": {"samples": 16}}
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


@pytest.fixture(scope="module", autouse=True)
def quick_compiler(tmp_path_factory):
    """Every run compiles its loss, which would be most of these tests' time."""
    quick = {
        "jax_compilation_cache_dir": str(tmp_path_factory.mktemp("compiled")),
        "jax_persistent_cache_min_compile_time_secs": 0,
    }
    before = {name: jax.config.values[name] for name in quick}
    for values in (quick, before):
        for name, value in values.items():
            jax.config.update(name, value)
        reset_cache()
        if values is quick:
            yield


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
    assert not r.warnings and not r.autodiff_only and r.rounding_floor < 1e-11 * values[-1]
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
    assert len(drawn) == 256  # all are searched for rare batches
    rows = np.concatenate(list(drawn.values())[: r.samples])
    values = np.linalg.eigvalsh(exact(X[rows], Y[rows])[2][25:, 25:])
    assert [r.smallest.value, r.largest.value] == pytest.approx(values[[0, -1]], rel=1e-6)


def test_all_the_data_at_once_gives_the_exact_ends():
    model = warmstart.from_jax(lambda params, key: error_on(params, X, Y), PARAMS)
    r = warmstart.hessian(model=model, spectrum={"tolerance": 1e-9})
    assert r.whole_data and r.samples == 1 and not r.warnings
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
    with warnings.catch_warnings(action="ignore"):
        r = warmstart.hessian(model=model, spectrum={"tolerance": 1e-12})
    values = np.linalg.eigvalsh(exact()[2])
    assert r.smallest.low <= values[0] <= r.smallest.high
    assert r.largest.low <= values[-1] <= r.largest.high
    assert least < r.rounding_floor / values[-1] < 200 * least and r.precision == "mixed"
    assert r.verdict == {"float32": "nonconvex", "bfloat16": "unresolved"}[kind]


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


@pytest.mark.parametrize("batch", [32, 2**14])
def test_a_kink_withholds_nonconvexity_too(batch):
    def error(w, key):  # its expectation has the curvature 0.8 - 0.2
        return (
            jnp.mean(abs(w - jax.random.uniform(key, (batch,), "float32", -1.25, 1.25)))
            - w * w / 10
        )

    with pytest.warns(warmstart.RunWarning, match="kinks.*eigenvalues are autodiff's"):
        r = warmstart.hessian(model=warmstart.from_jax(error, np.float32(0)))
    assert r.smallest.value == pytest.approx(-0.2) and r.autodiff_only and r.verdict == "unresolved"


def test_a_confident_classifier_keeps_float64s_floor_and_takes_more_batches():
    def confident(w, key):
        x = jax.random.normal(key, (32,))
        chances = jax.nn.log_softmax(jnp.stack([w[0] * x, w[1] * x + w[2]]), 0)
        return -jnp.where(x > 2.5, chances[1], chances[0]).mean()

    model = warmstart.from_jax(confident, np.array([0.0, 100, -250]))
    for seed in range(3):
        r = warmstart.hessian(model=model, estimate={"samples": 64, "seed": seed})
        assert r.precision == "double" and r.rounding_floor < 1e-9 * r.largest.value
        assert r.samples > 64
    with pytest.raises(ValueError, match="one batch in .* carries the loss.*larger batches"):
        warmstart.hessian(model=model, estimate={"samples": 32}, stop={"relative": 0.5})


def test_odeint_which_has_no_forward_mode():
    def error(k, key):  # z' = k z from z(0) = 1, so the loss is (exp(k) - 0.5)^2
        end = odeint(lambda z, t, k: k * z, 1.0, jnp.array([0.0, 1.0]), k)[1]
        return (end - 0.5) ** 2

    r = warmstart.hessian(model=warmstart.from_jax(error, np.array(0.3)), **FEW)
    assert r.largest.value == pytest.approx(4 * np.exp(0.6) - np.exp(0.3), rel=1e-5)


def test_python_floats_are_settings():
    layers = [eqx.nn.Dropout(0.2, inference=True), eqx.nn.Linear(4, 1, key=jax.random.key(0))]
    model = warmstart.from_jax(
        lambda net, key: jnp.mean((jax.vmap(net)(X)[:, 0] - Y) ** 2), eqx.nn.Sequential(layers)
    )
    assert list(model.shapes) == ["layers.1.weight", "layers.1.bias"]
    r, design = warmstart.hessian(model=model, **FEW), np.c_[X, np.ones(len(X))]
    values = np.linalg.eigvalsh(2 * design.T @ design / len(X))
    assert [r.smallest.value, r.largest.value] == pytest.approx(values[[0, -1]], rel=1e-6)
    with pytest.raises(ValueError, match="Python float is a setting.*jnp.array"):
        warmstart.from_jax(loss, {"k": 0.3})


def test_a_hessian_that_a_stopped_gradient_spoils_is_refused():
    def error(w, key):
        return jnp.sum((w - jax.lax.stop_gradient(w) / 2 - 1) ** 2)

    with pytest.raises(ValueError, match="Hessian of this loss is wrong.* 50% off.*stop_gradient"):
        warmstart.hessian(model=warmstart.from_jax(error, np.ones(3)), **FEW)


def test_a_run_asks_for_whole_float32_and_for_deterministic_kernels_if_there_are_any(monkeypatch):
    jit, precisions, asked = jax.jit, set(), []

    def as_on_a_gpu(function, compiler_options=None, **options):
        def fail(*given):
            raise jax.errors.JaxRuntimeError("UNIMPLEMENTED: no deterministic implementation")

        asked.append(compiler_options)
        return fail if compiler_options else jit(function, **options)

    def quartic(w, key):
        precisions.add(jax.config.jax_default_matmul_precision)
        return jnp.sum(w**4)

    monkeypatch.setattr(jax, "jit", as_on_a_gpu)
    r = warmstart.hessian(model=warmstart.from_jax(quartic, np.ones(1)), **FEW)
    assert r.largest.value == pytest.approx(12) and {"xla_gpu_deterministic_ops": True} in asked
    assert precisions == {"highest"} and jax.config.jax_default_matmul_precision is None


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

"""Training against Optax and quadrature, and what it shows on the way."""

import jax
import numpy as np
import optax
import pytest
from by_hand import PLAIN, problem, score_loss
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import warmstart

pytestmark = pytest.mark.filterwarnings("ignore::warmstart.RunWarning")


def fewshot(tables, estimate=None, **more):
    phase = more.pop("phase", {})
    return warmstart.train(
        target=tables["data"],
        model=tables["model"],
        loss=tables["loss"],
        fewshot={"steps": 12, "tolerance": 0} | phase,
        estimate={"samples": 256} | (estimate or {}),
        backend="cpu",
        **more,
    )


def with_decay(optimizer):
    return optax.chain(optax.add_decayed_weights(0.2), optimizer)


@pytest.mark.parametrize("free", [["basis"], ["means"], ["basis", "means"]])
@pytest.mark.parametrize(
    ("phase", "optimizer"),
    [
        ({"optimizer": "adam"}, optax.adam(0.02)),
        (
            {"optimizer": "adam", "betas": [0.5, 0.9], "weight_decay": 0.2},
            optax.adamw(0.02, 0.5, 0.9, weight_decay=0.2),
        ),
        ({"optimizer": "momentum"}, optax.sgd(0.02, 0.9)),
        (
            {"optimizer": "momentum", "momentum": 0.5, "weight_decay": 0.2},
            with_decay(optax.sgd(0.02, 0.5)),
        ),
        ({"weight_decay": 0.2}, with_decay(optax.sgd(0.02))),
    ],
)
def test_every_step_is_that_of_optax_on_the_same_samples(phase, optimizer, free):
    tables = problem(dim=12)
    x = warmstart.sample(data=tables["data"], loss=tables["loss"], sample={"count": 12 * 256})
    tables["loss"]["weighting"] = "noise"
    # Adam must leave the reduction of its own accord.
    reduces = phase.get("optimizer") != "adam" or free == ["means"]
    ours = fewshot(
        tables,
        PLAIN | {"precision": "double", "method": "direct" if reduces else "auto"},
        phase=phase | {"step_size": 0.02, "free": free, "keep_every": 1},
    )

    def loss(moving, batch):
        return -np.expm1(-0.8) * score_loss(tables["model"] | moving, tables["data"], batch, 0.4)

    moving = {name: tables["model"][name] for name in free}
    state, gradient = optimizer.init(moving), jax.jit(jax.grad(loss))
    for batch, kept in zip(np.split(x.samples, 12), ours.fewshot_path[1:], strict=True):
        move, state = optimizer.update(gradient(moving, batch), state, moving)
        moving = optax.apply_updates(moving, move)
        wanted = np.concatenate([moving[name].ravel() for name in free])
        assert_allclose(kept, wanted, atol=1e-9, equal_nan=False)
    for name, value in (tables["model"] | moving).items():
        assert_allclose(ours.arrays[name], value, atol=1e-9, equal_nan=False)


@pytest.mark.parametrize("count", [None, 7])
@pytest.mark.parametrize("kind", ["score", "denoising"])
def test_the_excess_is_the_score_loss_against_the_mixture(kind, count):
    tables = problem(latent=1, modes=2)
    population = tables["data"]
    loss = {"t": [0.02, 3], "weighting": "noise", "times": "log-uniform"}
    tables |= {"loss": loss | {"kind": kind}, "data": population | {"count": count}}
    ours = fewshot(tables, {"samples": 50_000})
    truth = warmstart.hessian(
        data=population, model=ours.model, loss=loss, estimate={"method": "exact"}
    ).loss.value
    assert abs(ours.fewshot.excess.value - truth) < 4 * ours.fewshot.excess.stderr < 0.1 * truth


def test_steps_to_a_target_is_the_first_step_below_it():
    excess = fewshot(problem(), phase={"target_error": 1e-30})
    assert excess.fewshot.steps_to_target is None
    curve = excess.history["excess"]
    assert np.all(curve[:5] > curve[5])
    target = (curve[:5].min() + curve[5]) / 2
    assert fewshot(problem(), phase={"target_error": target}).fewshot.steps_to_target == 5


def test_bands_over_starts_and_seeds_are_at_least_students():
    tables = problem()
    tables["data"]["count"] = 9
    tables["model"] = {"basis": {"noise": 0.5}, "means": {"scale": 1, "noise": 0.2}}
    result = fewshot(tables, starts={"count": 5, "data": True})
    band = result.starts[0].excess
    values = np.array(band["values"])
    assert len(set(values)) == 5
    wanted = stats.t.interval(0.95, 4, values.mean(), stats.sem(values))
    assert band.stderr == pytest.approx(stats.sem(values))
    assert band.low <= max(wanted[0], values.min())
    assert wanted[1] < band.high < values.mean() + 5 * (wanted[1] - values.mean())

    sweep = fewshot(tables, sweep={"target.seed": [1, 2, 3], "target.count": [5, 50]})
    means = sweep.to_frame().groupby("target.count")["fewshot.held_out.value"].mean()
    leading = next(iter(sweep.figures.values()))
    assert_allclose(leading.plot().lines[0].get_ydata(), means, equal_nan=False)
    assert "seed" in leading.caption


def test_the_knob_for_pretraining_scales_the_means_and_adds_unit_noise():
    means = np.random.default_rng(0).normal(size=(400, 5))
    function = warmstart.objective(
        data={"dim": 6, "means": means}, model={"means": {"scale": 0.5, "noise": 0.3}}
    )
    noise = (function.model(function.point)["means"] - 0.5 * means) / 0.3
    assert stats.kstest(noise.ravel(), "norm").pvalue > 1e-3


def test_the_spectrum_along_the_path_is_that_of_each_point():
    tables = problem(latent=1, modes=2)
    phase = {"eigenvalues_every": 5, "keep_every": 5}
    ours = fewshot(tables, {"samples": 50_000}, phase=phase, spectrum={"count": 2})
    assert ours.fewshot.spectrum_steps == ours.fewshot.path_steps == [0, 5, 10, 12]
    for step, point in zip(ours.fewshot.path_steps, ours.fewshot_path, strict=True):
        tables["model"]["basis"] = point.reshape(6, 1)
        truth = np.linalg.eigvalsh(
            warmstart.hessian(**tables, estimate={"method": "exact"}).hessian
        )
        rows = ours.spectrum[ours.spectrum["step"] == step]
        width = rows["high"] - rows["low"]
        assert np.all(abs(rows["value"] - truth[[0, 1, -1, -2]]) < width)
        assert np.all(width < 0.1 * rows["value"])
    assert ours.fewshot_lowest_vectors.shape == (8, 6)


def test_a_callback_sees_each_step_and_may_end_the_phase():
    seen = []
    ours = fewshot(problem(), callback=lambda state: seen.append(state) or state.step == 4)
    assert [state.loss for state in seen] == list(ours.history["loss"])
    assert (ours.fewshot.stop, ours.fewshot.converged) == ("callback", False)
    assert_array_equal(ours.basis, seen[-1].basis)
    assert_array_equal(ours.basis, fewshot(problem(), phase={"steps": 4}).basis)


@pytest.mark.parametrize("sweep", [None, {"fewshot.step_size": [0.01, 0.02]}])
def test_a_callback_that_raises_loses_no_work(sweep, tmp_path):
    calls = iter(range(20 if sweep else 7))
    settings = {"phase": {"optimizer": "adam"}, "sweep": sweep}
    with pytest.raises(StopIteration) as raised:
        fewshot(problem(), callback=lambda _: next(calls) < 0, out=tmp_path, **settings)
    whole = fewshot(problem(), **settings)
    resumed = fewshot(problem(), out=tmp_path, resume=True, **settings)
    if sweep:
        assert raised.value.result.points[0].fewshot.loss == whole.points[0].fewshot.loss
        assert resumed.points[1].fewshot.loss == whole.points[1].fewshot.loss
    else:
        assert_array_equal(raised.value.result.history["loss"], whole.history["loss"][:8])
        assert_array_equal(resumed.basis, whole.basis)


def test_a_saved_model_of_centred_points_generates_where_they_are(tmp_path):
    points = 50 + np.random.default_rng(0).normal(size=(40, 4))
    warmstart.train(
        target={"points": points, "center": True},
        model={"basis": "pca", "latent_dim": 2, "means": [[0, 0]]},
        fewshot={"steps": 3},
        sample={"count": 4, "image": [2, 2]},
        out=tmp_path,
    )
    saved = warmstart.load(tmp_path)
    assert_allclose(saved.center, points.mean(axis=0), equal_nan=False)
    assert [(row.model, row.phase) for row in saved.drawn_by] == [("good", "fewshot")]
    assert (tmp_path / "samples_good_fewshot.png").exists()
    drawn = warmstart.sample(model=saved.model, sample={"count": 2000}).samples
    assert_allclose(drawn.mean(axis=0), points.mean(axis=0), atol=0.1, equal_nan=False)
    noisy = warmstart.sample(model=saved.model, sample={"count": 2000, "t": [0.5, 8]}).samples
    rest = {"start": noisy, "t": [0.001, 0.5]}
    drawn = warmstart.sample(model=saved.model, sample=rest, estimate={"seed": 1}).samples
    assert_allclose(drawn.mean(axis=0), np.exp(-0.001) * saved.center, atol=0.1, equal_nan=False)

    plain = {"basis": saved.basis, "means": saved.means}
    few = {"estimate": {"samples": 500}}
    wanted = warmstart.hessian(data={"points": points - saved.center}, model=plain, **few).loss
    assert warmstart.hessian(data={"points": points}, model=saved.model, **few).loss == wanted
    again = warmstart.train(target={"points": points}, model=saved.model, fewshot={"steps": 0})
    assert again.fewshot.loss.value == pytest.approx(saved.fewshot.loss.value)
    assert_array_equal(again.center, saved.center)


@pytest.mark.parametrize(
    ("phase", "words"),
    [
        ({"optimizer": "sgd"}, "fewshot.optimizer"),
        ({"optimizer": "momentum", "momentum": 1}, "fewshot.momentum"),
        ({"optimizer": "adam", "betas": [0.9]}, "fewshot.betas"),
        ({"weight_decay": -1}, "fewshot.weight_decay"),
        ({"target_error": 0}, "fewshot.target_error"),
        ({"free": []}, "fewshot.free"),
    ],
)
def test_bad_keys_of_a_phase_are_named(phase, words):
    with pytest.raises(ValueError, match=words):
        fewshot(problem(), phase=phase)

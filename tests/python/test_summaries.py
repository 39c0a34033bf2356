"""Repeats are independent, a mean is over all of them, and symmetry is treated alike everywhere."""

import re

import numpy as np
import pytest
from scipy import stats

import warmstart

pytestmark = pytest.mark.filterwarnings("ignore::warmstart.RunWarning")

MEANS = [[3, 0], [-2, 2], [-1, -3]]
PLANE = {"basis": np.eye(4)[:, :2], "means": MEANS}
FEW = {"samples": 256}


@pytest.mark.parametrize("seed", ["estimate.seed", "target.seed"])
def test_no_two_starts_of_a_sweep_over_seeds_share_a_model(seed):
    bases = []
    warmstart.train(
        target=PLANE,
        model={"basis": "random"},
        fewshot={"steps": 0},
        estimate=FEW,
        starts={"count": 8},
        sweep={seed: range(8)},
        callback=lambda state: bases.append(state.basis.tobytes()),
    )
    assert len(set(bases)) == len(bases) == 64


def test_a_band_over_two_crossed_seeds_counts_each_seed_once():
    sweep = {"target.seed": range(4), "estimate.seed": range(6)}
    tables = {"target": PLANE, "model": {"basis": "random"}, "fewshot": {"steps": 0}}
    r = warmstart.train(**tables, estimate=FEW, sweep=sweep)
    # Nearly all the scatter comes from the four starting models.
    losses = np.reshape([point.fewshot.loss.value for point in r.points], (6, 4)).mean(0)
    low, high = map(float, re.search(r"\[([\d.]+), ([\d.]+)\]", repr(r)).groups())
    student = stats.t.interval(0.95, 3, losses.mean(), stats.sem(losses))
    assert low < student[0] < student[1] < high
    assert high - low < 3 * (student[1] - student[0])
    assert "values of estimate.seed and target.seed" in repr(r)


def test_bands_hold_a_mean_that_rare_bad_starts_carry():
    """One start in twenty ends five times as high as the rest. The truth is the mean of all."""
    tables = {"target": PLANE, "model": {"basis": "random"}, "fewshot": {"steps": 20}}
    tables |= {"estimate": {"samples": 1000}, "starts": {"count": 8}}
    r = warmstart.train(**tables, sweep={"estimate.seed": range(40)})
    bands = [point.starts[0].loss for point in r.points]
    truth = np.mean([band["values"] for band in bands])
    assert stats.skew(np.ravel([band["values"] for band in bands])) > 2
    assert sum(band.low <= truth <= band.high for band in bands) >= 36

    over_seeds = warmstart.train(**tables, sweep={"estimate.seed": range(8)})
    low, high = map(float, re.search(r"\[([\d.]+), ([\d.]+)\]", repr(over_seeds)).groups())
    assert low < truth < high < 3 * truth


def test_steps_are_not_averaged_over_the_starts_that_converged():
    tables = {"target": PLANE, "model": {"basis": {"noise": 0.3}}, "estimate": FEW}
    tables |= {"starts": {"count": 4}}
    steps = sorted(warmstart.train(**tables).starts[0].steps["values"])
    r = warmstart.train(**tables, sweep={"fewshot.steps": [steps[0], steps[-1]]})
    short, long = (point.starts[0] for point in r.points)
    assert short.share_converged == steps.count(steps[0]) / 4 < 1
    assert short.steps is None
    assert long.steps.mean == pytest.approx(np.mean(steps))
    assert "share of starts that converge" in r.latex["main"]


def test_a_sweep_over_seeds_owns_up_to_its_unconverged_runs_and_draws_no_seed():
    sweep = {"target.seed": range(3), "model.basis.noise": [0.2, 0.4]}
    r = warmstart.train(target=PLANE, fewshot={"steps": 2}, estimate=FEW, sweep=sweep)
    assert "In 6 of 6 runs" in r.latex["main"]
    assert not any(name.endswith("-map") for name in r.figures)


def test_a_sweep_draws_and_names_every_pretrained_model():
    r = warmstart.train(
        source=PLANE,
        target={"count": 5},
        pretrain={"steps": 12},
        fewshot={"steps": 2},
        estimate=FEW,
        starts={"count": 2},
        sweep={"loss.t": [0.3, 1]},
    )
    for model in ("good", "underfit", "overfit"):
        assert model in r.figures["fewshot-held-out"].svg
        assert model in r.latex["main"]


def test_train_reports_the_smallest_eigenvalue_beside_the_symmetries():
    data = {"dim": 16, "means": [[0, 0]], "subspaces": {"count": 3}}
    model = {"basis": {"noise": 0.03}}
    rest = warmstart.hessian(data=data, model=model, estimate={"samples": 1e5}).modulo_symmetry
    r = warmstart.train(target=data, model=model, fewshot={"steps": 0}, spectrum={})
    for found in (r.fewshot.smallest_at_start, r.fewshot.smallest):
        assert 0 < found.low < rest.smallest.high
        assert found.high > rest.smallest.low
    assert r.fewshot.lowest[0].value < rest.smallest.low / 10


def test_the_rule_for_the_sign_looks_beside_the_symmetries():
    r = warmstart.hessian(
        data=PLANE,
        model={"free": "all"},
        loss={"kind": "denoising"},
        estimate={"samples": 1e6},
        stop={"sign": True},
    )
    assert (r.stop.reason, r.modulo_symmetry.verdict) == ("sign", "convex")
    assert "The loss is convex" in repr(r)


def test_a_step_that_is_too_long_to_settle_is_named_and_predicts_no_rate():
    target = {"dim": 8, "means": MEANS}
    r = warmstart.train(target=target, model={"basis": {"noise": 0.7}}, fewshot={"step_size": 0.1})
    assert warmstart.hessian(data=target, estimate=FEW).largest.low > 2 / 0.1
    assert not r.fewshot.converged
    assert r.fewshot.rate.predicted is None
    assert any("step_size" in sentence for sentence in r.warnings)


@pytest.mark.parametrize("kind", ["score", "denoising"])
def test_the_automatic_step_keeps_the_gain_of_momentum(kind):
    def excess(optimizer):
        return warmstart.train(
            source={"dim": 12, "latent_dim": 2, "means": {"modes": 3, "spread": 2}, "seed": 705},
            model={"basis": {"noise": 0.4}, "means": {"noise": 1}},
            loss={"t": [0.03, 1.5], "kind": kind},
            estimate={"samples": 2000},
            pretrain={"steps": 1500} | optimizer,
        ).pretrain.excess.value

    assert excess({"momentum": 0.9}) < excess({}) / 30


def test_features_are_not_held_back_by_the_noise_of_their_samples():
    tables = {"model": {"family": "features", "width": 32}, "fewshot": {"steps": 1e9}}
    tables |= {"loss": {"t": 0.01, "kind": "denoising"}}
    for count in (None, 3000):
        target = {"dim": 2, "latent_dim": 2, "means": [[0, 0]], "count": count}
        r = warmstart.train(target=target, **tables)
        most = warmstart.train(target=target, **tables, estimate={"samples": 4e6})
        assert r.fewshot.excess.value < 1.2 * most.fewshot.excess.value


def test_features_that_would_need_too_many_samples_are_refused():
    with pytest.raises(ValueError, match=r"fit the noise.*estimate\.samples"):
        warmstart.train(
            target={"dim": 2, "latent_dim": 2, "means": [[0, 0]], "count": 100_000},
            model={"family": "features", "width": 32},
            loss={"t": 1e-5},
            fewshot={"steps": 1e9},
        )


def test_too_many_starts_are_refused():
    with pytest.raises(ValueError, match=r"starts\.count"):
        warmstart.train(target=PLANE, starts={"count": 1e9})

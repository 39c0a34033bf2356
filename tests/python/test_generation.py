"""A model generates its own distribution, whatever times its loss had."""

import numpy as np
import pytest

import warmstart

pytestmark = pytest.mark.filterwarnings("ignore::warmstart.RunWarning")

UNEVEN = {"basis": [[1], [0]], "means": [[4], [-4]], "weights": [0.9, 0.1]}
EARLY = {"t": [0.01, 1]}
COUNT = 4000


def first_share(r):
    return np.mean(r.arrays["samples"][:, 0] > 0)


def test_train_finds_that_a_memoriser_memorises():
    points = np.random.default_rng(0).normal(size=(16, 4))
    model = {"basis": np.eye(4), "means": points, "factors": 0}
    r = warmstart.train(target={"points": points}, model=model, fewshot={"steps": 0}, sample={})
    assert r.fewshot.memorized.value == 1


@pytest.mark.parametrize("scale", [10, 1e4])
@pytest.mark.parametrize("tables", [{"loss": EARLY, "sample": {}}, {"sample": EARLY}])
def test_a_wide_mode_keeps_its_variance(scale, tables):
    model = {"basis": [[1], [0]], "means": [[0]], "factors": scale}
    r = warmstart.sample(model=model, **tables | {"sample": tables["sample"] | {"count": COUNT}})
    wanted = np.exp(-2 * r.t[0]) * (scale**2 - 1) + 1
    assert r.samples[:, 0].var() == pytest.approx(wanted, rel=4 * np.sqrt(2 / COUNT))


def test_uneven_modes_keep_their_shares():
    r = warmstart.sample(model=UNEVEN, sample=EARLY | {"count": COUNT})
    assert first_share(r) == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / COUNT))


@pytest.mark.parametrize("start", [None, "data"])
def test_a_very_long_range_gives_the_same_distribution(start):
    sample = {"from": "model", "t": [0.5, 100], "count": COUNT, "start": start}
    r = warmstart.sample(data={"dim": 2, "means": [[2], [-2]]}, sample=sample)
    squares = (r.samples**2).sum(1)
    assert abs(squares.mean() - (2 + 3 * np.exp(-1))) < 4 * squares.std() / np.sqrt(COUNT)


@pytest.mark.parametrize("mean", [3, 30, 1000])
def test_paths_from_between_two_modes_follow_the_weights(mean):
    sample = {"start": [0, 0], "paths": COUNT, "t": [0.001, 0.5]}
    r = warmstart.sample(model=UNEVEN | {"means": [[mean], [-mean]]}, sample=sample)
    assert first_share(r) == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / COUNT))


def test_features_that_know_only_early_times_keep_the_shares_too():
    sample = {"count": COUNT, "steps": 50}
    r = warmstart.train(
        target=UNEVEN,
        model={"family": "features", "width": 128},
        loss=EARLY,
        fewshot={"steps": 1e9},
        sample=sample,
    )
    again = warmstart.sample(model=r.model, sample=sample, estimate={"seed": 1})
    for run in (r, again):
        assert first_share(run) == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / COUNT))
    assert again.t == r.fewshot.generated.t == EARLY["t"]
    with pytest.raises(ValueError, match="nowhere to begin"):
        warmstart.sample(model=r.model | {"noisy_data": None})
    with pytest.raises(ValueError, match=r"give that range as model\.t"):
        warmstart.sample(model=r.model | {"noisy_data": None, "t": None})


def test_features_follow_large_points():
    points = 50 * np.random.default_rng(0).normal(size=(500, 2))
    r = warmstart.train(
        target={"points": points},
        model={"family": "features"},
        loss={"t": [0.01, 8]},
        estimate={"samples": 5e4},
        fewshot={"steps": 1e9},
        sample={"count": 1000, "steps": 100},
    )
    found = (r.arrays["samples"] ** 2).sum(1).mean()
    # 512 features fit this score only roughly. Unscaled ones are off by a factor of 50.
    assert found == pytest.approx((points**2).sum(1).mean(), rel=0.25)


def test_features_of_one_time_are_refused_before_they_train():
    with pytest.raises(ValueError, match="cannot generate"):
        warmstart.train(
            target=UNEVEN, model={"family": "features"}, sample={}, callback=pytest.fail
        )


@pytest.mark.parametrize(("denoise", "share"), [(False, np.exp(-2)), (True, 1)])
def test_noisy_samples_have_a_decayed_centre(denoise, share):
    model = {"basis": [[1], [0]], "means": [[0]], "center": [10, 10]}
    r = warmstart.sample(model=model, sample={"t": [2, 8], "count": COUNT, "denoise": denoise})
    assert r.samples.mean(0) == pytest.approx([10 * share] * 2, abs=4 / np.sqrt(COUNT))

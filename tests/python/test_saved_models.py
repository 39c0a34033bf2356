"""A trained model stays whole in a folder, in `r.model`, and from earlier releases."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from by_hand import features, score
from numpy.testing import assert_allclose

import warmstart

pytestmark = pytest.mark.filterwarnings("ignore::warmstart.RunWarning")

SAVED = Path(__file__).parents[1] / "data" / "saved-models"
PLANE = {"basis": np.eye(4)[:, :2], "means": [[3, 0], [-2, 2], [-1, -3]]}
X = np.random.default_rng(0).normal(size=(5, 4))
FEW = {"samples": 2000}


def test_the_constraint_and_the_free_blocks_go_with_the_model(tmp_path):
    start = {"free": "all", "constraint": "orthonormal"}
    r = warmstart.train(target=PLANE, model=start | {"basis": {"noise": 0.1}}, out=tmp_path)
    wanted = warmstart.hessian(data=PLANE, model=start).modulo_symmetry.smallest.value
    for model in (r.model, {"run": tmp_path}):
        found = warmstart.hessian(data=PLANE, model=model)
        assert found.parameters == 4 * 2 - 3 + 3 * 2
        assert found.modulo_symmetry.smallest.value == pytest.approx(wanted, rel=0.01)
    own = warmstart.hessian(data=PLANE, model={"run": tmp_path, "free": "basis"}, estimate=FEW)
    assert own.parameters == 4 * 2 - 3


def test_a_continued_run_keeps_its_loss_and_cannot_start_again(tmp_path):
    start = {"basis": {"noise": 0.3}}
    loss = {"t": [0.05, 3], "weighting": "noise"}
    tables = {"target": PLANE, "estimate": FEW}
    r = warmstart.train(**tables, model=start, loss=loss, fewshot={"steps": 2}, out=tmp_path)
    again = warmstart.train(**tables, model={"run": tmp_path}, fewshot={"steps": 0})
    error = np.hypot(r.fewshot.loss.stderr, again.fewshot.loss.stderr)
    assert again.fewshot.loss.value == pytest.approx(r.fewshot.loss.value, abs=4 * error)
    assert again.config["loss"] == r.config["loss"]
    later = warmstart.train(**tables, model={"run": tmp_path}, loss={"t": 1}, fewshot={"steps": 0})
    assert later.config["loss"] == r.config["loss"] | {"t": 1}
    with pytest.raises(ValueError, match=r"remove model\.basis"):
        warmstart.train(**tables, model=start | {"run": tmp_path})


def test_equal_weights_stay_equal_on_other_data():
    r = warmstart.train(target=PLANE, fewshot={"steps": 0})
    uneven = PLANE | {"weights": [8, 1, 1]}
    found = warmstart.hessian(data=uneven, model=r.model, estimate=FEW).loss.value
    wanted = warmstart.hessian(data=uneven, model={"weights": [1, 1, 1]}, estimate=FEW).loss.value
    assert found == pytest.approx(wanted) != 0


def test_a_union_goes_on_from_its_folder_and_the_new_run_stands_alone(tmp_path):
    data = {"dim": 4, "means": [[1, 0], [0, 2]], "subspaces": {"count": 2}, "factors": {"rank": 1}}
    model = {"factors": {"noise": 0.2}, "free": ["factors", "weights"]}
    states = []
    first = tmp_path / "first"
    warmstart.train(
        target=data, model=model, fewshot={"steps": 3}, callback=states.append, out=first
    )
    last = {"subspaces": states[-1].to_dict()["subspaces"]}
    assert_allclose(warmstart.score({"run": first}, X, 0.3), warmstart.score(last, X, 0.3))
    again = warmstart.train(target=data, model={"run": first}, fewshot={"steps": 1})
    assert again.config["fewshot"]["free"] == ["factors", "weights"]
    first.rename(tmp_path / "moved")
    assert warmstart.train(**again.config).fewshot.loss == again.fewshot.loss
    sweep = {"model.run": [tmp_path / "moved"] * 2}
    swept = warmstart.hessian(data=data, estimate=FEW, sweep=sweep)
    assert [point.parameters for point in swept.points] == [12, 12]
    with pytest.raises(ValueError, match=r"holds no result\.json"):
        warmstart.score({"run": first}, X, 0.3)


def test_features_keep_their_activation_embedding_and_times(tmp_path):
    r = warmstart.train(
        target=PLANE,
        model={"family": "features", "width": 16, "activation": "tanh"},
        loss={"t": [0.1, 2]},
        estimate=FEW,
        out=tmp_path,
    )
    arrays = {name: np.load(tmp_path / f"{name}.npy") for name in ("projection", "embedding")}
    wanted = features(arrays | {"activation": "tanh"}, X, np.full(5, 0.3)) @ r.readout.T
    by_files = {name: tmp_path / f"{name}.npy" for name in ("projection", "readout")}
    for model in (r.model, {"run": tmp_path}, by_files):
        assert_allclose(warmstart.score(model, X, 0.3), wanted, equal_nan=False)
        assert warmstart.sample(model=model, sample={"count": 2}).t == [0.1, 2]
    untouched = warmstart.train(target=PLANE, model=r.model, fewshot={"steps": 0}, estimate=FEW)
    assert untouched.model["t"] == [0.1, 2]
    assert warmstart.train(target=PLANE, model=r.model, estimate=FEW).model["t"] == [0.1, 2]
    for key in ("projection", "activation", "embedding"):
        with pytest.raises(ValueError, match=f"without the model.{key}"):
            warmstart.hessian(data=PLANE, model=r.model | {key: None}, loss={"t": [0.1, 2]})


@pytest.mark.parametrize("release", ["29fba1e", "c09aebc"])
def test_a_mixture_of_an_earlier_release_has_its_weights_and_its_centre(release):
    folder = SAVED / f"{release}-mixture"
    model = {name: np.load(folder / f"{name}.npy") for name in ("basis", "means")}
    center = np.mean([[3, 1, 0, 2], [5, 0, 1, 2], [4, 2, 2, 5]], axis=0)
    # Three equal modes stand for the weights 2 and 1.
    model["means"] = model["means"][[0, 0, 1]]
    wanted = score(model, X - np.exp(-0.3) * center, 0.3)
    loaded = warmstart.load(folder)
    for saved in ({"run": folder}, loaded.model, pickle.loads(pickle.dumps(loaded)).model):
        assert_allclose(warmstart.score(saved, X, 0.3), wanted, equal_nan=False)


def test_features_of_an_earlier_release_generate_their_data():
    folder = SAVED / "c09aebc-features"
    for model in ({"run": folder}, warmstart.load(folder).model):
        r = warmstart.sample(model=model, sample={"count": 2000, "steps": 50})
        assert r.t == [0.01, 1]
        assert np.mean(r.samples[:, 0] > 0) == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / 2000))


def test_points_are_not_centred_twice(tmp_path):
    np.save(tmp_path / "x.npy", X + 10)
    centred = {"points": {"file": tmp_path / "x.npy", "center": True}}
    with pytest.raises(ValueError, match=r"target\.points\.center and source\.center"):
        warmstart.train(source={"points": X + 10, "center": True}, target=centred, model=PLANE)
    with pytest.raises(ValueError, match=r"data\.points\.center and model\.center"):
        warmstart.hessian(data=centred, model=PLANE | {"center": [10] * 4})


@pytest.mark.parametrize("center", [False, True])
def test_held_out_points_take_the_scale_and_the_centre_of_the_training_points(center, tmp_path):
    points, held_out = np.random.default_rng(0).integers(0, 256, size=(2, 20, 4))
    np.save(tmp_path / "x.npy", points)
    np.save(tmp_path / "h.npy", held_out)
    mean = center * points.mean(0)

    def run(points, held_out):
        target = {"points": points, "held_out": held_out}
        return warmstart.train(target=target, model=PLANE, fewshot={"steps": 0}, estimate=FEW)

    wanted = run((points - mean) / 255, (held_out - mean) / 255).fewshot.held_out.value
    given = {"file": tmp_path / "x.npy", "divide": 255, "center": center}
    r = run(given, tmp_path / "h.npy")
    assert r.fewshot.held_out.value == pytest.approx(wanted, rel=1e-5)
    assert warmstart.train(**r.config).fewshot.held_out == r.fewshot.held_out
    np.save(tmp_path / "h.npy", (held_out - mean) / 255)
    own = run(given, {"file": tmp_path / "h.npy", "divide": 1, "center": False})
    assert own.fewshot.held_out.value == pytest.approx(wanted, rel=1e-5)

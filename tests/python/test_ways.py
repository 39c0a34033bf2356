"""Frozen, anchored and low-rank tuning against JAX, and the baselines and geometry beside them."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from by_hand import PLAIN, problem, random_union, samples_and_targets, union_at, union_score
from jax.flatten_util import ravel_pytree
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, stats

import warmstart

pytestmark = pytest.mark.filterwarnings("ignore::warmstart.RunWarning")

BLOCKS = ["basis", "means", "factors", "weights"]
FIXED = PLAIN | {"precision": "double", "method": "direct", "samples": 128, "fresh": False}
LOSS = {"kind": "denoising", "t": 0.4}
WAYS = [
    {"frozen_subspaces": [0]},
    {"anchor": 0.7},
    {"rank": 1},
    {"frozen_subspaces": [1], "anchor": 0.7, "rank": 2},
]


def unions(dim=5):
    random = np.random.default_rng(0)
    data, model = (random_union(random, dim, [(2, 2, 2), (1, 1, 1)]) for _ in range(2))
    for own, true in zip(model, data, strict=True):
        own["basis"] = true["basis"] + 0.3 * own["basis"]
    return {"target": {"subspaces": data, "count": 9}, "model": {"subspaces": model}, "loss": LOSS}


def tuned(tables, phase, estimate=FIXED, **more):
    return warmstart.train(
        **tables, fewshot={"tolerance": 0} | phase, estimate=estimate, backend="cpu", **more
    )


class ByHand:
    """The union's parameters, and the loss with its anchor, as functions of what is descended."""

    def __init__(self, tables, way, free, count=FIXED["samples"]):
        parts = tables["model"]["subspaces"]
        x, t, target, _ = samples_and_targets(tables["target"], LOSS, count, 0)
        first, union = union_at(parts, free)
        marked = [
            {name: values * np.nan for name, values in part.items()}
            if j in way.get("frozen_subspaces", ())
            else part
            for j, part in enumerate(parts)
        ]
        self.moves = moves = ~np.isnan(union_at(marked, free)[0])
        dim, entries = len(parts[0]["basis"]), 3 * len(parts[0]["basis"])
        columns, start = moves[:3].copy(), {}
        if "rank" in way:
            moves[:entries] = False
            c = tuned(tables, way | {"steps": 0}).fewshot_c
            assert np.all(c[:, ~columns] == 0) and np.all(c[:, columns] != 0)
            start = {"b": np.zeros((dim, way["rank"])), "c": c[:, columns]}
        self.start, unravel = ravel_pytree(start | {"rest": first[moves]})

        def parameters(u):
            u = unravel(u)
            point = jnp.array(first).at[moves].set(u["rest"])
            if "rank" not in way:
                return point
            update = jnp.zeros((dim, 3)).at[:, columns].set(u["b"] @ u["c"])
            return point.at[:entries].add(update.ravel())

        def plain(u):
            scores = jax.vmap(union_score, (None, 0, 0))(union(parameters(u)), x, t)
            return ((scores - target) ** 2).sum(1).mean()

        self.parameters, self.plain = parameters, jax.jit(plain)
        self.loss = lambda u: plain(u) + way.get("anchor", 0) / 2 * sum(
            (parameters(u) - first) ** 2
        )

    def point_of(self, r):
        u = {"rest": r.fewshot_path[-1][self.moves]}
        if "fewshot_b" in r.arrays:
            u |= {"b": r.fewshot_b, "c": r.fewshot_c[:, r.fewshot_c[0] != 0]}
        return ravel_pytree(u)[0]


@pytest.mark.parametrize("way", WAYS)
def test_every_step_is_that_of_optax_on_the_same_samples(way):
    tables = unions()
    hand = ByHand(tables, way, BLOCKS)
    gradient = jax.jit(jax.grad(hand.loss))
    for phase, optimizer in [
        ({}, optax.sgd(0.01)),
        (
            {"momentum": 0.5, "weight_decay": 0.2},
            optax.chain(optax.add_decayed_weights(0.2), optax.sgd(0.01, 0.5)),
        ),
        ({"optimizer": "adam", "weight_decay": 0.2}, optax.adamw(0.01, weight_decay=0.2)),
    ]:
        settings = {"steps": 6, "step_size": 0.01, "keep_every": 1, "free": BLOCKS}
        ours = tuned(tables, way | phase | settings)
        u, state = hand.start, optimizer.init(hand.start)
        for kept, row in zip(ours.fewshot_path, ours.history, strict=True):
            assert_allclose(kept, hand.parameters(u), atol=1e-9, equal_nan=False)
            assert row["loss"] == pytest.approx(float(hand.plain(u)), rel=1e-9)
            move, state = optimizer.update(gradient(u), state, u)
            u = u + move


@pytest.mark.parametrize("way", WAYS)
def test_the_reduced_spectrum_is_that_of_the_problem_that_is_descended(way):
    tables = unions(dim=10)
    hand = ByHand(tables, way, ["basis"], 20_000)
    phase = way | {"steps": 5, "step_size": 0.02, "keep_every": 5}
    listed = tuned(tables, phase, {"samples": 20_000}, spectrum={"count": 2})
    bare = tuned(tables, phase | {"eigenvalues_every": 5}, {"samples": 20_000})
    assert listed.method == "reduced"
    hessian = np.asarray(jax.jit(jax.hessian(hand.loss))(hand.point_of(listed)))
    values = np.linalg.eigvalsh(hessian)
    noise = 0.02 * values[-1]  # of JAX's own samples
    for found, wanted in zip(
        [*listed.fewshot.lowest, *listed.fewshot.highest], values[[0, 1, -1, -2]], strict=True
    ):
        assert (
            found.low - noise < wanted < found.high + noise and found.high - found.low < 5 * noise
        )
    assert bare.history["largest"][-1] == pytest.approx(values[-1], rel=0.03)
    top = listed.fewshot_highest_vectors[-2]
    top = top[top != 0]
    assert top @ hessian @ top == pytest.approx(values[-1], rel=0.03)


@pytest.mark.parametrize(
    ("way", "constraint"),
    [
        ({"anchor": 0.3}, "none"),
        ({"anchor": 1.5}, "orthonormal"),
        ({"rank": 1, "anchor": 0.5}, "none"),
        ({"rank": 2, "weight_decay": 0.1}, "none"),
        ({"rank": 2}, "none"),
    ],
)
def test_the_predicted_rate_is_the_one_that_the_last_steps_show(way, constraint):
    """The target is far off, since BC has nearly flat directions where it is small."""
    tables = {
        "source": {"dim": 4, "means": [[2, 0], [-1, 1]]},
        "target": {"basis": {"angle": 50}},
        "model": {"constraint": constraint},
        "loss": {"t": 0.7},
    }
    r = tuned(tables, way | {"steps": 3000, "tolerance": 1e-8}, {"method": "exact"}, spectrum={})
    fall = 1 - r.history["gradient_norm"][-1] / r.history["gradient_norm"][-2]
    assert r.fewshot.converged and fall == pytest.approx(1 - r.fewshot.rate.predicted, rel=0.05)
    if "weight_decay" not in way:  # which the eigenvalues leave out
        assert fall == pytest.approx(r.fewshot.step_size * r.fewshot.smallest.value, rel=0.05)


def turned(angle, **target):
    source = {"dim": 12, "latent_dim": 2, "subspaces": {"count": 2}, "means": {"modes": 2}}
    return {"source": source, "target": {"basis": {"angle": angle}} | target}


@pytest.mark.parametrize("angle", [0, 0.1, 30, 90])
def test_a_target_lies_at_its_angle_and_the_run_saves_what_it_drew(angle):
    r = tuned(turned(angle, subspaces={"shared": 1}, count=7), {"steps": 0}, {"samples": 64})
    assert_array_equal(r.target_basis_0, r.source_basis_0)
    found = np.degrees(linalg.subspace_angles(r.source_basis_1, r.target_basis_1))
    assert_allclose(found, angle, atol=1e-5, equal_nan=False)
    assert_allclose(r.target_basis_1.T @ r.target_basis_1, np.eye(2), atol=1e-12)
    assert_allclose(r.fewshot.angles, [0, 0, angle, angle], atol=1e-9, equal_nan=False)
    assert r.target_points.shape == (7, 12)
    drawn = warmstart.train(
        target={"points": r.target_points},
        model=r.model,
        fewshot={"steps": 0},
        estimate={"samples": 50_000},
    ).fewshot.loss
    assert abs(drawn.value - r.fewshot.loss.value) < 4 * r.fewshot.loss.stderr


def test_frozen_subspaces_have_the_sources_numbers_after_pretraining():
    tables = turned(40, subspaces={"shared": 1})
    drawn = tuned(tables, {"steps": 0}, {"samples": 64}).arrays
    swapped = [{name: drawn[f"source_{name}_{j}"] for name in ("basis", "means")} for j in (1, 0)]
    phase = {"steps": 50, "frozen_subspaces": [0]}
    r = tuned(tables, phase, {"samples": 512}, model={"subspaces": swapped}, pretrain={"steps": 2})
    assert_array_equal(r.basis_0, r.pretrained_basis_0)
    assert_allclose(r.basis_0, drawn["target_basis_0"], atol=1e-5, equal_nan=False)
    assert r.fewshot.largest_angle < 10


def test_angles_ignore_scale():
    tables = problem()
    tables["target"] = tables.pop("data")
    tables["model"]["basis"] = tables["model"]["basis"] * [1.3, 0.2]
    wanted = linalg.subspace_angles(tables["model"]["basis"], tables["target"]["basis"])[::-1]
    assert_allclose(tuned(tables, {"steps": 0}).fewshot.angles, np.degrees(wanted), rtol=1e-9)


@pytest.mark.parametrize("model", [{}, {"family": "features", "width": 64}])
def test_the_baselines_are_the_losses_of_those_steps(model):
    tables = turned(20, count=4) | {"model": model, "loss": {"t": 0.2}}
    steps = {"steps": 3000 if model else 60}
    r = tuned(tables, steps, {"samples": 8192})
    best = r.fewshot.best
    assert 0 < best.step == r.history["step"][r.history["held_out"].argmin()] < r.fewshot.steps
    for baseline, step in [(r.fewshot.untuned, 0), (best, best.step)]:
        there = tuned(tables, {"steps": step}, {"samples": 8192})
        for name in ("loss", "held_out", "excess"):
            ours, theirs = baseline[name], there.fewshot[name]
            assert abs(ours.value - theirs.value) < 4 * np.hypot(ours.stderr, theirs.stderr)
        chooser = r.history["held_out"][r.history["step"] == step]
        assert 1e-6 < abs(baseline.held_out.value - chooser) < 6 * baseline.held_out.stderr
    early = tuned(tables, steps | {"early_stopping": True}, {"samples": 8192})
    assert (early.fewshot.stop, early.fewshot.steps) == ("best", best.step)
    assert early.fewshot.excess.value == pytest.approx(best.excess.value, abs=best.excess.stderr)
    name = "readout" if model else "basis"
    assert_allclose(early.arrays[name], there.arrays[name], atol=1e-9, equal_nan=False)


@pytest.mark.parametrize(("angle", "count", "worse"), [(5, 4, True), (60, 200, False)])
def test_the_headline_says_when_tuning_did_harm(angle, count, worse):
    for more in ({}, {"starts": {"count": 2, "data": True}}):
        r = tuned(turned(angle, count=count), {"steps": 40}, {"samples": 2048}, **more)
        assert r.fewshot.worse == (r.fewshot.excess.value > r.fewshot.untuned.excess.value) == worse
        for text in (str(r), r._repr_html_()):
            assert ("Few-shot training made the model worse" in text) == worse


def test_named_ways_are_curves_of_one_figure_with_a_table_and_exponents(tmp_path):
    study = warmstart.example("train-ways")
    study["fewshot"]["steps"], study["starts"]["count"], study["estimate"]["samples"] = 5, 3, 256
    study["sweep"] |= {"target.count": [5, 10, 40], "target.basis.angle": [10, 30]}
    study["sweep"]["fewshot"][0]["name"] = "plain & 100% <b>"
    del study["sweep"]["fewshot"][-1]["steps"]
    names = [way["name"] for way in study["sweep"]["fewshot"]]
    r = warmstart.train(**study, out=tmp_path)
    for figure, angle in [("fewshot-excess", 10), ("fewshot-excess-2", 30)]:
        legend = r.figures[figure].plot().get_legend().get_texts()
        assert [text.get_text() for text in legend] == [*names, "untuned"]
        assert f"= {angle}." in r.figures[figure].caption
    assert r"untuned & plain \& 100\% " in r.latex["comparison"]
    last = [point for point in r.points if point.settings["fewshot"] == "rank 1"][-3:]
    means = [point.starts[0].excess.mean for point in last]
    files = tmp_path / "report_files"
    table = np.genfromtxt(files / "comparison.csv", delimiter=",", skip_header=1)
    assert_allclose(table[-3:, -3], means, atol=0.06, equal_nan=False)
    (row,) = (
        line
        for line in (files / "exponents.csv").read_text().splitlines()
        if "excess" in line and "30" in line.split('",')[0] and "rank" in line
    )
    slope, low, high = map(float, row.split(",")[-3:])
    assert low < slope < high
    assert slope == pytest.approx(np.polyfit(np.log([5, 10, 40]), np.log(means), 1)[0], abs=0.06)
    del study["sweep"]
    study["fewshot"]["rank"] = 1
    study["target"] |= {"count": 40, "basis": {"angle": 30}}
    alone = warmstart.train(**study)
    assert alone.starts[0].excess.mean == means[-1]


def test_a_named_matrix_may_be_an_array_or_a_file(tmp_path):
    tables = problem(dim=150)
    np.save(tmp_path / "v.npy", tables["model"]["basis"])
    values = [
        {"name": "array", "value": tables["model"]["basis"]},
        {"name": "file", "value": tmp_path / "v.npy"},
    ]
    few = {"estimate": {"samples": 256}}
    r = warmstart.hessian(**tables, **few, sweep={"model.basis": values}, out=tmp_path / "run")
    assert [point.settings["model.basis"] for point in r.points] == ["array", "file"]
    again = warmstart.hessian(tmp_path / "run/config.toml")
    wanted = warmstart.hessian(**tables, **few).loss.value
    assert [point.loss.value for point in (*r.points, *again.points)] == [wanted] * 4


def test_the_limit_of_stability_stands_beside_the_largest_eigenvalue():
    phase = {"steps": 4, "step_size": 0.01, "momentum": 0.5, "eigenvalues_every": 2}
    r = tuned(turned(30), phase, {"samples": 256})
    lines = {
        line.get_label(): line.get_ydata() for line in r.figures["fewshot-highest"].plot().lines
    }
    assert_allclose(lines["limit of stability"], 300)
    assert_allclose(lines["highest"], r.history["largest"][::2])


def test_the_sliced_distance_is_scipys_and_a_true_model_is_near_its_floor():
    data = problem(dim=3)["data"]
    sample = {"from": "model", "count": 2000, "denoise": True}
    true = warmstart.sample(data=data, sample=sample)
    assert 0.5 < true.wasserstein.value / true.wasserstein.floor < 2
    off = warmstart.sample(data=data, model={"means": data["means"] + 1}, sample=sample)
    lines = np.random.default_rng(0).normal(size=(3, 500))
    a, b = (np.sort(r.samples @ lines / np.linalg.norm(lines, axis=0), 0) for r in (true, off))
    assert off.wasserstein.value == pytest.approx(np.sqrt(np.mean((a - b) ** 2)), rel=0.2)
    assert stats.ks_2samp(true.samples[:, 0], off.samples_true[:, 0]).pvalue > 1e-3
    assert "true data" in off.figures["samples-data"].svg


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"fewshot": {"rank": 5}}, "rank is 5.*give a rank from 1 to 4"),
        ({"fewshot": {"rank": 3, "frozen_subspaces": 0}}, "give a rank from 1 to 2"),
        ({"fewshot": {"rank": 1, "free": "means"}}, "basis, which is frozen"),
        ({"fewshot": {"rank": 1}, "model": {"constraint": "orthonormal"}}, "not orthonormal"),
        ({"fewshot": {"anchor": 1}, "model": {"family": "features"}}, "for mixtures and unions"),
        ({"fewshot": {"anchor": -1}}, "anchor is -1"),
        ({"fewshot": {"frozen_subspaces": [2]}}, "subspaces, 0 to 1"),
        ({"fewshot": {"frozen_subspaces": [0, 1]}}, "no subspace to train"),
        ({"target": {"basis": {"angle": 91}}}, "0 to 90"),
        ({"target": {"basis": {"angle": 9, "noise": 1}}}, "noise would change"),
        ({"source": {"dim": 3, "means": [[1, 0]]}}, "no room.*dim of 4"),
        ({"source": {"dim": 3, "means": [[1]], "basis": {"angle": 9}}}, r"turns a \[source\]"),
        ({"sweep": {"fewshot": [{"name": "a"}, {"name": "a", "rank": 1}]}}, "each value its own"),
        ({"sweep": {"fewshot": [1]}}, "list of tables"),
        ({"sweep": {"fewshot": [{"name": "a", "rnak": 1}]}}, "did you mean rank"),
        (
            {"target": {"points": np.eye(12)}, "fewshot": {"early_stopping": True}},
            "needs a held-out loss",
        ),
    ],
)
def test_bad_input_is_refused(change, message):
    with pytest.raises(ValueError, match=message):
        warmstart.train(**turned(30) | change)


def test_finetune_has_its_untuned_network_and_a_ridge_by_leaving_one_out():
    random = np.random.default_rng(0)
    for count in (6, 30):
        x, source = random.normal(size=(count, 10)), random.normal(size=10)
        target = source + 0.2 * random.normal(size=10)
        y = x @ target + random.normal(size=count)
        task = {"inputs": x, "labels": y, "source": source, "target": target}
        task["covariance"] = np.eye(10)

        def ridge(penalty, x=x, y=y, source=source):
            return source + np.linalg.solve(x.T @ x + penalty * np.eye(10), x.T @ (y - x @ source))

        def left_out(penalty, x=x, y=y):
            fits = (ridge(penalty, np.delete(x, i, 0), np.delete(y, i)) for i in range(len(x)))
            return sum((row @ fit - label) ** 2 for row, label, fit in zip(x, y, fits, strict=True))

        r = warmstart.finetune(task=task)
        assert r.untuned.risk == pytest.approx(sum((source - target) ** 2))
        assert_allclose(r.ridge.predictor, ridge(r.ridge.penalty), rtol=1e-6)
        assert left_out(r.ridge.penalty) < 1.01 * min(map(left_out, np.logspace(-3, 4, 50)))
        assert ("made the network worse" in str(r)) == (r.simulated.risk > r.untuned.risk)
        given = warmstart.finetune(task=task, theory={"ridge": 3}).ridge
        assert given.risk == pytest.approx(sum((ridge(3) - target) ** 2))


@pytest.mark.parametrize("kind", ["linear", "deep-linear", "relu"])
def test_finetune_on_no_samples_is_the_untuned_network(kind, tmp_path):
    task = {"inputs": {"distribution": "gaussian", "dim": 6}, "source": "random", "repeats": 2}
    task["target"] = {"noise": 0.3}
    tables = {"network": {"kind": kind, "width": 64}, "pretrain": {"steps": 50}}
    none = warmstart.finetune(task=task | {"count": 0}, **tables, out=tmp_path)
    idle = warmstart.finetune(task=task | {"count": [0, 3]}, descent={"steps": 0}, **tables)
    assert none.simulated.risk == none.untuned.risk == idle.untuned.risk > 0
    assert idle.simulated.risk == pytest.approx(idle.untuned.risk)
    first, last = (point.simulated.risk.value for point in idle.curve)
    assert first == pytest.approx(last) and "untuned" in str(none) and "risk" in idle.figures


def test_a_curve_with_a_spike_gets_no_exponent():
    task = {"inputs": {"distribution": "gaussian", "dim": 20}, "source": "random", "noise": 0.3}
    task |= {"target": {"noise": 0.5}, "count": [1, 2, 5, 10, 20, 40], "repeats": 40}
    table = warmstart.finetune(task=task, descent={"steps": 0}).latex["exponents"]
    assert "ridge" in table and "at the limit" not in table and "no power law" in table


def test_an_exponents_interval_holds_the_slope_of_the_exact_mean():
    counts, held = np.array([20, 40, 80, 160]), 0
    wanted = np.polyfit(np.log(counts), -np.log(counts - 5 - 1), 1)[0]  # least squares at d = 5
    task = {"inputs": {"distribution": "gaussian", "dim": 5}, "source": "random", "noise": 1}
    task |= {"target": "random", "count": counts, "repeats": 8}
    for seed in range(40):
        r = warmstart.finetune(task=task, descent={"steps": 0}, estimate={"seed": seed})
        (row,) = (line for line in r.latex["exponents"].split("\n") if "scratch" in line)
        low, high = map(float, row.split("[")[1].split("]")[0].split(","))
        held += low < wanted < high and high - low < 1
    assert held >= 37

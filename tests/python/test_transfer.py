"""Fine-tuning on real labels, against NumPy."""

from pathlib import Path

import numpy as np
import pytest

import warmstart

pytestmark = pytest.mark.filterwarnings("ignore::warmstart.RunWarning")
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 30))
X /= np.linalg.norm(X, axis=1, keepdims=True)
SOURCE, TARGET = np.sign(X[:, 0] + 0.3 * X[:, 2]), np.sign(X[:, 0] + 0.3 * X[:, 1])
TABLES = {
    "pretrain": {"inputs": X[:200], "labels": SOURCE[:200]},
    "task": {
        "inputs": X[200:210],
        "labels": TARGET[200:210],
        "held_out": X[210:],
        "held_out_labels": TARGET[210:],
    },
}


def expect_scores(run, outputs):
    errors, right = (outputs - TARGET[210:]) ** 2, np.sign(outputs) == TARGET[210:]
    assert run.test_error == pytest.approx(errors.mean(), rel=1e-6)
    assert run.test_error_stderr == pytest.approx(errors.std(ddof=1) / np.sqrt(190), rel=1e-6)
    assert run.accuracy == pytest.approx(right.mean())


def test_a_linear_network_starts_from_the_fit_to_the_source():
    ours = warmstart.finetune(**TABLES)
    start, inverse = np.linalg.pinv(X[:200]) @ SOURCE[:200], np.linalg.pinv(X[200:210])
    tuned = start + inverse @ (TARGET[200:210] - X[200:210] @ start)
    expect_scores(ours.simulated, X[210:] @ tuned)
    expect_scores(ours.scratch, X[210:] @ inverse @ TARGET[200:210])


def test_both_routes_fit_one_source_and_drop_what_only_fits_noise():
    # Twenty columns are 10,000 times smaller, and say nothing about the labels.
    x, y = X[:200] * np.repeat([1, 1e-4], [10, 20]), SOURCE[:200]
    task = TABLES["task"]
    pretrained = warmstart.finetune(task=task, pretrain={"inputs": x, "labels": y})
    fitted = warmstart.finetune(task=task | {"source": {"fit": x, "labels": y}})
    assert pretrained.theory == fitted.theory
    assert 1e-7 < pretrained.cutoff.source == fitted.cutoff.source
    for cutoff, rank in [("auto", 10), (0, 30)]:
        u, s, v = np.linalg.svd(x, full_matrices=False)
        start = v[:rank].T @ (u[:, :rank].T @ y / s[:rank])
        ours = warmstart.finetune(
            task=task, pretrain={"inputs": x, "labels": y, "cutoff": cutoff}, descent={"steps": 0}
        )
        expect_scores(ours.simulated, X[210:] @ start)


def test_labels_that_a_teacher_gives_exactly_keep_every_direction():
    x, teacher = X[:36] * np.logspace(0, -2, 30), X[399]
    ours = warmstart.finetune(
        task=TABLES["task"], pretrain={"inputs": x, "labels": x @ teacher}, descent={"steps": 0}
    )
    assert ours.simulated.predictor == pytest.approx(teacher, abs=1e-7)


FASHION = Path("/usr/share/datasets/fashion-mnist")


@pytest.mark.skipif(not FASHION.exists(), reason="dataset-fashion-mnist is not installed")
def test_a_linear_network_transfers_between_fashion_mnist_tasks():
    def rows(part, **more):
        images, labels = f"{part}-images-idx3-ubyte.gz", f"{part}-labels-idx1-ubyte.gz"
        return {"file": FASHION / images, "labels": FASHION / labels, "divide": 255} | more

    ours = warmstart.finetune(
        pretrain={"inputs": rows("train", classes=[0, 7], rows=2000)},
        task={
            "inputs": rows("train", classes=[6, 5], rows=32),
            "held_out": rows("t10k", classes=[6, 5]),
        },
    )
    assert ours.theory.test_error == pytest.approx(0.19, abs=0.005)  # NumPy's, at a cutoff of 1e-3


def test_a_relu_network_is_scored_on_its_own_outputs():
    settings = {"network": {"kind": "relu", "width": 256}, "estimate": {"precision": "double"}}

    def outputs(result, x):
        return np.maximum(x @ result.weights.T, 0) @ result.signs / 16

    ours = warmstart.finetune(**TABLES, **settings)
    expect_scores(ours.simulated, outputs(ours, X[210:]))
    assert ours.simulated.accuracy > ours.scratch.accuracy
    pretrained = warmstart.finetune(**TABLES, **settings, descent={"steps": 0})
    residual = np.linalg.norm(outputs(pretrained, X[:200]) - SOURCE[:200])
    assert pretrained.pretrain.residual == pytest.approx(residual, rel=1e-6)


@pytest.mark.parametrize("network", [{"kind": "linear"}, {"kind": "relu", "width": 16}])
@pytest.mark.parametrize("count", [9, 10])
def test_rows_that_were_trained_on_give_no_risk(network, count):
    task = {"inputs": X[:10], "source": "random", "target": {"noise": 1}, "count": count}
    ours = warmstart.finetune(task=task, network=network, pretrain={"inputs": "gaussian"})
    assert ours.simulated.risk is ours.scratch.risk is ours.scratch.gain is None
    assert ours.to_dict().get("bounds") is None
    assert any("not trained on" in warning for warning in ours.warnings)


def test_a_linear_risk_is_the_mean_over_the_other_rows():
    task = {"inputs": X[:60], "source": X[398], "target": X[399], "count": 20}
    ours = warmstart.finetune(task=task)
    squares = (X[:60] @ (ours.theory.predictor - X[399])) ** 2
    fitted, others = np.split(np.argsort(squares), [20])
    assert squares[fitted].max() < 1e-20 and ours.samples == 40
    assert ours.theory.risk == pytest.approx(squares[others].mean())
    assert ours.theory.risk_stderr == pytest.approx(squares[others].std(ddof=1) / np.sqrt(40))
    assert ours.history["risk"][-1] == pytest.approx(ours.simulated.risk)
    gap = X[others].T @ X[others] / 40 - X[fitted].T @ X[fitted] / 20
    assert ours.bounds.covariance_error == pytest.approx(np.linalg.norm(gap, 2))

    ours = warmstart.finetune(task=task | {"held_out": X[60:]})
    squares = (X[60:] @ (ours.theory.predictor - X[399])) ** 2
    assert ours.theory.risk == pytest.approx(squares.mean())
    assert ours.history["risk"][-1] == pytest.approx(ours.simulated.risk)


@pytest.mark.parametrize("network", [{"kind": "linear"}, {"kind": "relu", "width": 16}])
def test_held_out_rows_that_were_trained_on_are_left_out(network):
    whole = TABLES["task"] | {"held_out": X, "held_out_labels": TARGET}
    ours = warmstart.finetune(pretrain=TABLES["pretrain"], task=whole, network=network)
    clean = warmstart.finetune(**TABLES, network=network)
    assert ours.samples == 190
    for run in ["simulated", "scratch"]:
        assert getattr(ours, run).test_error == pytest.approx(getattr(clean, run).test_error)


def test_held_out_rows_take_the_scale_and_the_centre_of_the_inputs(tmp_path):
    raw, centre = 255 * X + 9, X[200:210].mean(axis=0)
    task = TABLES["task"] | {"source": 0, "held_out": raw[210:]}
    task["inputs"] = {"file": raw[200:210], "divide": 255, "center": True}
    ours = warmstart.finetune(task=task, out=tmp_path)
    fit = np.linalg.pinv(X[200:210] - centre, 1e-9) @ TARGET[200:210]
    expect_scores(ours.scratch, (X[210:] - centre) @ fit)
    assert ours.scratch == warmstart.finetune(tmp_path / "config.toml").scratch


def test_discrete_inputs_that_match_by_chance_stay_in_the_test():
    x = np.eye(8)[np.random.default_rng(1).integers(8, size=105)]
    ours = warmstart.finetune(task={"inputs": x[:5], "held_out": x[5:], "source": 0, "target": 1})
    assert ours.theory.risk == pytest.approx(np.mean(x[5:] @ x[:5].sum(axis=0) == 0))


def test_rows_that_cannot_be_kept_apart_are_refused():
    with pytest.raises(ValueError, match="fitted to rows of task.held_out"):
        warmstart.finetune(task=TABLES["task"] | {"source": {"fit": X, "labels": SOURCE}})
    with pytest.raises(ValueError, match="do not span the 30 dimensions"):
        warmstart.finetune(
            task=TABLES["task"] | {"source": 1},
            network={"kind": "relu"},
            pretrain={"inputs": "gaussian"},
        )


def test_two_classes_of_a_labelled_file_become_plus_and_minus_one(tmp_path):
    np.save(tmp_path / "x.npy", np.repeat(X, 2, axis=0))
    for name, signs in [("source", SOURCE), ("target", TARGET)]:
        labels = np.stack([np.where(signs > 0, 7, 3), np.full(400, 5)], axis=1)
        np.savetxt(tmp_path / f"{name}.csv", labels.ravel(), fmt="%d")

    def rows(name, **more):
        file = {"file": tmp_path / "x.npy", "labels": tmp_path / f"{name}.csv"}
        return file | {"classes": [7, 3]} | more

    ours = warmstart.finetune(
        pretrain={"inputs": rows("source", rows=200)},
        task={
            "inputs": rows("target", skip=200, rows=10),
            "held_out": rows("target", skip=210, classes=[3, 7]),
        },
        out=tmp_path / "run",
    )
    assert ours.simulated == warmstart.finetune(**TABLES).simulated
    assert ours.simulated == warmstart.finetune(tmp_path / "run" / "config.toml").simulated


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"held_out_labels": TARGET}, "task.held_out_labels has 400 entries"),
        ({"held_out": None}, "task.held_out"),
        ({"classes": [0, 1]}, "not among task.classes"),
        ({"source": 1}, "task.source and pretrain.labels"),
    ],
)
def test_labels_that_do_not_fit_are_named(change, words):
    with pytest.raises(ValueError, match=words):
        warmstart.finetune(pretrain=TABLES["pretrain"], task=TABLES["task"] | change)


def test_a_pair_of_tasks_is_scored_on_the_rows_that_were_not_drawn():
    # A task has four rows in five dimensions, and a draw takes one of them.
    x, labels = X[:8, :5], np.arange(8) // 2
    pairs = {"file": x, "labels": labels, "cutoff": 1e-10, "count": 1, "ranks": 1, "repeats": 1}
    first = warmstart.finetune(pairs=pairs).pairs[0]
    plus, minus = x[labels == first["target_plus"]], x[labels == first["target_minus"]]
    rows, signs = np.vstack([plus, minus]), np.array([1, 1, -1, -1])
    rows -= rows.mean(axis=0)
    risks = [
        np.mean(np.delete(rows @ row * sign / (row @ row) - signs, i) ** 2)
        for i, (row, sign) in enumerate(zip(rows, signs, strict=True))
    ]
    assert np.abs(np.array(risks) - first["scratch"]).min() < 1e-9
    with pytest.raises(ValueError, match="left to measure the risk"):
        warmstart.finetune(pairs=pairs | {"count": 4})


def easy_task(rows):
    """Labels that a few samples nearly always get right."""
    x = X[:, :2] + np.outer(TARGET, [0.3, 0])
    task = {"inputs": x[:100], "labels": TARGET[:100], "source": 0, "count": [2, 20]}
    return task | {"held_out": x[-rows:], "held_out_labels": TARGET[-rows:]}


def test_repeats_do_not_lessen_the_error_of_the_rows_that_they_share():
    ours = warmstart.finetune(task=easy_task(30) | {"repeats": 200}, descent={"steps": 0})
    accuracy = ours.curve[-1].theory.accuracy
    assert accuracy.value > 0.99
    # A true accuracy of 0.89 gets all of 30 rows right in 3% of such tests.
    assert accuracy.low < 0.89 and accuracy.high == pytest.approx(1)


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize("seeds", [{}, {"estimate.seed": [0, 1, 2]}])
def test_a_sweep_keeps_its_accuracy_bands_within_one(repeats, seeds):
    task = easy_task(300) | {"repeats": repeats, "count": 4}
    ours = warmstart.finetune(task=task, sweep={"task.noise": [0, 0.3, 0.6]} | seeds)
    assert 0.99 < ours.figures["accuracy"].plot().dataLim.ymax <= 1
    assert "test accuracy" in ours.latex["main"]


def test_wild_draws_at_the_threshold_do_not_widen_the_medians_interval():
    random = np.random.default_rng(0)
    x, teacher = random.normal(size=(500, 20)), random.normal(size=20) / np.sqrt(20)
    y = x @ teacher + 0.3 * random.normal(size=500)
    task = {"inputs": x[:300], "labels": y[:300], "held_out": x[300:], "held_out_labels": y[300:]}
    r = warmstart.finetune(task=task | {"source": 0, "count": 20, "repeats": 400})
    errors = []
    for _ in range(2000):
        rows = random.choice(300, 20, replace=False)
        errors.append(np.mean((x[300:] @ np.linalg.solve(x[rows], y[rows]) - y[300:]) ** 2))
    found = r["curve"][0].theory.test_error.median
    assert (
        np.median(errors) / 2 < found.low < np.median(errors) < found.high < 2 * np.median(errors)
    )

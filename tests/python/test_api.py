"""The package against JAX, NumPy and the command line."""

import json
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from by_hand import PLAIN, flat_loss, problem
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import eigsh

import warmstart

PROGRAM = Path(warmstart.__file__).with_name("warmstart")
CPU = {"backend": "cpu"}


def test_the_hessian_is_that_of_jax_on_the_same_samples():
    tables = problem()
    tables["model"]["free"] = "all"
    ours = warmstart.hessian(
        **tables,
        estimate=PLAIN | {"method": "direct", "precision": "double", "samples": 4096},
        **CPU,
    )
    x = warmstart.sample(data=tables["data"], loss=tables["loss"], sample={"count": 4096}).samples
    loss = flat_loss(tables, x)
    theta = jnp.concatenate([tables["model"][key].ravel() for key in ("basis", "means")])
    assert ours.loss.value == pytest.approx(float(loss(theta)), rel=1e-11)
    assert_allclose(ours.gradient, jax.grad(loss)(theta), atol=1e-11, equal_nan=False)
    assert_allclose(ours.hessian, jax.hessian(loss)(theta), atol=1e-10, equal_nan=False)
    assert ours.gradient.norm == pytest.approx(np.linalg.norm(ours.gradient))
    assert isinstance(ours.gradient.sum(), float)


def unaligned(array):
    raw = np.zeros(array.nbytes + 1, np.uint8)[1:].view(array.dtype).reshape(array.shape)
    raw[:] = array
    return raw


@pytest.mark.parametrize("dim", [6, 200])  # written out, and passed in memory
@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        unaligned,
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.astype(np.float16),
        lambda a: a.astype(np.longdouble),
        lambda a: a.astype(">i2"),
        lambda a: a.astype(bool),
        lambda a: jnp.asarray(a, jnp.bfloat16),
        lambda a: a[:, :, None],
        pd.DataFrame,
        list,
    ],
)
def test_any_layout_or_real_type_gives_the_same_bits(dim, convert):
    points = np.random.default_rng(1).integers(0, 2, size=(5, dim)).astype(float)

    def hessian(given):
        model = {"latent_dim": 1, "basis": "pca", "means": [[1], [-1]]}
        return warmstart.hessian(data={"points": given}, model=model, estimate={"samples": 999})

    assert_array_equal(hessian(convert(points)).hessian, hessian(points).hessian)


@pytest.mark.parametrize("constraint", ["none", "orthonormal"])
@pytest.mark.parametrize("method", ["reduced", "matrix-free"])
def test_the_operator_is_the_whole_hessian(method, constraint):
    tables = problem(dim=12)
    tables["model"] |= {
        "free": "all",
        "constraint": constraint,
        "basis": np.linalg.qr(tables["model"]["basis"])[0],
    }
    estimate = {"samples": 5000, "precision": "double", "closed_form": False}
    result = warmstart.hessian(**tables, estimate=estimate | {"method": method})
    whole = warmstart.hessian(
        **tables, estimate=estimate | {"method": method.replace("matrix-free", "direct")}
    )
    assert_allclose(result.operator @ np.eye(30), whole.hessian, atol=1e-11, equal_nan=False)


def test_scipy_finds_the_ends_of_a_hessian_too_large_to_save():
    result = warmstart.hessian(**problem(dim=5000), estimate={"samples": 1e4})
    assert "hessian" not in result.arrays
    ends = eigsh(result.operator, 2, which="BE", return_eigenvectors=False)
    assert sorted(ends) == pytest.approx([result.smallest.value, result.eigenvalues[-1].value])


def test_a_saved_run_loads_and_the_program_repeats_it(tmp_path):
    first = warmstart.hessian(**problem(dim=200), estimate={"samples": 1e4}, out=tmp_path / "a")
    subprocess.run([PROGRAM, "hessian", "a/config.toml", "--out", "b"], cwd=tmp_path, check=True)
    again = warmstart.load(tmp_path / "b")
    assert_array_equal(again.hessian, first.hessian)
    assert again.smallest == first.smallest
    assert again.figures == first.figures
    assert again.config["loss"] == {
        "kind": "score",
        "t": 0.4,
        "times": "uniform",
        "weighting": "score",
    }


def test_a_run_of_format_one_loads():
    folder = Path(__file__).parents[1] / "data" / "format-1"
    result = warmstart.load(folder)
    assert result.to_dict() == json.loads((folder / "result.json").read_text())
    assert "spectrum" in result.figures


def test_a_sweep_over_arrays_becomes_a_frame_and_repeats(tmp_path):
    tables = problem(dim=200)
    bases = [tables["model"]["basis"], 2 * tables["model"]["basis"]]
    sweep = {"loss.t": np.array([0.4, 0.9]), "model.basis": bases}
    frame = warmstart.hessian(
        **tables, estimate={"samples": 1e3}, sweep=sweep, out=tmp_path
    ).to_frame()
    assert list(frame["loss.t"]) == [0.4, 0.4, 0.9, 0.9]
    tables["model"]["basis"] = bases[1]
    alone = warmstart.hessian(**tables, estimate={"samples": 1e3})
    assert frame["smallest.low"][1] == alone.smallest.low
    again = warmstart.hessian(tmp_path / "config.toml").to_frame()
    assert list(again["smallest.low"]) == list(frame["smallest.low"])


def test_training_and_fine_tuning_return_their_arrays():
    tables = problem()
    tables["model"]["means"] = tables["data"]["means"]
    trained = warmstart.train(target=tables["data"], model=tables["model"], loss=tables["loss"])
    assert_allclose(trained.basis, tables["data"]["basis"], atol=1e-4, equal_nan=False)
    assert list(trained.history["step"]) == list(range(trained.fewshot.steps + 1))

    random = np.random.default_rng(2)
    x, source, target = random.normal(size=(20, 300)), *random.normal(size=(2, 300))
    tuned = warmstart.finetune(task={"inputs": x, "source": source, "target": target})
    wanted = source + np.linalg.pinv(x) @ x @ (target - source)
    assert_allclose(tuned.simulated.predictor, wanted, atol=1e-9, equal_nan=False)


def test_divergence_raises_and_keeps_the_last_state():
    with pytest.raises(RuntimeError, match="diverged") as caught:
        warmstart.train(pretrain={"step_size": 50})
    assert np.isfinite(caught.value.result.basis).all()


def test_bad_input_raises_the_command_lines_message():
    for table, key, value in [("loss", "t", -1), ("estimate", "sampels", 5), ("loss", "kind", "x")]:
        arguments = [PROGRAM, "hessian", "--quiet", "--set", f"{table}.{key}={value}"]
        said = subprocess.run(arguments, capture_output=True, text=True).stderr
        with pytest.raises(ValueError) as caught:
            warmstart.hessian(**{table: {key: value}})
        assert f"error: {caught.value}\n" == said


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"data": {"points": np.full((30, 30), np.nan)}}, "data.points: the array holds nan"),
        ({"data": {"points": np.zeros((0, 3))}}, "data.points is empty"),
        ({"data": {"points": np.ones((2, 2), complex)}}, "real numbers"),
        ({"data": {"points": [[1, None]]}}, "real numbers"),
        ({"data": {"points": np.ma.masked_equal(np.eye(2), 0)}}, "masked"),
        ({"modle": {}}, "did you mean model"),
        ({"samples": 5}, "samples is not an option"),
        ({"backend": "gpu"}, "auto, cpu or cuda"),
    ],
)
def test_bad_python_values_are_named(arguments, words):
    with pytest.raises(ValueError, match=words):
        warmstart.hessian(**arguments)


def test_another_thread_runs_meanwhile_and_ctrl_c_stops_a_sweep(tmp_path, capsys):
    def interrupt():
        for _ in range(50):  # each needs the GIL
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        warmstart.hessian(
            estimate={"samples": 1e14}, sweep={"loss.t": [1, 2]}, out=tmp_path, progress=True
        )
    assert "sweep" in capsys.readouterr().err
    assert (tmp_path / "checkpoint.bin").exists()


def test_warnings_reach_python():
    with pytest.warns(warmstart.RunWarning, match="interval"):
        assert warmstart.hessian(estimate={"samples": 13}).smallest.low is None


def test_a_refused_folder_names_the_arguments_that_help(tmp_path):
    warmstart.hessian(estimate={"samples": 1e3}, out=tmp_path)
    with pytest.raises(ValueError, match="(?s)already holds.*force=True"):
        warmstart.hessian(estimate={"samples": 1e3}, out=tmp_path)


def test_a_result_that_cannot_be_saved_comes_with_the_error(tmp_path):
    (tmp_path / "gradient.npy" / "in the way").mkdir(parents=True)
    with pytest.raises(RuntimeError, match="gradient.npy") as raised:
        warmstart.hessian(estimate={"samples": 1e3}, out=tmp_path, force=True)
    assert_array_equal(
        raised.value.result.hessian, warmstart.hessian(estimate={"samples": 1e3}).hessian
    )


@pytest.mark.filterwarnings("ignore::warmstart.RunWarning")
@pytest.mark.parametrize(("problem", "seed"), [(11, 0), (35, 35), (0, 0), (4, 0)])
def test_a_flat_valley_that_noise_makes_look_curved_is_no_minimum(problem, seed):
    """The first two go on falling for thousands of steps, and the others come to rest."""
    random = np.random.default_rng(problem)
    truth, start = (np.linalg.qr(random.normal(size=(8, 2)))[0] for _ in range(2))
    means = random.normal(size=(3, 2))

    def trained(basis, **fewshot):
        return warmstart.train(
            target={"basis": truth, "means": [[3, 0], [-2, 2], [-1, -3]]},
            model={"basis": basis, "means": means},
            loss={"t": [0.02, 2], "kind": "denoising"},
            estimate=PLAIN | {"samples": 4096, "method": "direct", "seed": seed},
            fewshot=fewshot,
            backend="cpu",
            threads=1,
        )

    first = trained(start, steps=2000)
    assert first.fewshot.converged or problem > 10
    if first.fewshot.converged:
        loss = first.fewshot.loss
        assert (
            loss.value - trained(first.basis, steps=3000, tolerance=0).fewshot.loss.value
            < loss.stderr
        )

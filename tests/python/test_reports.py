"""Every kind of report, read back with XML and CSV parsers."""

import csv
import re
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest

import warmstart

SVG = "{http://www.w3.org/2000/svg}"
FEW = {"samples": 2000}
RELU = {"network": {"kind": "relu", "width": 64}, "descent": {"steps": 20}}
RUNS = {
    "spectrum lower-end density": ("hessian", {"estimate": FEW}),
    "spectrum density": ("hessian", {"estimate": FEW | {"method": "matrix-free"}}),
    "spectrum": ("hessian", {"estimate": {"samples": 13}}),
    "smallest loss": ("hessian", {"estimate": FEW, "sweep": {"loss.t": [-1, 0.5, 2]}}),
    "smallest-map": ("hessian", warmstart.example("sweep") | {"estimate": FEW}),
    "error": ("hessian", {"sweep": {"estimate.samples": [100, 1000, 10000]}}),
    "smallest-score-map loss-denoising": ("landscape", {"estimate": FEW}),
    "pretrain-loss fewshot-gradient samples": (
        "train",
        {"estimate": FEW, "pretrain": {"steps": 20}, "sample": {"steps": 5}},
    ),
    "fewshot-loss": ("train", {"pretrain": {"steps": 3}, "sweep": {"fewshot.steps": [0, 5]}}),
    "lowest highest": ("hessian", {"estimate": FEW, "spectrum": {"count": 3}}),
    "fewshot-lowest fewshot-highest": (
        "train",
        {"estimate": FEW, "pretrain": {"steps": 3}, "fewshot": {"steps": 4}, "spectrum": {}},
    ),
    "samples": ("sample", {"sample": {"image": [2, 4], "count": 5}}),
    "risk descent": ("finetune", {}),
    "depth": ("finetune", {"network": {"kind": "deep-linear"}, "theory": {"depths": [1, 3]}}),
    "risk learning-curves": ("finetune", RELU | {"sweep": {"network.width": [16, 64]}}),
    "risk": (
        "finetune",
        {"network": {"kind": "deep-linear"}, "sweep": {"network.depth": [1, 2, "inf"]}},
    ),
}


@pytest.mark.parametrize("names", RUNS)
def test_each_kind_of_run_gets_sound_figures_and_tables(names, tmp_path):
    command, tables = RUNS[names]
    result = getattr(warmstart, command)(**tables, out=tmp_path)
    page = (tmp_path / "report.html").read_text()
    assert set(names.split()) <= set(result.figures)
    assert not re.search(r"\b(nan|null)\b|<script|<link|src=", page)
    for link in re.findall(r'<a href="([^"]+)"', page):
        assert (tmp_path / link).is_file()
    for name, figure in result.figures.items():
        assert figure.svg == (tmp_path / "report_files" / f"{name}.svg").read_text()
        assert figure.svg in page and figure.svg in result._repr_html_()
        assert ElementTree.fromstring(figure._repr_svg_()).tag == SVG + "svg"
        ax = figure.plot()
        ax.figure.canvas.draw()
        assert ax.has_data()
        assert not re.search(r"[a-z][._][a-z]", ax.get_xlabel() + " " + ax.get_ylabel()), name
        plt.close(ax.figure)
    for table in (tmp_path / "report_files").glob("*.csv"):
        assert len({len(row) for row in csv.reader(table.open())}) == 1


def test_a_curve_read_off_its_axes_gives_the_results():
    result = warmstart.hessian(estimate=FEW, sweep={"model.basis.scale": [0.8, 0.9, 1.0, 1.3]})
    root = ElementTree.fromstring(result.figures["smallest"].svg)
    labels = [text for text in root.iter(SVG + "text") if text.get("text-anchor") == "end"]
    heights = [float(text.get("y")) - 4 for text in labels]
    line = np.polyfit(heights, [float(text.text.replace("−", "-")) for text in labels], 1)
    curve = [path for path in root.iter(SVG + "path") if path.get("stroke") == "#0072B2"][-1]
    drawn = np.polyval(line, [float(y) for y in curve.get("d")[1:].split()[1::2]])
    wanted = result.to_frame()["smallest.value"]
    assert drawn == pytest.approx(wanted, abs=abs(line[0]))  # a pixel

    _, ax = plt.subplots()
    assert result.figures["smallest"].plot(ax) is ax
    assert ax.lines[0].get_xydata().T.tolist() == [[0.8, 0.9, 1.0, 1.3], list(wanted)]
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert set(band) == set(result.to_frame()[["smallest.low", "smallest.high"]].to_numpy().flat)


def test_a_users_text_stays_text(tmp_path):
    nasty = "<script>&_%"
    sweep = {"data.law": ["forward", nasty]}
    result = warmstart.hessian(estimate=FEW, sweep=sweep, out=tmp_path)
    assert "<script" not in (tmp_path / "report.html").read_text()
    texts = ElementTree.fromstring(result.figures["smallest"].svg).iter(SVG + "text")
    assert nasty in [text.text for text in texts]
    assert r"\textless{}script\textgreater{}\&\_\%" in result.latex["points"]


def finding(result):
    return repr(result).removeprefix("<warmstart.Result: ")


SMALL_TARGET = {
    "target": {"dim": 6, "means": [[3, 0], [-2, 2], [-1, -3]], "count": 5},
    "model": {"basis": {"noise": 0.3}},
    "estimate": FEW,
}


@pytest.mark.filterwarnings("ignore::warmstart.RunWarning")
def test_a_training_sweep_is_ranked_by_held_out_loss():
    result = warmstart.train(**SMALL_TARGET, sweep={"target.count": [2, 20, 500]})
    best = min(result.points, key=lambda point: point.fewshot.held_out.value)
    assert best != min(result.points, key=lambda point: point.fewshot.loss.value)
    assert "held-out loss" in finding(result)
    assert f"target.count = {best.settings['target.count']}." in finding(result)
    assert next(iter(result.figures)) == "fewshot-held-out"
    assert "Bands" not in result.figures["fewshot-steps"].caption

    over_times = warmstart.train(**SMALL_TARGET, sweep={"loss.t": [0.2, 2]})
    assert "subspace error" in finding(over_times)
    over_data = warmstart.train(**SMALL_TARGET, sweep={"target.dim": [4, 8]})
    assert "subspace error" in finding(over_data)


@pytest.mark.filterwarnings("ignore::warmstart.RunWarning")
def test_a_sweep_says_which_descents_were_cut_short():
    result = warmstart.train(**SMALL_TARGET, sweep={"fewshot.steps": [1, 5000]})
    assert any("at 1 of 2 points, a descent did not converge" in w for w in result.warnings)
    table = result.to_frame()
    assert list(table["fewshot.steps"]) == [1, 5000]
    assert list(table["fewshot.steps_taken"]) == [point.fewshot.steps for point in result.points]
    assert list(table["fewshot.converged"]) == [False, True]


@pytest.mark.filterwarnings("ignore::warmstart.RunWarning")
def test_a_fixed_number_of_steps_falls_short_only_by_diverging():
    fixed = {"fewshot": {"steps": 20, "tolerance": 0}}
    result = warmstart.train(**SMALL_TARGET, **fixed, sweep={"fewshot.step_size": [0.001, 50]})
    assert any("at 1 of 2 points, a descent did not converge" in w for w in result.warnings)
    assert "In 1 of 2 runs a last descent did not converge" in result.latex["main"]


@pytest.mark.filterwarnings("ignore::warmstart.RunWarning")
def test_summaries_cover_every_start():
    starts = {"starts": {"count": 5}, "fewshot": {"steps": 2}}
    result = warmstart.train(**SMALL_TARGET, **starts, sweep={"target.count": [2, 20]})
    means = [np.mean(point.starts[0].held_out["values"]) for point in result.points]
    assert f"mean few-shot held-out loss is {min(means):.2g}"[:-1] in finding(result)
    assert "95% intervals of the mean over 5 starts" in result.figures["fewshot-loss"].caption
    assert list(result.to_frame()["starts.good.fewshot.held_out.mean"]) == pytest.approx(means)
    medians = [np.median(point.starts[0].held_out["values"]) for point in result.points]
    assert list(result.to_frame()["starts.good.fewshot.held_out.median"]) == medians

    one = warmstart.train(**SMALL_TARGET, **starts)
    assert (
        f"5 starts, and ended at a median held-out loss of {one.starts[0].held_out.median:.4g}"
        in (finding(one))
    )
    assert "medians over 5 starts" in one.figures["fewshot-loss"].caption


@pytest.mark.filterwarnings("ignore::warmstart.RunWarning")
def test_a_band_on_a_loss_stays_above_zero():
    rough = SMALL_TARGET | {"model": {"basis": {"noise": 3}}, "fewshot": {"steps": 1}}
    seeds = {"target.seed": [0, 10, 20, 30]}
    cut = 0
    for point in warmstart.train(**rough, starts={"count": 2}, sweep=seeds).points:
        spread = point.starts[0].held_out
        reach = 12.706 * np.std(spread["values"], ddof=1) / np.sqrt(2)
        # Markov's inequality for the product of the two losses.
        least = np.sqrt(0.025 * np.prod(spread["values"]))
        assert spread.low == pytest.approx(max(least, spread.mean - 3 * reach), rel=1e-3)
        assert spread.high > spread.mean + reach
        cut += spread.mean < reach
    assert cut > 0
    assert re.search(r"\[\d", finding(warmstart.train(**rough, sweep={"target.seed": [0, 10]})))


@pytest.mark.filterwarnings("ignore::warmstart.RunWarning")
def test_unlike_risks_share_no_ranking_and_no_figure():
    kinds = {"network.kind": ["linear", "relu"], "task.count": [5, 10]}
    result = warmstart.finetune(network={"width": 32}, descent={"steps": 20}, sweep=kinds)
    assert "do not compare" in finding(result)
    assert "squared error" in result.figures["risk"].caption
    assert "clipped" in result.figures["risk-relu"].caption


@pytest.mark.filterwarnings("ignore::warmstart.RunWarning")
def test_a_limit_is_set_against_a_limit_and_rounding_is_zero():
    inputs = {"distribution": "gaussian", "dim": 30}
    task = {"inputs": inputs, "source": "random", "target": {"noise": 0.3}, "count": [10, 40]}
    result = warmstart.finetune(task=task, network={"kind": "deep-linear"})
    assert result.theory.risk == result.scratch.risk == 0 < result.simulated.risk
    assert "a risk of 0 at its limit, against 0 from scratch" in finding(result)


def test_a_swept_matrix_gets_a_short_label_and_odd_text_stays_well_formed(tmp_path):
    means = np.random.default_rng(0).normal(size=(2, 5, 5))
    result = warmstart.hessian(estimate=FEW, sweep={"data.means": list(means)})
    assert ">matrix 2<" in result.figures["smallest"].svg
    assert f"{means[0, 0, 0]:.4f}"[:-1] not in result.latex["points"]

    names = [str(tmp_path / f"{i}\ufffe.npy") for i in range(2)]
    for name, rows in zip(names, means, strict=True):
        np.save(name, rows)
    svg = warmstart.hessian(estimate=FEW, sweep={"data.means": names}).figures["smallest"].svg
    assert ElementTree.fromstring(svg).tag == f"{SVG}svg"


@pytest.mark.parametrize("key", [{"sampler": "sobol"}, {"control": True}])
def test_sample_says_which_keys_it_cannot_use(key):
    data = {"dim": 4, "means": [[1], [-1]]}
    with pytest.warns(warmstart.RunWarning, match=f"estimate.{next(iter(key))} has no effect"):
        found = warmstart.sample(data=data, estimate=key)
    assert np.array_equal(found.samples, warmstart.sample(data=data).samples)

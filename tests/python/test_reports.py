"""Every kind of report, read back with XML and CSV parsers."""

import csv
import re
from xml.etree import ElementTree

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


def test_a_users_text_stays_text(tmp_path):
    nasty = "<script>&_%"
    sweep = {"data.law": ["forward", nasty]}
    result = warmstart.hessian(estimate=FEW, sweep=sweep, out=tmp_path)
    assert "<script" not in (tmp_path / "report.html").read_text()
    texts = ElementTree.fromstring(result.figures["smallest"].svg).iter(SVG + "text")
    assert nasty in [text.text for text in texts]
    assert r"\textless{}script\textgreater{}\&\_\%" in result.latex["points"]

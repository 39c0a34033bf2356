"""The manual runs as it is printed, its links lead somewhere, and it leaves no name out."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import warmstart

ROOT = Path(__file__).parents[2]
PACKAGE = Path(warmstart.__file__).parent


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md"])
def test_the_page_runs(page, tmp_path):
    (tmp_path / "build").symlink_to(PACKAGE)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    paths = {"PATH": f"{PACKAGE}:{os.environ['PATH']}", "PYTHONPATH": str(PACKAGE.parent)}
    commands = []
    for kind, body in re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.S):
        if kind == "python":
            body = body.replace('starts={"count": 8', 'starts={"count": 2')
            commands.append([sys.executable, "-c", body.replace("0.25, 0.5, 1, 1.5, 2]", "1]")])
        elif kind == "toml":
            (tmp_path / body.split("\n")[0].removeprefix("# ")).write_text(body)
        else:
            lines = re.findall(r"^(?:\$ )?((?:build/)?warmstart .*)", body, re.M)
            commands += [["sh", "-c", line] for line in lines if "cuda" not in line]
    assert len(commands) >= 3
    for command in commands:
        subprocess.run(command, cwd=tmp_path, env=os.environ | paths, check=True)
    assert list(tmp_path.glob("runs/*/report.html"))


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / file if file else page).read_text(errors="replace")
            headings = re.findall(r"^#+ (.*)", text, re.M)
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert not anchor or anchor in anchors, (page, file, anchor)


def words_of_the_manual():
    """Whatever stands in code, split at dots and other marks."""
    text = "\n".join(page.read_text() for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")])
    code = re.findall(r"```.*?```|`[^`]+`", text, re.S)
    return set(re.findall(r"\w+", " ".join(code)))


def keys_of(command, tables, path=()):
    """The keys of a table and of those inside it, from the message about an unknown one."""
    try:
        getattr(warmstart, command)(**replaced(tables, path, {"q" * 30: {"q": 0}}))
    except ValueError as error:
        where = ".".join([*path, "q" * 30])
        listed = re.search(rf"unknown \w+ {where}; use one of (.*)", str(error))
        keys = listed[1].split(", ") if listed else []
        return set(keys).union(*(keys_of(command, tables, (*path, key)) for key in keys))
    return set()


def replaced(tables, path, entries):
    inner = tables if isinstance(tables, dict) else {}
    if not path:
        return inner | entries
    return inner | {path[0]: replaced(inner.get(path[0]), path[1:], entries)}


def names_in(value):
    if isinstance(value, list):
        return set().union(*map(names_in, value))
    if not isinstance(value, dict):
        return set()
    return set(value).union(*map(names_in, value.values()))


def small_runs(folder):
    """Between them they have every table and every part of a result."""
    random = np.random.default_rng(0)
    np.save(folder / "x.npy", random.normal(size=(80, 3)))
    np.save(folder / "y.npy", np.arange(80) % 4)
    file = {"file": folder / "x.npy", "labels": folder / "y.npy"}
    points = {"points": file | {"classes": [0]}, "held_out": folder / "x.npy"}
    two = file | {"classes": [0, 1]}
    few = {"estimate": {"samples": 500}}
    line = {"data": {"dim": 3, "means": [[1, 0], [-1, 0]]}, "model": {"free": "all"}} | few
    model = {"basis": "random", "latent_dim": 1, "means": {"modes": 2}}
    task = {"inputs": {"distribution": "gaussian", "dim": 4}, "count": 3, "repeats": 2}
    task |= {"source": {"fit": np.eye(4), "labels": np.ones(4)}, "target": {"noise": 0.3}}
    deep = {"kind": "deep-linear", "init": "gaussian"}
    axis = {"from": 0, "to": 1, "count": 2}
    steps = {"pretrain": {"steps": 12}}
    union = line["data"] | {"subspaces": {"count": 2}, "factors": {"rank": 1}, "count": 5}
    features = {"family": "features", "width": 8}
    return [
        ("hessian", line | {"estimate": {"terms": True}, "stop": {"relative": 9}}),
        ("hessian", line | {"estimate": {"samples": 64, "method": "matrix-free"}}),
        ("hessian", line | {"sweep": {"loss.t": [1, -1]}}),
        ("hessian", line | {"spectrum": {}, "estimate": {"samples": 500, "control": True}}),
        ("landscape", warmstart.example("landscape") | few | {"scan": {"x": axis, "y": axis}}),
        (
            "train",
            {"target": line["data"], "starts": {"count": 2}, "spectrum": {}}
            | {"fewshot": {"steps": 3, "target_error": 1, "keep_every": 1}}
            | few,
        ),
        ("finetune", {"task": {"inputs": two, "held_out": two}, "pretrain": {"inputs": two}}),
        ("sample", {}),
        ("sample", {"data": union, "sample": {"start": "data", "paths": 2, "steps": 2}}),
        ("hessian", {"data": union, "model": {"factors": {"noise": 0.1}}} | few),
        ("hessian", {"data": {"dim": 2, "means": [[0]]}, "model": features} | few),
        ("train", {"target": union, "model": features, "starts": {"count": 2}} | few),
        (
            "train",
            {"source": points, "target": points, "model": model, "fewshot": {"steps": 20}}
            | {"starts": {"count": 1}, "sample": {"steps": 2}}
            | steps
            | few,
        ),
        ("finetune", {"task": task}),
        ("finetune", {"task": task, "network": deep, "theory": {"depths": [2]}} | steps),
        ("finetune", {"task": task, "network": deep | {"frozen": 1}} | steps),
        ("finetune", {"task": task, "network": {"kind": "relu", "width": 16}} | steps),
        ("finetune", {"pairs": file | {"count": 2, "ranks": 2, "repeats": 2}}),
    ]


@pytest.mark.filterwarnings("ignore::warmstart.RunWarning")
def test_every_key_and_every_name_in_a_result_is_in_the_manual(tmp_path):
    keys, names = set(), set()
    for command, tables in small_runs(tmp_path):
        result = getattr(warmstart, command)(**tables)
        names |= names_in(result.to_dict())
        names |= {name for array in result.arrays.values() for name in array.dtype.names or ()}
        if "sweep" not in tables:
            keys |= keys_of(command, tables)
    assert {"skip_lines", "underfit_steps", "search", "spread", "init_scale", "probes"} <= keys
    assert {"stderr", "worst", "held_out_curve", "bad_input", "gradient_stderr"} <= names
    # Swept keys, depths and ranks make names of their own.
    plain = {name for name in keys | names if re.fullmatch(r"[a-z_]+", name)}
    assert not " ".join(sorted(plain - words_of_the_manual()))

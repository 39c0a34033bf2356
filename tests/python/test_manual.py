"""The commands and Python examples of the README and the guide run as they are printed."""

import os
import re
import subprocess
import sys
from pathlib import Path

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
            commands.append([sys.executable, "-c", body])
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
            text = (page.parent / file if file else page).read_text()
            headings = re.findall(r"^#+ (.*)", text, re.M)
            anchors = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert not anchor or anchor in anchors, (page, file, anchor)

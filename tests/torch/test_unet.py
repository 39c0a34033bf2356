"""Miniatures of the two U-Net protocols, and their parts against answers by hand."""

import json
import runpy
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel
from PIL import Image

EXAMPLES = Path(__file__).parents[2] / "examples" / "unet"
sys.path.insert(0, str(EXAMPLES))
import diffusion  # noqa: E402
import images  # noqa: E402
import training  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::warmstart.RunWarning")

SMALL = "--held-out 32 --draws 4 --tune-steps 20 --samples 4 --sample-steps 4 --layers conv_out"


def run(script, line):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [script, *line.split()])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the images, a tiny pipeline, and the underfit protocol's run."""
    folder = tmp_path_factory.mktemp("unet")
    run("fashion_mnist.py", f"{folder}/images --source 200 --target 50")
    unet = UNet2DModel(
        sample_size=8,
        in_channels=1,
        out_channels=1,
        block_out_channels=(8, 8),
        down_block_types=("DownBlock2D",) * 2,
        up_block_types=("UpBlock2D",) * 2,
        layers_per_block=1,
        norm_num_groups=2,
        dropout=0.1,
    )
    DDPMPipeline(unet, DDPMScheduler()).save_pretrained(folder / "tiny")
    run(
        "underfit.py",
        f"--images {folder}/images --out {folder}/under --model {folder}/tiny {SMALL} "
        "--steps 200 --brief-steps 5",
    )
    return folder


def results_in(out):
    return json.loads((out / "results.json").read_text())


def test_the_underfit_start_stays_worse_and_only_the_outer_blocks_move(folder):
    results = results_in(folder / "under")
    assert results["gap"]["value"] > 4 * results["gap"]["stderr"] > 0
    for start in ("good", "bad"):
        ends = results[start]["spectrum"]
        assert ends["parameters"] == 73 and (folder / "under" / ends["report"]).exists()
        # The loss is a square in the last layer, and its bias alone has a curvature of 2.
        assert 0 < ends["smallest"]["value"] < 2 < ends["largest"]["value"]
        assert ends["largest"]["low"] < ends["largest"]["value"] < ends["largest"]["high"]
    before, after = (
        UNet2DModel.from_pretrained(folder / "under" / name).state_dict()
        for name in ("good", "good-tuned")
    )
    moved = [name for name in before if not before[name].equal(after[name])]
    outer = ("conv_in", "down_blocks.0", "up_blocks.1", "conv_norm_out", "conv_out")
    assert moved == [name for name in before if name.startswith(outer)]
    assert Image.open(folder / "under" / "samples.png").size == (160, 60)


def test_the_overfit_protocol_resumes_to_the_same_result(folder, monkeypatch, capsys):
    line = f"--images {folder}/images --model {folder}/under/good {SMALL} --steps 30 --batches 0"
    run("overfit.py", f"{line} --out {folder}/whole")
    real, calls = diffusion.batch_loss, []

    def interrupted(*given):
        calls.append(0)
        if len(calls) == 12:
            raise KeyboardInterrupt
        return real(*given)

    monkeypatch.setattr(diffusion, "batch_loss", interrupted)
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "WORK_PER_SAVE", 0)
    with pytest.raises(SystemExit, match="130"):
        run("overfit.py", f"{line} --out {folder}/cut")
    run("overfit.py", f"{line} --out {folder}/cut")
    assert len(calls) == 30 + 2 * 20 + 1
    assert results_in(folder / "cut") == results_in(folder / "whole")
    with pytest.raises(SystemExit, match="2"):
        run("overfit.py", f"{line} --out {folder}/cut --seed 1")
    assert "was run with other seed" in capsys.readouterr().err


@pytest.mark.parametrize("steps", [61, 400, 600, 1000])
def test_any_number_of_sampling_steps_gives_the_datas_deviation(steps):
    scheduler = DDPMScheduler()

    def exact(x, t):
        """The expected noise, for data of deviation 0.2."""
        signal = scheduler.alphas_cumprod[t]
        return SimpleNamespace(sample=x * (1 - signal).sqrt() / (0.04 * signal + 1 - signal))

    exact.config, exact.device = SimpleNamespace(in_channels=1, sample_size=64), "cpu"
    found = diffusion.generate(exact, scheduler, 4, steps, 0).std().item()
    assert abs(found - 0.2) < 0.005 + 1.2 / steps  # DDIM's own error is of first order


def test_the_memorised_share_counts_near_copies():
    known = torch.eye(4).view(4, 1, 2, 2)
    samples = torch.stack([known[0], 0.9 * known[1], known.mean(0), (known[2] + known[3]) / 2])
    share = diffusion.memorized(samples, known.repeat(2, 1, 1, 1))
    assert share == pytest.approx({"value": 0.5, "low": 0.0676, "high": 0.9324}, abs=1e-4)


def test_images_as_people_save_them(tmp_path):
    grey = Image.fromarray(np.arange(16, dtype=np.uint8).reshape(4, 4) * 17)
    turned = Image.Exif()
    turned[0x0112] = 6  # as a camera held upright marks it
    grey.save(tmp_path / "a.png")
    grey.convert("RGBA").save(tmp_path / "b.PNG")
    grey.convert("P").save(tmp_path / "c é.bmp")
    grey.rotate(90).save(tmp_path / "d.png", exif=turned)
    for junk in ("._a.png", "Thumbs.db", "labels.csv"):
        (tmp_path / junk).write_text("not an image")
    shutil.copytree(tmp_path, tmp_path / ".ipynb_checkpoints")
    wanted = torch.linspace(-1, 1, 16).view(4, 4).expand(4, 3, 4, 4)
    torch.testing.assert_close(images.read_images(tmp_path, 3, 4), wanted)
    Image.fromarray(np.full((4, 4), 999, np.uint16)).save(tmp_path / "e.png")
    with pytest.raises(ValueError, match="e.png cannot be used: its pixels have more than 8 bits"):
        images.read_images(tmp_path, 3, 4)

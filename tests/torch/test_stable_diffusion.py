"""The Stable Diffusion experiment on tiny pipelines, against the libraries and answers by hand."""

import gc
import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tiny_pipelines
import torch
from diffusers import DiffusionPipeline
from PIL import Image
from safetensors.torch import load_file
from scipy import stats
from transformers import AutoModel, AutoProcessor

import warmstart
from warmstart._torch_graphs import Graph

EXAMPLES = Path(__file__).parents[2] / "examples" / "unet"
SCRIPT = str(EXAMPLES / "stable_diffusion.py")
sys.path.insert(0, str(EXAMPLES))
import curvature  # noqa: E402
import dreambooth  # noqa: E402
import pipelines  # noqa: E402
import recompute  # noqa: E402
import runs  # noqa: E402
import stable_diffusion  # noqa: E402
import subjects  # noqa: E402
import training  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::warmstart.RunWarning")

SMALL = (
    "--device cpu --overfit-steps 3 --tune-steps 3 --accumulation 2 --tune-accumulation 2 "
    "--rate 0.01 --blocks 1 --sample-steps 2 --images-per-prompt 2 --t5-tokens 24"
)
NETWORK = {"sd1": "unet", "sd3": "transformer"}
TUNED = {
    "sd1": ("down_blocks.0.", "up_blocks.1."),
    "sd3": ("transformer_blocks.0.", "transformer_blocks.2."),
}
PROMPTS = {
    "bear_plushie": ["a sks stuffed animal in a box", "a tall sks stuffed animal"],
    "dog": ["a sks dog in a box", "a sleepy sks dog"],
    "vase": ["a sks vase in a box", "a tall sks vase"],
}
both_kinds = pytest.mark.parametrize("kind", NETWORK)


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    tiny_pipelines.save_all(folder)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # so that the other processes sum in the same order
    gc.freeze()  # or collecting garbage would take most of a run's time
    yield folder
    gc.unfreeze()
    torch.set_num_threads(threads)


def arguments(tiny, kind, out, more):
    inputs = " ".join(f"--{name} {tiny / name}" for name in ("subjects", "clip", "pickscore"))
    return f"{SMALL} {inputs} --model {tiny / kind} --out {out} {more}".split()


def run(tiny, kind, out, more="--no-curvature"):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", [SCRIPT, *arguments(tiny, kind, out, more)])
        runpy.run_path(SCRIPT, run_name="__main__")
    return json.loads((out / "results.json").read_text())


def experiment(tiny, kind, out, more=""):
    given = stable_diffusion.options().parse_args(arguments(tiny, kind, out, more))
    stable_diffusion.complete(given, torch.device("cpu"))
    return dreambooth.Experiment(given, torch.device("cpu"))


@pytest.fixture(scope="module")
def whole(tiny):
    """An unbroken run of each kind, which tests copy if they add to it."""
    for kind in NETWORK:
        run(tiny, kind, tiny / f"{kind}-whole")
    return {kind: tiny / f"{kind}-whole" for kind in NETWORK}


def contents(out):
    files = [file for file in out.rglob("*") if file.is_file() and file.name != ".lock"]
    return {str(file.relative_to(out)): file.read_bytes() for file in files}


@both_kinds
def test_overfitting_moves_every_block_and_tuning_only_the_chosen(tiny, whole, kind, tmp_path):
    job = experiment(tiny, kind, tmp_path)
    shutil.copytree(whole[kind] / "starts", tmp_path / "starts")
    job.tune(job.subjects[1], "Bad3")
    name = "diffusion_pytorch_model.safetensors"
    great = load_file(tiny / kind / NETWORK[kind] / name)
    bad = load_file(tmp_path / "starts" / "Bad3" / name)
    tuned = dict(job.model.net.named_parameters())
    assert all(weight.isfinite().all() for weight in tuned.values())
    assert all("add_q_proj" in name for name in tuned if bad[name].equal(great[name]))
    moved = {name for name in tuned if not tuned[name].equal(bad[name])}
    chosen = {name for name in tuned if name.startswith(TUNED[kind])}
    # The transformer's last block has no output for the text, so its text queries get no gradient.
    assert chosen - {name for name in chosen if "add_q_proj" in name} <= moved <= chosen
    kept = load_file(whole[kind] / "subjects" / "dog" / "Bad3" / "blocks.safetensors")
    assert kept.keys() == chosen and all(kept[name].equal(tuned[name]) for name in kept)
    assert not list(whole[kind].rglob("*.pt"))


@both_kinds
@pytest.mark.parametrize("start", ["Great", "Bad3"])
def test_the_stock_pipeline_with_the_kept_blocks_draws_the_same_images(tiny, whole, kind, start):
    pipe = DiffusionPipeline.from_pretrained(tiny / kind)
    net, folder = getattr(pipe, NETWORK[kind]), whole[kind] / "subjects" / "dog" / start
    if start != "Great":
        net.load_state_dict(type(net).from_pretrained(whole[kind] / "starts" / start).state_dict())
    net.load_state_dict(load_file(folder / "blocks.safetensors"), strict=False)
    seed = runs.stream(0, dreambooth.DRAWING, runs.digest("dog"), 1, 1)
    generator = torch.Generator().manual_seed(seed)
    options = {"max_sequence_length": 24} if kind == "sd3" else {}
    wanted = pipe(
        "a sleepy sks dog", num_inference_steps=2, generator=generator, output_type="np", **options
    )
    found = np.asarray(Image.open(folder / "images" / "001-01.png"))
    assert found.std() > 5 and np.abs(found - 255 * wanted.images[0]).max() < 0.51


@pytest.mark.parametrize("kind, target", [("sd1", "image"), ("sd3", "image"), ("sd3", "velocity")])
def test_the_losses_follow_the_schedules(tiny, kind, target, tmp_path):
    model = experiment(
        tiny, kind, tmp_path, f"--batch 2000 --flow-target {target} --t5-tokens 8"
    ).model
    model.draw("a tall sks vase", [0])  # which sets the times of the pipeline's own scheduler
    seen = {}

    def net(hidden_states, timestep, **text):
        seen.update(x=hidden_states.double(), t=timestep, text=text)
        return SimpleNamespace(sample=hidden_states.cos())

    net.device = torch.device("cpu")
    stock, image = DiffusionPipeline.from_pretrained(tiny / kind), torch.ones(1, 3, 8, 8).tril()
    latent = stock.vae.encode(image).latent_dist
    encoded = model.encode(image)
    torch.testing.assert_close(encoded, torch.cat([latent.mean, latent.logvar], 1))
    encoded[:, 4:] = -30  # so that the latent is its mean
    loss = model.loss(encoded, "a photo of sks dog")(net, torch.Generator().manual_seed(0))

    x, t, mean = seen["x"], seen["t"].view(-1, 1, 1, 1), latent.mean.detach().double()
    if kind == "sd1":
        betas = torch.linspace(0.00085**0.5, 0.012**0.5, 1000, dtype=torch.float64) ** 2
        signal = (1 - betas).cumprod(0)[t]
        noise = (x - signal.sqrt() * 0.18215 * mean) / (1 - signal).sqrt()
        error, uniform = x.cos() - noise, (t + 0.5) / 1000
        text = stock.encode_prompt("a photo of sks dog", "cpu", 1, False)[:1]
    else:
        sigma, clean = t.double() / 1000, (mean - 0.3) * 1.5
        noise = (x - (1 - sigma) * clean) / sigma
        error = x - sigma * x.cos() - clean if target == "image" else x.cos() - (noise - clean)
        uniform = torch.special.ndtr((sigma / (3 - 2 * sigma)).logit())  # undoes the shift of 3
        text = stock.encode_prompt("a photo of sks dog", None, None, max_sequence_length=8)[::2]
    assert loss.item() == pytest.approx(error.square().mean().item(), rel=1e-4)
    assert stats.kstest(noise.flatten(), "norm").pvalue > 1e-3
    assert stats.kstest(uniform.flatten(), "uniform").pvalue > 1e-3
    for found, wanted in zip(seen["text"].values(), text, strict=True):
        torch.testing.assert_close(found[-1:], wanted)


def test_accumulated_steps_are_adamw_on_the_joined_batch():
    rows, (net, twin) = torch.randn(4, 3) * 5, (torch.nn.Linear(3, 1) for _ in range(2))
    twin.load_state_dict(net.state_dict())
    parts = iter(rows.split(2) * 5)
    phase = training.Phase(lambda net, _: net(next(parts)).square().mean(), 5, 0.1, 0, warmup=1)
    phase.accumulation, phase.weight_decay = 2, 0.3
    training.train(net, phase, None, "test")
    optimizer = torch.optim.AdamW(twin.parameters(), 0.1, weight_decay=0.3)
    for _ in range(5):
        optimizer.zero_grad()
        twin(rows).square().mean().backward()
        torch.nn.utils.clip_grad_norm_(twin.parameters(), 1.0)
        optimizer.step()
    torch.testing.assert_close(net.state_dict(), twin.state_dict())


def direct_scores(model, out, start, prompts):
    """Each subject's mean cosine, and the model's scale."""
    clip, process = AutoModel.from_pretrained(model), AutoProcessor.from_pretrained(model)
    means = []
    for name, texts in prompts.items():
        cosines = []
        for file in (out / "subjects" / name / start / "images").iterdir():
            words = process(text=texts[int(file.name[:3])], return_tensors="pt")
            pixels = process(images=Image.open(file), return_tensors="pt")
            a = clip.text_projection(clip.text_model(**words).pooler_output)
            b = clip.visual_projection(clip.vision_model(**pixels).pooler_output)
            cosines.append(torch.cosine_similarity(a, b).item())
        assert len(cosines) == 4
        means.append(np.mean(cosines))
    return np.array(means), clip.logit_scale.exp().item()


@both_kinds
def test_the_table_has_the_direct_scores_with_paired_intervals(tiny, whole, kind):
    results = json.loads((whole[kind] / "results.json").read_text())
    for score, model in {"CLIP-T": "clip", "PickScore": "pickscore"}.items():
        (great, scale), (bad, _) = (
            direct_scores(tiny / model, whole[kind], start, PROMPTS) for start in ("Great", "Bad3")
        )
        scale = scale if score == "PickScore" else 1
        cells = results[score]["means"] | results[score]["differences"]
        for name, values in {"Great": great, "Bad3": bad, "Bad3 - Great": bad - great}.items():
            reach = 4.302653 * values.std(ddof=1) / 3**0.5  # Student's, at two degrees of freedom
            wanted = scale * (values.mean() + np.array([0, -reach, reach]))
            assert reach > 1e-4
            assert list(cells[name].values()) == pytest.approx(wanted, abs=2e-6 * scale)
    assert "{value:.3f} [{low:.3f}, {high:.3f}]".format(**cells["Bad3 - Great"]) in (
        (whole[kind] / "table.txt").read_text()
    )
    sheet = Image.open(whole[kind] / "samples.png")
    last = Image.open(whole[kind] / "subjects" / "vase" / "Bad3" / "images" / "001-00.png")
    corner = np.asarray(sheet)[-129:-1, -129:-1]
    assert np.array_equal(corner, last.resize((128, 128)))


def test_other_scores_need_no_training(tiny, whole, tmp_path, monkeypatch):
    out = shutil.copytree(whole["sd1"], tmp_path / "out")
    monkeypatch.delattr(dreambooth.Experiment, "tune")
    results = run(tiny, "sd1", out, f"--no-curvature --clip {tiny}/pickscore --score-without-token")
    plain = {name: [text.replace("sks ", "") for text in texts] for name, texts in PROMPTS.items()}
    wanted, _ = direct_scores(tiny / "pickscore", out, "Great", plain)
    assert list(results["CLIP-T"]["subjects"]["Great"].values()) == pytest.approx(wanted, abs=2e-6)


@both_kinds
def test_a_run_stopped_in_each_stage_equals_an_unbroken_one(
    tiny, whole, kind, tmp_path, monkeypatch
):
    monkeypatch.setattr(training, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(training, "WORK_PER_SAVE", 0)
    real_seed, real_save = training.stream, dreambooth.save_images
    steps, saves = [], []

    def seed(phase, step):
        if (tmp_path / "settings.json").exists() and "trial" not in titles[-1]:
            steps.append((titles[-1], step))
            if steps[-1] in [("Bad3", 2), ("dog from Bad3", 1)] and steps.count(steps[-1]) == 1:
                raise KeyboardInterrupt
        return real_seed(phase, step)

    def save(images, files):
        saves.append(files)
        if len(saves) == 10:
            real_save(images[:1], files[:1])
            raise KeyboardInterrupt
        real_save(images, files)

    titles = []
    monkeypatch.setattr(dreambooth, "train", lambda *a: titles.append(a[-1]) or training.train(*a))
    monkeypatch.setattr(training, "stream", seed)
    monkeypatch.setattr(dreambooth, "save_images", save)
    for _ in range(3):
        with pytest.raises(SystemExit, match="130"):
            run(tiny, kind, tmp_path)
    run(tiny, kind, tmp_path)
    assert (len(steps), len(saves)) == (7 * 3 + 2, 6 * 2 + 1)
    assert contents(tmp_path) == contents(whole[kind])


TWO_PROCESSES = """
import sys
import accelerate, runs, stable_diffusion, torch

def main():
    sys.stderr = open(f"{torch.distributed.get_rank()}.log", "w", buffering=1)
    runs.run(stable_diffusion.options(), stable_diffusion.protocol)

accelerate.debug_launcher(main, num_processes=2)
"""


def test_two_processes_share_the_subjects_and_agree_with_one(tiny, whole, tmp_path):
    """They are forked, so they end without the interpreter's shutdown, in which gloo can abort."""
    line = arguments(tiny, "sd3", tmp_path / "out", "--no-curvature")
    paths = os.pathsep.join([str(Path(warmstart.__file__).parents[1]), str(EXAMPLES)])
    subprocess.run(
        [sys.executable, "-c", TWO_PROCESSES, *line],
        env=os.environ | {"PYTHONPATH": paths, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        cwd=tmp_path,
        check=True,
        timeout=900,
    )
    logs = [(tmp_path / f"{rank}.log").read_text() for rank in (0, 1)]
    assert [("bear_plushie from" in log, "vase from" in log) for log in logs] == [(1, 0), (0, 1)]
    assert contents(tmp_path / "out") == contents(whole["sd3"])


@both_kinds
def test_steps_of_the_papers_size_survive_mixed_precision(tiny, kind, tmp_path):
    more = "--precision bfloat16 --rate 5e-6 --tune-steps 1 --gradient-checkpointing"
    job = experiment(tiny, kind, tmp_path, more)
    name = {"sd1": "down_blocks.0.resnets.0.conv1", "sd3": "transformer_blocks.0.ff.net.2"}[kind]
    layer, kinds = job.model.net.get_submodule(name), set()
    before = layer.weight.detach().clone()
    layer.register_forward_hook(lambda _, __, output: kinds.add(output.dtype))
    job.score(job.subjects[0], "Great")
    assert kinds == {torch.bfloat16}
    # Adam's first step moves each weight by the rate.
    assert (layer.weight - before).abs().median().item() == pytest.approx(5e-6, rel=0.01)


def test_the_prior_is_that_of_each_start(tiny, whole, tmp_path):
    more = "--class-images 2 --prior-weight 0.5"
    results = run(tiny, "sd1", tmp_path, f"{more} --no-curvature")
    assert results != json.loads((whole["sd1"] / "results.json").read_text())
    job = experiment(tiny, "sd1", tmp_path, more)
    pipe = DiffusionPipeline.from_pretrained(tiny / "sd1")
    pipe.unet = type(pipe.unet).from_pretrained(tmp_path / "starts" / "Bad3")
    generator = torch.manual_seed(runs.stream(0, dreambooth.CLASS_IMAGES, runs.digest("dog"), 1))
    wanted = pipe("a photo of dog", num_inference_steps=2, generator=generator, output_type="np")
    found = np.asarray(Image.open(job.class_files("Bad3", "dog")[1]))
    assert np.abs(found - 255 * wanted.images[0]).max() < 0.51

    dog = job.subjects[1]
    loss = job.few_shot_loss(dog, job.class_latents(dog, "Bad3"))
    # In the last bias, the second derivative of each term is 2 over the four channels.
    operator = warmstart.from_torch(job.model.net, loss, "conv_out.bias").operator(samples=1)
    assert operator @ np.ones(4) == pytest.approx([1.5 * 2 / 4] * 4)


@both_kinds
def test_recomputed_blocks_give_the_plain_hessian_and_keep_less(tiny, kind, tmp_path, monkeypatch):
    monkeypatch.setattr(recompute, "MOST_ATTENTION_WEIGHTS", 1)
    job = experiment(tiny, kind, tmp_path)
    model, loss = job.model, job.few_shot_loss(job.subjects[0], None)
    weights = list(training.weights_of(model.net, job.given.tuned).values())
    direction = [torch.randn(w.shape, generator=torch.manual_seed(1)) for w in weights]

    def product():
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            value = loss(model.net, torch.Generator().manual_seed(0))
            slopes = torch.autograd.grad(value, weights, create_graph=True)
            graph = Graph(1, 0.0, weights, slopes)
            size = graph.bytes_beside(list(model.net.parameters()))
            found = torch.autograd.grad(slopes, weights, direction, materialize_grads=True)
        return torch.cat([part.flatten() for part in found]), size

    plain, plain_size = product()
    with recompute.recomputing(model.net, model.smallest_blocks):
        found, size = product()
    assert (found - plain).norm() < 1e-5 * plain.norm()
    assert size < plain_size / 2


@pytest.mark.parametrize("smallest", [-0.5, 0.0, 1.0])
def test_both_ends_cover_those_of_a_known_hessian(smallest):
    net, spectrum = torch.nn.Linear(12, 1), torch.linspace(smallest, 4, 12)

    def loss(net, generator):
        noise = 0.1 * torch.randn(12, generator=generator)
        return ((spectrum + noise) * net.weight**2).sum() / 2

    model = SimpleNamespace(net=net, smallest_blocks=())
    given = SimpleNamespace(layers=["weight"], relative=0.1, samples=256, seed=0)
    top = curvature.end(model, loss, given)
    bottom = curvature.end(model, loss, given, top["value"])
    for found, wanted in (top, 4), (bottom, smallest):
        assert found["low"] <= found["value"] <= found["high"] and not found["warnings"]
        assert found["low"] <= wanted <= found["high"] < found["low"] + 0.2 * (abs(wanted) + 0.45)


def test_the_command_measures_each_start(tiny, whole, tmp_path, monkeypatch):
    out, real, biases = shutil.copytree(whole["sd3"], tmp_path / "out"), curvature.end, []

    def end(model, *rest):
        biases.append(model.net.proj_out.bias.detach().clone())
        return real(model, *rest)

    monkeypatch.setattr(curvature, "end", end)
    more = "--layers proj_out.bias --curvature-of vase --relative 0.3"
    found = run(tiny, "sd3", out, more)["curvature"]["vase"]
    # In the 16 last biases the Hessian is 2/16 E[sigma^2] times the identity.
    share = stats.logistic.cdf(stats.norm.ppf(np.arange(0.5, 10000) / 10000))
    wanted = np.mean((3 * share / (1 + 2 * share)) ** 2) / 8
    for ends in found["Great"], found["Bad3"]:
        for name in "largest", "smallest":
            assert 0.5 * wanted < ends[name]["low"] < wanted < ends[name]["high"] < 1.5 * wanted
    assert f"{found['Bad3']['smallest']['value']:.3g} [" in (out / "table.txt").read_text()
    for bias, folder in zip(
        biases[::2], [tiny / "sd3/transformer", out / "starts/Bad3"], strict=True
    ):
        assert bias.equal(
            load_file(folder / "diffusion_pytorch_model.safetensors")["proj_out.bias"]
        )
    assert run(tiny, "sd3", out, more)["curvature"]["vase"] == found and len(biases) == 4


def refusal(capsys, *given):
    with pytest.raises(SystemExit, match="2"):
        run(*given)
    return capsys.readouterr().err.rpartition("error: ")[2]


def test_a_refused_curvature_leaves_the_table(tiny, whole, tmp_path, monkeypatch, capsys):
    def refuse(*_, **__):
        raise ValueError("too few samples")

    out = shutil.copytree(whole["sd1"], tmp_path / "out")
    monkeypatch.setattr(warmstart, "sharpness", refuse)
    assert "the scores are complete" in refusal(capsys, tiny, "sd1", out, "")
    text = (out / "table.txt").read_text()
    assert text.startswith((whole["sd1"] / "table.txt").read_text()) and "not measured" in text


@pytest.mark.parametrize(
    "more, message",
    [
        ("--tuned down_blocks.7", "no layer down_blocks.7"),
        ("--layers conv", "no layer conv"),
        ("--curvature-of cat", "cat is none of bear_plushie, dog, vase"),
        ("--sources 6", "has 5 images"),
        ("--resolution 12", "a multiple of 8"),
        ("--overfit {tiny}/none", "there is no folder"),
        ("--tune-prompt dog", "names its subject by"),
        ("--pickscore {tiny}/sd1/text_encoder", "give a whole CLIP model"),
        ("--model {tiny}/clip", "clip cannot be loaded"),
        ("--out {tiny}/subjects/out", "would be read as input"),
        ("--out {tiny}/clip", "holds other files"),
    ],
)
def test_bad_input_is_refused_before_any_training(
    tiny, tmp_path, monkeypatch, capsys, more, message
):
    monkeypatch.delattr(dreambooth, "train")
    assert message in refusal(capsys, tiny, "sd1", tmp_path, more.format(tiny=tiny))
    assert not contents(tmp_path)


@pytest.mark.parametrize("part", ["clip", "sd1/tokenizer"])
def test_a_model_without_its_vocabulary_is_refused(tiny, tmp_path, capsys, part):
    for name in "clip", "pickscore", "sd1", "subjects":
        shutil.copytree(tiny / name, tmp_path / name)
    (tmp_path / part / "tokenizer.json").unlink()
    assert "cannot be loaded" in refusal(capsys, tmp_path, "sd1", tmp_path / "out")


def test_the_safety_checker_is_not_loaded(tiny, tmp_path):
    index = shutil.copytree(tiny / "sd1", tmp_path / "sd1") / "model_index.json"
    checker = {"safety_checker": ["stable_diffusion", "StableDiffusionSafetyChecker"]}
    index.write_text(json.dumps(json.loads(index.read_text()) | checker))
    model = experiment(tiny, "sd1", tmp_path, f"--model {index.parent}").model
    assert model.pipe.safety_checker is None


def test_a_lack_of_room_is_found_before_the_folder_is_begun(tiny, tmp_path, monkeypatch, capsys):
    def full(*_, **__):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(recompute, "_forward", full)
    assert "the curvature does not fit" in refusal(capsys, tiny, "sd3", tmp_path, "")
    monkeypatch.setattr(pipelines.FlowMatching, "losses", full)
    assert "overfitting does not fit" in refusal(capsys, tiny, "sd3", tmp_path)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    assert "GB free" in refusal(capsys, tiny, "sd3", tmp_path)
    assert not contents(tmp_path)


def test_a_folder_takes_no_other_inputs_and_no_second_run(tiny, whole, tmp_path, capsys):
    out, before = whole["sd1"], contents(whole["sd1"])
    assert "with other guidance;" in refusal(capsys, tiny, "sd1", out, "--guidance 3")
    assert "prompts;" in refusal(capsys, tiny, "sd1", out, "--live vase")
    folder = shutil.copytree(tiny / "subjects", tmp_path / "subjects")
    (folder / "vase" / "05.jpg").unlink()
    assert "with other subjects;" in refusal(capsys, tiny, "sd1", out, f"--subjects {folder}")
    file = shutil.copytree(tiny / "sd1", tmp_path / "sd1") / "scheduler" / "scheduler_config.json"
    file.write_text(file.read_text().replace("0.012", "0.02"))
    assert "with other model;" in refusal(capsys, tiny, "sd1", out, f"--model {tmp_path}/sd1")
    with runs.locked(out):
        assert "another run is at work" in refusal(capsys, tiny, "sd1", out)
    assert contents(out) == before


def prompts_in(tiny, file, content):
    file.write_bytes(content)
    found = subjects.read_subjects(tiny / "subjects", file, ["dog"])
    return {subject.name: subject.prompts("sks") for subject in found}


def test_prompts_as_people_save_them(tiny, tmp_path):
    file, text = tmp_path / "prompts.txt", tiny_pipelines.PROMPTS
    assert prompts_in(tiny, file, text.encode()) == PROMPTS
    assert prompts_in(tiny, file, text.replace("\n", " \r\n").encode("utf-8-sig")) == PROMPTS
    plain = '# mine\na {0} {1}\'s café, 100% <b>\n\n"{1}, {0}"'.encode()
    wanted = ["a sks bear plushie's café, 100% <b>", "bear plushie, sks"]
    assert prompts_in(tiny, file, plain)["bear_plushie"] == wanted
    for content, message in {
        text.encode("utf-16"): "not in UTF-8",
        b"a {0} {1}\na dog": "line 2, 'a dog': a prompt names its subject",
        b"a {0} {1}\0": "a control character",
        b"a {0} {class}": "no other braces",
        b"'a {0} {1}'.format(class_token, unique_token)": "as plain text",
        b"Classes\ndog,dog\nPrompts\na {0} {1}": "gives no class for",
        b"Classes\ndog,dog\ndog,cat": "line 3.*already has another class",
        b"Object Prompts\na {0} {1}": "no prompts for dog",
    }.items():
        with pytest.raises(ValueError, match=message):
            prompts_in(tiny, file, content)

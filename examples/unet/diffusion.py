"""A U-Net's denoising loss, its training, and what is measured on it."""

import math
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from diffusers import DDIMScheduler, DDPMScheduler, UNet2DModel
from scipy.stats import binomtest
from tqdm import tqdm

CHECKPOINT_SECONDS = 60


def stream(*numbers: int) -> int:
    """A seed that depends on all the numbers."""
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


def outer_blocks(unet: UNet2DModel) -> list[str]:
    """The first and the last blocks, which stand for the encoder and the decoder."""
    last = f"up_blocks.{len(unet.up_blocks) - 1}"
    return ["conv_in", "down_blocks.0", last, "conv_norm_out", "conv_out"]


def losses(
    unet: UNet2DModel, scheduler: DDPMScheduler, clean: torch.Tensor, generator: torch.Generator
) -> torch.Tensor:
    """Each image's mean squared error, at a random time and noise."""
    draw = {"generator": generator, "device": generator.device}
    clean = clean.to(unet.device)
    noise = torch.randn(clean.shape, **draw).to(unet.device)
    times = torch.randint(len(scheduler), (len(clean),), **draw).to(unet.device)
    wanted = {
        "epsilon": noise,
        "sample": clean,
        "v_prediction": scheduler.get_velocity(clean, noise, times),
    }[scheduler.config.prediction_type]
    predicted = unet(scheduler.add_noise(clean, noise, times), times).sample
    return (predicted - wanted).square().mean((1, 2, 3))


def batch_loss(
    unet: UNet2DModel,
    scheduler: DDPMScheduler,
    images: torch.Tensor,
    batch: int,
    generator: torch.Generator,
) -> torch.Tensor:
    """The mean loss on one fresh batch. Training and warmstart both use it."""
    order = torch.randperm(len(images), generator=generator, device=generator.device).cpu()
    return losses(unet, scheduler, images[order.repeat(batch)[:batch]], generator).mean()


@dataclass
class Phase:
    images: torch.Tensor
    steps: int
    batch: int
    rate: float
    seed: int
    layers: list[str] | None = None  # all by default
    anneal: bool = False


def train(unet: UNet2DModel, scheduler: DDPMScheduler, phase: Phase, checkpoint: Path) -> None:
    """Adam. A step's draws depend on its number alone, so a resumed run takes the same steps."""
    unet.train().requires_grad_(phase.layers is None)
    for name in phase.layers or []:
        unet.get_submodule(name).requires_grad_(True)
    free = [weight for weight in unet.parameters() if weight.requires_grad]
    optimizer = torch.optim.Adam(free, fused=True)
    first = 0
    if checkpoint.exists():
        weights, moments, first = torch.load(checkpoint, map_location=unet.device)
        unet.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    saved = time.monotonic()
    bar = tqdm(range(first, phase.steps), checkpoint.stem, initial=first, total=phase.steps)
    for step in bar:
        share = (1 + math.cos(math.pi * step / phase.steps)) / 2 if phase.anneal else 1
        optimizer.param_groups[0]["lr"] = phase.rate * share * min(1, (step + 1) / 20)
        generator = torch.manual_seed(stream(phase.seed, step))  # dropout draws from it too
        loss = batch_loss(unet, scheduler, phase.images, phase.batch, generator)
        if not loss.isfinite():
            raise ValueError(f"{checkpoint.stem} diverged at step {step}; lower its rate")
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(free, 1.0)
        optimizer.step()
        bar.set_postfix(loss=f"{loss.item():.4f}", refresh=False)
        if time.monotonic() - saved >= CHECKPOINT_SECONDS:
            partial = checkpoint.with_suffix(".partial")
            torch.save((unet.state_dict(), optimizer.state_dict(), step + 1), partial)
            partial.replace(checkpoint)
            saved = time.monotonic()


@torch.no_grad()
def held_out_losses(
    unet: UNet2DModel, scheduler: DDPMScheduler, images: torch.Tensor, draws: int, seed: int
) -> torch.Tensor:
    """Each image's mean over several draws. One seed gives every model the same draws."""
    generator = torch.Generator().manual_seed(seed)
    batches = tqdm(images.repeat(draws, 1, 1, 1).split(16), "held-out loss", leave=False)
    found = torch.cat([losses(unet, scheduler, batch, generator).cpu() for batch in batches])
    return found.double().view(draws, -1).mean(0)


@torch.no_grad()
def generate(
    unet: UNet2DModel, scheduler: DDPMScheduler, count: int, steps: int, seed: int
) -> torch.Tensor:
    """By DDIM. One seed starts every model from the same noise."""
    sampler = DDIMScheduler.from_config(scheduler.config)
    sampler.set_timesteps(steps)
    times = np.linspace(len(scheduler), 0, steps + 1).round().astype(int)[:-1] - 1
    signals = [*sampler.alphas_cumprod[times].tolist(), float(sampler.final_alpha_cumprod)]
    shape = (count, unet.config.in_channels, unet.config.sample_size, unet.config.sample_size)
    x = torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(unet.device)
    for i, t in enumerate(tqdm(times.tolist(), "sampling", leave=False)):
        predicted = torch.cat([unet(part, t).sample for part in x.split(16)])
        # The scheduler's own step lands on the next time only if `steps` divides its length.
        clean = sampler.step(predicted, t, x).pred_original_sample
        noise = (x - math.sqrt(signals[i]) * clean) / math.sqrt(1 - signals[i])
        x = math.sqrt(signals[i + 1]) * clean + math.sqrt(1 - signals[i + 1]) * noise
    return x.cpu()


def mean_with_error(values: torch.Tensor) -> dict[str, float]:
    return {"value": values.mean().item(), "stderr": values.std().item() / math.sqrt(len(values))}


def memorized(samples: torch.Tensor, images: torch.Tensor) -> dict[str, float]:
    """The share of samples three times nearer to one image than to any other, with 95% bounds."""
    distinct = images.flatten(1).unique(dim=0).double()
    nearest, second = torch.cdist(samples.flatten(1).double(), distinct).topk(2, largest=False)[0].T
    test = binomtest(int((nearest < second / 3).sum()), len(samples))
    low, high = test.proportion_ci()
    return {"value": float(test.statistic), "low": float(low), "high": float(high)}

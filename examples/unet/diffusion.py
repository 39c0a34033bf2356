"""A U-Net's denoising loss, and what is measured on it."""

import math

import numpy as np
import torch
from diffusers import DDIMScheduler, DDPMScheduler, UNet2DModel
from scipy.stats import binomtest
from tqdm import tqdm


def outer_blocks(unet: UNet2DModel) -> list[str]:
    """The first and the last blocks, which stand for the encoder and the decoder."""
    last = f"up_blocks.{len(unet.up_blocks) - 1}"
    return ["conv_in", "down_blocks.0", last, "conv_norm_out", "conv_out"]


def losses(
    unet: UNet2DModel,
    scheduler: DDPMScheduler,
    clean: torch.Tensor,
    generator: torch.Generator,
    **conditions: torch.Tensor,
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
    predicted = unet(scheduler.add_noise(clean, noise, times), times, **conditions).sample
    return (predicted - wanted).square().mean((1, 2, 3))


def draw_batch(images: torch.Tensor, batch: int, generator: torch.Generator) -> torch.Tensor:
    order = torch.randperm(len(images), generator=generator, device=generator.device).cpu()
    return images[order.repeat(batch)[:batch]]


def batch_loss(
    unet: UNet2DModel,
    scheduler: DDPMScheduler,
    images: torch.Tensor,
    batch: int,
    generator: torch.Generator,
) -> torch.Tensor:
    """The mean loss on one fresh batch. Training and warmstart both use it."""
    return losses(unet, scheduler, draw_batch(images, batch, generator), generator).mean()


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

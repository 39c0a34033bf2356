"""Stable Diffusion's two kinds of pipeline: their losses, their blocks and their images.

The losses are those of diffusers' DreamBooth trainers. Only the denoising network is trained.
"""

import argparse
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import diffusion
import numpy as np
import torch
from accelerate.utils import convert_outputs_to_fp32
from diffusers import DDPMScheduler, DiffusionPipeline, FlowMatchEulerDiscreteScheduler
from diffusers.models.attention import BasicTransformerBlock, JointTransformerBlock
from diffusers.models.autoencoders.vae import DiagonalGaussianDistribution
from diffusers.models.resnet import ResnetBlock2D
from diffusers.training_utils import compute_density_for_timestep_sampling, free_memory
from PIL import Image
from pretrained import loading, require_vocabulary
from runs import checksum, digest
from tqdm import tqdm
from training import Loss

Embeddings = dict[str, torch.Tensor]  # by the pipeline's names for them


class Pipeline(ABC):
    """Call `read` with every prompt, once, before the rest."""

    network: str
    left_out: dict[str, Any] = {}
    defaults: dict[str, Any]  # of the options that depend on the kind
    smallest_blocks: tuple[type, ...]

    def __init__(self, given: argparse.Namespace, device: torch.device) -> None:
        self.given, self.device = given, device
        # Steps of 5e-6 would vanish in bfloat16, so the network's weights stay in float32.
        dtype = {"default": getattr(torch, given.precision)}
        dtype |= {"vae": torch.float32, self.network: torch.float32}
        self.pipe = DiffusionPipeline.from_pretrained(given.model, dtype=dtype, **self.left_out)
        self.pipe.set_progress_bar_config(disable=True)
        self.pipe.vae.enable_slicing()
        self.net = getattr(self.pipe, self.network)
        parts = self.pipe.components
        self.encoders = [n for n in parts if n.startswith("text_encoder") and parts[n] is not None]
        for name in self.encoders:
            require_vocabulary(parts[name.replace("text_encoder", "tokenizer")], parts[name])
        self.scheduler = self.training_scheduler()

    @abstractmethod
    def training_scheduler(self) -> Any:
        """Not the pipeline's own, whose times change when it draws."""

    @abstractmethod
    def outer_blocks(self, count: int) -> list[str]: ...

    @abstractmethod
    def embed(self, prompt: str) -> Embeddings: ...

    @abstractmethod
    def losses(
        self, net: Any, clean: torch.Tensor, text: Embeddings, generator: torch.Generator
    ) -> torch.Tensor:
        """Each latent's mean squared error, at a random time and noise."""

    def fingerprint(self) -> int:
        """Of the weights, the configurations as their files have them, and the vocabularies."""
        found = []
        for name, part in sorted(self.pipe.components.items()):
            if isinstance(part, torch.nn.Module):
                found.append(checksum(*part.parameters()))
            if name in ("scheduler", "vae", self.network):
                implied = part.config.get("_use_default_values", [])
                kept = sorted(key for key in part.config if key[0] != "_" and key not in implied)
                found.append([type(part).__name__, {key: part.config[key] for key in kept}])
            if name.startswith("tokenizer") and part is not None:
                found.append(sorted(part.get_vocab().items()))
        return digest(found)

    @torch.no_grad()
    def read(self, prompts: Iterable[str]) -> None:
        """Keeps their embeddings on the host, and gives the text encoders' memory to the rest."""
        for name in self.encoders:
            getattr(self.pipe, name).to(self.device)
        self.texts = {
            prompt: {name: part.float().cpu() for name, part in self.embed(prompt).items()}
            for prompt in tqdm(dict.fromkeys(["", *prompts]), "encoding the prompts")
        }
        self.pipe.register_modules(**dict.fromkeys(self.encoders))
        free_memory()
        self.pipe.to(self.device)

    def text(self, prompt: str, count: int) -> Embeddings:
        return {
            n: torch.cat([part.to(self.device)] * count) for n, part in self.texts[prompt].items()
        }

    @torch.no_grad()
    def encode(self, images: torch.Tensor) -> torch.Tensor:
        """The means and log-variances of their latents, on the host."""
        found = [self.pipe.vae.encode(image.to(self.device)) for image in images.split(1)]
        return torch.cat([each.latent_dist.parameters.cpu() for each in found])

    def loss(self, encoded: torch.Tensor, prompt: str) -> Loss:
        vae, batch = self.pipe.vae.config, self.given.batch

        def loss(net: torch.nn.Module, generator: torch.Generator) -> torch.Tensor:
            moments = diffusion.draw_batch(encoded, batch, generator).to(self.device)
            latents = DiagonalGaussianDistribution(moments).sample(generator)
            clean = (latents - (vae.shift_factor or 0)) * vae.scaling_factor
            return self.losses(net, clean, self.text(prompt, batch), generator).mean()

        return loss

    @contextmanager
    def mixed_precision(self) -> Iterator[None]:
        """For the network alone, so that the schedulers and the autoencoder stay in float32."""
        half = self.given.precision == "bfloat16"
        autocast = torch.autocast(self.device.type, torch.bfloat16, enabled=half)
        self.net.forward = convert_outputs_to_fp32(autocast(self.net.forward))
        try:
            yield
        finally:
            del self.net.forward

    def draw(self, prompt: str, seeds: list[int]) -> list[Image.Image]:
        given = self.given
        unprompted = {f"negative_{n}": part for n, part in self.text("", len(seeds)).items()}
        self.net.eval()
        with self.mixed_precision():
            pixels = self.pipe(
                **self.text(prompt, len(seeds)),
                **unprompted,
                height=given.resolution,
                width=given.resolution,
                num_inference_steps=given.sample_steps,
                guidance_scale=given.guidance,
                generator=[torch.Generator().manual_seed(seed) for seed in seeds],
                output_type="np",
            ).images
        if not np.isfinite(pixels).all():
            raise ValueError(f"the model drew NaN for {prompt!r}; try --precision float32")
        return self.pipe.numpy_to_pil(pixels)


class NoisePrediction(Pipeline):
    """Stable Diffusion 1.4. Its safety checker is left out, as black images would be scored."""

    network = "unet"
    left_out = {"safety_checker": None, "feature_extractor": None, "requires_safety_checker": False}
    defaults = {"sample_steps": 50, "guidance": 7.5, "weight_decay": 1e-2}
    smallest_blocks = ResnetBlock2D, BasicTransformerBlock

    def training_scheduler(self) -> DDPMScheduler:
        return DDPMScheduler.from_config(self.pipe.scheduler.config)

    def outer_blocks(self, count: int) -> list[str]:
        places = range(len(self.net.down_blocks))
        down = [f"down_blocks.{i}" for i in places[:count]]
        return down + [f"up_blocks.{i}" for i in places[-count:]]

    def embed(self, prompt: str) -> Embeddings:
        return {"prompt_embeds": self.pipe.encode_prompt(prompt, self.device, 1, False)[0]}

    def losses(
        self, net: Any, clean: torch.Tensor, text: Embeddings, generator: torch.Generator
    ) -> torch.Tensor:
        words = text["prompt_embeds"]
        return diffusion.losses(net, self.scheduler, clean, generator, encoder_hidden_states=words)


class FlowMatching(Pipeline):
    """Stable Diffusion 3, whose network predicts the velocity from an image to its noise."""

    network = "transformer"
    defaults = {"sample_steps": 28, "guidance": 7.0, "weight_decay": 1e-4}
    smallest_blocks = (JointTransformerBlock,)

    def training_scheduler(self) -> FlowMatchEulerDiscreteScheduler:
        scheduler = FlowMatchEulerDiscreteScheduler.from_config(self.pipe.scheduler.config)
        if scheduler.config.use_dynamic_shifting:
            raise ValueError("its scheduler has use_dynamic_shifting; give one with a fixed shift")
        return scheduler

    def outer_blocks(self, count: int) -> list[str]:
        places = range(len(self.net.transformer_blocks))
        return [f"transformer_blocks.{i}" for i in sorted({*places[:count], *places[-count:]})]

    def embed(self, prompt: str) -> Embeddings:
        words, _, pooled, _ = self.pipe.encode_prompt(
            prompt,
            None,
            None,
            self.device,
            do_classifier_free_guidance=False,
            max_sequence_length=self.given.t5_tokens,
        )
        return {"prompt_embeds": words, "pooled_prompt_embeds": pooled}

    def losses(
        self, net: Any, clean: torch.Tensor, text: Embeddings, generator: torch.Generator
    ) -> torch.Tensor:
        """A logit-normal share picks a time from the scheduler's list, which has the shift."""
        draw = {"generator": generator, "device": generator.device}
        noise = torch.randn(clean.shape, **draw).to(clean.device)
        shares = compute_density_for_timestep_sampling("logit_normal", len(clean), 0, 1.0, **draw)
        places = (shares.cpu() * len(self.scheduler)).long().clamp(max=len(self.scheduler) - 1)
        times = self.scheduler.timesteps[places].to(clean.device)
        velocity = net(
            hidden_states=self.scheduler.scale_noise(clean, times, noise),
            timestep=times,
            encoder_hidden_states=text["prompt_embeds"],
            pooled_projections=text["pooled_prompt_embeds"],
        ).sample
        errors = (velocity - (noise - clean)).square().mean((1, 2, 3))
        if self.given.flow_target == "velocity":
            return errors
        # The predicted image is x - sigma v, so its error is sigma times the velocity's.
        return errors * self.scheduler.sigmas[places].to(clean.device) ** 2


KINDS = {"StableDiffusionPipeline": NoisePrediction, "StableDiffusion3Pipeline": FlowMatching}


def load_pipeline(given: argparse.Namespace, device: torch.device) -> Pipeline:
    """It also fills in the options whose defaults depend on the model."""
    with loading(given.model):
        kind = DiffusionPipeline.load_config(given.model).get("_class_name")
        if kind not in KINDS:
            raise ValueError(f"it is a {kind}; give a {' or a '.join(KINDS)}")
        model = KINDS[kind](given, device)
    config, scale = model.net.config, model.pipe.vae_scale_factor
    native = {"resolution": config.sample_size * scale, "tuned": model.outer_blocks(given.blocks)}
    for name, value in (model.defaults | native).items():
        if getattr(given, name) is None:
            setattr(given, name, value)
    if given.resolution % (unit := max(8, scale * config.get("patch_size", 1))):
        raise ValueError(f"--resolution must be a multiple of {unit} for this model")
    if given.sample_steps >= len(model.scheduler):
        raise ValueError(f"--sample-steps must be under the schedule's {len(model.scheduler)}")
    return model

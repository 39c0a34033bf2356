"""Few-shot tuning of a U-Net that was pretrained briefly, beside one pretrained to convergence.

Both are trained from the same random weights on the source images. --model gives only the
architecture and the noise schedule, which by default are small and DDPM's.
"""

import argparse

import runs
import study
import torch
from diffusers import DDPMScheduler, UNet2DModel
from runs import positive, stream
from training import Phase

SMALL = {
    "sample_size": 28,
    "in_channels": 1,
    "out_channels": 1,
    "block_out_channels": (16, 32, 32),
    "down_block_types": ("DownBlock2D",) * 3,
    "up_block_types": ("UpBlock2D",) * 3,
    "layers_per_block": 1,
    "norm_num_groups": 8,
    "attention_head_dim": 32,
}


def protocol(given: argparse.Namespace) -> None:
    config, scheduler = SMALL, DDPMScheduler()
    if given.model is not None:
        like, scheduler = study.load_model(given.model)
        config = like.config
    torch.manual_seed(given.seed)
    fresh = UNet2DModel(**{name: value for name, value in config.items() if name[0] != "_"})
    run = study.Study(given, fresh, scheduler)

    def pretrained(name: str, steps: int) -> UNet2DModel:
        seed = stream(given.seed, 0)
        phase = Phase(run.loss(run.source, given.batch), steps, given.rate, seed, anneal=True)
        return run.trained(name, fresh, phase)

    run.compare(bad=pretrained("bad", given.brief_steps), good=pretrained("good", given.steps))


if __name__ == "__main__":
    parser = study.options(
        __doc__, held_out=512, draws=4, tune_steps=2000, samples=64, sample_steps=50
    )
    add = parser.add_argument
    add("--steps", type=positive, default=6000, help="pretraining steps of the good start")
    add("--brief-steps", type=positive, default=200, help="those of the bad start")
    add("--batch", type=positive, default=20, help="images in a pretraining step")
    add("--rate", type=float, default=2e-3, help="Adam's step size in pretraining, at its peak")
    runs.run(parser, protocol)

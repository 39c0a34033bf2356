"""Few-shot tuning of a pretrained U-Net as it is, and after overfitting it on a few images."""

import argparse

import runs
import study
from runs import positive, stream
from training import Phase


def protocol(given: argparse.Namespace) -> None:
    good, scheduler = study.load_model(given.model)
    run = study.Study(given, good, scheduler, given.sources)
    loss = run.loss(run.source, len(run.source))
    phase = Phase(loss, given.steps, given.rate, stream(given.seed, 0))
    run.compare(good, bad=run.trained("bad", good, phase))


if __name__ == "__main__":
    parser = study.options(
        __doc__,
        model="google/ddpm-cifar10-32",
        held_out=128,
        draws=1,
        tune_steps=150,
        samples=16,
        sample_steps=20,
        layers=["up_blocks.3.resnets.2.conv2"],
    )
    add = parser.add_argument
    add("--sources", type=positive, default=5, help="source images; the first by name")
    add("--steps", type=positive, default=250, help="overfitting steps, each on all of them")
    add("--rate", type=float, default=1e-4, help="Adam's step size in overfitting")
    runs.run(parser, protocol)

"""A trial of each stage that is still to come, so that none fails for lack of room days later."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import curvature
import torch
from diffusers.training_utils import free_memory
from dreambooth import Experiment, save_images
from training import Phase, weights_of


@contextmanager
def trying(stage: str, remedy: str) -> Iterator[None]:
    print(f"Trying {stage}")
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise ValueError(f"{stage} does not fit the device's memory; {remedy}") from error
    free_memory()


def require_disk(run: Experiment, processes: int) -> None:
    given = run.given
    whole, tuned = (
        sum(weight.nbytes for weight in weights_of(run.model.net, layers).values())
        for layers in (None, given.tuned)
    )
    bad = len(run.to_overfit())
    jobs = [job for job in run.to_score() if not run.image_files(*job)[-1][-1].exists()]
    images = sum(len(subject.templates) for subject, _ in jobs) * given.images_per_prompt
    images += len(run.to_illustrate()) * given.class_images
    kept = tuned * sum(not run.blocks_file(*job).exists() for job in jobs)
    kept += images * 3 * given.resolution**2
    # A checkpoint has the weights and two moments, and is there twice while it is replaced.
    needed = bad * whole + max(
        6 * whole * min(processes, bad), kept + 6 * tuned * min(processes, len(jobs))
    )
    run.out.mkdir(parents=True, exist_ok=True)
    free = shutil.disk_usage(run.out).free + sum(f.stat().st_size for f in run.out.rglob("*.pt"))
    print(f"The rest of the run needs up to {needed / 1e9:.3g} GB of disk")
    if needed > free:
        raise ValueError(f"{run.out} has only {free / 1e9:.3g} GB free; make room, or move it")


def rehearse(run: Experiment) -> None:
    given, subject = run.given, run.subjects[0]
    stand_in = run.sources if given.class_images else None
    smaller = "give --gradient-checkpointing, or lower --batch or --resolution"
    with tempfile.TemporaryDirectory() as scratch:

        def two_steps(phase: Phase) -> None:
            """The second has Adam's moments in memory. At a rate of 0 no weight moves."""
            short = replace(phase, steps=2, rate=0.0, accumulation=min(2, phase.accumulation))
            run.train(short, None, "trial")

        if run.to_overfit():
            with trying("overfitting", smaller):
                two_steps(run.overfitting(2))
        if run.to_score():
            with trying("tuning", smaller):
                two_steps(run.tuning(subject, stand_in))
            with trying("drawing and scoring", "lower --images-per-prompt or --resolution"):
                prompt, seeds = subject.prompts(given.token)[0], range(given.images_per_prompt)
                files = [Path(scratch, f"{seed}.png") for seed in seeds]
                save_images(run.model.draw(prompt, list(seeds)), files)
                for scorer in run.scorers.values():
                    scorer([(prompt, files)])
    if run.to_probe():
        with trying("the curvature", "give fewer --layers, or --no-curvature"):
            curvature.rehearse(run.model, run.few_shot_loss(subject, stand_in), given)

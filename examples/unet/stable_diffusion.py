"""DreamBooth from Stable Diffusion as published, and after overfitting it on a few images.

It gives the few-shot diffusion paper's Table 1, and the curvature of the few-shot loss. Repeat the
command to resume it. Under `accelerate launch`, the processes share the subjects.
"""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from datetime import timedelta
from pathlib import Path
from typing import Any

import runs
import torch
from accelerate import PartialState
from dreambooth import Experiment
from rehearsal import rehearse, require_disk
from runs import positive
from subjects import template
from tqdm import tqdm

# These may change between runs in one folder. Models, images and prompts count by their content.
NOT_OF_TRAINING = {
    *("out", "device", "gradient_checkpointing", "model", "subjects", "prompts", "overfit"),
    *("live", "blocks", "clip", "pickscore", "score_without_token"),
    *("no_curvature", "curvature_of", "layers", "relative", "samples"),
}


def at_least(least: float, kind: type = float) -> Callable[[str], Any]:
    def number(text: str) -> Any:
        if not least <= kind(text) < math.inf:
            raise argparse.ArgumentTypeError(f"give {least} or more")
        return kind(text)

    return number


def options() -> argparse.ArgumentParser:
    parser = runs.options(__doc__)
    add = parser.add_argument
    add("--subjects", type=Path, required=True, help="with a folder of images for each subject")
    add("--prompts", type=Path, help="their file; None is SUBJECTS/prompts_and_classes.txt")
    add("--model", default="CompVis/stable-diffusion-v1-4", help="1.4 or 3, by name or folder")
    add("--gradient-checkpointing", action="store_true", help="slower, but in less memory")

    add = parser.add_argument_group("as in the paper").add_argument
    add("--sources", type=positive, default=5, help="images to overfit on; the first by name")
    add("--overfit-prompt", default="a photo of a dog", help="their prompt")
    add("--overfit-steps", type=positive, nargs="+", default=[1000, 4000], help="of the bad starts")
    add("--accumulation", type=positive, default=4, help="batches in each of those steps")
    add("--rate", type=at_least(0), default=5e-6, help="AdamW's constant step size")
    add("--tune-steps", type=positive, default=1000, help="for each subject and start")
    add("--blocks", type=positive, default=3, help="how many first and last blocks they move")
    add("--resolution", type=positive, help="None is the model's: 512 for 1.4, and 1024 for 3")
    add("--images-per-prompt", type=positive, default=4, help="from each tuned model")

    add = parser.add_argument_group("where the paper is silent").add_argument
    add("--overfit", type=Path, help="the folder of images to overfit on; None is SUBJECTS/dog")
    add("--tuned", nargs="+", help="layers to tune, by name, in place of --blocks")
    add("--token", default="sks", help="the word for the subject, {0} in a prompt")
    add("--tune-prompt", default="a photo of {0} {1}", help="{1} is the subject's class")
    add("--live", nargs="*", default=["cat", "dog"], help="classes with the live subjects' prompts")
    add("--batch", type=positive, default=1, help="images in a batch")
    add("--tune-accumulation", type=positive, default=4, help="batches in a tuning step")
    add("--weight-decay", type=at_least(0), help="None is 0.01 for 1.4, and 0.0001 for 3")
    add("--class-images", type=at_least(0, int), default=0, help="to preserve each start's prior")
    add("--prior-weight", type=at_least(0), default=1.0, help="of their loss")
    add("--flow-target", choices=["image", "velocity"], default="image", help="of 3's loss")
    add("--t5-tokens", type=positive, default=256, help="the length of a prompt in 3's T5")
    add(
        "--precision",
        choices=["bfloat16", "float32"],
        help="of the arithmetic, not the trained weights; None is bfloat16 on a GPU that has it",
    )
    add("--sample-steps", type=positive, help="None is 50 for 1.4, and 28 for 3")
    add("--guidance", type=at_least(1), help="None is 7.5 for 1.4, and 7 for 3")
    add("--clip", default="openai/clip-vit-base-patch32", help="CLIP-T's model")
    add("--pickscore", default="yuvalkirstain/PickScore_v1", help="PickScore's model")
    add("--score-without-token", action="store_true", help="score against 'a dog', not 'a sks dog'")

    add = parser.add_argument_group("the curvature at each start").add_argument
    add("--no-curvature", action="store_true", help="leave it out")
    add("--curvature-of", nargs="+", metavar="SUBJECT", help="None is the first by name")
    add("--layers", nargs="+", help="None is all the tuned blocks")
    add("--relative", type=float, default=0.1, help="the accuracy, as in warmstart.sharpness")
    add("--samples", type=at_least(16, int), default=256, help="the most batches in its stages")
    return parser


def complete(given: argparse.Namespace, device: torch.device) -> None:
    """Checks the options that need no model, and fills in their defaults."""
    if not given.subjects.is_dir():
        raise ValueError(f"there is no folder {given.subjects}")
    if not any(place.is_dir() for place in given.subjects.iterdir()):
        raise ValueError(
            f"{given.subjects} has no folders; give the one that holds the subjects' folders"
        )
    given.prompts = given.prompts or given.subjects / "prompts_and_classes.txt"
    given.overfit = given.overfit or given.subjects / "dog"
    given.overfit_steps = sorted(set(given.overfit_steps))
    if not given.overfit.is_dir():
        raise ValueError(f"there is no folder {given.overfit}; give images of a dog as --overfit")
    for folder in (given.subjects, given.overfit):
        if given.out.resolve().is_relative_to(folder.resolve()):
            raise ValueError(f"--out is in {folder}, where it would be read as input; move it")
    if not 0 < given.relative < 1:
        raise ValueError("--relative must be between 0 and 1")
    if given.seed < 0:
        raise ValueError("--seed must be 0 or more")
    try:
        template(given.tune_prompt)
    except ValueError as error:
        raise ValueError(f"--tune-prompt is {given.tune_prompt!r}: {error}") from error
    if given.precision is None:
        half = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        given.precision = "bfloat16" if half else "float32"


def share(state: PartialState, title: str, left: Callable[[], Sequence[Any]], do: Any) -> None:
    """All processes list the jobs that are left before any begins, so that they agree on them."""
    jobs = left()
    state.wait_for_everyone()
    with state.split_between_processes(jobs) as mine:
        for job in tqdm(mine, f"{title}, process {state.process_index}", disable=not mine):
            do(*job)
    state.wait_for_everyone()


def protocol(given: argparse.Namespace) -> None:
    runs.require_device(given.device)
    # A process may wait for days, while the others overfit or measure.
    state = PartialState(cpu=given.device == "cpu", timeout=timedelta(days=20))
    device = state.device if state.num_processes > 1 else torch.device(given.device)
    complete(given, device)
    run = Experiment(given, device)
    state.print(run.plan())
    settings = {name: value for name, value in vars(given).items() if name not in NOT_OF_TRAINING}
    settings |= run.inputs
    with ExitStack() as stack:
        if state.is_main_process:
            runs.require_same_settings(given.out, settings)
            stack.enter_context(runs.locked(given.out))
            require_disk(run, state.num_processes)
        rehearse(run)
        state.wait_for_everyone()
        if state.is_main_process:
            runs.claim_folder(given.out, settings)
        share(state, "bad starts", run.to_overfit, run.overfit)
        share(state, "class images", run.to_illustrate, run.illustrate)
        share(state, "subjects and starts", run.to_score, run.score)
        if state.is_main_process:
            run.report()
            run.save_sheet()
            print(f"{given.out} has the scores in table.txt, and images in samples.png")
        share(state, "curvature", run.to_probe, run.probe)
        if state.is_main_process:
            print(run.report(), end="")
    state.destroy_process_group()
    if run.to_probe() and state.is_main_process:
        raise ValueError("the scores are complete, but some curvature was refused; see above")


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="backslashreplace")  # prompts may not fit its encoding
    runs.run(options(), protocol)

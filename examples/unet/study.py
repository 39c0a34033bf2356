"""What the two protocols share: options, few-shot tuning and the report."""

import argparse
from pathlib import Path
from typing import Any

import diffusion
import runs
import torch
from diffusers import DDPMScheduler, UNet2DModel
from images import read_images, save_grid
from runs import (
    checksum,
    claim_folder,
    digest,
    positive,
    require_device,
    saving,
    stream,
    write_json,
)
from training import Loss, Phase, train

import warmstart

# These may change between runs in one folder. The images count by their content.
NOT_OF_TRAINING = {"out", "images", "device", "layers", "batches", "spectrum_batch", "tolerance"}


def options(description: str | None, **defaults: Any) -> argparse.ArgumentParser:
    parser = runs.options(description)
    add = parser.add_argument
    add("--images", type=Path, required=True, help="a folder with source/ and target/ in it")
    add("--model", help="a diffusers UNet2DModel or its pipeline, by hub name or folder")
    add("--shots", type=positive, default=10, help="target images to tune on; the first by name")
    add("--held-out", type=positive, help="the most target images after those, for the loss")
    add("--draws", type=positive, help="times and noises for each held-out image")
    add("--tune-steps", type=positive, help="few-shot steps, each on two images")
    add("--tune-rate", type=float, default=1e-4, help="Adam's step size in them")
    add("--samples", type=positive, help="images to generate from each model")
    add("--sample-steps", type=positive, help="DDIM steps for each")
    add("--layers", nargs="+", help="for the spectra; None is all the tuned blocks")
    add("--batches", type=int, default=16, help="for each spectrum; 0 leaves the spectra out")
    add("--spectrum-batch", type=positive, default=4, help="images in each of those batches")
    add("--tolerance", type=float, default=1e-3, help="of Lanczos, as a share of the norm")
    parser.set_defaults(**defaults)
    return parser


def load_model(name: str) -> tuple[UNet2DModel, DDPMScheduler]:
    """A pipeline keeps its parts either side by side or in subfolders."""

    def part(kind: Any, subfolder: str) -> Any:
        try:
            return kind.from_pretrained(name)
        except OSError:
            return kind.from_pretrained(name, subfolder=subfolder)

    return part(UNet2DModel, "unet"), part(DDPMScheduler, "scheduler")


class Study:
    """Every finished stage is saved in the folder, and is not done again."""

    def __init__(
        self,
        given: argparse.Namespace,
        unet: UNet2DModel,
        scheduler: DDPMScheduler,
        sources: int | None = None,
    ) -> None:
        self.given, self.scheduler, self.out = given, scheduler, given.out
        if not all((given.images / part).is_dir() for part in ("source", "target")):
            raise ValueError(f"--images needs a source/ and a target/ folder in {given.images}")
        shape = unet.config.in_channels, unet.config.sample_size
        self.source = read_images(given.images / "source", *shape, sources)
        target = read_images(given.images / "target", *shape, given.shots + given.held_out)
        self.shots, self.held_out = target[: given.shots], target[given.shots :]
        if len(self.held_out) < 16:
            raise ValueError(
                f"the held-out loss needs 16 images or more beside the {given.shots} shots, and "
                f"the target's folder and --held-out give it {len(self.held_out)}"
            )
        if min(len(part.unique(dim=0)) for part in (self.source, self.shots)) < 2:
            raise ValueError("the source and the shots each need two different images or more")
        if given.sample_steps > len(scheduler):
            raise ValueError(f"--sample-steps must be at most the schedule's {len(scheduler)}")
        if 0 != given.batches < 16:
            raise ValueError("--batches must be 16 or more, or 0")
        require_device(given.device)
        self.tuned = diffusion.outer_blocks(unet)
        self.few_shot_model(unet)  # refuses unknown --layers before any training
        claim_folder(
            self.out,
            {name: value for name, value in vars(given).items() if name not in NOT_OF_TRAINING}
            | {"images": checksum(self.source, target), "weights": checksum(*unet.parameters())},
        )

    def loss(self, images: torch.Tensor, batch: int) -> Loss:
        return lambda unet, generator: diffusion.batch_loss(
            unet, self.scheduler, images, batch, generator
        )

    def trained(self, name: str, start: UNet2DModel, phase: Phase) -> UNet2DModel:
        """A trained copy of `start`, which is also saved as a folder that --model takes."""
        folder, checkpoint = self.out / name, self.out / f"{name}.pt"
        if not folder.exists():
            unet = UNet2DModel.from_config(start.config).to(self.given.device)
            unet.load_state_dict(start.state_dict())
            train(unet, phase, checkpoint, name)
            with saving(folder) as partial:
                unet.save_pretrained(partial)
                self.scheduler.save_pretrained(partial)
        checkpoint.unlink(missing_ok=True)
        return UNet2DModel.from_pretrained(folder)

    def measured(self, name: str, unet: UNet2DModel) -> dict[str, torch.Tensor]:
        file, given = self.out / f"{name}.measures.pt", self.given
        if not file.exists():
            unet.to(given.device).eval()
            losses = diffusion.held_out_losses(
                unet, self.scheduler, self.held_out, given.draws, stream(given.seed, 2)
            )
            samples = diffusion.generate(
                unet, self.scheduler, given.samples, given.sample_steps, stream(given.seed, 3)
            )
            with saving(file) as partial:
                torch.save({"losses": losses, "samples": samples}, partial)
        return dict(torch.load(file))

    def few_shot_model(self, unet: UNet2DModel) -> Any:
        """The few-shot loss, as a model for warmstart.hessian."""
        loss = self.loss(self.shots, self.given.spectrum_batch)
        return warmstart.from_torch(unet, loss, parameters=self.given.layers or self.tuned)

    def spectrum(self, name: str, unet: UNet2DModel) -> dict[str, Any]:
        given = self.given
        settings = [given.layers, given.batches, given.spectrum_batch, given.tolerance]
        folder = f"spectrum-{name}-{digest(settings):08x}"
        found = warmstart.hessian(
            model=self.few_shot_model(unet.to(given.device).train()),
            estimate={"samples": given.batches, "seed": given.seed},
            spectrum={"tolerance": given.tolerance},
            out=self.out / folder,
            resume=True,
            progress=True,
        ).to_dict()
        names = ["parameters", "smallest", "largest", "verdict", "warnings"]
        return {name: found[name] for name in names} | {"report": f"{folder}/report.html"}

    def compare(self, good: UNet2DModel, bad: UNet2DModel) -> None:
        """Tunes both starts on the same batches, and reports on all four models."""
        given = self.given
        loss = self.loss(self.shots, 2)
        tuning = Phase(loss, given.tune_steps, given.tune_rate, stream(given.seed, 1), self.tuned)
        models = {}
        for name, start in {"good": good, "bad": bad}.items():
            models |= {name: start, f"{name}-tuned": self.trained(f"{name}-tuned", start, tuning)}
        found = {name: self.measured(name, unet) for name, unet in models.items()}
        samples = [measures["samples"] for measures in found.values()]
        save_grid([self.source, self.shots, *samples], self.out / "samples.png")
        results: dict[str, Any] = {
            name: {
                "held_out_loss": diffusion.mean_with_error(measures["losses"]),
                "memorized_source": diffusion.memorized(measures["samples"], self.source),
                "memorized_target": diffusion.memorized(measures["samples"], self.shots),
            }
            for name, measures in found.items()
        }
        gap = found["bad-tuned"]["losses"] - found["good-tuned"]["losses"]
        results["gap"] = diffusion.mean_with_error(gap)
        for name in ["good", "bad"] if given.batches else []:
            results[name]["spectrum"] = self.spectrum(name, models[name])
        write_json(self.out / "results.json", results)
        print(summary(results, list(models)))
        print(f"{self.out / 'samples.png'} has a row for the source, the shots and each model.")


def summary(results: dict[str, Any], models: list[str]) -> str:
    def shown(part: dict[str, Any]) -> str:
        if "stderr" in part:
            return f"{part['value']:.4g} +- {part['stderr']:.2g}"
        low, high = ("open" if part[end] is None else f"{part[end]:.3g}" for end in ("low", "high"))
        return f"{part['value']:.3g} in [{low}, {high}]"

    columns = ["held_out_loss", "memorized_source", "memorized_target"]
    lines = [f"{'model':12}" + "".join(f"{column:28}" for column in columns)]
    for name in models:
        lines.append(f"{name:12}" + "".join(f"{shown(results[name][c]):28}" for c in columns))
    lines.append(f"\nHeld-out loss after tuning, bad start minus good: {shown(results['gap'])}")
    for name in models:
        if ends := results[name].get("spectrum"):
            lines.append(
                f"At the {name} start the few-shot loss is {ends['verdict']}: smallest eigenvalue "
                f"{shown(ends['smallest'])}, largest {shown(ends['largest'])}"
            )
    return "\n".join([*lines, "+- is one standard error, and intervals are 95%."])

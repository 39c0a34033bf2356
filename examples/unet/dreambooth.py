"""The stages of the Stable Diffusion experiment. Each keeps what it finishes in the folder."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import curvature
import table
import torch
from images import list_images, read_files, read_images, save_grid
from pipelines import load_pipeline
from runs import checksum, digest, saving, stream, write_json
from safetensors.torch import load_file, save_file
from scores import Scorer
from subjects import Subject, read_subjects
from tqdm import tqdm
from training import Loss, Phase, train, weights_of

GREAT = "Great"
SHEET_PROMPTS, SHEET_PIXELS = 4, 128
OVERFITTING, TUNING, DRAWING, CLASS_IMAGES = range(4)  # each has a random stream of its own


def save_images(images: Sequence[Any], files: Sequence[Path]) -> None:
    for image, file in zip(images, files, strict=True):
        with saving(file) as partial:
            image.save(partial, "PNG")


class Experiment:
    """Making one reads all the inputs and models, and writes nothing."""

    def __init__(self, given: argparse.Namespace, device: torch.device) -> None:
        self.given, self.out = given, given.out
        self.subjects = read_subjects(given.subjects, given.prompts, given.live)
        self.probed = self.probed_subjects()
        self.bad = {
            f"Bad{steps}" if steps % 1000 else f"Bad{steps // 1000}k": steps
            for steps in sorted(given.overfit_steps)
        }
        self.starts = [GREAT, *self.bad]
        self.scorers = {
            "CLIP-T": Scorer(given.clip, scaled=False, device=device),
            "PickScore": Scorer(given.pickscore, scaled=True, device=device),
        }
        self.model = model = load_pipeline(given, device)
        weights_of(model.net, [*given.tuned, *(given.layers or [])])  # refuses unknown names

        sources = read_images(given.overfit, 3, given.resolution, given.sources)
        if len(sources) < given.sources:
            raise ValueError(f"{given.overfit} has {len(sources)} images; lower --sources to that")
        shots = {s.name: read_images(s.folder, 3, given.resolution) for s in self.subjects}
        prompts = [given.overfit_prompt]
        for subject in self.subjects:
            prompts += [subject.filled(given.tune_prompt, token) for token in (given.token, "")]
            prompts += subject.prompts(given.token)
        self.inputs = {
            "model": model.fingerprint(),
            "prompts": digest(prompts),
            "subjects": {name: checksum(images) for name, images in shots.items()},
            "overfit": checksum(sources),
        }
        self.published = {name: x.clone() for name, x in model.net.state_dict().items()}
        model.read(prompts)
        self.sources = model.encode(sources)
        self.shots = {name: model.encode(images) for name, images in shots.items()}

    def plan(self) -> str:
        given, net = self.given, self.model.net
        tuned = sum(weight.numel() for weight in weights_of(net, given.tuned).values())
        lines = [
            f"{s.name}: tuned on {s.filled(given.tune_prompt, given.token)!r}, and scored on "
            f"{len(s.templates)} prompts, the last {s.prompts(given.token)[-1]!r}"
            for s in self.subjects
        ]
        share = f"{tuned:,} of {net.num_parameters():,} parameters"
        return "\n".join([*lines, f"Tuning moves {share}: {' '.join(given.tuned)}"])

    def probed_subjects(self) -> list[Subject]:
        named = {subject.name: subject for subject in self.subjects}
        wanted = dict.fromkeys(self.given.curvature_of or list(named)[:1])
        if unknown := [name for name in wanted if name not in named]:
            raise ValueError(f"--curvature-of {unknown[0]} is none of {', '.join(named)}")
        return [] if self.given.no_curvature else [named[name] for name in wanted]

    def start_folder(self, start: str) -> Path:
        return self.out / "starts" / start

    def class_files(self, start: str, kind: str) -> list[Path]:
        folder = self.out / "classes" / start / f"{digest(kind):08x}"
        return [folder / f"{i:04}.png" for i in range(self.given.class_images)]

    def blocks_file(self, subject: Subject, start: str) -> Path:
        return self.out / "subjects" / subject.name / start / "blocks.safetensors"

    def image_files(self, subject: Subject, start: str) -> list[list[Path]]:
        """For each prompt."""
        folder = self.blocks_file(subject, start).with_name("images")
        return [
            [folder / f"{p:03}-{i:02}.png" for i in range(self.given.images_per_prompt)]
            for p in range(len(subject.templates))
        ]

    def scores_file(self, subject: Subject, start: str) -> Path:
        settings = [self.given.score_without_token, *(s.checksum for s in self.scorers.values())]
        return self.blocks_file(subject, start).with_name(f"scores-{digest(settings):08x}.json")

    def curvature_file(self, subject: Subject, start: str) -> Path:
        key = digest([self.given.layers, self.given.relative, self.given.samples])
        return self.blocks_file(subject, start).with_name(f"curvature-{key:08x}.json")

    def ends(self, subject: Subject, start: str) -> dict[str, Any]:
        file = self.curvature_file(subject, start)
        return json.loads(file.read_text()) if file.exists() else {}

    def to_overfit(self) -> list[tuple[str]]:
        return [(start,) for start in self.bad if not self.start_folder(start).exists()]

    def to_illustrate(self) -> list[tuple[Subject, str]]:
        """One subject of each class that lacks images."""
        jobs = [(s, t) for s in {s.kind: s for s in self.subjects}.values() for t in self.starts]
        return [(s, t) for s, t in jobs if not all(f.exists() for f in self.class_files(t, s.kind))]

    def to_score(self) -> list[tuple[Subject, str]]:
        jobs = [(subject, start) for subject in self.subjects for start in self.starts]
        return [job for job in jobs if not self.scores_file(*job).exists()]

    def to_probe(self) -> list[tuple[Subject, str]]:
        jobs = [(subject, start) for subject in self.probed for start in self.starts]
        return [job for job in jobs if "smallest" not in self.ends(*job)]

    def begin_at(self, start: str) -> None:
        net, weights = self.model.net, self.published
        if start != GREAT:
            weights = type(net).from_pretrained(self.start_folder(start)).state_dict()
        net.load_state_dict(weights)

    def few_shot_loss(self, subject: Subject, of_class: torch.Tensor | None) -> Loss:
        given, model = self.given, self.model
        own = model.loss(self.shots[subject.name], subject.filled(given.tune_prompt, given.token))
        if of_class is None:
            return own
        prior = model.loss(of_class, subject.filled(given.tune_prompt, ""))
        return lambda net, draws: own(net, draws) + given.prior_weight * prior(net, draws)

    def class_latents(self, subject: Subject, start: str) -> torch.Tensor | None:
        if not (files := self.class_files(start, subject.kind)):
            return None
        return self.model.encode(read_images(files[0].parent, 3, self.given.resolution))

    def overfitting(self, steps: int) -> Phase:
        """All bad starts take the same batches, so each lies on the way to the next."""
        given = self.given
        return Phase(
            self.model.loss(self.sources, given.overfit_prompt),
            steps,
            given.rate,
            stream(given.seed, OVERFITTING),
            warmup=1,
            accumulation=given.accumulation,
            weight_decay=given.weight_decay,
        )

    def tuning(self, subject: Subject, of_class: torch.Tensor | None) -> Phase:
        """All starts take the same batches, as they later draw from the same noise."""
        given = self.given
        return replace(
            self.overfitting(given.tune_steps),
            loss=self.few_shot_loss(subject, of_class),
            seed=stream(given.seed, TUNING, digest(subject.name)),
            layers=given.tuned,
            accumulation=given.tune_accumulation,
        )

    def train(self, phase: Phase, checkpoint: Path | None, title: str) -> None:
        if self.given.gradient_checkpointing:
            self.model.net.enable_gradient_checkpointing()
        with self.model.mixed_precision():
            train(self.model.net, phase, checkpoint, title)
        self.model.net.disable_gradient_checkpointing()

    def overfit(self, start: str) -> None:
        folder = self.start_folder(start)
        self.begin_at(GREAT)
        self.train(self.overfitting(self.bad[start]), folder.with_suffix(".pt"), start)
        with saving(folder) as partial:
            self.model.net.save_pretrained(partial)
        folder.with_suffix(".pt").unlink(missing_ok=True)

    def illustrate(self, subject: Subject, start: str) -> None:
        """Draws the images of a class that preserve the start's prior."""
        self.begin_at(start)
        prompt, files = (
            subject.filled(self.given.tune_prompt, ""),
            self.class_files(start, subject.kind),
        )
        for i, file in enumerate(tqdm(files, f"{subject.kind} by {start}")):
            if not file.exists():
                seed = stream(self.given.seed, CLASS_IMAGES, digest(subject.kind), i)
                save_images(self.model.draw(prompt, [seed]), [file])

    def tune(self, subject: Subject, start: str) -> None:
        """Leaves the network tuned."""
        net, file = self.model.net, self.blocks_file(subject, start)
        self.begin_at(start)
        if file.exists():
            net.load_state_dict(load_file(file), strict=False)
        else:
            phase = self.tuning(subject, self.class_latents(subject, start))
            self.train(phase, file.with_suffix(".pt"), f"{subject.name} from {start}")
            with saving(file) as partial:
                save_file(weights_of(net, phase.layers), partial)
        file.with_suffix(".pt").unlink(missing_ok=True)

    def score(self, subject: Subject, start: str) -> None:
        """Tunes and draws first, unless the images are there."""
        given, files = self.given, self.image_files(subject, start)
        if missing := [p for p, row in enumerate(files) if not all(f.exists() for f in row)]:
            self.tune(subject, start)
            for p in tqdm(missing, "drawing"):
                key = given.seed, DRAWING, digest(subject.name), p
                seeds = [stream(*key, i) for i in range(given.images_per_prompt)]
                save_images(self.model.draw(subject.prompts(given.token)[p], seeds), files[p])
        prompts = subject.prompts("" if given.score_without_token else given.token)
        scores = {name: f(zip(prompts, files, strict=True)) for name, f in self.scorers.items()}
        write_json(self.scores_file(subject, start), {"prompts": prompts} | scores)

    def probe(self, subject: Subject, start: str) -> None:
        """A search that is refused does not stop the others."""
        self.begin_at(start)
        loss = self.few_shot_loss(subject, self.class_latents(subject, start))
        ends = self.ends(subject, start)
        try:
            for name in [name for name in ("largest", "smallest") if name not in ends]:
                print(f"Finding the {name} eigenvalue of {subject.name} at {start}")
                largest = ends.get("largest", {}).get("value")
                ends[name] = curvature.end(self.model, loss, self.given, largest)
                write_json(self.curvature_file(subject, start), ends)
        except ValueError as error:
            print(f"The curvature of {subject.name} at {start} was not measured: {error}")

    def save_sheet(self) -> None:
        """For each subject, one of its images and what each start drew for the same prompts."""
        count = min(SHEET_PROMPTS, *(len(subject.templates) for subject in self.subjects))
        rows = []
        for subject in self.subjects:
            picks = [i * len(subject.templates) // count for i in range(count)]
            files = [self.image_files(subject, t)[p][0] for t in self.starts for p in picks]
            files = [list_images(subject.folder)[0], *files]
            rows.append(read_files(files, 3, SHEET_PIXELS))
        headings = ["Subject", *(start for start in self.starts for _ in range(count))]
        save_grid(rows, self.out / "samples.png", [s.name for s in self.subjects], headings)

    def report(self) -> str:
        given = self.given
        scores = {
            start: {
                s.name: json.loads(self.scores_file(s, start).read_text()) for s in self.subjects
            }
            for start in self.starts
        }
        results = {
            "model": given.model,
            "scored_by": {"CLIP-T": given.clip, "PickScore": given.pickscore},
            "scored_with_token": not given.score_without_token,
            "subjects": len(self.subjects),
            "overfitting_steps": self.bad,
            **table.tabulate(scores),
            "curvature_layers": given.layers or given.tuned,
            "curvature": {s.name: {t: self.ends(s, t) for t in self.starts} for s in self.probed},
        }
        write_json(self.out / "results.json", results)
        text = table.as_text(results)
        (self.out / "table.txt").write_text(text, "utf-8")
        return text

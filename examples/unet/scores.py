"""How well images fit their prompt: CLIP-T and PickScore."""

from collections.abc import Iterable
from pathlib import Path

import torch
from diffusers.utils import load_image
from pretrained import loading, require_vocabulary
from runs import checksum
from transformers import AutoConfig, CLIPModel, CLIPProcessor


class Scorer:
    """The cosine between a CLIP model's two embeddings. PickScore has it times the logit scale."""

    def __init__(self, name: str, scaled: bool, device: torch.device) -> None:
        with loading(name):
            if (kind := AutoConfig.from_pretrained(name).model_type) != "clip":
                raise ValueError(f"it is of the type {kind}; give a whole CLIP model")
            self.model, report = CLIPModel.from_pretrained(
                name, dtype=torch.float32, output_loading_info=True
            )
            if report["missing_keys"]:
                raise ValueError(f"it lacks weights, such as {min(report['missing_keys'])}")
            self.processor = CLIPProcessor.from_pretrained(name)
            require_vocabulary(self.processor.tokenizer, self.model.text_model)
        self.scaled, self.device = scaled, device
        self.checksum = checksum(*self.model.parameters())

    @torch.no_grad()
    def __call__(self, drawn: Iterable[tuple[str, list[Path]]]) -> list[list[float]]:
        """For each prompt, the scores of its images. Meanwhile the model is on the device."""
        self.model.to(self.device)
        scores = []
        for prompt, files in drawn:
            inputs = self.processor(
                text=[prompt],
                images=[load_image(str(file)) for file in files],
                truncation=True,
                max_length=self.model.config.text_config.max_position_embeddings,
                return_tensors="pt",
            )
            found = self.model(**inputs.to(self.device))
            cosines = found.text_embeds @ found.image_embeds.T
            row = (found.logits_per_text if self.scaled else cosines)[0]
            if not row.isfinite().all():
                raise ValueError(f"{self.model.name_or_path} gives no finite score to {files[0]}")
            scores.append(row.tolist())
        self.model.cpu()
        return scores

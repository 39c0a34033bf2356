"""Folders of images as tensors in [-1, 1], and tensors as a picture."""

from pathlib import Path

import numpy as np
import torch
from diffusers.utils import load_image
from PIL import Image, ImageOps


def read_images(folder: Path, channels: int, size: int, most: int | None = None) -> torch.Tensor:
    """In the order of their names, subfolders included, each cropped to a square and resized."""
    if channels not in (1, 3):
        raise ValueError(f"the model takes {channels} channels; give one for grey or RGB images")
    readable = {end for end, kind in Image.registered_extensions().items() if kind in Image.OPEN}
    visible = sorted(
        file
        for file in folder.rglob("*")
        if file.is_file() and not any(p.startswith(".") for p in file.relative_to(folder).parts)
    )
    files = [file for file in visible if file.suffix.lower() in readable]
    if skipped := sorted(set(visible) - set(files)):
        print(f"Skipping {len(skipped)} files that Pillow does not read, such as {skipped[0]}")
    if not files:
        raise ValueError(f"{folder} holds no images; --images needs a source/ and a target/ folder")

    def convert(image: Image.Image) -> Image.Image:
        if image.mode[0] in "IF":  # Pillow would clip them to white
            raise ValueError("its pixels have more than 8 bits; save it with 8")
        black = Image.new("RGBA", image.size, "black")
        opaque = Image.alpha_composite(black, image.convert("RGBA"))
        if image.has_transparency_data and opaque.convert("RGB").getbbox() is None:
            raise ValueError("it is black on a transparent ground, which is read as black too")
        return ImageOps.fit(opaque.convert("L" if channels == 1 else "RGB"), (size, size))

    def pixels(file: Path) -> np.ndarray:
        try:
            return np.atleast_3d(load_image(str(file), convert))
        except (OSError, ValueError) as error:
            raise ValueError(f"{file} cannot be used: {error}") from error

    print(f"Reading {len(files[:most])} of the {len(files)} images in {folder}")
    stack = np.stack([pixels(file) for file in files[:most]])
    return torch.from_numpy(stack).permute(0, 3, 1, 2).contiguous() / 127.5 - 1


def save_grid(rows: list[torch.Tensor], file: Path) -> None:
    """Each tensor's first 16 images make one row."""
    channels, size = rows[0].shape[1:3]
    grid = torch.ones(channels, len(rows) * (size + 2), 16 * (size + 2))
    for i, row in enumerate(rows):
        for j, image in enumerate(row[:16]):
            grid[:, i * (size + 2) + 1 :, j * (size + 2) + 1 :][:, :size, :size] = image
    levels = ((grid.clamp(-1, 1) + 1) * 127.5).round().byte()
    Image.fromarray(levels.permute(1, 2, 0).squeeze(2).numpy()).save(file)

"""Folders of images as tensors in [-1, 1], and tensors as a picture."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from diffusers.utils import load_image
from PIL import Image, ImageDraw, ImageOps


def list_images(folder: Path) -> list[Path]:
    """In the order of their names, subfolders included."""
    if not folder.is_dir():
        raise ValueError(f"there is no folder {folder}")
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
        raise ValueError(f"{folder} holds no images")
    return files


def read_images(folder: Path, channels: int, size: int, most: int | None = None) -> torch.Tensor:
    files = list_images(folder)
    print(f"Reading {len(files[:most])} of the {len(files)} images in {folder}")
    return read_files(files[:most], channels, size)


def read_files(files: Sequence[Path], channels: int, size: int) -> torch.Tensor:
    """Each cropped to a square and resized."""
    if channels not in (1, 3):
        raise ValueError(f"the model takes {channels} channels; give one for grey or RGB images")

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

    stack = np.stack([pixels(file) for file in files])
    return torch.from_numpy(stack).permute(0, 3, 1, 2).contiguous() / 127.5 - 1


def save_grid(
    rows: list[torch.Tensor], file: Path, labels: Sequence[str] = (), headings: Sequence[str] = ()
) -> None:
    """Each tensor's first images make one row: one for each of the headings, or else 16."""
    channels, size = rows[0].shape[1:3]
    cell, columns, line = size + 2, len(headings) or 16, 14
    top, left = line * bool(headings), 7 * max((len(label) + 1 for label in labels), default=0)
    grid = torch.ones(channels, top + len(rows) * cell, left + columns * cell)
    for i, row in enumerate(rows):
        for j, image in enumerate(row[:columns]):
            grid[:, top + i * cell + 1 :, left + j * cell + 1 :][:, :size, :size] = image
    levels = ((grid.clamp(-1, 1) + 1) * 127.5).round().byte()
    sheet = Image.fromarray(levels.permute(1, 2, 0).squeeze(2).numpy())
    write = ImageDraw.Draw(sheet).text
    for i, label in enumerate(labels):
        write((2, top + i * cell + (cell - line) // 2), label, "black")
    for j, heading in enumerate(headings):
        write((left + j * cell + 1, 0), heading, "black")
    sheet.save(file)

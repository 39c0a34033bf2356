"""Writes Fashion-MNIST as the image folders that underfit.py and overfit.py read.

source/ gets images of every class but ankle boots, and target/ gets ankle boots.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
from PIL import Image

ANKLE_BOOT = 9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--idx", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--source", type=int, default=6400, help="how many source images")
    parser.add_argument("--target", type=int, default=522, help="how many boots")
    given = parser.parse_args()

    def read(name: str, header: int) -> np.ndarray:
        if not (given.idx / name).exists():
            parser.error(f"{given.idx} has no {name}; install dataset-fashion-mnist, or give --idx")
        return np.frombuffer(gzip.decompress((given.idx / name).read_bytes())[header:], np.uint8)

    images = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28)
    boots = read("train-labels-idx1-ubyte.gz", 8) == ANKLE_BOOT
    parts = {"source": images[~boots][: given.source], "target": images[boots][: given.target]}
    for name, part in parts.items():
        (given.out / name).mkdir(parents=True, exist_ok=True)
        for index, image in enumerate(part):
            Image.fromarray(image).save(given.out / name / f"{index:05}.png")


if __name__ == "__main__":
    main()

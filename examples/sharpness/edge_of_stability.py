"""Full-batch training on Fashion-MNIST, in which the sharpness rises to the optimiser's limit.

Writes a figure and a table for plain descent, and the same for Adam.
"""

import argparse
import gzip
from pathlib import Path
from typing import Any

import numpy as np
import torch

import warmstart


def loss(module: Any, batch: Any) -> Any:
    images, labels = batch
    return (module(images) - labels).square().sum(1).mean() / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--idx", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--images", type=int, default=1000)
    parser.add_argument("--steps", type=int, default=2000)
    given = parser.parse_args()

    def read(name: str, header: int) -> Any:
        if not (given.idx / name).exists():
            parser.error(f"{given.idx} has no {name}; install dataset-fashion-mnist, or give --idx")
        return torch.tensor(
            np.frombuffer(gzip.decompress((given.idx / name).read_bytes())[header:], "B")
        )

    images = read("t10k-images-idx3-ubyte.gz", 16).view(-1, 784)[: given.images].float()
    labels = read("t10k-labels-idx1-ubyte.gz", 8)[: given.images].long()
    batch = (images - images.mean(0)) / images.std(), torch.eye(10)[labels]
    given.out.mkdir(parents=True, exist_ok=True)

    for name, kind, rate in [("descent", torch.optim.SGD, 0.06), ("adam", torch.optim.Adam, 3e-4)]:
        torch.manual_seed(0)
        net = torch.nn.Sequential(
            torch.nn.Linear(784, 100),
            torch.nn.Tanh(),
            torch.nn.Linear(100, 100),
            torch.nn.Tanh(),
            torch.nn.Linear(100, 10),
        )
        optimizer = kind(net.parameters(), rate)
        model = warmstart.from_torch(net, loss, data=[batch])
        curve = warmstart.SharpnessCurve(relative=0.01)
        for step in range(1, given.steps + 1):
            optimizer.zero_grad()
            loss(net, batch).backward()
            optimizer.step()
            if step % 20 == 0:
                curve.add(step, model, optimizer)
        curve.figure.save(given.out / f"{name}.svg")
        table = curve.to_frame()
        table.to_csv(given.out / f"{name}.csv", index=False)
        print(name, table.iloc[:: max(len(table) // 10, 1)].to_string(index=False), sep="\n")


if __name__ == "__main__":
    main()

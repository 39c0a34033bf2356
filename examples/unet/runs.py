"""A command whose results' folder resumes: its options, its settings and its files."""

import argparse
import json
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give 1 or more")
    return int(text)


def run(parser: argparse.ArgumentParser, protocol: Callable[[argparse.Namespace], None]) -> None:
    try:
        protocol(parser.parse_args())
    except (OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "\nStopped. The same command goes on from the last checkpoint.\n")


def require_device(name: str) -> None:
    if name.startswith("cuda") and not torch.cuda.is_available():
        raise ValueError("PyTorch finds no GPU; leave --device out")


def stream(*numbers: int) -> int:
    """A seed that depends on all the numbers."""
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


def checksum(*tensors: torch.Tensor) -> int:
    total = 0
    for tensor in tensors:
        total = zlib.crc32(tensor.detach().cpu().flatten().view(torch.uint8).numpy(), total)
    return total


def digest(settings: Any) -> int:
    return zlib.crc32(json.dumps(settings).encode())


@contextmanager
def saving(path: Path) -> Iterator[Path]:
    """Where to write a file or a folder, which gets its name only once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.partial")
    yield partial
    partial.replace(path)


def write_json(file: Path, content: Any) -> None:
    with saving(file) as partial:
        partial.write_text(json.dumps(content, indent=2))


def claim_folder(out: Path, settings: dict[str, Any]) -> None:
    """Takes an empty folder, or one that was begun with the same settings."""
    file = out / "settings.json"
    if not file.exists():
        if out.exists() and any(path.suffix != ".partial" for path in out.iterdir()):
            raise ValueError(f"{out} holds other files; give a new folder as --out")
        write_json(file, settings)
    before = json.loads(file.read_text())
    if changed := [name for name in settings if before.get(name) != settings[name]]:
        raise ValueError(f"{out} was run with other {', '.join(changed)}; give a new --out")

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
from filelock import FileLock, Timeout


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("give 1 or more")
    return int(text)


def options(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--out", type=Path, required=True, help="the results' folder; run again to resume")
    add("--device", default="cuda" if torch.cuda.is_available() else "cpu", help="PyTorch's name")
    add("--seed", type=int, default=0, help="of the weights, batches and samples")
    return parser


def run(parser: argparse.ArgumentParser, protocol: Callable[[argparse.Namespace], None]) -> None:
    try:
        protocol(parser.parse_args())
    except (OSError, ValueError) as error:
        parser.exit(2, f"error: {error}\n")
    except KeyboardInterrupt:
        parser.exit(130, "\nStopped. The same command goes on from the last checkpoint.\n")


def require_device(name: str) -> None:
    try:
        kind = torch.device(name).type
    except RuntimeError as error:
        raise ValueError(f"--device is {name}; give one such as cpu or cuda:0") from error
    if kind == "cuda" and not torch.cuda.is_available():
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


@contextmanager
def locked(out: Path) -> Iterator[None]:
    try:
        held = FileLock(out / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise ValueError(f"another run is at work in {out}; wait for it, or stop it") from error
    with held:
        yield


def require_same_settings(out: Path, settings: dict[str, Any]) -> None:
    """The folder must be empty, or hold only work that was done with them."""
    if (out / "settings.json").exists():
        before = json.loads((out / "settings.json").read_text())
        changed = [name for name in settings if before.get(name) != settings[name]]
        saved = any(
            f.is_file() and f.name not in (".lock", "settings.json") for f in out.rglob("*")
        )
        if changed and saved:
            raise ValueError(f"{out} was run with other {', '.join(changed)}; give a new --out")
    elif out.exists() and {f.name for f in out.iterdir()} - {".lock", "settings.json.partial"}:
        raise ValueError(f"{out} holds other files; give a new folder as --out")


def claim_folder(out: Path, settings: dict[str, Any]) -> None:
    require_same_settings(out, settings)
    write_json(out / "settings.json", settings)

"""The unpacked bundle, and what it finds on the machine: driver, cuBLAS, C library and tools."""

from __future__ import annotations

import ctypes
import json
import os
import shutil
import sys
from pathlib import Path


def toolkits() -> list[Path]:
    """The folders that may hold a CUDA Toolkit, best first."""
    named = [os.environ.get(name) for name in ("CUDA_HOME", "CUDA_PATH")]
    folders = [Path(folder) for folder in named if folder]
    if nvcc := shutil.which("nvcc"):
        folders.append(Path(nvcc).resolve().parents[1])
    return folders or [Path("/usr/local/cuda")]


def find_tool(name: str) -> str | None:
    folders = [*os.get_exec_path(), *(str(toolkit / "bin") for toolkit in toolkits())]
    return shutil.which(name, path=os.pathsep.join(folders))


def find_cublas(name: str) -> Path | None:
    """In a toolkit or in NVIDIA's wheels. Anywhere else, the system's loader must know of it."""
    places = [(toolkit, f"lib*/{name}") for toolkit in toolkits()]
    places += [(Path(folder), f"nvidia/*/lib/{name}") for folder in sys.path]
    return next((file for folder, pattern in places for file in folder.glob(pattern)), None)


def has_driver() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def release(glibc: str) -> list[int]:
    """[2, 36] for "glibc 2.36"."""
    return [int(part) for part in glibc.split()[1].split(".")[:2]]


class Bundle:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.about: dict[str, str] = json.loads((root / "about.json").read_text())
        self.cublas = find_cublas(self.about["cublas"])

        # A driver whose GPU cannot be used is a failure, so only its absence makes a rehearsal.
        self.rehearsal = not (has_driver() or "WARMSTART_CUDA_MODULE" in os.environ)
        self.backend = "cpu" if self.rehearsal else "cuda"

        self.environment = os.environ | {"WARMSTART_REQUIRE_GPU": "1"}
        folders = [os.environ.get("LD_LIBRARY_PATH", "")]
        folders += [str(self.cublas.parent)] if self.cublas else []
        self.environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))

    def program(self, name: str) -> list[str]:
        """The command for a bundled program. On an older system it brings its own C library."""
        command = [str(self.root / "bin" / name)]
        if release(os.confstr("CS_GNU_LIBC_VERSION") or "") >= release(self.about["glibc"]):
            return command
        folders = filter(None, [str(self.root / "glibc"), self.environment["LD_LIBRARY_PATH"]])
        return [str(self.root / "bin/loader"), "--library-path", os.pathsep.join(folders), *command]

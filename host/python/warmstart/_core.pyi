from collections.abc import Callable
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import NDArray

_Floats = NDArray[np.float64]

version: str

class Drawing:
    name: str
    caption: str
    svg: str
    def content(self) -> str: ...

class Page:
    finding: str
    figures: list[Drawing]
    def fragment(self) -> str: ...
    def files(self) -> dict[str, str]: ...

class Finished:
    names: list[str]
    has_product: bool
    def result(self) -> str: ...
    def page(self) -> Page: ...
    def file(self, name: str, /) -> NDArray[np.uint8]: ...
    def model(self) -> dict[str, Any] | None: ...
    def rows(self) -> str: ...
    def product(self, column: NDArray[np.float64], /) -> NDArray[np.float64]: ...

class Loss:
    samples: int
    seed: int
    warnings: list[str]
    def __init__(
        self, settings: list[str], arrays: dict[str, _Floats], backend: str, threads: int, /
    ) -> None: ...
    def start(self) -> _Floats: ...
    def model(self, point: _Floats, /) -> dict[str, Any]: ...
    def loss_and_gradient(
        self, point: _Floats, samples: int, seed: int, /
    ) -> tuple[float, _Floats]: ...
    def product(self, point: _Floats, v: _Floats, samples: int, seed: int, /) -> _Floats: ...

def score(
    settings: list[str], arrays: dict[str, _Floats], x: _Floats, t: _Floats, /
) -> _Floats: ...
def batch_keys(seed: int, count: int, /) -> list[int]: ...
def sharpness(
    batches: object,
    relative: float,
    samples: int,
    seed: int,
    term: int,
    scale: object,
    start: object,
    gap: float,
    rounding: float | None,
    draw: Callable[[str], None],
) -> dict[str, Any]: ...
def sharpness_curve(rows: list[list[float]], label: str, caption: str, /) -> Drawing: ...
def example(name: str, /) -> str: ...
def key_takes(command: str, name: str, /) -> str: ...
def load(folder: str | PathLike[str], /) -> Finished: ...
def restore(result: str, files: dict[str, bytes], /) -> Finished: ...
def claims(paper: str, threads: int, draw: Callable[[str], None], /) -> Finished: ...
def run(
    command: str,
    file: str | PathLike[str] | None,
    embedded: bool,
    tables: list[str],
    settings: list[str],
    arrays: dict[str, NDArray[np.float64]],
    backend: str,
    threads: int,
    out: str | PathLike[str] | None,
    resume: bool,
    force: bool,
    draw: Callable[[str], None],
    see: Callable[[str, dict[str, Any]], int] | None,
    batches: object,
) -> Finished: ...

from collections.abc import Callable
from os import PathLike

import numpy as np
from numpy.typing import NDArray

version: str

class Drawing:
    name: str
    caption: str
    svg: str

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
    def rows(self) -> str: ...
    def product(self, column: NDArray[np.float64], /) -> NDArray[np.float64]: ...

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
) -> Finished: ...

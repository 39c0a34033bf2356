"""A run's result and files as Python objects."""

import csv
import io
import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from warmstart import _core
from warmstart._figure import Figure
from warmstart._network import Network, scipy_operator
from warmstart._optional import optional
from warmstart._settings import InputName

if TYPE_CHECKING:
    from pandas import DataFrame
    from scipy.sparse.linalg import LinearOperator


class RunWarning(UserWarning):
    """One of a result's `warnings`."""

    __module__ = "warmstart"


class Record(Mapping[str, Any]):
    """An object of the result. Its names are attributes and keys: `r.smallest.low`, `r["from"]`."""

    def __init__(self, members: dict[str, Any]) -> None:
        self._members = members

    def __getitem__(self, name: str) -> Any:
        return _wrapped(self._members[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in self._members:
            raise AttributeError(f"no {name!r} here; there are {', '.join(self._names())}")
        return self[name]

    def _names(self) -> list[str]:
        return list(self._members)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._names()]

    def __repr__(self) -> str:
        return repr(self._members)

    def to_dict(self) -> dict[str, Any]:
        """A copy as plain dicts and lists."""
        return dict(json.loads(json.dumps(self._members, default=np.ndarray.tolist)))


def _wrapped(value: Any) -> Any:
    if isinstance(value, dict):
        return Record(value)
    return [_wrapped(item) for item in value] if isinstance(value, list) else value


class _Described(np.ndarray[Any, Any]):
    """An array that also has the names of the result's object that shares its name."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if array.ndim == 0 else array.view(np.ndarray)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _described, (self.view(np.ndarray), vars(self))

    def __deepcopy__(self, memo: Any) -> Any:
        return _described(np.array(self), vars(self))


def _described(values: NDArray[Any], names: Mapping[str, Any]) -> _Described:
    array = values.view(_Described)
    vars(array).update(names)
    return array


class _Arrays(Mapping[str, NDArray[Any]]):
    """The .npy and .csv files by their stems, each read when it is first used."""

    def __init__(self, run: _core.Finished) -> None:
        self._run = run
        self._files = {name[:-4]: name for name in run.names if name.endswith((".npy", ".csv"))}
        self._read: dict[str, NDArray[Any]] = {}

    def __getitem__(self, stem: str) -> NDArray[Any]:
        if stem not in self._read:
            name = self._files[stem]
            stream = io.BytesIO(self._run.file(name).data)
            self._read[stem] = np.load(stream) if name.endswith(".npy") else _columns(stream)
        return self._read[stem]

    def __contains__(self, stem: object) -> bool:
        return stem in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)


def _columns(stream: io.BytesIO) -> NDArray[Any]:
    """A CSV file as a structured array, with NaN for a missing number."""
    names, *rows = csv.reader(io.TextIOWrapper(stream, encoding="utf-8", newline=""))
    columns: list[NDArray[Any]] = []
    for index in range(len(names)):
        cells = [row[index] for row in rows]
        try:
            columns.append(np.array([float(cell or "nan") for cell in cells]))
        except ValueError:
            columns.append(np.array(cells))
    return np.asarray(
        np.rec.fromarrays(columns, [(n, c.dtype) for n, c in zip(names, columns, strict=True)])
    )


class Result(Record):
    """What a command returns.

    The names of result.json are attributes, and so are the run's files, as arrays: `r.hessian`,
    `r.history["loss"]`. `r.gradient` is the array and also has `norm` and `stderr`; `squared` and
    `cross` likewise. Where another name is both, the attribute is the JSON's and `r.arrays` has
    the file. A notebook shows the report.
    """

    def __init__(self, run: _core.Finished, network: Network | None = None) -> None:
        super().__init__(json.loads(run.result()))
        self._run = run
        self._network = network  # which the run's products call
        self.arrays: Mapping[str, NDArray[Any]] = _Arrays(run)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self.arrays:
            return super().__getattr__(name)
        if name not in self._members:
            return self.arrays[name]
        if name not in ("gradient", "squared", "cross"):
            return self[name]
        return _described(self.arrays[name], self[name])

    def __reduce__(self) -> Any:
        names = [*self._run.names, *self._inputs()]
        return _restore, (self._run.result(), {n: self._run.file(n).tobytes() for n in names})

    def __deepcopy__(self, memo: Any) -> "Result":
        return Result(self._run, self._network)  # which never changes

    def _names(self) -> list[str]:
        return list(dict.fromkeys([*self._members, *self.arrays]))

    @cached_property
    def _page(self) -> _core.Page:
        return self._run.page()

    @property
    def config(self) -> dict[str, Any]:
        """The run's tables with their defaults filled in: `hessian(**r.config)` repeats it."""
        inputs = self._inputs()

        def resolved(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: resolved(inner) for name, inner in value.items()}
            if isinstance(value, list):
                return [resolved(inner) for inner in value]
            if isinstance(value, str) and value in inputs:
                return InputName(value, self._run)
            return value

        return dict(resolved(tomllib.loads(self._settings())))

    def _settings(self) -> str:
        saved = "config.toml" in self._run.names
        return self._run.file("config.toml").tobytes().decode() if saved else ""

    def _inputs(self) -> set[str]:
        return set(re.findall(r"'(input\.[\w.-]+\.npy)'", self._settings()))

    @property
    def model(self) -> dict[str, Any]:
        """The model that `train` ended with, as a table for `score`, `sample` or another run."""
        table = self._run.model()
        if table is None:
            raise AttributeError("model")
        return table

    @property
    def figures(self) -> dict[str, Figure]:
        """The report's figures by name."""
        return {
            each.name: Figure(each.caption, each.svg, each.content()) for each in self._page.figures
        }

    @property
    def latex(self) -> dict[str, str]:
        """The report's tables by name, as tabulars for booktabs."""
        files = self._page.files().items()
        return {Path(name).stem: text for name, text in files if name.endswith(".tex")}

    @property
    def operator(self) -> "LinearOperator":
        """The Hessian as a SciPy operator, which never forms the whole matrix.

        It acts on vectors ordered as `gradient` is. Each product of a matrix-free result draws the
        run's samples again. A loaded result has one only if it has `hessian`.
        """
        if not self._run.has_product:
            if "hessian" in self.arrays:
                linalg = optional("scipy.sparse.linalg", "operator")
                return linalg.aslinearoperator(self.arrays["hessian"])
            raise ValueError(
                "this result holds no Hessian; only a single point has one, and a matrix-free "
                "or large one loses it when it is saved or pickled"
            )

        def product(v: NDArray[Any]) -> NDArray[Any]:
            network = self._network
            with nullcontext() if network is None else network._borrowed(False, keep_graphs=False):
                return self._run.product(v.reshape(-1, 1))

        return scipy_operator(len(self.arrays["gradient"]), product)

    def to_frame(self) -> "DataFrame":
        """A pandas frame: a sweep's points, else the run's scan, pairs, curve or history."""
        pandas = optional("pandas", "to_frame")
        if "points" in self._members:
            return pandas.DataFrame(json.loads(self._run.rows()))
        for stem in ("landscape", "pairs", "curve", "history"):
            if stem in self.arrays:
                return pandas.DataFrame(self.arrays[stem])
        return pandas.json_normalize(self._members.get("claims", self._members))

    def __repr__(self) -> str:
        return f"<warmstart.Result: {self._page.finding}>"

    def _repr_html_(self) -> str:
        return self._page.fragment()


def _restore(result: str, files: dict[str, bytes]) -> Result:
    return Result(_core.restore(result, files))

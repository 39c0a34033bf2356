"""A user's network as a model for `hessian`. The estimator in C++ asks it for one batch a call."""

import difflib
import math
import random
import re
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Names = str | Iterable[str] | Callable[[str], bool] | None
Floats = NDArray[np.float64]


def pick(names: Sequence[str], wanted: Names) -> list[str]:
    """The dotted names that `wanted` stands for, in their own order."""
    if hasattr(wanted, "named_parameters"):
        raise ValueError("parameters is a layer; give the name that named_modules() has for it")
    if wanted is None or callable(wanted):
        picked = {name for name in names if wanted is None or wanted(name)}
    else:
        words = [wanted] if isinstance(wanted, str) else list(wanted)
        picked = {name for word in words for name in _matches(names, word)}
    if not picked:
        raise ValueError("no parameter is picked; the network needs floating-point ones to pick")
    return [name for name in names if name in picked]


def _matches(names: Sequence[str], word: str) -> list[str]:
    if not isinstance(word, str) or not word.strip("._"):
        shown = repr(word) if isinstance(word, str) else f"a {type(word).__name__}"
        raise ValueError(f"parameters holds {shown}; give names, such as {names[:1]}")
    inside = re.compile(rf"(^|[._]){re.escape(word.strip('._'))}([._]|$)")
    found = (
        [name for name in names if f"{name}.".startswith(f"{word.rstrip('.')}.")]
        or [name for name in names if any(fnmatchcase(name, word + end) for end in ("", ".*"))]
        # A number is a layer's place, which means nothing without the start of its name.
        or [name for name in names if not word[0].isdigit() and inside.search(name)]
    )
    if not found:
        parts = {part for name in names for part in name.split(".")}
        close = difflib.get_close_matches(word, {*names, *parts}, 5, 0)
        raise ValueError(f"no parameter matches {word!r}; the nearest are {', '.join(close)}")
    return found


class Batches(ABC):
    """What host/models/network/network.hpp asks of a framework. Sums stay on the device.

    A vector is the picked parameters in the order of `shapes`, each row by row. The arrays passed
    in belong to the caller.
    """

    framework: str
    shapes: dict[str, tuple[int, ...]]

    @abstractmethod
    def borrowed(self, new_run: bool) -> AbstractContextManager[None]:
        """Surrounds all the calls below, and puts back whatever they change."""

    @abstractmethod
    def arithmetic(self) -> tuple[str, float]:
        """The device's name, and the epsilon of the coarsest parameter's type."""

    @abstractmethod
    def read(self, point: Floats) -> None:
        """Copies the weights into `point`."""

    @abstractmethod
    def move(self, point: Floats) -> None: ...

    @abstractmethod
    def aim(self, v: Floats) -> None: ...

    @abstractmethod
    def add_gradient(self, key: int) -> float: ...

    @abstractmethod
    def add_product(self, key: int, quotient: bool) -> tuple[float, float]: ...

    @abstractmethod
    def take(self, total: Floats, factor: float) -> None: ...

    @abstractmethod
    def same_inputs(self, keys: Sequence[int]) -> bool: ...

    def split(self, vector: NDArray[Any]) -> list[NDArray[Any]]:
        """Views of the vector, shaped as the parameters are."""
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        if vector.shape != (ends[-1],):
            raise ValueError(f"the vector has shape {vector.shape}; give {ends[-1]} entries")
        parts = zip(np.split(vector, ends[:-1]), self.shapes.values(), strict=True)
        return [part.reshape(shape) for part, shape in parts]


class Network:
    """What `from_jax` and `from_torch` return: a `model` for `hessian`."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self._lock = threading.RLock()

    @property
    def shapes(self) -> Mapping[str, tuple[int, ...]]:
        """The picked parameters by name, in the order that a result's vectors have them."""
        return dict(self._batches.shapes)

    def split(self, vector: ArrayLike) -> dict[str, NDArray[Any]]:
        """A gradient or an eigenvector as one array for each parameter."""
        return dict(zip(self.shapes, self._batches.split(np.asarray(vector)), strict=True))

    @contextmanager
    def _borrowed(self, new_run: bool) -> Iterator[Batches]:
        with self._lock, self._batches.borrowed(new_run):
            python_state, numpy_state = random.getstate(), np.random.get_state(legacy=False)
            try:
                yield self._batches
            finally:
                random.setstate(python_state)
                np.random.set_state(numpy_state)

    def __repr__(self) -> str:
        count = sum(math.prod(shape) for shape in self.shapes.values())
        return f"<warmstart.Network: {count} parameters in {self._batches.framework}>"


def require_function(loss: object, form: str) -> None:
    if not callable(loss) or hasattr(loss, "reduction"):  # as nn.MSELoss() has
        raise ValueError(f"loss is a {type(loss).__name__}; give a function {form}")


def require_one_number(shape: Sequence[int] | None, value: object) -> None:
    """`shape` is None for what is no array of the framework's."""
    if shape is None or math.prod(shape) != 1:
        found = f"a {type(value).__name__}" if shape is None else f"shape {tuple(shape)}"
        raise ValueError(f"the loss gave {found}; return the batch's mean loss as one tensor")

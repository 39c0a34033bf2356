"""A user's network as a model for `hessian` and `sharpness`."""

import difflib
import numbers
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from warmstart import _core
from warmstart._batches import GAUSS_NEWTON, REST, WHOLE, Batches
from warmstart._optional import optional

if TYPE_CHECKING:
    from scipy.sparse.linalg import LinearOperator

Names = str | Iterable[str] | Callable[[str], bool] | None

_TERMS = {"hessian": WHOLE, "gauss_newton": GAUSS_NEWTON, "rest": REST}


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


def term_named(name: str) -> int:
    if name not in _TERMS:
        raise ValueError(f"term is {name!r}; give one of {', '.join(map(repr, _TERMS))}")
    return _TERMS[name]


def whole_number(value: Any, name: str, least: int) -> int:
    if not (isinstance(value, numbers.Real) and least <= float(value) < 2**63 and value % 1 == 0):
        raise ValueError(f"{name} is {value!r}; give a whole number, {least} or more")
    return int(value)  # type: ignore[call-overload, no-any-return]


def scipy_operator(size: int, product: Callable[[NDArray[Any]], NDArray[Any]]) -> "LinearOperator":
    """Of a symmetric matrix. `product` gets a real vector."""

    def apply(v: NDArray[Any]) -> NDArray[Any]:
        if np.iscomplexobj(v):
            return apply(v.real) + 1j * apply(v.imag)
        return np.asarray(product(np.ascontiguousarray(v.ravel(), np.float64)), np.float64)

    linalg = optional("scipy.sparse.linalg", "operator")
    return linalg.LinearOperator((size, size), apply, apply, dtype=np.float64)


class Network:
    """What `from_jax` and `from_torch` return: a `model` for `hessian` and `sharpness`."""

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

    def operator(
        self, term: str = "hessian", samples: int | None = None, seed: int = 0
    ) -> "LinearOperator":
        """The Hessian, its "gauss_newton" term or the "rest", as a SciPy operator.

        Each product takes the same `samples` batches: by default one pass over `data`, or else 64.
        It is at the module's weights of that moment, and has no checks and no interval.
        """
        part = term_named(term)
        with self._borrowed(new_run=True) as batches:
            epoch, _, has_outputs = batches.layout()
        if part != WHOLE and not has_outputs:
            raise ValueError(f"the term {term!r} needs `outputs` in from_torch or from_jax")
        count = (epoch or 64) if samples is None else whole_number(samples, "samples", 1)
        span = whole_number(seed, "seed", 0), 0, _core.batch_keys(int(seed), count)

        def product(v: NDArray[Any]) -> NDArray[Any]:
            with self._borrowed(new_run=False, keep_graphs=False) as batches:
                found, _ = batches.mean(span, batches.vectors.upload(v), part, False)
                return batches.vectors.download(found)

        return scipy_operator(self._batches.size, product)

    @contextmanager
    def _borrowed(self, new_run: bool, keep_graphs: bool = True) -> Iterator[Batches]:
        with self._lock, self._batches.borrowed(new_run, keep_graphs):
            yield self._batches

    def __repr__(self) -> str:
        return f"<warmstart.Network: {self._batches.size} parameters in {self._batches.framework}>"


def require_function(loss: object, form: str) -> None:
    if not callable(loss) or hasattr(loss, "reduction"):  # as nn.MSELoss() has
        raise ValueError(f"loss is a {type(loss).__name__}; give a function {form}")


def require_one_number(shape: Sequence[int] | None, value: object) -> None:
    """`shape` is None for what is no array of the framework's."""
    if shape is None or prod(shape) != 1:
        found = f"a {type(value).__name__}" if shape is None else f"shape {tuple(shape)}"
        raise ValueError(f"the loss gave {found}; return the batch's mean loss as one tensor")

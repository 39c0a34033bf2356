"""What host/models/network/network.hpp asks of a framework."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from warmstart._data import open_data, require_batches
from warmstart._generators import Watch, protect_generators

Floats = NDArray[np.float64]
_T = TypeVar("_T")

WHOLE, GAUSS_NEWTON, REST = range(3)

# A running sum may be in float32.
_MOST_IN_ONE_SUM = 64


class Place(NamedTuple):
    """Batch `number` of a seed's stream. All its noise follows from `key`."""

    seed: int
    number: int
    key: int


class Preconditioner(NamedTuple):
    scale: Any = None  # the diagonal of P^(-1/2), as a vector; None stands for ones
    limit: float | None = None  # the greatest eigenvalue at which the optimiser is stable
    warnings: tuple[str, ...] = ()


class Vectors(ABC):
    """Flat arrays on the network's device, in float32 or better."""

    @abstractmethod
    def upload(self, values: NDArray[Any]) -> Any:
        """A copy."""

    @abstractmethod
    def draw(self, key: int, normal: bool) -> Any: ...

    def adopt(self, v: Any) -> Any:
        """An earlier run's vector, which may be on the host or in another precision."""
        return self.upload(np.asarray(v))

    def download(self, v: Any) -> NDArray[Any]:
        return np.asarray(v)

    def inner(self, a: Any, b: Any) -> float:
        return float(a @ b)

    def add(self, total: Any, factor: float, v: Any) -> Any:
        """It may change `total`."""
        return total + factor * v

    def combine(self, factors: Sequence[float], vectors: Sequence[Any]) -> Any:
        total = factors[0] * vectors[0]
        for factor, v in zip(factors[1:], vectors[1:], strict=True):
            total = self.add(total, factor, v)
        return total


class Batches(ABC):
    """A vector is the picked parameters in the order of `shapes`, each row by row."""

    framework: str
    shapes: dict[str, tuple[int, ...]]
    vectors: Vectors

    def __init__(self, data: Any = None, outputs: Callable[..., Any] | None = None) -> None:
        if data is not None:
            require_batches(data)
        if outputs is not None and (data is None or not callable(outputs)):
            raise ValueError("outputs must be a function of the network and a batch of `data`")
        self._source, self._outputs = data, outputs

    @contextmanager
    def borrowed(self, new_run: bool, keep_graphs: bool = True) -> Iterator[None]:
        """Surrounds all the calls below, and puts back whatever they change."""
        with ExitStack() as stack:
            protect_generators(stack)
            self._borrow(stack, new_run, keep_graphs)
            if new_run:
                self._watch = Watch()
                self.products = 0  # on one batch each
                self._data = None if self._source is None else open_data(self._source, self._watch)
            yield

    @abstractmethod
    def _borrow(self, stack: ExitStack, new_run: bool, keep_graphs: bool) -> None: ...

    @abstractmethod
    def arithmetic(self) -> tuple[str, float]:
        """The device's name, and the epsilon of the coarsest parameter's type."""

    @abstractmethod
    def weights(self) -> Any: ...

    @abstractmethod
    def move(self, offset: Any) -> None:
        """To the user's weights plus this vector, if it is not None."""

    @abstractmethod
    def derivative(self, place: Place, v: Any, term: int, alone: bool) -> tuple[int, float, Any]:
        """A batch's rows, its loss, and a new vector: its product with v, or else its gradient.

        `alone` says that it is the only batch of its pass.
        """

    def same_inputs(self, keys: Sequence[int]) -> bool:
        return False

    def lead(self, work: Callable[[], _T]) -> _T:
        """Does a run, with the help of any other processes."""
        return work()

    @property
    def lineage(self) -> object:
        """What a later run on the same loss can inherit."""
        return self

    def inherit(self, lineage: object) -> bool:
        """Tells whether the loss is the same, so that its checks still hold."""
        return lineage is self

    def of_optimizer(self, optimizer: Any) -> Preconditioner | None:
        """None for what is no optimiser of this framework."""
        return None

    @property
    def has_drawn(self) -> bool:
        return self._watch.drawn

    def layout(self) -> tuple[int, bool, bool]:
        """The batches of a pass, whether they come only in order, and whether there are terms."""
        if self._data is None:
            return 0, False, False
        return self._data.count, self._data.in_order, self._outputs is not None

    def mean(
        self, span: tuple[int, int, Sequence[int]], v: Any, term: int, each: bool
    ) -> tuple[Any, Floats]:
        """Over the batches of a seed from a first one on, which have these keys.

        The table has a column for each: its rows, its loss, and if `each` its v'Hv and |Hv|.
        """
        seed, first, keys = span
        places = [Place(seed, first + i, key) for i, key in enumerate(keys)]
        self.products += 0 if v is None else len(places)
        if len(places) == 1:
            return self._measured(places[0], v, term, each, alone=True)
        total, table = self._dealt_sum(places, v, term, each)
        total *= 1 / float(table[0].sum())
        return total, table

    def _measured(
        self, place: Place, v: Any, term: int, each: bool, alone: bool = False
    ) -> tuple[Any, Floats]:
        rows, loss, part = self.derivative(place, v, term, alone)
        inner = self.vectors.inner
        sizes = (inner(v, part), math.sqrt(inner(part, part))) if each else (0, 0)
        return part, np.array([rows, loss, *sizes], float).reshape(4, 1)

    def _added(self, total: Any, place: Place, v: Any, term: int) -> tuple[int, float, Any]:
        """As `derivative`, but with the vector times its rows added to `total`."""
        rows, loss, part = self.derivative(place, v, term, False)
        return rows, loss, self.vectors.add(total, float(rows), part)

    def sum(self, places: Sequence[Place], v: Any, term: int, each: bool) -> tuple[Any, Floats]:
        """Each batch's vector times its rows, in this process. It is None without a batch."""
        table = np.zeros((4, len(places)))
        total = partial = None
        for i, place in enumerate(places):
            if partial is None or each:
                part, table[:, i : i + 1] = self._measured(place, v, term, each)
                part *= float(table[0, i])
                partial = part if partial is None else self.vectors.add(partial, 1.0, part)
                del part
            else:
                table[0, i], table[1, i], partial = self._added(partial, place, v, term)
            if (i + 1) % _MOST_IN_ONE_SUM == 0 or i + 1 == len(places):
                total = partial if total is None else self.vectors.add(total, 1.0, partial)
                partial = None
        return total, table

    def _dealt_sum(
        self, places: Sequence[Place], v: Any, term: int, each: bool
    ) -> tuple[Any, Floats]:
        return self.sum(places, v, term, each)

    def maxima(self, v: Any) -> Floats:
        return np.array([float(abs(part).max()) for part in self.split(v)])

    @property
    def size(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes.values())

    def split(self, vector: Any) -> list[Any]:
        """Views of the vector, shaped as the parameters are."""
        if tuple(vector.shape) != (self.size,):
            raise ValueError(f"the vector has shape {vector.shape}; give {self.size} entries")
        return split(vector, self.shapes)


def split(vector: Any, shapes: Mapping[str, tuple[int, ...]]) -> list[Any]:
    parts, first = [], 0
    for shape in shapes.values():
        parts.append(vector[first : first + math.prod(shape)].reshape(shape))
        first += math.prod(shape)
    return parts

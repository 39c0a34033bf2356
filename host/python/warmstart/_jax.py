"""A JAX loss, batch by batch."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from warmstart._batches import Batches, Place, Preconditioner, Vectors
from warmstart._jax_steps import Point, Steps, flat
from warmstart._network import Names, pick, require_function
from warmstart._optax import of_state


def _is_real(leaf: Any) -> bool:
    """A Python float is a setting, as Equinox's dropout rate is."""
    arrays = jax.Array | np.ndarray | np.generic
    return isinstance(leaf, arrays) and bool(jnp.issubdtype(jnp.result_type(leaf), jnp.floating))


def _is_flax_statistic(node: Any) -> bool:
    return any(kind.__name__ == "BatchStat" for kind in type(node).__mro__)


def _dotted(path: Any) -> str:
    return str(jax.tree_util.keystr(path, simple=True, separator="."))


def _learned(params: Any) -> Callable[[str], bool]:
    """Tells weights from the running statistics that Flax keeps beside them."""
    entries, _ = jax.tree_util.tree_flatten_with_path(params, _is_flax_statistic)
    statistics = tuple(f"{_dotted(path)}." for path, node in entries if _is_flax_statistic(node))
    return lambda name: not ("batch_stats" in name.split(".") or name.startswith(statistics))


@jax.jit
def _inner(a: Any, b: Any) -> Any:
    return jnp.sum(a * b)


@jax.jit
def _added(total: Any, factor: float, v: Any) -> Any:
    return total + factor * v


class JaxVectors(Vectors):
    def __init__(self, size: int, kind: Any) -> None:
        self._size, self._kind = size, kind

    def upload(self, values: NDArray[Any]) -> Any:
        return jnp.asarray(np.array(values, self._kind))

    def adopt(self, v: Any) -> Any:
        return jnp.asarray(v, self._kind)

    def draw(self, key: int, normal: bool) -> Any:
        law = jax.random.normal if normal else jax.random.rademacher
        return law(jax.random.key(key % 2**31), (self._size,), self._kind)

    def inner(self, a: Any, b: Any) -> float:
        return float(_inner(a, b))

    def add(self, total: Any, factor: float, v: Any) -> Any:
        return _added(total, factor, v)


class JaxBatches(Batches):
    framework = "JAX"

    def __init__(
        self,
        loss: Callable[..., Any],
        params: Any,
        wanted: Names,
        data: Any,
        outputs: Callable[..., Any] | None,
    ) -> None:
        super().__init__(data, outputs)
        plain = "params, key" if data is None else "params, batch, key"
        require_function(loss, f"loss({'outputs, batch' if outputs else plain})")
        self._loss, self._params = loss, params
        self.shapes = self._flatten(_learned(params) if wanted is None else wanted)

    def _flatten(self, wanted: Names) -> dict[str, tuple[int, ...]]:
        entries, self._tree = jax.tree_util.tree_flatten_with_path(self._params)
        self._leaves = [leaf for _, leaf in entries]
        names = [_dotted(path) for path, _ in entries]
        if any(isinstance(x, jax.Array | np.ndarray) and np.iscomplexobj(x) for x in self._leaves):
            raise ValueError("params has a complex array; give its two parts as real arrays")
        self._real = [i for i, leaf in enumerate(self._leaves) if _is_real(leaf)]
        places = {names[i] or "params": i for i in self._real if np.size(self._leaves[i])}
        if not places:
            raise ValueError(
                "params has no floating-point array; a Python float is a setting, so put each "
                "parameter in jnp.array()"
            )
        if len({names[i] for i in self._real}) < len(self._real):
            raise ValueError("two arrays of params have the same dotted name; rename one")
        self._picked = [places[name] for name in pick(list(places), wanted)]
        return {names[i] or "params": np.shape(self._leaves[i]) for i in self._picked}

    def _borrow(self, stack: ExitStack, new_run: bool, keep_graphs: bool) -> None:
        """JAX changes nothing in place. Each run compiles anew, as the loss may read globals."""
        if new_run and self._flatten(self.shapes.__contains__) != self.shapes:
            raise ValueError("the arrays of params have other names or shapes; call from_jax again")
        frozen = {i: jnp.asarray(self._leaves[i]) for i in self._real}
        self._originals = [frozen.pop(i) for i in self._picked]
        self._point = Point(self._originals, frozen)
        self.vectors = JaxVectors(self.size, jnp.result_type("float32", *self._originals))
        if new_run:
            fixed = {i: leaf for i, leaf in enumerate(self._leaves) if i not in self._real}
            self._steps = Steps(
                self._loss, self._outputs, self._tree, fixed, self._picked, self.shapes
            )
            self._own_steps: Steps | None = None  # until inherited ones have been compared
        # By default a GPU multiplies float32 in TF32, whose ten bits would blind the checks.
        stack.enter_context(jax.default_matmul_precision("highest"))

    @property
    def lineage(self) -> object:
        return self._steps

    def inherit(self, lineage: object) -> bool:
        """This also saves compiling the loss again."""
        if not (isinstance(lineage, Steps) and lineage.is_like(self._steps)):
            return False
        self._own_steps, self._steps = self._steps, lineage
        return True

    def arithmetic(self) -> tuple[str, float]:
        weights = self._originals
        kinds = {device.device_kind for w in weights for device in w.devices()}
        return ", ".join(sorted(kinds)), max(float(jnp.finfo(w.dtype).eps) for w in weights)

    def weights(self) -> Any:
        return flat(self._originals)

    def move(self, offset: Any) -> None:
        weights = self._originals
        if offset is not None:
            weights = self._steps.moved(weights, offset)
        self._point = self._point._replace(weights=weights)

    def derivative(self, place: Place, v: Any, term: int, alone: bool) -> tuple[int, float, Any]:
        batch, rows = self._data.batch(place.seed, place.number) if self._data else (None, 1)
        given = self._point, place.key, () if self._data is None else (batch,)
        loss, part = self._steps.derivative(*given, v, term)
        if self._own_steps is not None:
            own, self._own_steps = self._own_steps, None
            # The loss may read a global that has changed since it was compiled.
            if not abs(own.value(*given) - loss) <= 16 * self.arithmetic()[1] * abs(loss):
                self._steps = own
                loss, part = own.derivative(*given, v, term)
        self._watch.drawn |= self._steps.uses_key
        return rows, loss, part

    def of_optimizer(self, optimizer: Any) -> Preconditioner | None:
        return of_state(optimizer, self.shapes, _dotted)

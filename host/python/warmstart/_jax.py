"""A JAX loss, batch by batch."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from warmstart._network import Batches, Floats, Names, pick, require_function, require_one_number


def _is_real(leaf: Any) -> bool:
    arrays = jax.Array | np.ndarray | np.generic | float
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


class JaxBatches(Batches):
    framework = "JAX"

    def __init__(self, loss: Callable[[Any, Any], Any], params: Any, wanted: Names) -> None:
        require_function(loss, "loss(params, key)")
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
        if len({names[i] for i in self._real}) < len(self._real):
            raise ValueError("two arrays of params have the same dotted name; rename one")
        self._picked = [places[name] for name in pick(list(places), wanted)]
        return {names[i] or "params": np.shape(self._leaves[i]) for i in self._picked}

    def borrowed(self, new_run: bool) -> AbstractContextManager[None]:
        """JAX changes nothing in place. Each run compiles anew, as the loss may read globals."""
        if new_run and self._flatten(self.shapes.__contains__) != self.shapes:
            raise ValueError("the arrays of params have other names or shapes; call from_jax again")
        self._arrays = {i: jnp.asarray(self._leaves[i]) for i in self._real}
        self._weights = [self._arrays.pop(i) for i in self._picked]
        self._clear()
        if new_run:
            self._steps: dict[bool, Callable[..., tuple[list[Any], Any]]] = {
                False: jax.jit(lambda *given: self._gradient_step(*given), donate_argnums=0),
                True: jax.jit(lambda *given: self._product_step(*given), donate_argnums=0),
            }
        return nullcontext()

    def _clear(self) -> None:
        self._sum = [
            jnp.zeros_like(w, jnp.promote_types(w.dtype, "float32")) for w in self._weights
        ]

    def _value(self, weights: list[Any], frozen: dict[int, Any], words: Any) -> Any:
        given = frozen | dict(zip(self._picked, weights, strict=True))
        params = self._tree.unflatten([given.get(i, leaf) for i, leaf in enumerate(self._leaves)])
        value = self._loss(params, jax.random.fold_in(jax.random.key(words[0]), words[1]))
        require_one_number(getattr(value, "shape", None), value)
        return value.reshape(())

    def _gradient_step(self, total: list[Any], *point: Any) -> tuple[list[Any], Any]:
        loss, gradient = jax.value_and_grad(self._value)(*point)
        return jax.tree.map(jnp.add, total, gradient), [loss]

    def _product_step(
        self, total: list[Any], weights: list[Any], frozen: Any, words: Any, v: list[Any]
    ) -> tuple[list[Any], Any]:
        (loss, _), (_, product) = jax.jvp(
            lambda w: jax.value_and_grad(self._value)(w, frozen, words), [weights], [v]
        )
        parts = zip(total, product, v, strict=True)
        quotient = sum(jnp.sum(p.astype(t.dtype) * u) for t, p, u in parts)
        return jax.tree.map(jnp.add, total, product), [loss, quotient]

    def _add(self, key: int, *direction: Any) -> list[float]:
        words = np.array(divmod(key, 2**32), np.uint32)
        given = self._sum, self._weights, self._arrays, words, *direction
        try:
            self._sum, numbers = self._steps[bool(direction)](*given)
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError):
            # The loss needs the values of its draws, as indexing a NumPy array does.
            self._steps = {False: self._gradient_step, True: self._product_step}
            self._sum, numbers = self._steps[bool(direction)](*given)
        return [float(number) for number in numbers]

    def _on_device(self, vector: Floats) -> list[Any]:
        parts = zip(self.split(vector), self._weights, strict=True)
        return [
            jax.device_put(part.astype(w.dtype), w.sharding if w.committed else None)
            for part, w in parts
        ]

    def arithmetic(self) -> tuple[str, float]:
        kinds = {device.device_kind for w in self._weights for device in w.devices()}
        return ", ".join(sorted(kinds)), max(float(jnp.finfo(w.dtype).eps) for w in self._weights)

    def read(self, point: Floats) -> None:
        for part, weight in zip(self.split(point), self._weights, strict=True):
            part[...] = weight

    def move(self, point: Floats) -> None:
        self._weights = self._on_device(point)

    def aim(self, v: Floats) -> None:
        self._direction = self._on_device(v)

    def add_gradient(self, key: int) -> float:
        return self._add(key)[0]

    def add_product(self, key: int, quotient: bool) -> tuple[float, float]:
        loss, curvature = self._add(key, self._direction)
        return loss, curvature

    def same_inputs(self, keys: Sequence[int]) -> bool:
        """A JAX loss has no module whose inputs could be watched."""
        return False

    def take(self, total: Floats, factor: float) -> None:
        for part, held in zip(self.split(total), self._sum, strict=True):
            np.multiply(np.asarray(held), factor, out=part, dtype=np.float64)
        self._clear()

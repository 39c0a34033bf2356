"""A JAX loss, batch by batch."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from warmstart._network import Batches, Floats, Names, pick, require_function, require_one_number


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


def _added(total: list[Any], parts: list[Any], afresh: Any) -> list[Any]:
    return [jnp.where(afresh, 0, held) + part for held, part in zip(total, parts, strict=True)]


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
        if not places:
            raise ValueError(
                "params has no floating-point array; a Python float is a setting, so put each "
                "parameter in jnp.array()"
            )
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
        self._sum = [
            jnp.zeros_like(w, jnp.promote_types(w.dtype, "float32")) for w in self._weights
        ]
        self._taken = False  # the next step then clears the sum, which costs it nothing
        if new_run:
            self._compiled = self._deterministic = self._forward_mode = True
            self._make_steps()
        # By default a GPU multiplies float32 in TF32, whose ten bits would blind the checks.
        whole_float32: AbstractContextManager[None] = jax.default_matmul_precision("highest")
        return whole_float32

    def _make_steps(self) -> None:
        self._steps: list[Callable[..., tuple[list[Any], Any]]] = [
            lambda *given: self._gradient_step(*given),
            lambda *given: self._product_step(*given),
        ]
        if self._compiled:
            options = {"xla_gpu_deterministic_ops": True} if self._deterministic else None
            self._steps = [
                jax.jit(step, donate_argnums=0, compiler_options=options) for step in self._steps
            ]

    def _adapts_to(self, error: Exception) -> bool:
        """Gives up what the error shows that this loss cannot have, and tells if it did."""
        if self._compiled and isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError):
            self._compiled = False  # it needs the values of its draws, as to index a NumPy array
        elif self._forward_mode and isinstance(error, TypeError) and "forward-mode" in str(error):
            self._forward_mode = False  # as with odeint, and other uses of custom_vjp
        elif self._deterministic and "determinis" in str(error).lower():
            self._deterministic = False  # XLA has no such kernel for max pooling's gradient
        else:
            return False
        self._make_steps()
        return True

    def _value(self, weights: list[Any], frozen: dict[int, Any], words: Any) -> Any:
        given = frozen | dict(zip(self._picked, weights, strict=True))
        params = self._tree.unflatten([given.get(i, leaf) for i, leaf in enumerate(self._leaves)])
        value = self._loss(params, jax.random.fold_in(jax.random.key(words[0]), words[1]))
        require_one_number(getattr(value, "shape", None), value)
        return value.reshape(())

    def _gradient_step(
        self, total: list[Any], weights: list[Any], frozen: Any, words: Any
    ) -> tuple[list[Any], Any]:
        loss, gradient = jax.value_and_grad(self._value)(weights, frozen, words)
        return _added(total, gradient, words[2]), [loss]

    def _product_step(
        self, total: list[Any], weights: list[Any], frozen: Any, words: Any, v: list[Any]
    ) -> tuple[list[Any], Any]:
        def gradient(at: list[Any]) -> tuple[list[Any], Any]:
            loss, slopes = jax.value_and_grad(self._value)(at, frozen, words)
            return slopes, loss

        if self._forward_mode:
            _, product, loss = jax.jvp(gradient, [weights], [v], has_aux=True)
        else:
            _, pull_back, loss = jax.vjp(gradient, weights, has_aux=True)
            (product,) = pull_back(v)
        parts = zip(total, product, v, strict=True)
        quotient = sum(jnp.sum(p.astype(t.dtype) * u) for t, p, u in parts)
        return _added(total, product, words[2]), [loss, quotient]

    def _add(self, key: int, *direction: Any) -> list[float]:
        words = np.array([*divmod(key, 2**32), self._taken], np.uint32)
        self._taken = False
        given = self._sum, self._weights, self._arrays, words, *direction
        while True:
            try:
                self._sum, numbers = self._steps[bool(direction)](*given)
                return [float(np.asarray(number)) for number in numbers]
            except (TypeError, IndexError, jax.errors.JaxRuntimeError) as error:
                if not self._adapts_to(error):
                    raise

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
        self._taken = True

"""A JAX loss's gradient and Hessian products on one batch, compiled where the loss allows it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from warmstart._batches import REST, WHOLE, split
from warmstart._generators import generator_states
from warmstart._network import require_one_number


class Point(NamedTuple):
    weights: list[Any]  # the picked arrays
    frozen: dict[int, Any]  # the other floating-point ones, by their place among the leaves


@jax.jit
def flat(parts: list[Any]) -> Any:
    kind = jnp.result_type("float32", *parts)
    return jnp.concatenate([part.ravel().astype(kind) for part in parts])


def _in_jax(batch: Any) -> Any:
    """A DataLoader gives PyTorch's tensors, and a tokeniser a mapping of its own."""
    if isinstance(batch, Mapping):
        batch = dict(batch)
    return jax.tree.map(lambda leaf: leaf.numpy() if hasattr(leaf, "numpy") else leaf, batch)


def _words(key: int) -> Any:
    return np.array(divmod(key, 2**32), np.uint32)


def _key(words: Any) -> Any:
    return jax.random.fold_in(jax.random.key(words[0]), words[1])


@dataclass(eq=False)
class Steps:
    """`batch` is a tuple: empty if the loss draws its own, and else of one."""

    loss: Callable[..., Any]
    outputs: Callable[..., Any] | None
    tree: Any
    fixed: dict[int, Any]  # the leaves that are no floating-point arrays, by their place
    picked: list[int]
    shapes: dict[str, tuple[int, ...]]

    def __post_init__(self) -> None:
        self._compiled = self._deterministic = self._forward_mode = True
        self._traced = False
        self.uses_key = True
        self.moved = jax.jit(self._moved)
        self._make_step()

    def is_like(self, other: "Steps") -> bool:
        names = "loss", "outputs", "tree", "picked", "shapes"
        return (
            all(getattr(self, name) == getattr(other, name) for name in names)
            and self.fixed.keys() == other.fixed.keys()
            and all(
                a is b or np.array_equal(a, b)
                for a, b in zip(self.fixed.values(), other.fixed.values(), strict=True)
            )
        )

    def _moved(self, weights: list[Any], offset: Any) -> list[Any]:
        parts = zip(weights, split(offset, self.shapes), strict=True)
        return [(w + part).astype(w.dtype) for w, part in parts]

    def _make_step(self) -> None:
        self._step: Callable[..., tuple[Any, Any]] = lambda *given: self._derivative(*given)
        if self._compiled:
            options = {"xla_gpu_deterministic_ops": True} if self._deterministic else None
            self._step = jax.jit(self._step, static_argnums=4, compiler_options=options)

    def _adapts_to(self, error: Exception) -> bool:
        """Gives up what the error shows that this loss cannot have, and tells if it did."""
        untraceable = isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError)
        if self._compiled and (untraceable or "abstract array" in str(error)):
            self._compiled = False  # it needs its draws' values, or its batch holds text
        elif self._forward_mode and isinstance(error, TypeError) and "forward-mode" in str(error):
            self._forward_mode = False  # as with odeint, and other uses of custom_vjp
        elif self._deterministic and "determinis" in str(error).lower():
            self._deterministic = False  # XLA has no such kernel for max pooling's gradient
        else:
            return False
        self._make_step()
        return True

    def _losses(self, point: Point, key: Any, batch: Any, term: int) -> tuple[Any, Any]:
        """One whose Hessian is the term, and the user's. The rest is that of its tangent."""
        leaves = self.fixed | point.frozen | dict(zip(self.picked, point.weights, strict=True))
        params = self.tree.unflatten([leaves[i] for i in range(len(leaves))])

        def checked(*given: Any) -> Any:
            value = self.loss(*given)
            require_one_number(getattr(value, "shape", None), value)
            return value.reshape(())

        if self.outputs is None:
            loss = checked(params, *batch, key)
            return loss, loss
        outputs = self.outputs(params, *batch, key)
        loss = checked(outputs, *batch)
        if term == WHOLE:
            return loss, loss
        slopes = jax.grad(checked)(jax.lax.stop_gradient(outputs), *batch)
        tangent = sum(jax.tree.leaves(jax.tree.map(jnp.vdot, slopes, outputs)))
        return tangent if term == REST else loss - tangent, loss

    def _derivative(
        self, point: Point, words: Any, batch: Any, v: Any, term: int
    ) -> tuple[Any, Any]:
        def part(weights: list[Any]) -> tuple[Any, Any]:
            return self._losses(point._replace(weights=weights), _key(words), batch, term)

        gradient = jax.grad(part, has_aux=True)
        if v is None:
            found, loss = gradient(point.weights)
            return loss, flat(found)
        parts = zip(split(v, self.shapes), point.weights, strict=True)
        along = [u.astype(w.dtype) for u, w in parts]
        if self._forward_mode:
            _, found, loss = jax.jvp(gradient, [point.weights], [along], has_aux=True)
        else:
            _, pull_back, loss = jax.vjp(gradient, point.weights, has_aux=True)
            (found,) = pull_back(along)
        return loss, flat(found)

    def _trace(self, point: Point, batch: Any) -> None:
        """Sees what the loss draws from."""
        self._traced, before = True, generator_states()
        traced = jax.make_jaxpr(lambda key, *rest: self._losses(rest[0], key, rest[1], WHOLE)[1])
        program = traced(jax.random.key(0), point, batch).jaxpr
        self.uses_key = any(x is program.invars[0] for step in program.eqns for x in step.invars)
        if generator_states() != before:
            raise ValueError(
                "the loss does not repeat: it draws NumPy's or Python's random numbers, which "
                "compiling would freeze; draw all its noise from the key"
            )

    def value(self, point: Point, key: int, batch: Any) -> float:
        """Not compiled."""
        return float(self._losses(point, _key(_words(key)), tuple(map(_in_jax, batch)), WHOLE)[1])

    def derivative(
        self, point: Point, key: int, batch: Any, v: Any, term: int
    ) -> tuple[float, Any]:
        """The loss, and its product with v or else its gradient."""
        batch = tuple(map(_in_jax, batch))
        while True:
            try:
                loss, part = self._step(point, _words(key), batch, v, term)
                if self._compiled and not self._traced:
                    self._trace(point, batch)
                return float(np.asarray(loss)), part
            except (TypeError, IndexError, jax.errors.JaxRuntimeError) as error:
                if not self._adapts_to(error):
                    raise

"""An Optax state's preconditioner, and the curvature at which it stops being stable."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp

from warmstart._batches import Preconditioner

_ADAM_DEFAULTS = {"b2": 0.999, "eps": 1e-8, "eps_root": 0.0}

_ASSUMED = (
    "this Optax state does not hold Adam's b2 and eps, so 0.999 and 1e-8 were taken; with b2 = "
    "0.95 the value would be {:.3g} times as large. Wrap Adam itself, as in "
    "optax.inject_hyperparams(optax.adam)(...), whose state holds them"
)


def _is_state(node: Any) -> bool:
    return type(node).__module__.startswith("optax.")


def _states(tree: Any, settings: Mapping[str, Any]) -> Iterator[tuple[Any, Mapping[str, Any]]]:
    """Every state in it, with the hyperparameters that were injected around it."""
    for node in filter(_is_state, jax.tree.leaves(tree, _is_state)):
        around = {**settings, **getattr(node, "hyperparams", {})}
        yield node, around
        if isinstance(node, tuple):
            yield from _states(tuple(node), around)


def _ends_in_settings(state: Any) -> bool:
    """A later link of a chain may scale the step, by a factor that its state does not hold."""
    if hasattr(state, "hyperparams"):
        return True
    if hasattr(state, "inner_opt_state") or hasattr(state, "inner_state"):
        return _ends_in_settings(getattr(state, "inner_opt_state", None) or state.inner_state)
    return type(state) is tuple and bool(state) and _ends_in_settings(state[-1])


def _limit(state: Any, settings: Mapping[str, Any], adam: bool) -> float | None:
    rate = float(settings.get("learning_rate", 0))
    traced = any(type(node).__name__ == "TraceState" for node, _ in _states(state, {}))
    beta = settings.get("b1") if adam else settings.get("momentum", None if traced else 0)
    if beta is None or rate <= 0 or not _ends_in_settings(state):
        return None
    return 2 * (1 + float(beta)) / (1 - float(beta) if adam else 1) / rate


def of_state(
    state: Any, shapes: Mapping[str, tuple[int, ...]], dotted: Callable[[Any], str]
) -> Preconditioner | None:
    if hasattr(state, "init") and hasattr(state, "update"):
        raise ValueError("preconditioner is an Optax optimiser; give the state that it returns")
    states = list(_states(state, {}))
    if not states:
        return None
    adams = [each for each in states if type(each[0]).__name__ == "ScaleByAdamState"]
    others = {type(node).__name__ for node, _ in states} - {
        "ScaleByAdamState",
        "ScaleByScheduleState",
    }
    foreign = any(name.startswith(("ScaleBy", "Factored", "Muon")) for name in others)
    if len(adams) > 1 or foreign or any("threshold" in settings for _, settings in adams):
        raise ValueError(
            "preconditioner is not the state of one sgd, adam or adamw; give the diagonal that "
            "your optimiser divides the gradient by"
        )
    if not adams:
        return Preconditioner(
            None, _limit(state, max((each for _, each in states), key=len), adam=False)
        )
    ((adam, injected),) = adams
    if int(adam.count) == 0:
        raise ValueError(
            "the optimiser has no preconditioner before its first step; take one first"
        )
    b2, eps, eps_root = (
        float({**_ADAM_DEFAULTS, **injected}[n]) for n in ("b2", "eps", "eps_root")
    )
    squares = {dotted(path): leaf for path, leaf in jax.tree.flatten_with_path(adam.nu)[0]}
    parts = []
    for name, shape in shapes.items():
        # The optimiser may hold only a branch of the parameters, such as Flax's "params".
        words = name.split(".")
        tails = (".".join(words[i:]) for i in range(len(words) + 1))
        found = next((squares[tail] for tail in tails if tail in squares), None)
        if found is None or found.shape != shape:
            raise ValueError(f"the optimiser does not train {name}; leave it out of `parameters`")
        parts.append(found.ravel().astype(jnp.promote_types(found.dtype, "float32")))
    diagonal = jnp.sqrt(jnp.concatenate(parts) / (1 - b2 ** int(adam.count)) + eps_root) + eps
    factor = ((1 - 0.95 ** int(adam.count)) / (1 - b2 ** int(adam.count))) ** 0.5
    warnings = () if "b2" in injected else (_ASSUMED.format(factor),)
    return Preconditioner(diagonal**-0.5, _limit(state, injected, adam=True), warnings)

"""The graphs of PyTorch batches' gradients. A product on a kept one skips the forward pass."""

import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

MOST_BYTES = 2**30
FEWEST_GRAPHS = 16  # fewer would save too little, and a large network needs the memory


def _no_second_derivative(cause: str) -> ValueError:
    return ValueError(
        f"PyTorch has no second derivative of this loss: {cause}; write that operation with plain "
        "tensor operations, or pick only the layers after it"
    )


@dataclass
class Graph:
    rows: int
    loss: float
    weights: Sequence[Any]
    gradient: Sequence[Any]  # None where the loss does not use a weight

    def product(self, direction: Sequence[Any], keep: bool = False) -> list[Any]:
        pairs = zip(self.gradient, direction, strict=True)
        curved = [(part, v) for part, v in pairs if part is not None and part.requires_grad]
        if not curved:
            return [None] * len(direction)
        parts, along = zip(*curved, strict=True)
        try:
            found = torch.autograd.grad(parts, self.weights, along, keep, allow_unused=True)
        except RuntimeError as error:
            if not re.search("derivative for .* not implemented|double backward", str(error)):
                raise
            raise _no_second_derivative(str(error).splitlines()[0].rstrip(".")) from error
        return [None if part is None else part.to_dense() for part in found]

    def _nodes(self) -> Iterator[Any]:
        nodes, seen = [part.grad_fn for part in self.gradient if part is not None], set()
        while nodes:
            if (node := nodes.pop()) is not None and node not in seen:
                seen.add(node)
                nodes += [following for following, _ in node.next_functions]
                yield node

    def require_whole(self) -> None:
        """A product never reaches the node that would raise this, and would lack its part."""
        if any(node.name() == "torch::autograd::Error" for node in self._nodes()):
            raise _no_second_derivative("a custom function is marked once_differentiable")

    def bytes_beside(self, shared: Sequence[Any]) -> int:
        """Of the tensors that it holds, less those that it shares."""
        held = [part for part in self.gradient if part is not None]
        for node in self._nodes():
            for name in dir(node):
                if name.startswith("_saved_") or name == "saved_tensors":
                    saved = getattr(node, name)
                    held += saved if isinstance(saved, tuple) else [saved]
        sizes = _storages(held)
        return sum(sizes[place] for place in sizes.keys() - _storages(shared).keys())


def _storages(values: Sequence[Any]) -> dict[int, int]:
    dense = [t for t in values if torch.is_tensor(t) and t.layout == torch.strided]
    return {t.untyped_storage().data_ptr(): t.untyped_storage().nbytes() for t in dense}


class KeptGraphs:
    """The first batches' graphs as far as MOST_BYTES holds them, or that of a pass's only batch."""

    def __init__(self, build: Callable[[Any], Graph], weights: Sequence[Any], many: bool) -> None:
        self._build, self._weights, self._many = build, weights, many
        self._graphs: dict[Hashable, Graph] = {}
        self._only: dict[Hashable, Graph] = {}
        self._room: int | None = None
        self._trusted = False

    def clear(self) -> None:
        self._graphs.clear()
        self.make_room()

    def make_room(self) -> None:
        """Call it before any other forward pass."""
        self._only.clear()

    def product(
        self, key: Hashable, direction: Sequence[Any], alone: bool
    ) -> tuple[Graph, list[Any]]:
        graph = self._only.get(key) or (self._graphs.get(key) if self._trusted else None)
        if graph is None:
            self.make_room()
            graph = self._build(key)
        if self._room is None:
            graph.require_whole()
            fit = MOST_BYTES // (graph.bytes_beside(self._weights) + 2**16) if self._many else 0
            self._room = fit if fit >= FEWEST_GRAPHS else 0
        if len(self._graphs) < self._room:
            self._graphs[key] = graph
        if alone:
            self._only = {key: graph}
        product = graph.product(
            direction, keep=alone or self._graphs.get(key) is graph or key in self._only
        )
        if not self._trusted and len(self._graphs) == FEWEST_GRAPHS:
            self.make_room()
            self._trusted = self._still_right(direction)
            if not self._trusted:
                self._room = 0
                self.clear()
        return graph, product

    def _still_right(self, direction: Sequence[Any]) -> bool:
        """A loss that refills one tensor for every batch spoils the earlier batches' graphs."""
        for key in list(self._graphs)[:3]:
            try:
                kept = self._graphs[key].product(direction, keep=True)
            except RuntimeError:  # PyTorch has seen the tensor change
                return False
            fresh = self._build(key).product(direction)
            pairs = [(a, b) for a, b in zip(kept, fresh, strict=True) if b is not None]
            size = sum(float(b.norm()) for _, b in pairs)
            if not sum(float((a - b).norm()) for a, b in pairs) <= 1e-4 * size:
                return False
        return True

"""A PyTorch loss, batch by batch."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.checkpoint import CheckpointError

from warmstart._batches import REST, WHOLE, Batches, Floats, Place, Preconditioner
from warmstart._generators import generator_states, seed_generators
from warmstart._network import Names, pick, require_function, require_one_number
from warmstart._torch_forms import PlainForms
from warmstart._torch_graphs import Graph, KeptGraphs
from warmstart._torch_inputs import same_inputs
from warmstart._torch_kernels import choose_kernels
from warmstart._torch_optimizers import of_optimizer
from warmstart._torch_ranks import Ranks, gather, several
from warmstart._torch_vectors import TorchVectors

_T = TypeVar("_T")

_SEEDS_WATCHED = 8


def _require_plain(module: Any) -> None:
    """These wrappers take over the backward pass, or hold only a shard of each parameter."""
    for layer in module.modules():
        kinds = {kind.__name__ for kind in type(layer).__mro__}
        if kinds & {"FullyShardedDataParallel", "FSDPModule"}:
            raise ValueError(
                "the module is sharded by FSDP; load its full state dict into the plain module, "
                "and give that"
            )
        if "DistributedDataParallel" in kinds and layer.static_graph:
            raise ValueError(
                "the module is wrapped in DistributedDataParallel with static_graph; give the "
                "plain module, which is the wrapper's .module"
            )


def _term_of(loss: Any, outputs: Any, term: int) -> Any:
    """A loss whose Hessian is that term. The rest is that of the loss's tangent in the outputs."""
    leaves = [z for z in tree_leaves(outputs) if torch.is_tensor(z) and z.requires_grad]
    if not leaves:
        raise ValueError("outputs gave no tensor that depends on the picked parameters")
    if loss.grad_fn is not None and any(loss is z for z in leaves):
        raise ValueError(
            "the loss is itself one of the outputs, so its Gauss-Newton term is 0; let outputs "
            "return the logits, and compute the loss from them"
        )
    slopes = torch.autograd.grad(loss, leaves, retain_graph=True, materialize_grads=True)
    tangent = sum((slope * z).sum() for slope, z in zip(slopes, leaves, strict=True))
    return tangent if term == REST else loss - tangent


class TorchBatches(Batches):
    """It works on the module's own parameters, so that a loss may reach them in any way."""

    framework = "PyTorch"
    vectors: TorchVectors

    def __init__(
        self,
        module: Any,
        loss: Callable[[Any, Any], Any],
        wanted: Names,
        data: Any,
        outputs: Callable[[Any, Any], Any] | None,
        distributed: bool,
    ) -> None:
        super().__init__(data, outputs)
        self._distributed = distributed and data is not None
        self._ranks: Ranks | None = None
        if not isinstance(module, torch.nn.Module):
            raise ValueError(f"module is a {type(module).__name__}; give a torch.nn.Module")
        _require_plain(module)
        drawn = "generator" if data is None else "batch"
        require_function(loss, f"loss({'outputs' if outputs else 'module'}, {drawn})")
        self._module, self._loss = module, loss
        named = {
            name: weight
            for name, weight in module.named_parameters(remove_duplicate=False)
            if (weight.is_floating_point() or weight.is_complex()) and weight.numel()
        }
        names = pick(list(named), wanted)
        if wanted is None:
            names = [name for name in names if named[name].requires_grad]
        if not names:
            raise ValueError("no parameter requires a gradient; name some in `parameters`")
        if any(named[name].is_complex() for name in names):
            raise ValueError("a parameter is complex; hold its two parts as real parameters")
        first_names = {id(named[name]): name for name in reversed(names)}  # tied weights count once
        self.shapes = {n: tuple(named[n].shape) for n in names if n in first_names.values()}

    def _borrow(self, stack: ExitStack, new_run: bool, keep_graphs: bool) -> None:
        module = self._module
        _require_plain(module)
        named = dict(module.named_parameters(remove_duplicate=False))
        if any(n not in named or named[n].shape != shape for n, shape in self.shapes.items()):
            raise ValueError("the module's parameters have been replaced; call from_torch again")
        if any(weight.is_inference() for weight in named.values()):
            raise ValueError("the module was made in inference_mode(); make it outside that")
        self._weights = [named[name] for name in self.shapes]
        self._devices = {weight.device for weight in named.values()} - {torch.device("cpu")}
        self._buffers = [
            (layer, name, buffer)
            for layer in module.modules()
            for name, buffer in layer.named_buffers(recurse=False, remove_duplicate=False)
        ]
        self._statistics = {id(buffer): buffer for _, _, buffer in self._buffers}
        self._originals = [weight.data for weight in self._weights]
        self.vectors = TorchVectors(self._weights)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        choose_kernels(stack, module)
        self._protect(stack)
        self._seeds_left: dict[int, int] = {}  # by each of the first batches
        self._graphs = KeptGraphs(lambda key: self._graph(*key), list(named.values()), keep_graphs)
        stack.callback(delattr, self, "_graphs")

    def _protect(self, stack: ExitStack) -> None:
        """Leaving the stack puts the module and the devices' random states back."""
        for device in self._devices:
            system = torch.get_device_module(device)
            stack.callback(system.set_rng_state, system.get_rng_state(device), device)
        for layer, name, buffer in self._buffers:
            stack.callback(setattr, layer, name, buffer)
        picked = set(map(id, self._weights))
        written = set(picked)
        for layer in self._module.modules():
            stack.callback(setattr, layer, "training", layer.training)
            # The wrapper's own forward pass waits for the other ranks.
            wraps = isinstance(layer, torch.nn.parallel.DistributedDataParallel)
            if wraps and self._source is not None:
                layer.forward = layer.module.__call__
                stack.callback(delattr, layer, "forward")
            if getattr(layer, "max_norm", None) is not None:  # such an embedding rescales itself
                written.update(map(id, layer.parameters()))
        for weight in self._module.parameters():
            for name in ("grad", "requires_grad"):
                stack.callback(setattr, weight, name, getattr(weight, name))
            weight.grad = None
            weight.requires_grad = id(weight) in picked
            if id(weight) in written:
                stack.callback(setattr, weight, "data", weight.data)
                weight.data = weight.data.clone()

    def _start_batch(self, key: int) -> Any:
        """Every batch starts from the user's buffers, and from a random state of its own."""
        copies = {place: buffer.clone() for place, buffer in self._statistics.items()}
        for layer, name, buffer in self._buffers:
            setattr(layer, name, copies[id(buffer)])
        torch.clear_autocast_cache()
        other = key ^ (2**64 - 1)  # with one seed, dropout would repeat the generator's numbers
        if self._data is None:
            torch.default_generator.manual_seed(other)
        else:
            seed_generators(other)
        for index, device in enumerate(sorted(self._devices, key=str)):
            state = torch.Generator(device).manual_seed(other ^ (index + 1)).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        return torch.Generator(self._weights[0].device).manual_seed(key)

    def _batch_loss(self, place: Place) -> tuple[int, Any, Any]:
        """The batch's rows, its loss, and the outputs if the user names them."""
        batch, rows = self._data.batch(place.seed, place.number) if self._data else (None, 1)
        generator = self._start_batch(place.key)

        def forward() -> tuple[Any, Any]:
            with PlainForms():
                if self._outputs is None:
                    return self._loss(self._module, batch if self._data else generator), None
                # The copies keep one output's derivative from passing through another.
                outputs = tree_map_only(
                    torch.Tensor, torch.clone, self._outputs(self._module, batch)
                )
                return self._loss(outputs, batch), outputs

        def states() -> list[Any]:
            held = [torch.get_device_module(d).get_rng_state(d) for d in self._devices]
            return [
                generator_states(),
                [s.numpy().tobytes() for s in (generator.get_state(), *held)],
            ]

        loss, outputs = self._watch.run(place.key, forward, states)
        require_one_number(loss.shape if torch.is_tensor(loss) else None, loss)
        self._require_fresh_noise(place.key)
        return rows, loss, outputs

    def _require_fresh_noise(self, key: int) -> None:
        if len(self._seeds_left) < _SEEDS_WATCHED:
            self._seeds_left[key] = torch.initial_seed()
        elif len(set(self._seeds_left.values())) == 1:
            raise ValueError(
                "the loss sets PyTorch's seed, so every batch has the same dropout and noise; "
                "remove that call, and give the run a seed"
            )

    def _graph(self, place: Place, term: int = WHOLE, twice: bool = True) -> Graph:
        rows, loss, outputs = self._batch_loss(place)
        if not loss.requires_grad:
            return Graph(rows, loss.item(), self._weights, [None] * len(self._weights))
        try:
            part = loss if term == WHOLE else _term_of(loss, outputs, term)
            gradient = torch.autograd.grad(
                part, self._weights, create_graph=twice, allow_unused=True
            )
        except CheckpointError as error:  # it computes a block again without the plain forms
            raise ValueError(
                "activation checkpointing cannot repeat a block of this network; turn it off"
            ) from error
        return Graph(rows, loss.item(), self._weights, gradient)

    def _like_weights(self, vector: Any) -> list[Any]:
        return [part.to(w) for part, w in zip(self.split(vector), self._weights, strict=True)]

    def arithmetic(self) -> tuple[str, float]:
        devices = {weight.device for weight in self._weights}
        names = {torch.cuda.get_device_name(d) if d.type == "cuda" else d.type for d in devices}
        return ", ".join(sorted(names)), max(torch.finfo(w.dtype).eps for w in self._weights)

    def weights(self) -> Any:
        return self.vectors.join(self._originals)

    def move(self, offset: Any) -> None:
        self._graphs.clear()
        for weight, original in zip(self._weights, self._originals, strict=True):
            weight.data = original.clone()
        if offset is not None:
            for weight, part in zip(self._weights, self.split(offset), strict=True):
                weight.data += part.to(weight.device)

    def _parts(self, place: Place, v: Any, term: int, alone: bool) -> tuple[int, float, Any]:
        if v is None:
            self._graphs.make_room()
            graph = self._graph(place, twice=False)
            return graph.rows, graph.loss, graph.gradient
        graph, parts = self._graphs.product((place, term), self._like_weights(v), alone)
        return graph.rows, graph.loss, parts

    def derivative(self, place: Place, v: Any, term: int, alone: bool) -> tuple[int, float, Any]:
        rows, loss, parts = self._parts(place, v, term, alone)
        return rows, loss, self.vectors.join(parts)

    def _added(self, total: Any, place: Place, v: Any, term: int) -> tuple[int, float, Any]:
        """This saves joining the parts."""
        rows, loss, parts = self._parts(place, v, term, False)
        for held, part in zip(self.split(total), parts, strict=True):
            if part is not None:
                held.add_(part.to(held.device), alpha=rows)
        return rows, loss, total

    def same_inputs(self, keys: Sequence[int]) -> bool:
        self._graphs.make_room()
        return same_inputs(self._module, lambda key: self._batch_loss(Place(0, 0, key)), keys)

    def of_optimizer(self, optimizer: Any) -> Preconditioner | None:
        optimizer = getattr(optimizer, "optimizer", optimizer)  # as Accelerate wraps it
        if not isinstance(optimizer, torch.optim.Optimizer):
            return None
        return of_optimizer(optimizer, self._weights, self.vectors)

    def lead(self, work: Callable[[], _T]) -> _T:
        if not (self._distributed and several()):
            return work()
        self._join_ranks()
        self._ranks = Ranks(lambda *job: (*self.sum(*job), self.has_drawn), self.vectors.zeros)
        try:
            return self._ranks.lead(work)
        finally:
            self._ranks = None

    def _join_ranks(self) -> None:
        """All take rank 0's buffers, as in DistributedDataParallel, and must then agree."""
        if any(
            isinstance(m, torch.nn.SyncBatchNorm) and m.training for m in self._module.modules()
        ):
            raise ValueError("SyncBatchNorm in train() mode mixes the ranks' batches; call eval()")
        self._statistics = {place: buffer.clone() for place, buffer in self._statistics.items()}
        for buffer in self._statistics.values():
            torch.distributed.broadcast(buffer, 0)

        def first_batch() -> tuple[int, int, float]:
            return self.size, self.layout()[0], self._batch_loss(Place(0, 0, 0))[1].item()

        found = gather(first_batch)
        closeness = max(1e-4, 4 * self.arithmetic()[1])
        for rank, (*sizes, loss) in enumerate(found):
            close = math.isclose(loss, found[0][2], rel_tol=closeness) or math.isnan(loss)
            if tuple(sizes) != found[0][:2] or not close:
                raise ValueError(
                    f"ranks 0 and {rank} have different weights or data; give every rank all the "
                    "data, or a DistributedSampler over it, or set distributed=False"
                )

    def _dealt_sum(
        self, places: Sequence[Place], v: Any, term: int, each: bool
    ) -> tuple[Any, Floats]:
        if self._ranks is None:
            return self.sum(places, v, term, each)
        total, table, self._watch.drawn = self._ranks.sum(places, v, term, each)
        return total, table

"""A PyTorch loss, batch by batch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch.utils.checkpoint import CheckpointError

from warmstart._network import Batches, Floats, Names, pick, require_function, require_one_number
from warmstart._torch_forms import PlainForms
from warmstart._torch_graphs import Graph, KeptGraphs
from warmstart._torch_inputs import same_inputs
from warmstart._torch_kernels import choose_kernels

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


class TorchBatches(Batches):
    """It works on the module's own parameters, so that a loss may reach them in any way."""

    framework = "PyTorch"

    def __init__(self, module: Any, loss: Callable[[Any, Any], Any], wanted: Names) -> None:
        if not isinstance(module, torch.nn.Module):
            raise ValueError(f"module is a {type(module).__name__}; give a torch.nn.Module")
        _require_plain(module)
        require_function(loss, "loss(module, generator)")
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

    @contextmanager
    def borrowed(self, new_run: bool) -> Iterator[None]:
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
        with ExitStack() as stack:
            stack.enter_context(torch.inference_mode(False))
            stack.enter_context(torch.enable_grad())
            choose_kernels(stack, module)
            self._protect(stack)
            self._sum = [
                torch.zeros_like(w, dtype=torch.promote_types(w.dtype, torch.float32))
                for w in self._weights
            ]
            self._direction: list[Any] = []
            self._seeds_left: dict[int, int] = {}  # by each of the first batches
            self._graphs = KeptGraphs(self._graph, list(named.values()))
            try:
                yield
            finally:
                del self._sum, self._direction, self._graphs

    def _protect(self, stack: ExitStack) -> None:
        """Leaving the stack puts the module and the random state back."""
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        for device in self._devices:
            system = torch.get_device_module(device)
            stack.callback(system.set_rng_state, system.get_rng_state(device), device)
        for layer, name, buffer in self._buffers:
            stack.callback(setattr, layer, name, buffer)
        picked = set(map(id, self._weights))
        written = set(picked)
        for layer in self._module.modules():
            stack.callback(setattr, layer, "training", layer.training)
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

    def _batch_loss(self, key: int) -> Any:
        """Every batch starts from the user's buffers, and from a random state of its own."""
        copies: dict[int, Any] = {}
        for layer, name, buffer in self._buffers:
            if id(buffer) not in copies:
                copies[id(buffer)] = buffer.clone()
            setattr(layer, name, copies[id(buffer)])
        torch.clear_autocast_cache()
        other = key ^ (2**64 - 1)  # with one seed, dropout would repeat the generator's numbers
        torch.default_generator.manual_seed(other)
        for index, device in enumerate(sorted(self._devices, key=str)):
            state = torch.Generator(device).manual_seed(other ^ (index + 1)).get_state()
            torch.get_device_module(device).set_rng_state(state, device)
        generator = torch.Generator(self._weights[0].device).manual_seed(key)
        with PlainForms():
            loss = self._loss(self._module, generator)
        require_one_number(loss.shape if torch.is_tensor(loss) else None, loss)
        self._require_fresh_noise(key)
        return loss

    def _require_fresh_noise(self, key: int) -> None:
        if len(self._seeds_left) < _SEEDS_WATCHED:
            self._seeds_left[key] = torch.initial_seed()
        elif len(set(self._seeds_left.values())) == 1:
            raise ValueError(
                "the loss sets PyTorch's seed, so every batch has the same dropout and noise; "
                "remove that call, and set estimate.seed"
            )

    def _graph(self, key: int, twice: bool = True) -> Graph:
        loss = self._batch_loss(key)
        if not loss.requires_grad:
            return Graph(loss.item(), self._weights, [None] * len(self._weights))
        try:
            gradient = torch.autograd.grad(
                loss, self._weights, create_graph=twice, allow_unused=True
            )
        except CheckpointError as error:  # it computes a block again without the plain forms
            raise ValueError(
                "activation checkpointing cannot repeat a block of this network; turn it off"
            ) from error
        return Graph(loss.item(), self._weights, gradient)

    def _add(self, parts: Any) -> None:
        for total, part in zip(self._sum, parts, strict=True):
            if part is not None:
                total += part

    def _on_device(self, vector: Floats) -> list[Any]:
        parts = zip(self.split(vector), self._weights, strict=True)
        return [torch.empty_like(w).copy_(torch.from_numpy(part)) for part, w in parts]

    def arithmetic(self) -> tuple[str, float]:
        devices = {weight.device for weight in self._weights}
        names = {torch.cuda.get_device_name(d) if d.type == "cuda" else d.type for d in devices}
        return ", ".join(sorted(names)), max(torch.finfo(w.dtype).eps for w in self._weights)

    def read(self, point: Floats) -> None:
        for part, weight in zip(self.split(point), self._weights, strict=True):
            torch.from_numpy(part).copy_(weight.detach().cpu())

    def move(self, point: Floats) -> None:
        self._graphs.clear()
        for weight, values in zip(self._weights, self._on_device(point), strict=True):
            weight.data = values

    def aim(self, v: Floats) -> None:
        self._direction = self._on_device(v)

    def add_gradient(self, key: int) -> float:
        graph = self._graph(key, twice=False)
        self._add(graph.gradient)
        return graph.loss

    def add_product(self, key: int, quotient: bool) -> tuple[float, float]:
        loss, product = self._graphs.product(key, self._direction)
        self._add(product)
        quotients = [
            torch.dot(part.flatten().to(total.dtype), v.flatten().to(total.dtype))
            for part, v, total in zip(product, self._direction, self._sum, strict=True)
            if quotient and part is not None
        ]
        first = self._weights[0].device
        return loss, torch.stack([q.to(first) for q in quotients]).sum().item() if quotients else 0

    def same_inputs(self, keys: Sequence[int]) -> bool:
        return same_inputs(self._module, self._batch_loss, keys)

    def take(self, total: Floats, factor: float) -> None:
        for part, held in zip(self.split(total), self._sum, strict=True):
            torch.from_numpy(part).copy_(held.mul_(factor).cpu())
            held.zero_()

"""Activation checkpointing that also saves memory in second derivatives.

PyTorch's own checkpointing keeps the graph of every block's backward pass. Here that pass is
itself checkpointed, so a Hessian-vector product holds one block's graph at a time.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

MOST_ATTENTION_WEIGHTS = 2**26  # at one time, unless one head has more


class _Recomputed(torch.autograd.Function):
    """Keeps only its inputs, which include every weight that the function uses."""

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], *inputs: torch.Tensor) -> Any:
        ctx.function = function
        ctx.save_for_backward(*inputs)
        return tuple(function(*inputs))

    @staticmethod
    def backward(ctx: Any, *slopes: torch.Tensor) -> Any:
        wanted = ctx.needs_input_grad[1:]
        derivative = partial(_derivative, ctx.function, wanted)
        found = iter(_Recomputed.apply(derivative, *ctx.saved_tensors, *slopes))
        return None, *(next(found) if want else None for want in wanted)


def _derivative(function: Callable[..., Any], wanted: Sequence[bool], *given: torch.Tensor) -> Any:
    """By the wanted inputs, given all the inputs and then the slopes of the outputs."""
    inputs, slopes = given[: len(wanted)], given[len(wanted) :]
    nested = torch.is_grad_enabled()  # then an outer call has made the inputs leaves
    inputs = [
        x if nested or isinstance(x, torch.nn.Parameter) else x.detach().requires_grad_(want)
        for x, want in zip(inputs, wanted, strict=True)
    ]
    with torch.enable_grad():
        pairs = [(y, s) for y, s in zip(function(*inputs), slopes, strict=True) if y.requires_grad]
    outputs, slopes = zip(*pairs, strict=True)
    free = [x for x, want in zip(inputs, wanted, strict=True) if want]
    return torch.autograd.grad(outputs, free, slopes, create_graph=nested, materialize_grads=True)


class _FewHeadsAtATime(torch.overrides.TorchFunctionMode):
    """Attention's second derivative holds about ten copies of its weights."""

    def __torch_function__(self, function: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        named = named or {}
        attends = function is torch.nn.functional.scaled_dot_product_attention
        if not (attends and len(given) == 3 and named.get("attn_mask") is None):
            return function(*given, **named)
        batch, heads, queries, _ = given[0].shape
        few = max(1, MOST_ATTENTION_WEIGHTS // (batch * queries * given[1].shape[2]))
        if few >= heads:
            return function(*given, **named)
        groups = zip(*(tensor.split(few, 1) for tensor in given), strict=True)
        parts = [_Recomputed.apply(lambda *x: [function(*x, **named)], *x)[0] for x in groups]
        return torch.cat(parts, 1)


def _tensors(tree: Any) -> tuple[list[torch.Tensor], Callable[[Sequence[torch.Tensor]], Any]]:
    """A tree's tensors, and a function that puts others in their places."""
    leaves, layout = tree_flatten(tree)
    rest = {i: leaf for i, leaf in enumerate(leaves) if not torch.is_tensor(leaf)}
    count = len(leaves)

    def rebuild(tensors: Sequence[torch.Tensor]) -> Any:
        given = iter(tensors)
        return tree_unflatten([rest[i] if i in rest else next(given) for i in range(count)], layout)

    return [leaf for leaf in leaves if torch.is_tensor(leaf)], rebuild


def _forward(block: torch.nn.Module, *given: Any, **named: Any) -> Any:
    inputs, as_arguments = _tensors((given, named))
    as_result = None

    def function(*tensors: torch.Tensor) -> list[torch.Tensor]:
        nonlocal as_result
        given, named = as_arguments(tensors)
        with _FewHeadsAtATime():
            outputs, as_result = _tensors(type(block).forward(block, *given, **named))
        return outputs

    outputs = _Recomputed.apply(function, *inputs, *block.parameters())
    return as_result(outputs)


@contextmanager
def recomputing(net: torch.nn.Module, kinds: tuple[type, ...]) -> Iterator[None]:
    """Checkpoints the blocks of these kinds, which must draw no random numbers."""
    with ExitStack() as stack:
        for block in net.modules():
            if isinstance(block, kinds):
                block.forward = partial(_forward, block)
                stack.callback(delattr, block, "forward")
        yield

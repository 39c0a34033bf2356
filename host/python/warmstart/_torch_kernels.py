"""PyTorch's choice of kernels during a run. These switches hold for the whole process."""

import sys
import warnings
from contextlib import ExitStack, suppress
from functools import reduce
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

_FLOAT32_SWITCHES = "cuda.matmul cudnn.conv cudnn.rnn mkldnn.matmul mkldnn.conv mkldnn.rnn"


def _set(stack: ExitStack, owner: Any, name: str, value: Any) -> None:
    if (before := getattr(owner, name)) != value:
        stack.callback(setattr, owner, name, before)
        setattr(owner, name, value)


def _put_back(switch: Any, precision: str) -> None:
    if switch.fp32_precision != precision:  # setting it would stop it from following its parent
        switch.fp32_precision = precision


def _whole_float32(stack: ExitStack) -> None:
    """TF32 keeps ten bits, which would hide kinks and wrong derivatives from the checks."""
    found = [
        reduce(lambda owner, name: getattr(owner, name, None), path.split("."), torch.backends)
        for path in _FLOAT32_SWITCHES.split()
    ]
    switches = [switch for switch in found if hasattr(switch, "fp32_precision")]  # since 2.9
    for switch in switches:
        stack.callback(_put_back, switch, switch.fp32_precision)
    # The older switches also set the newer, and cannot be read while the two disagree.
    with suppress(RuntimeError):
        _set(stack, torch.backends.cudnn, "allow_tf32", False)
    with suppress(RuntimeError):
        if (before := torch.get_float32_matmul_precision()) != "highest":
            stack.callback(torch.set_float32_matmul_precision, before)
            torch.set_float32_matmul_precision("highest")
    for switch in switches:
        if switch.fp32_precision != "none":
            switch.fp32_precision = "ieee"


def _deterministic(stack: ExitStack) -> None:
    """A kernel that has no such form still runs, and the run measures its jitter."""
    _set(stack, torch.backends.cudnn, "deterministic", True)
    _set(stack, torch.backends.cudnn, "benchmark", False)
    if not torch.are_deterministic_algorithms_enabled():
        stack.callback(torch.set_deterministic_debug_mode, "default")
        torch.set_deterministic_debug_mode("warn")
        _set(stack, torch.utils.deterministic, "fill_uninitialized_memory", False)
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "(?s).*use_deterministic_algorithms")


def _twice_differentiable(stack: ExitStack, module: Any) -> None:
    stack.enter_context(sdpa_kernel(SDPBackend.MATH))
    # A frozen encoder in eval() would take the fast path, which gives zeros where there is padding.
    stack.callback(
        torch.backends.mha.set_fastpath_enabled, torch.backends.mha.get_fastpath_enabled()
    )
    torch.backends.mha.set_fastpath_enabled(False)
    if any(isinstance(layer, torch.nn.RNNBase) for layer in module.modules()):
        _set(stack, torch.backends.cudnn, "enabled", False)
    if "torch._dynamo" in sys.modules and hasattr(torch.compiler, "set_stance"):  # since 2.6
        stack.enter_context(torch.compiler.set_stance("force_eager"))


def choose_kernels(stack: ExitStack, module: Any) -> None:
    """Leaving the stack puts the user's choices back."""
    _whole_float32(stack)
    _deterministic(stack)
    _twice_differentiable(stack, module)

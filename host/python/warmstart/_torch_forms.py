"""Stock PyTorch functions whose second derivative is missing or wrong, in plain operations."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

_LOG_OF_ZERO = -1e30  # an infinity would make the derivatives NaN


def _reduced(losses: Any, reduction: str, size_average: bool | None, reduce: bool | None) -> Any:
    if size_average is not None or reduce is not None:
        reduction = "none" if reduce is False else "sum" if size_average is False else "mean"
    return losses if reduction == "none" else getattr(losses, reduction)()


def _weight_norm(v: Any, g: Any, dim: int = 0) -> Any:
    """The fused kernel's backward pass takes the norm for a constant."""
    return v * (g / torch.norm_except_dim(v, 2, dim))


def _hardsigmoid(input: Any, inplace: bool = False) -> Any:
    values = F.relu6(input + 3) / 6
    return input.copy_(values) if inplace else values


def _with_scale(normalize: Callable[..., Any], *given: Any, **named: Any) -> Any:
    if named.get("weight") is None and named.get("bias") is not None:
        named["weight"] = torch.ones_like(named["bias"])
    return normalize(*given, **named)


def _off_zero(norm: Callable[..., Any], *given: Any, **named: Any) -> Any:
    """The square of a Euclidean norm has the same Hessian just beside zero, where it is not NaN."""
    lengths = norm(*given, **named)
    euclidean = getattr(lengths.grad_fn, "_saved_ord", getattr(lengths.grad_fn, "_saved_p", 2)) == 2
    if not (given and lengths.requires_grad and euclidean) or lengths.all():
        return lengths
    x, *others = given
    if norm is torch.dist and others:
        norm, x = torch.norm, x - others.pop(0)
    if x.numel() == lengths.numel():  # of single numbers, whose nudged curvature is all rounding
        return torch.where(x < 0, -x, x).reshape(lengths.shape)
    nudge = min(torch.finfo(x.dtype).tiny ** 0.25, 1e-9)
    return norm(torch.where(x == 0, x + nudge, x), *others, **named)


def _embedding_bag(
    input: Any,
    weight: Any,
    offsets: Any,
    mode: str,
    per_sample_weights: Any,
    include_last_offset: bool,
    padding_idx: int | None,
    **options: Any,
) -> Any:
    words = input.flatten()
    places = torch.arange(len(words), device=words.device)
    if input.dim() == 2:
        count, bags = len(input), places // input.shape[1]
    else:
        count = len(offsets) - include_last_offset
        bags = torch.searchsorted(offsets.long(), places, right=True) - 1
    kept = bags < count
    if padding_idx is not None:
        kept &= words != padding_idx % len(weight)
    rows, bags = F.embedding(words[kept], weight, **options), bags[kept]
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.flatten()[kept, None]
    return rows.new_zeros(count, weight.shape[1]).scatter_reduce(
        0, bags[:, None].expand_as(rows), rows, mode.replace("max", "amax"), include_self=False
    )


def _ctc_loss(
    log_probs: Any,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: int,
    reduction: str,
    zero_infinity: bool,
) -> Any:
    """Graves's forward recursion, over the labels with a blank on each side of each."""
    device, batched = log_probs.device, log_probs.dim() == 3
    steps, lengths = (
        torch.as_tensor(n, device=device).long().view(-1, 1)
        for n in (input_lengths, target_lengths)
    )
    width = int(lengths.max())
    given = torch.arange(width, device=device) < lengths
    labels = torch.full((len(lengths), 2 * width + 1), blank, device=device)
    targets = targets.to(labels)
    labels[:, 1::2][given] = (
        targets[:, :width][given] if targets.dim() == 2 else targets[: int(lengths.sum())]
    )
    may_skip = labels != F.pad(labels, (2, 0), value=blank)[:, :-2]
    chances = log_probs if batched else log_probs[:, None]
    chances = chances.to(torch.promote_types(chances.dtype, torch.float32))
    emitted = chances.gather(2, labels.expand(len(chances), -1, -1)).clamp(min=_LOG_OF_ZERO)
    alpha = F.pad(emitted.new_zeros(len(labels), 1), (0, 2 * width), value=_LOG_OF_ZERO)
    for t, now in enumerate(emitted):
        before = F.pad(alpha, (2, 0), value=_LOG_OF_ZERO)
        paths = alpha, before[:, 1:-1], before[:, :-2].where(may_skip, _LOG_OF_ZERO)
        after = torch.stack(paths).logsumexp(0) + now
        alpha = after.where(after > _LOG_OF_ZERO / 2, _LOG_OF_ZERO).where(t < steps, alpha)
    ends = torch.cat([2 * lengths, 2 * lengths + 1], 1)
    losses = -F.pad(alpha, (1, 0), value=_LOG_OF_ZERO).gather(1, ends).logsumexp(1)
    losses = losses.where(losses < -_LOG_OF_ZERO / 2, 0 if zero_infinity else torch.inf)
    if reduction == "mean":
        losses = losses / lengths[:, 0].clamp(min=1)
    return _reduced(losses if batched else losses[0], reduction, None, None)


def _multi_margin_loss(
    input: Any, target: Any, p: int, margin: float, weight: Any, **reduction: Any
) -> Any:
    right = target.view(*input.shape[:-1], 1)
    hinges = (margin - input.gather(-1, right) + input).relu().scatter(-1, right, 0) ** p
    return _reduced((hinges if weight is None else hinges * weight[right]).mean(-1), **reduction)


def _multilabel_margin_loss(input: Any, target: Any, **reduction: Any) -> Any:
    listed, labels = (target >= 0).cumprod(-1), target.clamp(min=0)
    wrong = torch.zeros_like(labels).scatter_add(-1, labels, listed) == 0
    hinges = (1 - input.gather(-1, labels)[..., None] + input[..., None, :]).relu()
    return _reduced(
        (hinges * listed[..., None] * wrong[..., None, :]).sum(-2).mean(-1), **reduction
    )


def _checked(form: Callable[..., Any], stock: Callable[..., Any], *given: Any, **named: Any) -> Any:
    """The stock function refuses bad arguments, and serves where no derivative is taken."""
    values = stock(*given, **named)
    return form(*given, **named) if values.requires_grad else values


_NORMS = (
    torch.norm,
    torch.Tensor.norm,
    torch.dist,
    torch.linalg.norm,
    torch.linalg.vector_norm,
    torch.linalg.matrix_norm,
)
_WRITTEN_OUT: dict[Any, Callable[..., Any]] = {
    torch._weight_norm: _weight_norm,
    F.embedding_bag: _embedding_bag,
    F.ctc_loss: _ctc_loss,
    F.multi_margin_loss: _multi_margin_loss,
    F.multilabel_margin_loss: _multilabel_margin_loss,
}
_FORMS: dict[Any, Callable[..., Any]] = {
    F.hardsigmoid: _hardsigmoid,
    **{f: partial(_checked, form, f) for f, form in _WRITTEN_OUT.items()},
    **{f: partial(_with_scale, f) for f in (F.layer_norm, F.batch_norm, F.instance_norm)},
    **{f: partial(_off_zero, f) for f in _NORMS},
}


class PlainForms(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Within it, this thread's calls of those functions take their plain forms."""

    def __torch_function__(
        self, function: Any, types: Any, given: Any = (), named: Any = None
    ) -> Any:
        return _FORMS.get(function, function)(*given, **(named or {}))

"""Stock layers whose second derivative PyTorch lacks, against differences of its own gradient."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

import warmstart
from warmstart._torch_forms import PlainForms

pytestmark = pytest.mark.filterwarnings("ignore::warmstart.RunWarning")

FEW = {"estimate": {"samples": 16}}
WORDS = torch.tensor([[1, 2, 2], [0, 4, 1], [3, 3, 3]])
STARTS = torch.tensor([0, 2, 2, 9])
LABELS = torch.tensor([[1, 1, 3], [2, 4, 0]])
SETS = torch.tensor([[1, 2, -1, 4, 0], [-1, 0, 0, 0, 0]] * 4)


def normals(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def chances(x):
    return x.view(4, 2, 5).log_softmax(2)


def hessian_of(module, loss, *parameters):
    return warmstart.hessian(model=warmstart.from_torch(module, loss, *parameters), **FEW)


FUNCTIONS = {
    "weight norm": lambda x: torch._weight_norm(x[1:], x[:1], 1),
    "whole weight norm": lambda x: torch._weight_norm(x[1:], x[0, 0], -1),
    "hardsigmoid": lambda x: F.hardsigmoid(3 * x),
    "hardsigmoid in place": lambda x: [y := 3 * x, F.hardsigmoid(y, True)][0],
    "layer norm": lambda x: F.layer_norm(x[1:], (5,), None, x[0]),
    "batch norm": lambda x: F.batch_norm(x[1:], None, None, None, x[0], True),
    "instance norm": lambda x: F.instance_norm(x.view(2, 4, 5), bias=x[0, :4]),
    "bag mean": lambda x: F.embedding_bag(WORDS, x, padding_idx=3),
    "bag max": lambda x: F.embedding_bag(WORDS.flatten(), x, STARTS, mode="max"),
    "bag sum": lambda x: F.embedding_bag(
        WORDS.flatten(), x, STARTS, None, 2, False, "sum", False, x.flatten()[:9], True
    ),
    "ctc": lambda x: F.ctc_loss(chances(x), LABELS, (4, 3), (3, 2)),
    "ctc joined": lambda x: F.ctc_loss(chances(x), LABELS[0], (4, 2), (3, 0), 2, "none"),
    "ctc impossible": lambda x: F.ctc_loss(chances(x), LABELS, (3, 4), (3, 1), 0, "sum", True),
    "ctc long": lambda x: F.ctc_loss(chances(x).repeat(200, 1, 1), LABELS, (800, 9), (3, 2)),
    "ctc alone": lambda x: F.ctc_loss(
        x.log_softmax(1), LABELS[0], torch.tensor(8), torch.tensor(3)
    ),
    "margin": lambda x: F.multi_margin_loss(x, SETS[:, 0].abs(), 2, 0.5, normals(5).abs()),
    "margin alone": lambda x: F.multi_margin_loss(x[0], torch.tensor(1), reduction="none"),
    "labels' margin": lambda x: F.multilabel_margin_loss(x, SETS, reduction="none"),
    "norm": lambda x: (x - normals(8, 5)).norm() ** 2,
    "rows' norms": lambda x: torch.linalg.norm(x - normals(8, 5) * SETS[:, :1].relu(), dim=1) ** 2,
    "distance": lambda x: torch.dist(x, normals(8, 5)) ** 2,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_plain_form_has_the_stock_functions_value_and_derivatives(name):
    def derivatives(x):
        values = FUNCTIONS[name](x)
        weights = torch.linspace(1, 2, values.numel()).view(values.shape)
        total = ((values * weights + 1) ** 2).sum()
        return values, torch.autograd.grad(total, x, create_graph=True)[0]

    x, v = normals(8, 5).requires_grad_(), normals(9, 5)[1:].flip(0)
    with PlainForms():
        values, gradient = derivatives(x)
    torch.testing.assert_close((values, gradient), derivatives(x))
    bend = (derivatives(x + 1e-5 * v)[1] - derivatives(x - 1e-5 * v)[1]) / 2e-5
    assert (torch.autograd.grad(gradient, x, v)[0] - bend).norm() < 1e-5 * bend.norm()


def test_weight_norm_and_a_penalty_on_a_bias_of_zeros():
    x = normals(50, 3)
    net = nn.utils.parametrizations.weight_norm(nn.Linear(3, 1).double())
    nn.init.zeros_(net.bias)

    def loss(module, generator):
        return F.mse_loss(module(x)[:, 0], x[:, 0]) + sum(p.norm() ** 2 for p in net.parameters())

    def by_hand(p):
        return F.mse_loss(p[0] + x @ p[2:] * p[1] / (p[2:] @ p[2:]).sqrt(), x[:, 0]) + p @ p

    point = nn.utils.parameters_to_vector(net.parameters()).detach()
    ends = torch.linalg.eigvalsh(torch.autograd.functional.hessian(by_hand, point))[[0, -1]]
    r = hessian_of(net, loss)
    assert [r.smallest.value, r.largest.value] == pytest.approx(ends.tolist(), abs=1e-5)
    assert not r.autodiff_only
    start = net.weight.detach()
    kinked = hessian_of(net, lambda m, g: loss(m, g) + m.bias.norm())
    assert kinked.autodiff_only and kinked.largest.value == pytest.approx(r.largest.value)
    with pytest.raises(ValueError, match="a norm of zeros"):
        hessian_of(net, lambda m, g: loss(m, g) + (m.weight - start).norm())
    with pytest.raises(ValueError, match="activation checkpointing"):
        hessian_of(net, lambda m, g: checkpoint(loss, m, g, use_reentrant=False))


def test_the_head_of_a_padded_encoder_in_eval_mode():
    layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    net = nn.ModuleList([nn.TransformerEncoder(layer, 1), nn.Linear(4, 1, bias=False)]).eval()
    x, padding = normals(6, 5, 4).float(), torch.arange(5) > torch.arange(6)[:, None]

    def features():
        return net[0](x, src_key_padding_mask=padding).flatten(0, 1)

    r = hessian_of(net, lambda m, g: m[1](features()).square().mean(), "1")
    top = 2 * torch.linalg.matrix_norm(features(), 2).item() ** 2 / 30
    assert r.largest.value == pytest.approx(top, rel=1e-4)
    assert torch.backends.mha.get_fastpath_enabled()


def test_another_operation_with_no_second_derivative_is_named():
    def loss(module, generator):
        return torch.ops.aten.hardsigmoid(module.weight).square().sum()

    with pytest.raises(ValueError, match="no second derivative.*hardsigmoid_backward"):
        hessian_of(nn.Linear(2, 1), loss)


@pytest.mark.filterwarnings("ignore:FSDP is switching")
def test_wrappers_for_several_processes_are_refused():
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import FullyShardedDataParallel, fully_shard

    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    try:
        for wrapped in [
            nn.parallel.DistributedDataParallel(nn.Linear(2, 1), static_graph=True),
            FullyShardedDataParallel(nn.Linear(2, 1), device_id=torch.device("cpu")),
            nn.Sequential(fully_shard(nn.Linear(2, 1), mesh=init_device_mesh("cpu", (1,)))),
        ]:
            with pytest.raises(ValueError, match="plain module"):
                warmstart.from_torch(wrapped, lambda module, generator: None)
    finally:
        torch.distributed.destroy_process_group()

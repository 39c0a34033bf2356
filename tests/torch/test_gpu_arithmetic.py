"""A GPU's TF32 and its order of sums, simulated on the CPU."""

import numpy as np
import pytest
import torch
from torch import nn

import warmstart

pytestmark = pytest.mark.filterwarnings("ignore::warmstart.RunWarning")

FEW = {"estimate": {"samples": 16}}
X = torch.randn(512, 3, generator=torch.Generator().manual_seed(0))
Y = X.sum(1, keepdim=True).sin()


class Changed(torch.autograd.Function):
    """Applies a change to the values, if `forward` asks for that, and to every derivative."""

    @staticmethod
    def forward(ctx, x, change, forward):
        ctx.change = change
        return change(x) if forward else x.clone()

    @staticmethod
    def backward(ctx, outer):
        return Changed.apply(outer, ctx.change, True), None, None


def in_tf32(x):
    return ((x.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32)


@pytest.mark.parametrize(("obeys", "cause"), [(True, "kinks of ReLU"), (False, "coarser")])
def test_tf32_cannot_make_a_relu_network_convex(obeys, cause):
    def loss(module, generator):
        x = X[torch.randint(len(X), (64,), generator=generator)]
        change = torch.clone if obeys and not torch.backends.cudnn.allow_tf32 else in_tf32
        out = Changed.apply(x @ Changed.apply(module.weight, change, True).T, change, True)
        return (out.relu() - 3).square().mean()

    net = nn.Linear(3, 1, bias=False)
    nn.init.constant_(net.weight, 0.5)
    r = warmstart.hessian(model=warmstart.from_torch(net, loss), **FEW)
    assert r.smallest.low > 0 and r.verdict == "unresolved" and r.autodiff_only
    assert cause in r.warnings[-1] or not obeys


def switches():
    cudnn = torch.backends.cudnn
    return [
        [cudnn.conv.fp32_precision == "tf32", torch.backends.cuda.matmul.fp32_precision == "tf32"],
        [cudnn.benchmark, cudnn.deterministic, torch.are_deterministic_algorithms_enabled()],
        [cudnn.enabled],
    ]


@pytest.mark.parametrize(("name", "value"), [("allow_tf32", True), ("fp32_precision", "tf32")])
def test_a_run_chooses_exact_kernels_and_puts_the_users_back(name, value, monkeypatch, request):
    request.addfinalizer(lambda: torch.set_float32_matmul_precision("highest"))
    setattr(torch.backends.cuda.matmul, name, value)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", True)

    def loss(module, generator):
        raise KeyError(switches())

    with pytest.raises(KeyError) as seen:
        warmstart.hessian(model=warmstart.from_torch(nn.GRU(1, 1), loss))
    assert seen.value.args[0] == [[False, False], [False, True, True], [False]]
    assert switches() == [[True, True], [True, False, False], [True]]


def test_sums_in_any_order_at_a_minimum_run_and_resume(tmp_path):
    noise, calls = np.random.default_rng(0), [0, None]

    def reordered(x):
        calls[0] += 1
        if calls[0] == calls[1]:
            raise KeyboardInterrupt
        return x * torch.from_numpy(1 + 1e-5 * noise.normal(size=x.shape)).float()

    def loss(module, generator):
        return (Changed.apply(module(X), reordered, False) - Y).square().mean()

    net = nn.Linear(3, 1, bias=False)
    net.weight.data = torch.linalg.lstsq(X, Y).solution.T
    model = warmstart.from_torch(net, loss)
    r = warmstart.hessian(model=model, **FEW)
    values = torch.linalg.eigvalsh(2 * X.double().T @ X.double() / len(X))
    for found, truth in [(r.smallest, values[0]), (r.largest, values[-1])]:
        assert found.low < truth < found.high < found.low + 1e-3
    assert r.verdict == "convex" and r.whole_data and not r.warnings

    # A loss on the edge between two fifth digits falls on either side.
    edge = 0.500005 - loss(net, None).item()
    near, other = (
        [warmstart.from_torch(net, lambda m, g, a=a: loss(m, g) + edge + a) for a in shifts]
        for shifts in [(-2e-7, 2e-7), [1e-4]]
    )
    calls[:] = 0, calls[0] - 10
    with pytest.raises(KeyboardInterrupt):
        warmstart.hessian(model=near[0], out=tmp_path, **FEW)
    for _ in ("from the checkpoint", "when it is finished"):
        with pytest.raises(ValueError, match="network.batches is|loss, data or settings differ"):
            warmstart.hessian(model=other[0], out=tmp_path, resume=True, **FEW)
        resumed = warmstart.hessian(model=near[1], out=tmp_path, resume=True, **FEW)
        assert resumed.largest.low < values[-1] < resumed.largest.high

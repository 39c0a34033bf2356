"""from_torch, against whole Hessians and curvlinops."""

import copy
import os
import random
import re
import signal
import warnings
from pathlib import Path

import numpy as np
import peft
import pytest
import torch
from curvlinops import HessianLinearOperator
from scipy.sparse.linalg import eigsh
from torch import nn
from torch.nn.functional import mse_loss
from torch.utils.data import DataLoader

import warmstart
from warmstart._torch import TorchBatches

pytestmark = pytest.mark.filterwarnings("ignore:sampling error", "ignore:Lanczos's residual")

FEW = {"estimate": {"samples": 16}}
X = torch.randn(256, 4, generator=torch.Generator().manual_seed(0))
Y = torch.sin(X.sum(1, keepdim=True))


def network(*middle, width=5):
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(4, width), *middle, nn.Tanh(), nn.Linear(width, 1))


def rows_of(generator):
    return torch.randint(len(X), (16,), generator=generator)


def loss(module, generator):
    rows = rows_of(generator)
    return mse_loss(module(X[rows]), Y[rows])


def whole_hessian(module, function, names=None):
    """In float64. `function` gets the module's forward pass."""
    module = copy.deepcopy(module).double()
    weights = {n: w.detach() for n, w in module.named_parameters() if names is None or n in names}

    def value(point):
        parts = zip(
            weights.items(), point.split([w.numel() for w in weights.values()]), strict=True
        )
        placed = {name: part.view(w.shape) for (name, w), part in parts}
        return function(lambda x: torch.func.functional_call(module, placed, (x.double(),)))

    point = torch.cat([w.flatten() for w in weights.values()])
    return torch.autograd.functional.hessian(value, point).numpy()


def error_on(rows):
    return lambda forward: mse_loss(forward(X[rows]), Y[rows].double())


def recording(drawn):
    """The loss, which notes each batch's rows. The first are those of the estimate."""

    def recorded(module, generator):
        rows = drawn.setdefault(generator.initial_seed(), rows_of(generator))
        return mse_loss(module(X[rows]), Y[rows])

    return recorded


def test_on_the_same_batches_the_eigenvalues_are_those_of_curvlinops():
    module, drawn = network(nn.Tanh(), nn.Linear(40, 40), width=40), {}
    r = warmstart.hessian(
        model=warmstart.from_torch(module, recording(drawn)), spectrum={"count": 3}, **FEW
    )
    batches = [(X[rows], Y[rows]) for rows in list(drawn.values())[: r.samples]]
    theirs = HessianLinearOperator(module, nn.MSELoss(), list(module.parameters()), batches)
    operator = theirs.to_scipy()
    values = eigsh(operator, 6, which="BE", tol=1e-6, return_eigenvectors=False)
    ours = [end.value for end in [*r.lowest, *r.highest]]
    assert np.sort(ours) == pytest.approx(np.sort(values), rel=1e-4)
    for value, vector in zip(ours, [*r.lowest_vectors, *r.highest_vectors], strict=True):
        assert np.linalg.norm(operator @ vector - value * vector) < 2e-4 * r.largest.value


def test_dropout_is_replayed_and_differs_between_batches():
    """A linear layer after dropout has a Hessian in closed form."""
    module = nn.Sequential(nn.Dropout(0.5), nn.Linear(4, 1, bias=False))
    r = warmstart.hessian(model=warmstart.from_torch(module, loss), estimate={"samples": 1024})
    moments = (X.T @ X / len(X)).numpy()
    values = np.linalg.eigvalsh(2 * (moments + np.diag(np.diag(moments))))
    for found, truth in [(r.smallest, values[0]), (r.largest, values[-1])]:
        assert abs(found.value - truth) < found.high - found.low < 0.2 * truth


def state_of(module):
    tensors = [*module.parameters(), *module.buffers(), torch.get_rng_state()]
    return [
        [t.tolist() for t in tensors],
        [(id(t), t.data_ptr(), t.requires_grad) for t in tensors[:-1]],
        [None if w.grad is None else w.grad.tolist() for w in module.parameters()],
        [layer.training for layer in module.modules()],
        [random.getstate(), np.random.get_state()[1].tolist(), torch.get_num_threads()],
    ]


@pytest.mark.parametrize("failure", [None, KeyError("mine"), KeyboardInterrupt])
def test_the_module_and_the_random_state_are_left_as_they_were(failure, tmp_path, monkeypatch):
    if failure:  # it then comes in the middle of a product
        monkeypatch.setattr("warmstart._torch_graphs.MOST_BYTES", 0)
    normed = nn.utils.parametrizations.spectral_norm(nn.Linear(5, 5))
    module = network(nn.BatchNorm1d(5), nn.Dropout(0.2), normed)
    loss(module, None).backward()
    module[0].requires_grad_(False)
    module.eval()
    before, calls, threads = state_of(module), [], torch.get_num_threads()

    def restless(module, generator):
        assert torch.get_num_threads() == threads
        np.random.seed(len(calls))
        calls.append(random.random())
        if len(calls) == 900 and failure is KeyboardInterrupt:
            os.kill(os.getpid(), signal.SIGINT)
        elif len(calls) == 900 and failure:
            raise failure
        return loss(module.train(), generator)

    model = warmstart.from_torch(module, restless, ["0.weight", "1", "5"])
    if failure:
        with pytest.raises((KeyError, KeyboardInterrupt)) as caught:
            warmstart.hessian(model=model, out=tmp_path, **FEW)
        assert failure in (caught.value, caught.type) and state_of(module) == before
    with torch.no_grad():
        r = warmstart.hessian(model=model, out=tmp_path, resume=bool(failure), **FEW)
    assert r.lanczos.converged and state_of(module) == before


def test_an_interrupted_run_resumes_without_repeating_its_products(tmp_path, monkeypatch):
    calls, derivative = [0, None], TorchBatches._parts

    def counted(batches, place, v, *rest):
        calls[0] += v is not None
        if calls[0] == calls[1]:
            raise KeyboardInterrupt
        return derivative(batches, place, v, *rest)

    monkeypatch.setattr(TorchBatches, "_parts", counted)
    model = warmstart.from_torch(network(), loss)
    whole = warmstart.hessian(model=model, **FEW)
    needed = calls[0]
    calls[:] = 0, needed - 100
    with pytest.raises(KeyboardInterrupt):
        warmstart.hessian(model=model, out=tmp_path, **FEW)
    other = warmstart.from_torch(network(width=6), loss)
    with pytest.raises(ValueError, match="network.batches is"):
        warmstart.hessian(model=other, out=tmp_path, resume=True, **FEW)
    calls[:] = 0, None
    resumed = warmstart.hessian(model=model, out=tmp_path, resume=True, **FEW)
    assert (resumed.smallest, resumed.largest) == (whole.smallest, whole.largest)
    checks = needed - whole.samples * whole.lanczos.products  # which every run makes
    assert 0 < calls[0] - checks <= 100 + whole.samples


@pytest.mark.parametrize("cause", ["numpy", "loader", "late"])
def test_a_loss_that_does_not_repeat_is_refused(cause, monkeypatch):
    monkeypatch.setattr("warmstart._torch_graphs.MOST_BYTES", 0)
    calls = []

    def careless(module, generator):
        calls.append(0)
        rows = {
            "numpy": np.random.randint(len(X), size=16),
            "loader": torch.arange(128) + 128 * (len(calls) % 2),
            "late": rows_of(generator) // (1 + (len(calls) > 900)),
        }[cause]
        return mse_loss(module(X[rows]), Y[rows])

    with pytest.raises(ValueError, match="does not repeat.*data loader.*from the generator"):
        warmstart.hessian(model=warmstart.from_torch(network(), careless), **FEW)


@pytest.mark.parametrize(
    ("feed", "warned"),
    [
        (lambda module, rows: module(next(iter(DataLoader(X, 16)))), True),
        (lambda module, rows: module(input=X[:16]), True),
        (lambda module, rows: module(X[rows]), False),
        (lambda module, rows: module(next(iter(DataLoader(X, 16, shuffle=True)))), False),
        (lambda module, rows: module(X[:16]) + module(X[rows]), False),
        (lambda module, rows: module(X[rows[0] % 2].expand(16, 4)), False),
        (lambda module, rows: module[1:](module[0](X[rows])), False),
    ],
)
def test_dropout_does_not_hide_a_loss_that_always_takes_the_same_rows(feed, warned):
    def error(module, generator):
        return mse_loss(feed(module, rows_of(generator)), Y[:16])

    module = network(nn.Dropout(0.1))
    with warnings.catch_warnings(action="ignore"):
        r = warmstart.hessian(model=warmstart.from_torch(module, error, "3"), **FEW)
    assert any("the same inputs" in sentence for sentence in r.warnings) == warned
    assert not module._forward_pre_hooks


def test_a_seed_inside_the_loss_is_refused():
    def seeded(module, generator):
        torch.manual_seed(0)
        return loss(module, generator)

    with pytest.raises(ValueError, match="sets PyTorch's seed.*same dropout"):
        warmstart.hessian(model=warmstart.from_torch(network(nn.Dropout()), seeded), **FEW)


@pytest.mark.parametrize("through", [lambda tensor: tensor, torch.Tensor.numpy])
def test_a_loss_that_refills_one_tensor_gives_the_same_result(through):
    x = torch.empty(16, 4)

    def refilling(module, generator):
        rows = rows_of(generator)
        through(x)[...] = through(X[rows])
        return mse_loss(module(x), Y[rows])

    plain, refilled = (
        warmstart.hessian(model=warmstart.from_torch(network(), f), **FEW)
        for f in (loss, refilling)
    )
    assert (refilled.smallest, refilled.largest) == (plain.smallest, plain.largest)
    assert refilled.warnings == plain.warnings


def test_lora_adapters_tied_weights_and_a_penalty_from_a_closure():
    module = peft.inject_adapter_in_model(peft.LoraConfig(r=2, target_modules=["0"]), network())
    names = ["0.lora_A.default.weight", "0.lora_B.default.weight"]
    for wanted in (None, "lora", "*lora*", ["lora_B", "lora_A"]):
        assert list(warmstart.from_torch(module, loss, wanted).shapes) == names
    drawn, weights = {}, list(module.parameters())

    def penalised(module, generator):
        return recording(drawn)(module, generator) + sum(w.square().sum() for w in weights) / 100

    r = warmstart.hessian(model=warmstart.from_torch(module, penalised), **FEW)
    wanted = whole_hessian(module, error_on(torch.cat(list(drawn.values())[: r.samples])), names)
    assert np.allclose(r.operator @ np.eye(18), wanted + np.eye(18) / 50, rtol=0, atol=1e-5)
    module[2].bias.data += 1
    with pytest.raises(ValueError, match="changed meanwhile"):
        r.operator @ np.ones(18)

    tied = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Linear(4, 4, bias=False))
    tied[1].weight = tied[0].weight
    assert list(warmstart.from_torch(tied, loss).shapes) == ["0.weight"]
    assert list(warmstart.from_torch(tied, loss, "1").shapes) == ["1.weight"]


@pytest.mark.filterwarnings("ignore:arithmetic that is coarser")
def test_the_floor_is_measured_and_holds_autocasts_rounding():
    module, drawn = network(width=20), {}

    def coarse(module, generator):
        with torch.autocast("cpu", torch.bfloat16):
            return recording(drawn)(module, generator)

    for function, least in [(recording(drawn), 1e-7), (coarse, 1e-3)]:
        r = warmstart.hessian(model=warmstart.from_torch(module, function), **FEW)
        wanted = whole_hessian(module, error_on(torch.cat(list(drawn.values())[: r.samples])))
        error = np.linalg.norm(r.operator @ np.eye(len(wanted)) - wanted, 2)
        assert r.autodiff_only == (function is coarse) == (r.verdict == "unresolved")
        assert error < r.rounding_floor < 100 * least * r.largest.value


def test_a_missing_second_derivative_is_refused_and_an_unused_layer_named():
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.slope = 2 * x.detach()
            return x * x

        @staticmethod
        def backward(ctx, outer):
            return outer * ctx.slope

    def first_order(module, generator):
        rows = rows_of(generator)
        return Square.apply(module(X[rows]) - Y[rows]).mean()

    for module in (network(), network(nn.ReLU()), network(nn.ReLU(), width=50)):
        with pytest.raises(ValueError, match="is wrong.*no second derivative"):
            warmstart.hessian(model=warmstart.from_torch(module, first_order), **FEW)
    Square.backward = staticmethod(torch.autograd.function.once_differentiable(Square.backward))
    rooted = warmstart.from_torch(network(), lambda m, g: first_order(m, g).sqrt())
    with pytest.raises(ValueError, match="no second derivative.*once_differentiable"):
        warmstart.hessian(model=rooted, **FEW)
    both = nn.ModuleDict({"used": network(), "spare": nn.Linear(1, 1)})
    with pytest.warns(warmstart.RunWarning, match="not depend on spare.weight, spare.bias"):
        warmstart.hessian(model=warmstart.from_torch(both, lambda m, g: loss(m.used, g)), **FEW)


def test_an_activation_with_a_first_derivative_alone_is_refused():
    class Tanh(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.slope = 1 - x.tanh() ** 2
            return x.tanh()

        @staticmethod
        def backward(ctx, outer):
            return outer * ctx.slope

    def error(module, generator):
        rows = rows_of(generator)
        return mse_loss(module[2](Tanh.apply(module[0](X[rows]))), Y[rows])

    for seed in range(4):
        module = network(width=2 + seed)
        with pytest.raises(ValueError, match="is wrong.*no second derivative"):
            warmstart.hessian(model=warmstart.from_torch(module, error, "0"), **FEW)


def test_ignored_labels_and_inference_mode_are_named():
    def padded(module, generator):
        rows = rows_of(generator)
        labels = torch.where(rows[0] < 8, -100, torch.zeros_like(rows))
        return nn.functional.cross_entropy(module(X[rows]), labels)

    with pytest.raises(RuntimeError, match="loss is not finite.*labels are all ignored"):
        warmstart.hessian(
            model=warmstart.from_torch(nn.Linear(4, 2), padded), estimate={"samples": 512}
        )
    with torch.inference_mode(), pytest.raises(ValueError, match="made in inference_mode"):
        warmstart.hessian(model=warmstart.from_torch(network(), loss))


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "networks.md").read_text()
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.S):
        exec(example, names)
    assert (tmp_path / "runs/net/report.html").exists() and (tmp_path / "sharpness.svg").exists()
    assert all(f"`{name}`" in page for name in names["r"].layers[0])

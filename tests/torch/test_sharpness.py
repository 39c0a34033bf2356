"""sharpness and data loaders in PyTorch, against whole Hessians."""

import copy
import pickle
import random
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.sparse.linalg import eigsh
from torch import nn
from torch.nn.functional import cross_entropy, mse_loss
from torch.utils import data as loaders

import warmstart

sys.path.insert(0, str(Path(__file__).parents[2] / "bench"))
from network_tables import Tabulated, tabulate  # noqa: E402

pytestmark = pytest.mark.filterwarnings("error::warmstart.RunWarning")

X = torch.randn(100, 4, generator=torch.Generator().manual_seed(0))
X[96:] *= 3  # the short last batch of 16 matters
Y = (X[:, :3] + X[:, 3:].sin()).argmax(1)
ROWS = loaders.TensorDataset(X, Y)
BATCHES = list(zip(X.split(16), Y.split(16), strict=True))


def network():
    torch.manual_seed(1)
    return nn.Sequential(nn.Linear(4, 6), nn.Tanh(), nn.Linear(6, 3))


def loss(module, batch):
    return cross_entropy(module(batch[0]), batch[1])


def outputs_of(module, x=X):
    """In float64: the weights as a vector, and the outputs as a function of it."""
    module = copy.deepcopy(module).double()
    named = dict(module.named_parameters())

    def outputs(point):
        parts = zip(named.items(), point.split([w.numel() for w in named.values()]), strict=True)
        placed = {name: part.view(w.shape) for (name, w), part in parts}
        return torch.func.functional_call(module, placed, (x.double(),))

    return nn.utils.parameters_to_vector(named.values()).detach(), outputs


def whole_hessian(module, x=X, y=Y):
    point, outputs = outputs_of(module, x)
    return torch.func.hessian(lambda p: cross_entropy(outputs(p), y))(point).numpy()


def top(matrix):
    return np.linalg.eigvalsh(matrix)[-1]


def holds(found, truth, relative):
    return found.low <= truth <= found.high <= found.low + 2 * relative * abs(found.value)


class Stream(loaders.IterableDataset):
    def __iter__(self):
        return iter(zip(X, Y, strict=True))


@pytest.mark.parametrize(
    "data",
    [
        BATCHES,
        [(X, Y)],
        loaders.DataLoader(ROWS, 16),
        loaders.DataLoader(ROWS, 16, shuffle=True, num_workers=1, persistent_workers=True),
        loaders.DataLoader(BATCHES, None),
        loaders.DataLoader(ROWS, 16, sampler=loaders.DistributedSampler(ROWS, 4, 1)),
        loaders.DataLoader(Stream(), 16),
    ],
)
def test_every_form_of_data_gives_the_whole_datas_eigenvalue(data):
    module = network()
    values, vectors = np.linalg.eigh(whole_hessian(module))
    model = warmstart.from_torch(module, loss, data=data)
    r = warmstart.sharpness(model, 1e-3)
    assert holds(r, values[-1], 1e-3) and r.value == pytest.approx(values[-1], rel=1e-5)
    assert r.whole_data and abs(r.vector @ vectors[:, -1]) > 0.9999
    whole = warmstart.hessian(model=model)
    assert whole.whole_data and whole.loss.stderr == 0
    assert holds(whole.smallest, values[0], 1e-3) and holds(whole.largest, values[-1], 1e-3)


def test_dicts_whose_labels_the_loss_pops():
    def popping(module, batch):
        return cross_entropy(module(batch["inputs"]), batch.pop("labels"))

    module = network()
    data = [{"names": ["row"] * len(x), "inputs": x, "labels": y} for x, y in BATCHES]
    r = warmstart.sharpness(warmstart.from_torch(module, popping, data=data), 1e-3)
    assert holds(r, top(whole_hessian(module)), 1e-3) and "labels" in data[0]


class Noisy(loaders.Dataset):
    def __init__(self, noise):
        self.noise = noise

    def __len__(self):
        return len(X)

    def __getitem__(self, row):
        return X[row] + 2 * self.noise()


def squares(module, x):
    return module(x).square().mean()


@pytest.mark.parametrize(
    "noise", [lambda: random.gauss(0, 1), np.random.randn, lambda: torch.randn(())]
)
def test_augmented_rows_stay_random_when_all_are_used(noise):
    model = warmstart.from_torch(
        nn.Linear(4, 1, bias=False), squares, data=loaders.DataLoader(Noisy(noise), 16)
    )
    r = warmstart.sharpness(model, 0.1)
    truth = top(2 * (X.T @ X / len(X) + 4))
    assert not r.whole_data and abs(r.value - truth) < r.high - r.low <= 0.2 * r.value


def test_noise_that_only_the_curvature_shows_is_not_taken_for_an_exact_pass():
    module = nn.Sequential(nn.Dropout(0.5), nn.Linear(4, 1, bias=False))
    nn.init.zeros_(module[1].weight)  # as LoRA starts, so dropout does not change the loss
    model = warmstart.from_torch(module, lambda m, x: (m(x) - 1).square().mean(), data=X.split(16))
    r, moments = warmstart.sharpness(model, 0.15), X.T @ X / len(X)
    assert (
        not r.whole_data
        and abs(r.value - top(2 * (moments + moments.diag().diag()))) < r.high - r.low
    )


def test_much_data_is_sampled_until_a_pass_is_cheaper():
    x = torch.randn(12000, 4, generator=torch.Generator().manual_seed(2)) * torch.tensor(
        [2, 1, 1, 1]
    )
    model = warmstart.from_torch(nn.Linear(4, 1, bias=False), squares, data=x.split(8))
    truth = top(2 * x.double().T @ x.double() / len(x))
    rough, fine = warmstart.sharpness(model, 0.2), warmstart.sharpness(model, 1e-3)
    assert (
        not rough.whole_data
        and rough.batches < fine.batches / 2
        and abs(rough.value - truth) < rough.high - rough.low
    )
    assert fine.whole_data and fine.batches < 8 * 1500 and holds(fine, truth, 1e-3)


def test_one_odd_row_among_many_batches_is_found():
    x = torch.randn(4000, 4, generator=torch.Generator().manual_seed(2)) * torch.tensor(
        [2, 1, 1, 0]
    )
    x[1234] = torch.tensor([0, 0, 0, 300])
    model = warmstart.from_torch(nn.Linear(4, 1, bias=False), squares, data=x.split(8))
    assert holds(warmstart.sharpness(model, 0.2), top(2 * x.T @ x / len(x)), 0.2)


def test_a_loss_that_draws_the_same_rows_in_another_order_is_exact():
    def shuffled(module, generator):
        rows = torch.randperm(len(X), generator=generator)
        return loss(module, (X[rows], Y[rows]))

    module = network()
    r = warmstart.sharpness(warmstart.from_torch(module, shuffled), 1e-3)
    assert r.whole_data and r.batches < 40 and holds(r, top(whole_hessian(module)), 1e-3)


def test_sampled_intervals_hold_where_a_few_rows_carry_the_largest_eigenvalue():
    point, relative = outputs_of(network())[0], 0.3

    def error(w, row):
        hidden = (w[:24].view(6, 4) @ row[:4] + w[24:30]).tanh()
        return -(w[30:48].view(3, 6) @ hidden + w[48:]).log_softmax(0) @ row[4:]

    tables = tabulate(error, point, torch.cat([X, torch.eye(3)[Y]], 1).double())
    models = (warmstart.Network(Tabulated(tables, 64)) for _ in range(100))
    found = [warmstart.sharpness(model, relative, seed=seed) for seed, model in enumerate(models)]
    assert np.mean([holds(r, top(tables[2].mean(0)), relative) for r in found]) >= 0.93


@pytest.mark.parametrize("size", [50, 300_000])  # the larger one restarts its search
@pytest.mark.parametrize("risen", [1.004, 3])
def test_a_start_does_not_hide_a_new_largest_eigenvalue(size, risen):
    module, curvatures = nn.Linear(size, 1, bias=False), torch.linspace(-0.1, 0.7, size)
    curvatures[0] = 1
    model = warmstart.from_torch(module, lambda m, _: (curvatures * m.weight**2).sum() / 2)
    first = warmstart.sharpness(model, 1e-3)
    curvatures[1] = risen
    for start in (first, pickle.loads(pickle.dumps(first))):
        assert holds(first, 1, 1e-3) and holds(warmstart.sharpness(model, 1e-3, start), risen, 1e-3)


@pytest.mark.parametrize("seed", range(6))
def test_kinks_are_not_taken_for_wrong_products(seed):
    torch.manual_seed(seed)
    width = 2 + 4 * seed
    module = nn.Sequential(nn.Linear(4, width), nn.ReLU(), nn.Linear(width, 3))
    r = warmstart.sharpness(warmstart.from_torch(module, loss, data=[(X, Y)]), 1e-3, seed=seed)
    assert holds(r, top(whole_hessian(module)), 1e-3)


def test_a_start_saves_products():
    model = warmstart.from_torch(module := network(), loss, data=BATCHES)
    first = warmstart.sharpness(model, 1e-3)
    module[0].weight.data *= 1.01
    second = warmstart.sharpness(model, 1e-3, first)
    assert holds(second, top(whole_hessian(module)), 1e-3) and second.batches < 0.75 * first.batches


OPTIMIZERS = [
    lambda w, rate: torch.optim.SGD(w, rate),
    lambda w, rate: torch.optim.SGD(w, rate, momentum=0.8),
    lambda w, rate: torch.optim.SGD(w, rate, momentum=0.8, nesterov=True),
    lambda w, rate: torch.optim.SGD([{"params": w[:1], "lr": rate / 10}, {"params": w[1:]}], rate),
    lambda w, rate: torch.optim.Adam(w, rate, betas=(0.5, 0.999), eps=1e20),
    lambda w, rate: torch.optim.RMSprop(w, rate, eps=1e20, momentum=0.5),
    lambda w, rate: torch.optim.Adagrad(w, rate, eps=1e20),
]


@pytest.mark.parametrize("make", OPTIMIZERS)
@pytest.mark.parametrize("share", [0.97, 1.03])
def test_descent_on_a_quadratic_diverges_just_where_the_sharpness_passes_the_limit(make, share):
    def after(steps, rate):
        torch.manual_seed(0)
        module = nn.Linear(4, 1).double()
        optimizer = make(list(module.parameters()), rate)
        for _ in range(steps):
            optimizer.zero_grad()
            squares(module, X.double() + 1).backward()
            optimizer.step()
        return module, optimizer

    module, optimizer = after(1, 1e-9)
    model = warmstart.from_torch(module, squares, data=[X.double() + 1])
    r = warmstart.sharpness(model, 1e-4, preconditioner=optimizer)
    first = squares(module, X.double() + 1)
    last = squares(after(300, 1e-9 * share * r.limit / r.value)[0], X.double() + 1)
    assert (last > first) == (share > 1)


def test_a_curve_under_adam_is_the_preconditioned_one_and_leaves_training_alone():
    def train(watch):
        module, generator = network(), torch.Generator().manual_seed(3)
        optimizer = torch.optim.Adam(module.parameters(), 0.01, betas=(0.9, 0.95))
        loader = loaders.DataLoader(ROWS, 16, shuffle=True, generator=generator)
        model = warmstart.from_torch(module, loss, data=loader)
        random.seed(0), np.random.seed(0)
        for step, (x, y) in enumerate(loader, 1):
            optimizer.zero_grad()
            loss(module, (x + torch.rand(()) + random.random() + np.random.rand(), y)).backward()
            optimizer.step()
            watch(step, module, model, optimizer)
        return [
            [w.tolist(), w.grad.tolist()] for w in module.parameters()
        ], generator.get_state().tolist()

    def watch(step, module, model, optimizer):
        moments = torch.cat(
            [optimizer.state[w]["exp_avg_sq"].flatten() for w in module.parameters()]
        )
        diagonal = (moments / (1 - 0.95**step)).sqrt().numpy() + 1e-8
        truth = top(whole_hessian(module) / np.sqrt(np.outer(diagonal, diagonal)))
        assert holds(curve.add(step, model, optimizer), truth, 1e-3)
        assert holds(
            warmstart.sharpness(model, 1e-3, preconditioner=model.split(diagonal)), truth, 1e-3
        )

    curve = warmstart.SharpnessCurve(1e-3)
    assert train(watch) == train(lambda *_: None)
    frame = curve.to_frame()
    assert list(frame.step) == list(range(1, 8)) and np.allclose(frame.limit, 38 / 0.01)
    assert "limit of stability" in curve.figure.svg


def test_a_prepared_loader_is_measured_whole_and_keeps_its_place_in_the_epoch():
    from accelerate import Accelerator

    def steps(measured):
        accelerator, module, synced = (
            Accelerator(cpu=True, gradient_accumulation_steps=3),
            network(),
            [],
        )
        loader = loaders.DataLoader(loaders.TensorDataset(X, Y), 32, shuffle=True)
        module, loader = accelerator.prepare(module, loader)
        for batch in loader:
            with accelerator.accumulate(module):
                accelerator.backward(loss(module, batch))
            synced.append(accelerator.sync_gradients)
            if measured:
                r = warmstart.sharpness(warmstart.from_torch(module, loss, data=loader), 1e-3)
                assert holds(r, top(whole_hessian(module)), 1e-3)
        return synced

    assert steps(True) == steps(False) == [False, False, True, True]


def test_outputs_that_hold_the_loss_are_refused():
    for scale in (lambda out: out, lambda out: 2 * out):
        model = warmstart.from_torch(
            network(), lambda out, _, scale=scale: scale(out), data=BATCHES, outputs=loss
        )
        with pytest.raises(ValueError, match="let outputs return the logits"):
            warmstart.sharpness(model, term="gauss_newton")


def test_the_gauss_newton_term_and_the_rest():
    module = network()
    point, outputs = outputs_of(module)
    jacobian, chances = torch.func.jacrev(outputs)(point), outputs(point).softmax(1)
    within = chances.diag_embed() - chances[:, :, None] * chances[:, None, :]
    gauss_newton = torch.einsum("nap,nab,nbq->pq", jacobian, within, jacobian).numpy() / len(X)
    model = warmstart.from_torch(
        module,
        lambda out, batch: cross_entropy(out["logits"], batch[1]),
        data=BATCHES,
        outputs=lambda m, batch: {"hidden": (h := m[:2](batch[0])), "logits": m[2](h)},
    )
    r = warmstart.hessian(model=model, estimate={"terms": True})
    for term, matrix in [
        ("gauss_newton", gauss_newton),
        ("rest", whole_hessian(module) - gauss_newton),
    ]:
        assert np.allclose(model.operator(term) @ np.eye(len(point)), matrix, rtol=0, atol=1e-6)
        assert holds(warmstart.sharpness(model, 1e-3, term=term), top(matrix), 1e-3)
        assert holds(r[term].largest, top(matrix), 1e-3)
        assert r[term].smallest.low <= -top(-matrix) <= r[term].smallest.high
    assert eigsh(model.operator(), 1)[0][0] == pytest.approx(r.largest.value, rel=1e-5)


@pytest.mark.filterwarnings("ignore:sampling error")
def test_a_stopping_rule_on_one_end_takes_stages():
    def drawn(module, generator):
        rows = torch.randint(96, (16,), generator=generator)
        return loss(module, (X[rows], Y[rows]))

    module = network()
    model = warmstart.from_torch(module, drawn)
    r = warmstart.hessian(model=model, stop={"relative": 0.08, "quantity": "largest"})
    assert r.stop.reason == "error" and r.stop.looks > 1 and r.largest == r.highest[0]
    assert (
        abs(r.largest.value - top(whole_hessian(module, X[:96], Y[:96])))
        < 2 * r.stop.error
        <= 0.16 * r.largest.value
    )


def test_an_accuracy_out_of_reach_is_said():
    exact = warmstart.from_torch(module := network(), loss, data=BATCHES)
    with pytest.warns(warmstart.RunWarning, match="rounding keeps"):
        assert holds(warmstart.sharpness(exact, 1e-9), top(whole_hessian(module)), 1e-4)
    noisy = warmstart.from_torch(module, lambda m, g: squares(m, torch.randn(4, 4)))
    with pytest.warns(warmstart.RunWarning, match="64 samples leave.*about samples="):
        warmstart.sharpness(noisy, 1e-3, samples=64)


def test_bad_input_is_refused():
    module, own = network(), np.random.default_rng(0)
    for data, words in [
        (iter(BATCHES), "an iterator"),
        (ROWS, "data set of rows.*DataLoader"),
        ((X, Y), r"one batch.*\[data\]"),
        (X, "one batch"),
        ([], "no batches"),
    ]:
        with pytest.raises(ValueError, match=words):
            warmstart.sharpness(warmstart.from_torch(module, loss, data=data))
    for function, data, words in [
        (squares, loaders.DataLoader(Noisy(own.random), 16), "generator of its own"),
        (lambda m, x: squares(m, x.mul_(2)), [X.clone()], "changes its batch in place"),
        (lambda m, x: mse_loss(m(x), m(x).detach() / 2), [X], "is wrong.*detached"),
        (lambda m, x: x.mean(), [X], "any picked parameter"),
    ]:
        with pytest.raises(ValueError, match=words):
            warmstart.sharpness(warmstart.from_torch(module, function, data=data))
    model = warmstart.from_torch(module, loss, data=BATCHES)
    for options, words in [
        ({"relative": 5}, "between 0 and 1"),
        ({"term": "gauss_newton"}, "outputs"),
        ({"preconditioner": np.zeros(51)}, "above 0"),
        ({"preconditioner": np.ones(5)}, "51 entries"),
        ({"preconditioner": torch.optim.Adam(module.parameters())}, "before its first step"),
        ({"preconditioner": torch.optim.SGD(network().parameters())}, "none of the picked"),
        ({"preconditioner": torch.optim.LBFGS(module.parameters())}, "give SGD, Adam"),
    ]:
        with pytest.raises(ValueError, match=words):
            warmstart.sharpness(model, **options)

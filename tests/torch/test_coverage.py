"""How often a network's intervals hold, over many seeds."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.nn.functional import softplus

import warmstart

sys.path.insert(0, str(Path(__file__).parents[2] / "bench"))
from network_tables import Tabulated, intervals, tabulate  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::warmstart.RunWarning")


def require_coverage(error, point, rows, batch):
    """Returns the intervals' median widths, and the truths."""
    truth, low, high, _ = intervals(tabulate(error, point, rows), batch, 200)
    assert np.all(((low <= truth) & (truth <= high)).mean(0) >= 0.93)
    return np.median(high - low, 0), truth


def normals(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


def test_a_tanh_networks_intervals_hold_in_93_of_100_runs():
    def error(w, x):
        return ((x @ w[:12].view(4, 3) + w[12:15]).tanh() @ w[15:18] + w[18] - x.sum().sin()) ** 2

    widths, truth = require_coverage(error, normals(19) / 3, normals(256, 4), 16)
    assert np.all(widths[:2] < abs(truth[:2]))


def test_they_also_hold_where_a_few_rows_carry_the_loss_and_the_curvature():
    def error(w, x):  # 2.3% are positive, and all but the rows beside the boundary are fitted
        return softplus(-(x[0] - 2).sign() * (w[:2] @ x + w[2]), threshold=50)

    point = torch.tensor([60.0, 0, -120], dtype=torch.float64)
    widths, truth = require_coverage(error, point, normals(4096, 2), 32)
    assert np.all(widths[1:] < 2 * truth[1:])


@pytest.mark.parametrize(
    ("spectrum", "epsilon"), [({}, 2**-52), ({"tolerance": 1e-2, "steps": 8}, 2**-23)]
)
def test_a_cluster_at_the_top_of_a_full_batchs_spectrum_is_bracketed(spectrum, epsilon):
    hessian = np.diag(np.r_[np.linspace(-0.05, 0.1, 190), np.linspace(0.9, 1, 10)])
    batches = Tabulated([np.ones(1), np.ones((1, 200)), hessian[None]], 1, epsilon)
    only = batches.means(0)
    batches.means = lambda key: only
    for seed in range(40):
        estimate = {"samples": 16, "seed": seed}
        r = warmstart.hessian(
            model=warmstart.Network(batches), estimate=estimate, spectrum=spectrum
        )
        assert r.smallest.low <= -0.05 <= r.smallest.high and r.largest.low <= 1 <= r.largest.high
        assert np.linalg.norm(r.highest_vectors[0]) == pytest.approx(1, abs=1e-12)

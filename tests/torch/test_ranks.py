"""Two ranks on gloo. The test starts this file under torchrun."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import distributed, nn
from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

import warmstart


def test_two_ranks_share_the_batches_and_agree_with_one(tmp_path):
    launch = (
        "-m torch.distributed.run --nproc-per-node 2 --rdzv-backend c10d --local-addr 127.0.0.1"
    )
    subprocess.run(
        [sys.executable, *launch.split(), "--rdzv-endpoint", "127.0.0.1:0", __file__, tmp_path],
        env=os.environ
        | {"PYTHONPATH": str(Path(warmstart.__file__).parents[1]), "GLOO_SOCKET_IFNAME": "lo"},
        check=True,
        timeout=600,
    )
    assert (tmp_path / "report.html").exists()


def on_each_rank(folder):
    distributed.init_process_group("gloo")
    rank, calls = distributed.get_rank(), [0]
    torch.manual_seed(0)
    rows = TensorDataset(torch.randn(108, 4), torch.randn(108, 1))
    layers = nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Dropout(0.1), nn.Tanh(), nn.Linear(5, 1)
    wrapped = nn.parallel.DistributedDataParallel(nn.Sequential(*layers))
    loader = DataLoader(rows, 16, sampler=DistributedSampler(rows))

    def loss(module, batch):
        calls[0] += 1
        return nn.functional.mse_loss(module(batch[0]), batch[1])

    alone = warmstart.from_torch(wrapped, loss, data=loader, distributed=False)
    together = warmstart.from_torch(wrapped, loss, data=loader)
    for training in (True, False):
        wrapped.train(training)
        calls[0] = 0
        one, all_calls = warmstart.sharpness(alone, 0.2), calls[0]
        two = warmstart.sharpness(together, 0.2)
        assert 0.3 * all_calls < calls[0] - all_calls < 0.7 * all_calls
        assert (two.low, two.high) == pytest.approx((one.low, one.high), rel=1e-4)
        assert two.whole_data != training and abs(two.vector @ one.vector) > 0.999
    assert warmstart.sharpness(together, start=two).value == pytest.approx(two.value, rel=0.05)
    whole = warmstart.hessian(model=together, out=folder)
    assert whole.smallest.value == pytest.approx(
        warmstart.hessian(model=alone).smallest.value, rel=1e-4
    )

    with pytest.raises(ValueError, match="different weights or data"):
        warmstart.sharpness(warmstart.from_torch(wrapped, loss, data=[rows[rank::2]]))

    def failing(module, batch):
        if rank == 1 and calls[0] > 5:
            raise KeyError("mine")
        return loss(module, batch)

    calls[0] = 0
    with pytest.raises(KeyError, match="mine"):
        warmstart.sharpness(warmstart.from_torch(wrapped, failing, data=loader))

    loss(wrapped, rows[rank::2]).backward()  # the wrapper still averages the ranks' gradients
    both = [None, None]
    distributed.all_gather_object(both, layers[0].weight.grad.tolist())
    assert both[0] == both[1]
    distributed.destroy_process_group()


if __name__ == "__main__":
    on_each_rank(sys.argv[1])
    # Gloo's threads outlive the group once a module was wrapped. If one of them frees a tensor
    # while the interpreter shuts down, PyTorch aborts: github.com/pytorch/pytorch/pull/179291.
    os._exit(0)

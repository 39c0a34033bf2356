"""The package in long-lived, forked and parallel Python programs."""

import copy
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import warmstart

FEW = {"estimate": {"samples": 1000}, "backend": "cpu"}
TALL = {"data": {"basis": np.eye(300, 1), "means": [[2.0], [-2.0]]}, "model": {"basis": 0.05}}


def run_script(text):
    header = f"import sys; sys.path.insert(0, {str(Path(warmstart.__file__).parents[1])!r})\n"
    command = [sys.executable, "-c", header + "import warmstart\n" + text]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_a_loaded_run_never_shows_a_later_runs_arrays(tmp_path):
    first = warmstart.hessian(**FEW, out=tmp_path)
    loaded = warmstart.load(tmp_path)
    assert_array_equal(loaded.gradient, first.gradient)
    warmstart.hessian(**FEW, loss={"t": 1}, out=tmp_path, force=np.True_)
    assert_array_equal(loaded.gradient, first.gradient)
    with pytest.raises(ValueError, match="replaced"):
        loaded.arrays["hessian"]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_results_and_their_parts_can_be_copied(clone, tmp_path):
    warmstart.hessian(**TALL, **FEW, out=tmp_path)
    for result in (warmstart.hessian(**TALL, **FEW), warmstart.load(tmp_path)):
        twin = clone(result)
        assert twin.to_dict() == result.to_dict()
        assert twin.figures == result.figures
        assert_array_equal(twin.hessian, result.hessian)
        assert clone(result.gradient).norm == result.gradient.norm
        assert_array_equal(clone(result.gradient), result.gradient)
        assert clone(result.smallest) == result.smallest
        for config in (result.config, twin.config, clone(result.config)):
            assert warmstart.hessian(**config, backend="cpu").smallest == result.smallest


def test_arguments_as_people_write_them(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    warmstart.hessian(**FEW, out="~/run", threads=np.int64(1))
    assert [path.name for path in tmp_path.iterdir()] == ["run"]
    assert warmstart.load("~/run").samples == 1000

    task = {"inputs": {"distribution": "gaussian", "dim": 3}, "source": 1, "target": 2}
    result = warmstart.finetune(task=task | {"count": np.arange(1, 301)}, descent={"steps": 1})
    assert [point.count for point in result.curve] == list(range(1, 301))


def test_a_forked_pool_works_after_a_call():
    done = run_script("""
import multiprocessing
def job(t):
    return warmstart.hessian(loss={"t": t}, estimate={"samples": 1e5}, threads=2, backend="cpu")
own = job(0.5)
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(job, [0.5, 1])[0].smallest == own.smallest
""")
    assert done.returncode == 0, done.stderr


def test_python_exits_cleanly_beside_a_daemon_thread():
    done = run_script("""
import threading, time
arguments = {"estimate": {"samples": 1e15}, "backend": "cpu"}
threading.Thread(target=warmstart.hessian, kwargs=arguments, daemon=True).start()
time.sleep(0.5)
""")
    assert (done.returncode, done.stderr) == (0, "")


def test_ctrl_c_leaves_a_large_eigenproblem():
    done = run_script("""
import os, signal, sys
class Watcher:
    def write(self, text):
        if "eigenvalues" in text:
            self.seen += 1
            if self.seen == 3:
                signal.raise_signal(signal.SIGINT)
    def flush(self): pass
    def isatty(self): return False
    seen = 0
sys.stderr = Watcher()
try:
    data = {"dim": 60, "latent_dim": 30, "means": {"modes": 3}}
    warmstart.hessian(data=data, model={"basis": "random"}, estimate={"samples": 64},
                      backend="cpu", threads=1, progress=True)
except KeyboardInterrupt:
    print("stopped")
""")
    assert (done.returncode, done.stdout) == (0, "stopped\n")


def test_pips_cublas_goes_before_the_toolkits(tmp_path, monkeypatch):
    module = Path(warmstart.__file__).with_name("libwarmstart-cuda.so")
    if not module.exists():
        pytest.skip("this build has no CUDA module")
    linked = subprocess.check_output(["ldd", module], text=True).split()
    cublas = next(Path(word) for word in linked if "/libcublas.so" in word)
    folder = tmp_path / "nvidia/cublas/lib"
    folder.mkdir(parents=True)
    shutil.copy(cublas, folder)
    for other in cublas.parent.glob("libcublasLt.so*"):
        (folder / other.name).symlink_to(other)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("WARMSTART_CUDA_MODULE", str(module))
    done = run_script(
        "warmstart.hessian(estimate={'samples': 64})\n"
        "print(*{line.split()[-1] for line in open('/proc/self/maps') if 'libcublas.so' in line})"
    )
    assert done.stdout.split() == [str(folder / cublas.name)], done.stderr
